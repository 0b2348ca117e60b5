"""Which memories of a long history mention a value."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

from harness.memory import Memory
from harness.text import UNSPACED, fold, mentions

# A mention never starts or ends within one of these, so its memory has all of the value's.
_WORD = re.compile(f"[^\\W{UNSPACED}]+|[{UNSPACED}]")


class Mentions:
    """Indexes the history by word, on first use."""

    def __init__(self, memories: Sequence[Memory]) -> None:
        self._memories = memories
        self._by_id = {memory.id: memory for memory in memories}

    def __contains__(self, id_: str) -> bool:
        return id_ in self._by_id

    def of(self, value: str, likely: Iterable[str] = ()) -> Iterator[Memory]:
        """Those with a `likely` id come first as well, which spares most callers the index."""
        for memory in filter(None, map(self._by_id.get, likely)):
            if mentions(memory.attributed, value):
                yield memory
        holders = (self._index.get(word, ()) for word in _WORD.findall(fold(value)))
        for place in min(holders, key=len, default=range(len(self._memories))):
            if mentions(self._memories[place].attributed, value):
                yield self._memories[place]

    def has_stem(self, stem: str) -> bool:
        """Whether each word of `stem` starts a word of the history."""
        return all(
            (place := bisect_left(self._words, start)) < len(self._words)
            and self._words[place].startswith(start)
            for start in _WORD.findall(stem)
        )

    @cached_property
    def _words(self) -> list[str]:
        return sorted(self._index)

    @cached_property
    def _index(self) -> dict[str, list[int]]:
        index = defaultdict(list)
        for place, memory in enumerate(self._memories):
            for word in set(_WORD.findall(fold(memory.attributed))):
                index[word].append(place)
        return index
