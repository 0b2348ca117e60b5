"""Finding a small set of items whose removal flips an outcome, in few trials."""

from collections.abc import Callable, Iterable, Sequence
from functools import cache

Items = frozenset[int]


class Search:
    """`flips(kept)` says whether the outcome changes when only those items are kept."""

    def __init__(self, count: int, flips: Callable[[Items], bool]) -> None:
        self._all = frozenset(range(count))
        self._flips = cache(lambda kept: kept != self._all and flips(kept))

    def smallest_removal(self, promising: Items = frozenset()) -> list[int]:
        """Empty if none is found. `promising` items are tried as the ones to keep.

        A set of one or two is the smallest there is. From a larger one, no item can be spared.
        """
        start = self._first_flipping([frozenset(), promising])
        removal = self._irreducible(start) if start is not None else []
        if len(removal) == 1:
            return removal
        if (single := next(iter(self.decisive_alone()), None)) is not None:
            return [single]
        # Copies of a harmful memory cover for each other, and only a good one, alone, shows it.
        alone = () if removal else (frozenset({item}) for item in sorted(self._all))
        start = self._first_flipping(alone)
        return self._irreducible(start) if start is not None else removal

    def decisive_alone(self) -> Iterable[int]:
        return (item for item in sorted(self._all) if self._flips(self._all - {item}))

    def _first_flipping(self, candidates: Iterable[Items]) -> Items | None:
        return next(filter(self._flips, candidates), None)

    def _irreducible(self, kept: Items) -> list[int]:
        while (more := self._put_back(kept, sorted(self._all - kept))) != kept:
            kept = more
        return sorted(self._all - kept)

    def _put_back(self, kept: Items, removed: Sequence[int]) -> Items:
        """Return as many of `removed` as leave the outcome flipped, a half at a time."""
        if self._flips(kept.union(removed)):
            return kept.union(removed)
        if len(removed) == 1:
            return kept
        half = len(removed) // 2
        return self._put_back(self._put_back(kept, removed[half:]), removed[:half])
