"""CogMemBench's weighted score."""

from collections.abc import Mapping

from harness.reports.averages import weighted_interval
from harness.reports.results import Interval, Mean

WEIGHTS = {"acquisition": 20, "recall": 25, "decay": 20, "conflict": 20, "consolidation": 15}


def cogmem_score(axis_rates: Mapping[str, float]) -> float | None:
    """0 to 100, from pass rates of 0 to 1. There is no score unless all five axes have a rate."""
    if not axis_rates.keys() >= WEIGHTS.keys():
        return None
    return sum(weight * axis_rates[axis] for axis, weight in WEIGHTS.items())


def cogmem_interval(axes: Mapping[str, Mean]) -> Interval:
    return weighted_interval([(weight, axes[axis]) for axis, weight in WEIGHTS.items()])
