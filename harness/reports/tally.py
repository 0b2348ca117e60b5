"""What one agent did in one arm."""

from collections.abc import Iterator, Mapping
from statistics import fmean
from typing import TYPE_CHECKING

import numpy as np

from harness.core.episode import Markers, Usage
from harness.reports.costs import Costs
from harness.reports.figures import (
    CLASS,
    PARTIAL,
    PASS_RATE,
    ArmFigures,
    Group,
    Mean,
    RecallCounts,
    Tokens,
)
from harness.reports.pairing import opinions, paired
from harness.reports.reading import Episodes, Run
from harness.reports.reasons import commonest
from harness.reports.stats import Floats, Indices, is_share, mean_interval, weighted_interval
from harness.tasks.benchmarks import is_benchmark, protocol_of

if TYPE_CHECKING:
    from harness.grading.voter import Average

WEIGHTS = {"acquisition": 20, "recall": 25, "decay": 20, "conflict": 20, "consolidation": 15}


def tally(run: Run, episodes: Episodes) -> ArmFigures:
    counted = episodes.attempted, episodes["passed"] == 1, episodes.error
    counts = np.array([episodes.count_by_task(chosen) for chosen in counted])
    by_tag = {
        grouping: {name: _group(episodes, counts, tasks) for name, tasks in groups.items()}
        for grouping, groups in run.tasks.groups.items()
    }
    whole = _group(episodes, counts, run.tasks.all)
    if (score := cogmem_score(axis_rates(by_tag))) is not None:
        whole.metrics["cogmem"] = score
    for name, mean in _benchmark_averages(run.manifest.suite.name, episodes):
        whole.means[name], whole.metrics[name] = mean, mean.value
    costs, sampled = Costs(run, episodes), opinions(run, episodes)
    return ArmFigures(
        **vars(whole),
        crashed=int(episodes.crashed.sum()),
        ungraded=int(episodes.ungraded.sum()),
        skipped=len(episodes.reasons("skipped")),
        not_run=run.not_run(episodes),
        over_limit=len(episodes.reasons("limit")),
        cut_off=episodes.total("cut_off"),
        unreadable=len(episodes.unreadable),
        error_reasons=commonest(episodes.reasons("error")),
        crash_reasons=commonest(episodes.reasons("crashed")),
        skip_reasons=commonest(episodes.reasons("skipped")),
        memory_file_bytes=episodes.most("memory_file_bytes"),
        memories_left_out=episodes.most("memories_left_out"),
        by_class=by_tag.pop(CLASS, {}),
        by_tag=by_tag,
        markers={stage: episodes.total(stage) for stage in Markers.model_fields},
        recall=_recall(episodes),
        tokens={
            "ingest": _tokens(costs.ingesting),
            "recall": _tokens(episodes.usage.recall),
            "answer": _tokens(episodes.usage.answer),
            "judge": _tokens(episodes.usage.judge),
        },
        money=costs.money,
        writing=costs.writing,
        reading=costs.reading,
        stored_chars=costs.stored_chars,
        latency=costs.latency,
        disagreement=sampled.disagreement if sampled else None,
    )


def _group(episodes: Episodes, counts: Indices, among: Indices) -> Group:
    means = {
        name: mean_of(values, known, episodes)
        for name, values in episodes.measures.items()
        if episodes.tells(name, among) and len(known := paired(among, values))
    }
    metrics = {
        name: mean.value * (100 if name == "fama" else 1)
        for name, mean in means.items()
        if name != PASS_RATE
    }
    tasks, passed, errors = counts[:, among].sum(axis=1).tolist()
    return Group(tasks, passed, errors, metrics, means)


def mean_of(values: Floats, among: Indices, episodes: Episodes) -> Mean:
    known = values[among]
    interval = mean_interval(known, episodes.tasks.clusters[among])
    return Mean(len(among), float(known.mean()), interval, is_share(known))


def averages_of(suite: str) -> Mapping[str, "Average"]:
    # A protocol imports all the judges, which a report on any other suite need not wait for.
    return protocol_of(suite).averages if is_benchmark(suite) else {}


def _benchmark_averages(suite: str, episodes: Episodes) -> Iterator[tuple[str, Mean]]:
    groups = episodes.tasks.groups.get(CLASS, {})
    for name, average in averages_of(suite).items():
        values = np.fmax.reduce([episodes.measure(measure) for measure in average.measures])
        valued = (paired(groups[each], values) for each in average.classes if each in groups)
        classes = [tasks for tasks in valued if len(tasks)]
        label = name if len(classes) == len(average.classes) else PARTIAL + name
        if average.of_abstentions:
            classes = [tasks[~episodes.tasks.answerable[tasks]] for tasks in classes]
        if filled := [tasks for tasks in classes if len(tasks)]:
            parts = filled if average.of_classes else [np.concatenate(filled)]
            means = [mean_of(values, tasks, episodes) for tasks in parts]
            interval = weighted_interval([(1 / len(means), mean) for mean in means])
            yield label, Mean(sum(map(len, parts)), fmean(mean.value for mean in means), interval)


def axis_rates(by_tag: dict[str, dict[str, Group]]) -> dict[str, float]:
    axes = by_tag.get("axis", {}).items()
    return {name: axis.means[PASS_RATE].value for name, axis in axes if PASS_RATE in axis.means}


def cogmem_score(rates: Mapping[str, float]) -> float | None:
    """0 to 100, from pass rates of 0 to 1. There is no score unless all five axes have a rate."""
    if not rates.keys() >= WEIGHTS.keys():
        return None
    return sum(weight * rates[axis] for axis, weight in WEIGHTS.items())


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
