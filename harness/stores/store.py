"""Searching memories by meaning: splitting, embedding and ranking, around any kind of index."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, field, replace
from itertools import chain, count
from typing import TYPE_CHECKING

import numpy as np

from harness.core.errors import ServiceError
from harness.core.scenario import Memory, Query
from harness.stores.index import Index, Vectors, service_faults

if TYPE_CHECKING:
    from harness.models.embedder import Embedder


@dataclass(slots=True, eq=False)
class _Stored:
    memory: Memory
    order: int
    passages: list[str] = field(default_factory=list)


@dataclass(slots=True)
class _Passage:
    """Indexed once however many memories say it: copies would trap an approximate search."""

    id: str
    text: str
    vector: Vectors
    entries: set[_Stored] = field(default_factory=set)


class Store:
    """Writes wait until `flush` or `search`, so that they are embedded together."""

    def __init__(
        self, embedder: "Embedder", open_index: Callable[[], AbstractContextManager[Index]]
    ) -> None:
        self._embedder = embedder
        self._open_index = open_index
        self._index: Index | None = None
        self._until_dropped = ExitStack()
        self._entries: dict[str | int, _Stored] = {}
        self._waiting: dict[str | int, _Stored] = {}
        self._by_user: dict[str | None, set[_Stored]] = defaultdict(set)
        self._by_text: dict[str, _Passage] = {}
        self._by_id: dict[str, _Passage] = {}
        self._numbers = count()

    def add(self, memories: Iterable[Memory]) -> None:
        """A memory replaces any with the same id. Those without an id are all kept."""
        for memory in memories:
            self.remove([memory.id])
            entry = _Stored(memory, next(self._numbers))
            key = memory.id or entry.order
            self._entries[key] = self._waiting[key] = entry
            self._by_user[memory.user].add(entry)

    def remove(self, ids: Iterable[str]) -> None:
        self._remove(ids)

    def forget(self, ids: Iterable[str]) -> None:
        """Remove these memories, and every memory that names one among its sources."""
        gone = set(ids)
        entries = self._entries.items()
        self._remove([key for key, it in entries if {it.memory.id, *it.memory.sources} & gone])
        # An index may only mark a vector as deleted, and a text can be read back from its vector.
        self._drop_index()
        if passages := list(self._by_id.values()):
            self._write(list(self._by_id), np.array([passage.vector for passage in passages]))

    def flush(self) -> None:
        split = {
            entry: self._embedder.split(entry.memory.attributed) for entry in self._waiting.values()
        }
        texts = dict.fromkeys(text for passages in split.values() for text in passages)
        if new := [text for text in texts if text not in self._by_text]:
            self._index_passages(new)
        for entry, passages in split.items():
            entry.passages = passages
            for text in passages:
                self._by_text[text].entries.add(entry)
        self._waiting.clear()

    def search(self, query: Query | str, k: int) -> list[Memory]:
        """The `k` best, scored by cosine; of equals, the later. A long one shows its best part.

        A `Query` finds only what its user may see. A text finds anybody's.
        """
        self.flush()
        if self._index is None or k < 1:
            return []
        users = None if isinstance(query, str) else {query.user, None}
        text = query if isinstance(query, str) else query.text
        best: dict[_Stored, tuple[float, str]] = {}
        for vector in self._embedder.queries(self._embedder.split(text)):
            for entry, match in self._nearest(self._index, vector, k, users).items():
                best[entry] = max(match, best.get(entry, match))
        ranked = sorted(best, key=lambda entry: (best[entry][0], entry.order), reverse=True)
        return [_hit(entry, *best[entry]) for entry in ranked[:k]]

    def memories(self) -> list[Memory]:
        """All that is stored, whole, in the order of writing."""
        return [entry.memory for entry in self._entries.values()]

    def close(self) -> None:
        for kept in (self._entries, self._waiting, self._by_user, self._by_text, self._by_id):
            kept.clear()
        self._drop_index()

    @service_faults("the store")
    def _drop_index(self) -> None:
        self._index = None
        self._until_dropped.close()

    @service_faults("the store")
    def _write(self, ids: list[str], vectors: Vectors) -> None:
        if self._index is None:
            with self._embedder.waits:  # starting our store is not the agent's own time
                self._index = self._until_dropped.enter_context(self._open_index())
        self._index.add(ids, vectors)

    def _remove(self, keys: Iterable[str | int]) -> None:
        unused = []
        for key in filter(self._entries.__contains__, keys):
            entry = self._entries.pop(key)
            self._waiting.pop(key, None)
            self._by_user[entry.memory.user].remove(entry)
            for text in set(entry.passages):
                passage = self._by_text[text]
                passage.entries.remove(entry)
                if not passage.entries:
                    del self._by_text[text], self._by_id[passage.id]
                    unused.append(passage.id)
        if unused and self._index is not None:
            with service_faults("the store"):
                self._index.remove(unused)

    def _index_passages(self, texts: list[str]) -> None:
        vectors = self._embedder.documents(texts)
        ids = [str(next(self._numbers)) for _ in texts]
        self._write(ids, vectors)
        for passage in map(_Passage, ids, texts, vectors):
            self._by_text[passage.text] = self._by_id[passage.id] = passage

    def _nearest(
        self, index: Index, vector: Vectors, k: int, users: set[str | None] | None
    ) -> dict[_Stored, tuple[float, str]]:
        """Widens the search until it holds `k` memories and every one that ties with them."""
        theirs = [self._by_user[user] for user in users or ()]
        admitted = sum(map(len, theirs)) if users else len(self._entries)
        wanted = 2 * k
        while True:
            # One user's few are sooner compared one by one than sifted from everybody's.
            if whole := admitted <= wanted and admitted < len(self._entries):
                parts = {text for entry in chain(*theirs) for text in entry.passages}
                found = _scored([self._by_text[text] for text in parts], vector)
            else:
                found = _scored(self._found(index, vector, min(wanted, len(self._by_id))), vector)
            best = {
                entry: (score, part.text)
                for score, part in found
                for entry in (
                    chain(*map(part.entries.intersection, theirs)) if users else part.entries
                )
            }
            ahead = sum(score > found[0][0] for score, _ in best.values())
            if whole or ahead >= k or wanted >= len(self._by_id):
                return best
            wanted *= 4

    def _found(self, index: Index, vector: Vectors, k: int) -> list[_Passage]:
        with service_faults("the store"):
            ids = list(index.search(vector, k)) if k else []
        if strangers := [id_ for id_ in ids if id_ not in self._by_id]:
            raise ServiceError(
                f"the store returned the id {strangers[0]!r}, which it does not hold"
            )
        return [self._by_id[id_] for id_ in ids]


def _scored(passages: list[_Passage], vector: Vectors) -> list[tuple[float, _Passage]]:
    """Worst first. Scored here, so that every index gives the same numbers."""
    found = [(round(float(passage.vector @ vector), 6), passage) for passage in passages]
    return sorted(found, key=lambda pair: (pair[0], pair[1].text))


def _hit(entry: _Stored, score: float, passage: str) -> Memory:
    memory = entry.memory
    if len(entry.passages) == 1:
        return replace(memory, score=score)
    speaker = memory.attributed.removesuffix(memory.text)
    return replace(memory, score=score, text=passage.removeprefix(speaker))
