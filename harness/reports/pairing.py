"""The subtraction: pair by task first, then average."""

from dataclasses import replace
from itertools import combinations

import numpy as np

from harness.reports.columns import FLOOR, PASS_RATE, RECALL, Episodes, Tasks
from harness.reports.reading import OFF, ON, ORACLE, Run
from harness.reports.results import Contrast, Difference, Interval, Utility
from harness.reports.stats import (
    Floats,
    Indices,
    few_clusters,
    holm,
    is_share,
    open_interval,
    pivot,
)


def paired(among: Indices, *sides: Floats) -> Indices:
    """Those of the tasks that have a value on every side."""
    return among[~np.isnan([side[among] for side in sides]).any(axis=0)]


def difference(ours: Floats, theirs: Floats, among: Indices, tasks: Tasks) -> Difference | None:
    pairs = paired(among, ours, theirs)
    if not len(pairs):
        return None
    differences = ours[pairs] - theirs[pairs]
    test = pivot(differences, tasks.clusters[pairs])
    shares = is_share(ours[pairs]) and is_share(theirs[pairs])
    interval = test.interval if shares else open_interval(differences, tasks.clusters[pairs])
    return Difference(
        pairs=len(pairs),
        clusters=test.clusters,
        value_pp=points(ours[pairs]),
        baseline_pp=points(theirs[pairs]),
        delta_pp=points(differences),
        ci95_pp=in_points(interval),
        p=test.p if shares else None,
    )


def effects(on: Episodes, off: Episodes, among: Indices) -> dict[str, Difference]:
    """Memory-off subtracted from each measure. Tasks to abstain on never mix with the others."""
    answerable = among[on.tasks.answerable[among]]
    among = answerable if len(answerable) else among
    return {
        name: found
        for name, values in on.measures.items()
        if name != FLOOR
        and name in off.measures
        and (found := difference(values, off.measure(name), among, on.tasks))
    }


def anytime(passes: Difference, on: Episodes, off: Episodes, run: Run) -> Difference:
    """For a run that stopped once the sign was settled, where the usual interval is not valid."""
    from harness.core.text import rank
    from harness.reports.stats import anytime_interval

    differences = on.measure(PASS_RATE) - off.measure(PASS_RATE)
    seed, ids = run.manifest.settings.seed, run.tasks.ids
    pairs = paired(np.flatnonzero(run.tasks.answerable), differences).tolist()
    in_run_order = differences[sorted(pairs, key=lambda task: rank(seed, ids[task]))]
    # Tasks that never ran may be answerable; counting them all only widens the interval.
    population = run.manifest.suite.selected - len(set(on.task[~run.tasks.answerable[on.task]]))
    bounds = anytime_interval(in_run_order.tolist(), population)
    return replace(passes, ci95_pp=in_points(bounds), p=None)


def utility(on: Episodes, off: Episodes, among: Indices, passes: Difference | None) -> Utility:
    ours, theirs = on.measure(PASS_RATE), off.measure(PASS_RATE)
    pairs = paired(among, ours, theirs)
    lost = pairs[ours[pairs] < theirs[pairs]]
    # Above zero if recall fired in a repeat that failed.
    fired = on.by_task(np.where(on["passed"] == 0, on["fired"], np.nan))[lost]
    traced = np.where(np.isnan(on["fired"]), np.nan, 1.0)
    chars, tokens = (
        _mean(on.by_task(on[field] * traced)[pairs])
        for field in ("injected_chars", "injected_tokens")
    )

    def ids(tasks: Indices) -> list[str]:
        return [on.tasks.ids[task] for task in tasks.tolist()]

    return Utility(
        pairs=len(pairs),
        clusters=passes.clusters if passes else 0,
        delta_pp=passes.delta_pp if passes else None,
        ci95_pp=passes.ci95_pp if passes else None,
        p=passes.p if passes else None,
        ci95_within_pp=_within((ours - theirs)[pairs], on.tasks.clusters[pairs]),
        passed_on=float(ours[pairs].sum()),
        passed_off=float(theirs[pairs].sum()),
        helpful=ids(pairs[ours[pairs] > theirs[pairs]]),
        harmful=ids(lost[fired > 0]),
        silent_losses=ids(lost[fired == 0]),
        untraced_losses=ids(lost[np.isnan(fired)]),
        error_bounds_pp=_error_bounds(on, off, among),
        avg_injected_chars=chars,
        avg_injected_tokens=tokens,
        delta_pp_per_1k_tokens=1000 * passes.delta_pp / tokens if passes and tokens else None,
    )


def _within(differences: Floats, clusters: Indices) -> Interval | None:
    if 1 < len(np.unique(clusters)) < len(clusters) and few_clusters(clusters):
        return in_points(pivot(differences, np.zeros_like(clusters)).interval)
    return None


def _error_bounds(on: Episodes, off: Episodes, among: Indices) -> Interval | None:
    (worst_on, best_on), (worst_off, best_off) = _extremes(on), _extremes(off)
    both = paired(among, worst_on, worst_off)
    if not (on.count_by_task(on.error) + off.count_by_task(off.error))[both].any():
        return None
    return points((worst_on - best_off)[both]), points((best_on - worst_off)[both])


def _extremes(arm: Episodes) -> tuple[Floats, Floats]:
    """Each task's pass rate had all its errors been fails, and had all been passes."""
    passed, attempts = arm.count_by_task(arm["passed"] == 1), arm.count_by_task(arm.attempted)
    with np.errstate(invalid="ignore"):
        return passed / attempts, (passed + arm.count_by_task(arm.error)) / attempts


def contrasts(sides: dict[str, Episodes], measure: str) -> list[Contrast]:
    """Each side against each later one, on the answerable tasks."""
    found = []
    for (name, ours), (baseline, theirs) in combinations(sides.items(), 2):
        among = np.flatnonzero(ours.tasks.answerable)
        if not (ours.tells(measure, among) and theirs.tells(measure, among)):
            continue
        if gap := difference(ours.measure(measure), theirs.measure(measure), among, ours.tasks):
            found.append(Contrast(name, baseline, measure, gap))
    return found


def between_agents(run: Run) -> list[Contrast]:
    sides = {name: arms[ON] for name, arms in run.agents.items() if ON in arms}
    found = contrasts(sides, RECALL if run.manifest.settings.retrieval_only else PASS_RATE)
    corrected = holm([contrast.difference.p or 0 for contrast in found])
    return [replace(each, p_holm=p) for each, p in zip(found, corrected, strict=True)]


def oracle_share(arms: dict[str, Episodes]) -> float | None:
    """Memory's gain over the oracle's, on the tasks that all three arms graded."""
    if not arms.keys() >= {ON, OFF, ORACLE}:
        return None
    on, off, oracle = (arms[arm].measure(PASS_RATE) for arm in (ON, OFF, ORACLE))
    tasks = paired(np.flatnonzero(arms[ON].tasks.answerable), on, off, oracle)
    ceiling = (oracle - off)[tasks].sum()
    return float((on - off)[tasks].sum() / ceiling) if ceiling > 1e-9 else None


def _mean(values: Floats) -> float | None:
    known = values[~np.isnan(values)]
    return float(known.mean()) if len(known) else None


def points(values: Floats) -> float:
    # Rounded, so that thirds of a task that cancel give exactly zero.
    return round(100 * float(values.sum()) / len(values), 10) + 0.0


def in_points(interval: Interval) -> Interval:
    return 100 * interval[0], 100 * interval[1]
