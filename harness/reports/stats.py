"""Intervals and p-values. docs/statistics.md explains each choice."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]

_Z_95 = 1.959963984540054


@dataclass(frozen=True)
class Pivot:
    """A Student's t around a mean difference. One pivot gives interval and p, so they agree."""

    centre: float
    error: float
    freedom: float
    clusters: int

    @property
    def interval(self) -> tuple[float, float]:
        from scipy.special import stdtrit

        reach = self.error * float(stdtrit(self.freedom, 0.975))
        return max(-1.0, self.centre - reach), min(1.0, self.centre + reach)

    @property
    def p_drop(self) -> float:
        """The one-sided p-value of a difference below zero."""
        return self._tail(self.centre)

    @property
    def p(self) -> float:
        return 2 * self._tail(-abs(self.centre))

    def _tail(self, centre: float) -> float:
        from scipy.special import stdtr

        return float(stdtr(self.freedom, centre / self.error))


def pivot(differences: Floats, clusters: Indices) -> Pivot:
    """For the mean of paired differences from -1 to 1, which are alike within a cluster.

    A single cluster says nothing about others, so its tasks are taken as independent.
    """
    worth = float(len(differences))  # in independent tasks
    mean, mean_square = float(differences.mean()), float(np.square(differences).mean())
    _, members, sizes = np.unique(clusters, return_inverse=True, return_counts=True)
    freedom = max(1.0, worth - 1)
    if len(sizes) > 1:
        variance, freedom = _between(np.bincount(members, differences) / sizes, sizes / worth)
        spread = mean_square - mean**2
        if variance * worth > spread > 1e-12:
            worth = spread / variance
    # One more win and one more loss (Bonett and Price), or a few equal tasks would look certain.
    centre = mean * worth / (worth + 2)
    spread = (mean_square * worth + 2) / (worth + 2) - centre**2
    return Pivot(centre, math.sqrt(spread / (worth + 2)), freedom, len(sizes))


def _between(means: Floats, shares: Floats) -> tuple[float, float]:
    """The CR2 variance of the overall mean, and its Bell-McCaffrey degrees of freedom.

    Both are worked out for the hardest case, in which a large cluster's mean varies as much as a
    small one's. With equal sizes this is the t interval over clusters.
    """
    concentration = float(shares @ shares)
    # Residuals g and h have the covariance [g == h] + offsets[g] + offsets[h].
    offsets = concentration / 2 - shares
    weights = shares**2 / (1 + 2 * offsets)
    variance = weights @ (means - shares @ means) ** 2
    squared_covariances = (
        weights**2 @ (1 + 4 * offsets)
        + 2 * weights.sum() * (weights @ offsets**2)
        + 2 * (weights @ offsets) ** 2
    )
    return float(variance), float(concentration**2 / squared_covariances)


def mean_interval(values: Floats, clusters: Indices) -> tuple[float, float]:
    """The 95% interval of a mean of values from 0 to 1."""
    low, high = pivot(2 * values - 1, clusters).interval
    return (low + 1) / 2, (high + 1) / 2


def wilson(passed: float, n: int) -> tuple[float, float]:
    """The 95% interval, from 0 to 1, of a rate among `n` independent tries."""
    centre = (passed + _Z_95**2 / 2) / (n + _Z_95**2)
    spread = passed * (n - passed) / n if n else 0
    reach = _Z_95 * math.sqrt(spread + _Z_95**2 / 4) / (n + _Z_95**2)
    return max(0.0, centre - reach), min(1.0, centre + reach)


def holm(p_values: Sequence[float]) -> list[float]:
    """Each p-value corrected for how many tests were made."""
    corrected, highest = list(p_values), 0.0
    for rank, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        highest = max(highest, p_values[index] * (len(p_values) - rank))
        corrected[index] = min(1.0, highest)
    return corrected
