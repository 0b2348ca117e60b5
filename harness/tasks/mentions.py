"""Which memories of a history mention a value."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

from harness.core.scenario import Memory
from harness.core.text import WORD, WordIndex, mentions


class Mentions:
    """Finds the memories that mention a value, through an index of words made on first use."""

    def __init__(self, memories: Sequence[Memory]) -> None:
        self.memories = list(memories)
        self.by_id = {memory.id: memory for memory in memories}
        self._index = WordIndex()

    def extend(self, memories: Sequence[Memory]) -> None:
        self.memories += memories
        self.by_id |= {memory.id: memory for memory in memories}
        for outdated in ("sessions", "_words"):
            vars(self).pop(outdated, None)

    def of(self, value: str, likely: Iterable[str] = ()) -> Iterator[Memory]:
        """Those with a `likely` id come first as well, which spares most callers the index."""
        for memory in filter(None, map(self.by_id.get, likely)):
            if mentions(memory.attributed, value):
                yield memory
        for place in self._indexed().candidates(value):
            if mentions(self.memories[place].attributed, value):
                yield self.memories[place]

    def has_stem(self, stem: str) -> bool:
        """Whether each word of `stem` starts a word of the history."""
        return all(
            (place := bisect_left(self._words, start)) < len(self._words)
            and self._words[place].startswith(start)
            for start in WORD.findall(stem)
        )

    @cached_property
    def sessions(self) -> set[str | None]:
        return {memory.session for memory in self.memories}

    @cached_property
    def _words(self) -> list[str]:
        return sorted(self._indexed().places)

    def _indexed(self) -> WordIndex:
        self._index.catch_up(self.memories, lambda memory: memory.attributed)
        return self._index
