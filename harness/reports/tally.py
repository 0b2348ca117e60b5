"""What one agent did in one arm."""

import math
from collections.abc import Mapping, Sequence
from statistics import fmean

import numpy as np

from harness.core.episode import Markers, Usage
from harness.grading.voter import Average, protocol_of
from harness.reports.columns import CLASS, PASS_RATE, Episodes
from harness.reports.correction import disagreement
from harness.reports.pairing import paired
from harness.reports.reading import Run
from harness.reports.results import Arm, Group, Interval, Mean, RecallCounts, Tokens
from harness.reports.stats import Floats, Indices, is_share, mean_interval
from harness.reports.wording import commonest
from harness.runs.manifest import Prices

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


WEIGHTS = {"acquisition": 20, "recall": 25, "decay": 20, "conflict": 20, "consolidation": 15}


def cogmem_score(axis_rates: Mapping[str, float]) -> float | None:
    """0 to 100, from pass rates of 0 to 1. There is no score unless all five axes have a rate."""
    if not axis_rates.keys() >= WEIGHTS.keys():
        return None
    return sum(weight * axis_rates[axis] for axis, weight in WEIGHTS.items())


def cogmem_interval(axes: Mapping[str, Mean]) -> Interval:
    return weighted_interval([(weight, axes[axis]) for axis, weight in WEIGHTS.items()])


PHASES = ("ingest", "recall", "answer", "judge")


def tally(run: Run, agent: str, arm: str) -> Arm:
    episodes = run.agents[agent][arm]
    counts = np.array(
        [
            episodes.count_by_task(chosen)
            for chosen in (episodes.attempted, episodes["passed"] == 1, episodes.error)
        ]
    )
    by_tag = {
        grouping: {name: _group(episodes, counts, tasks) for name, tasks in groups.items()}
        for grouping, groups in run.tasks.groups.items()
    }
    whole = _group(episodes, counts, run.tasks.all)
    if (score := cogmem_score(axis_rates(by_tag))) is not None:
        whole.metrics["cogmem"] = score
    for name, mean in benchmark_averages(run.manifest.suite.name, episodes).items():
        whole.means[name], whole.metrics[name] = mean, mean.value
    ingesting = sum((ingest.usage for ingest in run.ingests_of(agent, arm)), Usage())
    usages = [ingesting, *episodes.usage()]
    return Arm(
        **vars(whole),
        crashed=int(episodes.crashed.sum()),
        ungraded=int(episodes.ungraded.sum()),
        skipped=len(episodes.reasons("skipped")),
        not_run=max(0, run.planned - len(episodes)),
        over_limit=len(episodes.reasons("limit")),
        cut_off=episodes.total("cut_off"),
        unreadable=sum(bool(row.unreadable) for row in episodes.rows),
        error_reasons=commonest(episodes.reasons("error")),
        crash_reasons=commonest(episodes.reasons("crashed")),
        skip_reasons=commonest(episodes.reasons("skipped")),
        memory_file_bytes=episodes.most("memory_file_bytes"),
        memories_left_out=episodes.most("memories_left_out"),
        by_class=by_tag.pop(CLASS, {}),
        by_tag=by_tag,
        markers={stage: episodes.total(stage) for stage in Markers.model_fields},
        recall=_recall(episodes),
        tokens=dict(zip(PHASES, map(_tokens, usages), strict=True)),
        money=_money(sum(usages[:-1], Usage()), run.manifest.prices),
        disagreement=disagreement(run, agent, arm),
    )


def axis_rates(by_tag: dict[str, dict[str, Group]]) -> dict[str, float]:
    axes = by_tag.get("axis", {}).items()
    return {name: axis.means[PASS_RATE].value for name, axis in axes if PASS_RATE in axis.means}


def _group(episodes: Episodes, counts: Indices, among: Indices) -> Group:
    means = {}
    for name, values in episodes.measures.items():
        if episodes.tells(name, among) and len(known := paired(among, values)):
            interval = mean_interval(values[known], episodes.tasks.clusters[known])
            share = is_share(values[known])
            means[name] = Mean(len(known), float(values[known].mean()), interval, share)
    metrics = {
        name: mean.value * (100 if name == "fama" else 1)
        for name, mean in means.items()
        if name != PASS_RATE
    }
    tasks, passed, errors = counts[:, among].sum(axis=1).tolist()
    return Group(tasks, passed, errors, metrics, means)


def _recall(episodes: Episodes) -> RecallCounts | None:
    offered = episodes.done & ~np.isnan(episodes["hits"])
    if not offered.any():
        return None
    fired = offered & (episodes["fired"] == 1)
    hits, cited = (
        float(episodes[field][fired].mean()) if fired.any() else None for field in ("hits", "cited")
    )
    return RecallCounts(
        episodes=int(offered.sum()),
        fired=int(fired.sum()),
        suppressed=int(episodes["suppressed"][offered].sum()),
        untraced=int(np.isnan(episodes["fired"][offered]).sum()),
        avg_hits=hits,
        avg_cited=cited,
        over_k=int(episodes["over_k"][offered].sum()),
        cut_episodes=int((episodes["cut"][offered] > 0).sum()),
        cut_hits=int(episodes["cut"][offered].sum()),
        foreign=episodes.total("foreign"),
        no_evidence=episodes.unmeasured["no evidence"],
        no_source_ids=episodes.unmeasured["no source ids"],
    )


def _tokens(usage: Usage) -> Tokens:
    sent, received = (None, None) if usage.unmetered else (usage.input, usage.output)
    return Tokens(usage.calls, sent, received, usage.input + usage.output, usage.cached)


def _money(usage: Usage, prices: Prices | None) -> float | None:
    """The cost of the run's model. The judge is left out: it is often another model."""
    if prices is None or usage.unmetered:
        return None
    return (usage.input * prices.input + usage.output * prices.output) / 1e6
