"""An interval for a suite's delta that stays valid however often one looks at it.

This is a betting confidence sequence for sampling without replacement (Waudby-Smith and Ramdas,
"Estimating means of bounded random variables by betting"). For each candidate delta, gamblers
with fixed stakes bet that the next pair will land above it, or below it. If the candidate is
true the game is fair, and their mean wealth ever reaches 40 with a chance of at most 1 in 40.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

_STAKES = np.array([0.03, 0.06, 0.12, 0.25, 0.4, 0.6, 0.8])[:, None]
_WEALTH_TO_REJECT = 40  # 2.5% on each side
_HALVINGS = 20


def interval(differences: Sequence[float], population: int) -> tuple[float, float]:
    """95% bounds, from -1 to 1, on the mean of `population` values seen in random order."""
    seen = np.asarray(differences, dtype=float)
    return _lower_bound(seen, population), -_lower_bound(-seen, population)


def _lower_bound(seen: NDArray[np.float64], population: int) -> float:
    rejected = (seen.sum() - (population - len(seen))) / max(population, 1)  # all the rest lose
    possible = 1.0
    for _ in range(_HALVINGS if len(seen) else 0):
        middle = (rejected + possible) / 2
        if _wealth_against(middle, seen, population) >= np.log(_WEALTH_TO_REJECT):
            rejected = middle
        else:
            possible = middle
    return float(rejected)


def _wealth_against(mean: float, seen: NDArray[np.float64], population: int) -> float:
    """The log of the mean wealth won by betting that the true mean is above `mean`."""
    expected = (population * mean - (seen.cumsum() - seen)) / (population - np.arange(len(seen)))
    expected = expected.clip(-1 + 1e-9, 1)
    gains = np.log1p(_STAKES * (seen - expected) / (1 + expected)).sum(axis=1)
    return float(np.logaddexp.reduce(gains) - np.log(len(_STAKES)))
