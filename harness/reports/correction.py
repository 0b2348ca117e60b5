"""What a better judge would have found on every task, from its grades on a random sample."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from harness.reports.columns import Bools, Episodes
from harness.reports.pairing import in_points, paired
from harness.reports.reading import OFF, ON, Run
from harness.reports.results import Corrected, Disagreement, Notice
from harness.reports.stats import Floats, corrected_mean
from harness.reports.wording import commonest, count, some_of
from harness.runs.folder import Sample

_SHOWN = 5


@dataclass(frozen=True)
class _Opinions:
    """Two judges' grades of one arm's episodes."""

    arm: Episodes
    sample: Sample
    labels: Floats  # NaN where the second judge gave none

    @property
    def drawn(self) -> Bools:
        return np.isin(self.arm.tasks.ids, self.sample.drawn)

    @property
    def gaps(self) -> Bools:
        """Sampled answers that have no label."""
        gaps: Bools = self._asked & self.drawn[self.arm.task] & np.isnan(self.labels)
        return gaps

    @property
    def first(self) -> Floats:
        """By task. A task that the first judge cannot grade is predicted not to change."""
        return self.arm.by_task(np.nan_to_num(self.arm["passed"]))

    def second(self, gaps_as: float) -> Floats:
        """By task, where it was drawn. A script's, a limit's and a crash's grades stand."""
        labels = np.nan_to_num(self.labels, nan=gaps_as)
        grades = np.where(self._asked, labels, np.nan_to_num(self.arm["passed"]))
        return np.where(self.drawn, self.arm.by_task(grades), np.nan)

    @property
    def _asked(self) -> Bools:
        asked: Bools = self.arm["judgeable"] == 1
        return asked


def corrected(run: Run, agent: str) -> Corrected | None:
    on, off = _opinions(run, agent, ON), _opinions(run, agent, OFF)
    if not (on and off and _same_judge(on.sample, off.sample)):
        return None
    gradable = ~np.isin(run.tasks.ids, on.sample.left_out + off.sample.left_out)
    pairs = paired(np.flatnonzero(run.tasks.answerable & gradable), on.first, off.first)
    first, clusters = (on.first - off.first)[pairs], run.tasks.clusters[pairs]
    worst, best = ((on.second(gap) - off.second(1 - gap))[pairs] for gap in (0, 1))
    whole = worst == best
    if not whole.any():
        return None
    delta, interval = corrected_mean(first, np.where(whole, worst, np.nan), clusters)
    if (worst < best).any():  # hard answers are the ones left blank, so allow for either label
        ends = [
            end for filled in (worst, best) for end in corrected_mean(first, filled, clusters)[1]
        ]
        interval = min(*interval, *ends), max(*interval, *ends)
    return Corrected(
        delta_pp=round(100 * delta, 10) + 0.0,
        ci95_pp=in_points(interval),
        judge=on.sample.judge,
        sampled=int(whole.sum()),
        pairs=len(pairs),
    )


def disagreement(run: Run, agent: str, arm: str) -> Disagreement | None:
    if not (opinions := _opinions(run, agent, arm)):
        return None
    first, second = opinions.arm["passed"], opinions.labels
    return Disagreement(
        judge=opinions.sample.judge,
        compared=int((~np.isnan(first + second)).sum()),
        only_first_passed=int((first > second).sum()),
        only_second_passed=int((first < second).sum()),
    )


def sample_notices(run: Run) -> Iterator[Notice]:
    found = {
        (agent, arm): _opinions(run, agent, arm)
        for agent, arms in run.agents.items()
        for arm in arms
        if run.samples
    }
    if lacking := [f"{agent} in {arm}" for (agent, arm), opinions in found.items() if not opinions]:
        yield Notice(
            "sample",
            f"No second judge's grades are used for {some_of(lacking, _SHOWN)}: the episodes or "
            "their grades are not those that were sampled. Run harness rescore --sample again, or "
            "delete sample.json.",
        )
    used = [opinions for opinions in found.values() if opinions]
    if any(not _same_judge(used[0].sample, each.sample) for each in used):
        yield Notice(
            "sample",
            "The folders' samples have different judges. A delta is corrected only where both "
            "arms have the same one.",
        )
    errors = {each.sample.judge: each.sample.errors for each in used if each.sample.errors}
    for judge, reasons in errors.items():
        yield Notice(
            "errors",
            f"The second judge, {judge}, failed on {count(len(reasons), 'answer')}: "
            f"{'; '.join(commonest(reasons)).rstrip('.')}. The same rescore command retries them.",
            grave=True,
        )
    if gaps := sum(int(each.gaps.sum()) for each in used):
        yield Notice(
            "sample",
            f"The sample lacks a label for {count(gaps, 'episode')}. The corrected interval allows "
            "for either label, and narrows once they have one.",
        )


def _opinions(run: Run, agent: str, arm: str) -> _Opinions | None:
    """None where there is no sample, or the arm has changed since it was drawn."""
    if (agent, arm) not in run.samples:
        return None
    (sample, part), episodes = run.samples[agent, arm], run.agents[agent][arm]
    if part.basis != episodes.basis:
        return None
    keys = zip(episodes.task.tolist(), episodes["repeat"].astype(int).tolist(), strict=True)
    labels = [part.labels.get(run.tasks.ids[task], {}).get(repeat) for task, repeat in keys]
    return _Opinions(episodes, sample, np.array(labels, float))


def _same_judge(ours: Sample, theirs: Sample) -> bool:
    return (ours.judge, ours.judge_identity) == (theirs.judge, theirs.judge_identity)
