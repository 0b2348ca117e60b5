"""The subtraction, by the run's judge and by a second one: pair by task, then average."""

from collections.abc import Collection
from dataclasses import replace
from itertools import combinations

import numpy as np

from harness.core.text import rank
from harness.reports import stats
from harness.reports.figures import (
    FLOOR,
    OFF,
    ON,
    ORACLE,
    PASS_RATE,
    AgentFigures,
    Contrast,
    Corrected,
    Difference,
    Disagreement,
    Interval,
    Utility,
)
from harness.reports.reading import Episodes, Run, Tasks
from harness.reports.stats import Floats, Indices
from harness.runs.folder import ArmSample, JudgedSample


def with_subtraction(agent: AgentFigures, run: Run, name: str) -> AgentFigures:
    """The agent's figures with those of memory-on minus memory-off."""
    on, off, tasks = run.agents[name][ON], run.agents[name][OFF], run.tasks
    effects = _effects(on, off, tasks.all)
    passes = effects.get(PASS_RATE) if tasks.answerable.any() else None
    if passes and run.manifest.stop_rule and (run.not_run(on) or run.not_run(off)):
        passes = effects[PASS_RATE] = _anytime(passes, on, off, run)
    abstention = None
    if len(to_abstain := np.flatnonzero(~tasks.answerable)):
        abstains = _effects(on, off, to_abstain).get(PASS_RATE)
        abstention = _utility(on, off, to_abstain, abstains)
    utility = _utility(on, off, tasks.to_answer, passes)
    return replace(
        agent,
        utility=replace(utility, corrected=_corrected(run, name)),
        abstention=abstention,
        effects=effects,
        effects_by={
            grouping: {name: _effects(on, off, among) for name, among in groups.items()}
            for grouping, groups in tasks.groups.items()
        },
    )


def paired(among: Indices, *sides: Floats) -> Indices:
    """Those of the tasks that have a value on every side."""
    return among[~np.isnan([side[among] for side in sides]).any(axis=0)]


def difference(ours: Floats, theirs: Floats, among: Indices, tasks: Tasks) -> Difference | None:
    pairs = paired(among, ours, theirs)
    if not len(pairs):
        return None
    differences = ours[pairs] - theirs[pairs]
    test = stats.pivot(differences, tasks.clusters[pairs])
    shares = stats.is_share(ours[pairs]) and stats.is_share(theirs[pairs])
    interval = test.interval if shares else stats.open_interval(differences, tasks.clusters[pairs])
    return Difference(
        pairs=len(pairs),
        clusters=test.clusters,
        value_pp=points(ours[pairs]),
        baseline_pp=points(theirs[pairs]),
        delta_pp=points(differences),
        ci95_pp=in_points(interval),
        p=test.p if shares else None,
    )


def _effects(on: Episodes, off: Episodes, among: Indices) -> dict[str, Difference]:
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


def _anytime(passes: Difference, on: Episodes, off: Episodes, run: Run) -> Difference:
    """For a run that stopped because of what it showed, where the usual interval is not valid."""
    differences = on.measure(PASS_RATE) - off.measure(PASS_RATE)
    seed, ids = run.manifest.settings.seed, run.tasks.ids
    pairs = paired(run.tasks.to_answer, differences).tolist()
    in_run_order = differences[sorted(pairs, key=lambda task: rank(seed, ids[task]))]
    # Tasks that never ran may be answerable; counting them all only widens the interval.
    population = run.manifest.suite.selected - len(set(on.task[~run.tasks.answerable[on.task]]))
    bounds = stats.anytime_interval(in_run_order.tolist(), population)
    return replace(passes, ci95_pp=in_points(bounds), p=None)


def _utility(on: Episodes, off: Episodes, among: Indices, passes: Difference | None) -> Utility:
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
    return Utility(
        pairs=len(pairs),
        clusters=passes.clusters if passes else 0,
        delta_pp=passes.delta_pp if passes else None,
        ci95_pp=passes.ci95_pp if passes else None,
        p=passes.p if passes else None,
        ci95_within_pp=within((ours - theirs)[pairs], on.tasks.clusters[pairs]),
        passed_on=float(ours[pairs].sum()),
        passed_off=float(theirs[pairs].sum()),
        helpful=on.tasks.named(pairs[ours[pairs] > theirs[pairs]]),
        harmful=on.tasks.named(lost[fired > 0]),
        silent_losses=on.tasks.named(lost[fired == 0]),
        untraced_losses=on.tasks.named(lost[np.isnan(fired)]),
        error_bounds_pp=_error_bounds(on, off, among),
        avg_injected_chars=chars,
        avg_injected_tokens=tokens,
        delta_pp_per_1k_tokens=1000 * passes.delta_pp / tokens if passes and tokens else None,
    )


def within(differences: Floats, clusters: Indices) -> Interval | None:
    """The interval for these histories alone, where they are too few to say much of others."""
    if 1 < len(np.unique(clusters)) < len(clusters) and stats.few_clusters(clusters):
        return in_points(stats.pivot(differences, np.zeros_like(clusters)).interval)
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


def contrasts(sides: dict[str, Episodes], measure: str, tasks: Tasks) -> list[Contrast]:
    """Each side against each later one, on the answerable tasks."""
    among = tasks.to_answer
    told = {name: arm.measure(measure) for name, arm in sides.items() if arm.tells(measure, among)}
    return [
        Contrast(name, baseline, measure, gap)
        for name, baseline in combinations(told, 2)
        if (gap := difference(told[name], told[baseline], among, tasks))
    ]


def between_agents(run: Run, dropped: Collection[str]) -> list[Contrast]:
    """An agent that was dropped for being behind would seem further behind than it is."""
    sides = {name: on for name, on in run.memory_on.items() if name not in dropped}
    found = contrasts(sides, run.measure, run.tasks)
    p_values = stats.holm([contrast.difference.p or 0 for contrast in found])
    return [replace(each, p_holm=p) for each, p in zip(found, p_values, strict=True)]


def oracle_share(arms: dict[str, Episodes]) -> float | None:
    """Memory's gain over the oracle's, on the tasks that all three arms graded."""
    if not arms.keys() >= {ON, OFF, ORACLE}:
        return None
    on, off, oracle = (arms[arm].measure(PASS_RATE) for arm in (ON, OFF, ORACLE))
    tasks = paired(arms[ON].tasks.to_answer, on, off, oracle)
    ceiling = (oracle - off)[tasks].sum()
    return float((on - off)[tasks].sum() / ceiling) if ceiling > 1e-9 else None


class Opinions:
    """Two judges' grades of one arm's episodes, the second's on a random sample of the tasks."""

    def __init__(self, arm: Episodes, sample: JudgedSample, part: ArmSample) -> None:
        self.arm, self.sample = arm, sample
        self.judge = sample.judge, sample.judge_identity
        keys = zip(arm.task.tolist(), arm["repeat"].astype(int).tolist(), strict=True)
        labels = [part.labels.get(arm.tasks.ids[task], {}).get(repeat) for task, repeat in keys]
        self.labels = np.array(labels, float)  # NaN where the second judge gave none
        self._drawn, self._asked = np.isin(arm.tasks.ids, sample.drawn), arm["judgeable"] == 1
        self.unlabelled = int((self._asked & self._drawn[arm.task] & np.isnan(self.labels)).sum())
        # By task. A task that the first judge cannot grade is predicted not to change.
        self.first = arm.by_task(np.nan_to_num(arm["passed"]))

    def second(self, gaps_as: float) -> Floats:
        """By task, where it was drawn. A script's, a limit's and a crash's grades stand."""
        labels = np.nan_to_num(self.labels, nan=gaps_as)
        grades = np.where(self._asked, labels, np.nan_to_num(self.arm["passed"]))
        return np.where(self._drawn, self.arm.by_task(grades), np.nan)

    @property
    def disagreement(self) -> Disagreement:
        first, second = self.arm["passed"], self.labels
        return Disagreement(
            judge=self.sample.judge,
            compared=int((~np.isnan(first + second)).sum()),
            only_first_passed=int((first > second).sum()),
            only_second_passed=int((first < second).sum()),
        )


def opinions(run: Run, episodes: Episodes) -> Opinions | None:
    """None where there is no sample, or the arm has changed since it was drawn."""
    found = run.samples.get((episodes.agent, episodes.arm))
    return Opinions(episodes, *found) if found and found[1].basis == episodes.basis else None


def _corrected(run: Run, agent: str) -> Corrected | None:
    """What a better judge would have found on every task, from its grades on the sample."""
    on, off = (opinions(run, run.agents[agent][arm]) for arm in (ON, OFF))
    if not (on and off and on.judge == off.judge):
        return None
    gradable = ~np.isin(run.tasks.ids, on.sample.left_out + off.sample.left_out)
    pairs = paired(np.flatnonzero(run.tasks.answerable & gradable), on.first, off.first)
    first, clusters = (on.first - off.first)[pairs], run.tasks.clusters[pairs]
    worst, best = ((on.second(gap) - off.second(1 - gap))[pairs] for gap in (0, 1))
    whole = worst == best
    if not whole.any():
        return None
    delta, interval = stats.corrected_mean(first, np.where(whole, worst, np.nan), clusters)
    if (worst < best).any():  # hard answers are the ones left blank, so allow for either label
        ends = [
            end
            for filled in (worst, best)
            for end in stats.corrected_mean(first, filled, clusters)[1]
        ]
        interval = min(*interval, *ends), max(*interval, *ends)
    return Corrected(
        points(delta), in_points(interval), on.sample.judge, int(whole.sum()), len(pairs)
    )


def _mean(values: Floats) -> float | None:
    known = values[~np.isnan(values)]
    return float(known.mean()) if len(known) else None


def points(values: Floats | float) -> float:
    """The mean, in points."""
    # Rounded, so that thirds of a task that cancel give exactly zero.
    return round(100 * float(np.sum(values)) / np.size(values), 10) + 0.0


def in_points(interval: Interval) -> Interval:
    return 100 * interval[0], 100 * interval[1]
