"""A benchmark's own ways of averaging over its tasks."""

import math
from collections.abc import Sequence
from statistics import fmean

import numpy as np

from harness.grading.scoring import Average, protocol_of
from harness.reports.columns import CLASS, Episodes
from harness.reports.pairing import paired
from harness.reports.results import Interval, Mean
from harness.reports.stats import Floats, Indices, mean_interval

PARTIAL = "partial_"  # a figure that lacks a class is not the benchmark's, so it has another name


def benchmark_averages(suite: str, episodes: Episodes) -> dict[str, Mean]:
    found = {}
    for name, average in protocol_of(suite).averages.items():
        values = np.fmax.reduce([episodes.measure(measure) for measure in average.measures])
        classes = _classes(average, values, episodes)
        if average.of_abstentions:
            classes = [tasks[~episodes.tasks.answerable[tasks]] for tasks in classes]
        if not (filled := [tasks for tasks in classes if len(tasks)]):
            continue
        parts = filled if average.of_classes else [np.concatenate(filled)]
        whole = len(classes) == len(average.classes)
        found[name if whole else PARTIAL + name] = _mean(values, parts, episodes)
    return found


def weighted_interval(terms: Sequence[tuple[float, Mean]]) -> Interval:
    """Of a weighted sum of independent means, from their own intervals (Zou and Donner)."""
    total = sum(weight * mean.value for weight, mean in terms)
    below, above = (
        math.hypot(*(weight * (mean.ci95[end] - mean.value) for weight, mean in terms))
        for end in (0, 1)
    )
    return total - below, total + above


def _classes(average: Average, values: Floats, episodes: Episodes) -> list[Indices]:
    """The tasks that have a value, for each class that has any."""
    groups = episodes.tasks.groups.get(CLASS, {})
    valued = (paired(groups[name], values) for name in average.classes if name in groups)
    return [tasks for tasks in valued if len(tasks)]


def _mean(values: Floats, parts: Sequence[Indices], episodes: Episodes) -> Mean:
    clusters = episodes.tasks.clusters
    means = [
        Mean(len(tasks), float(values[tasks].mean()), mean_interval(values[tasks], clusters[tasks]))
        for tasks in parts
    ]
    interval = weighted_interval([(1 / len(means), mean) for mean in means])
    return Mean(sum(mean.n for mean in means), fmean(mean.value for mean in means), interval)
