"""Which memories of a long history mention a value."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import accumulate

from harness.memory import Memory
from harness.text import fold, mentions


class Mentions:
    """Folds the history once, on first use, and then scans it as one string."""

    def __init__(self, memories: Sequence[Memory]) -> None:
        self._memories = memories
        self._by_id = {memory.id: memory for memory in memories}

    def of(self, value: str, likely: Iterable[str] = ()) -> Iterator[Memory]:
        """Those with a `likely` id come first as well, which spares most callers the scan."""
        for memory in filter(None, map(self._by_id.get, likely)):
            if mentions(memory.attributed, value):
                yield memory
        history, ends = self._folded
        needle, start = fold(value), 0
        while needle and (found := history.find(needle, start)) >= 0:
            index = bisect_right(ends, found)
            if mentions(self._memories[index].attributed, value):
                yield self._memories[index]
            start = ends[index]

    @cached_property
    def _folded(self) -> tuple[str, list[int]]:
        lines = [fold(memory.attributed) + "\n" for memory in self._memories]
        return "".join(lines), list(accumulate(map(len, lines)))
