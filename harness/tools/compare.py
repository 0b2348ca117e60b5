"""Did today's change make an agent worse? Two runs, paired task by task."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import compress
from pathlib import Path
from typing import Literal

import numpy as np

from harness.core.errors import InputError
from harness.reports.document import Block, Bullets, table
from harness.reports.figures import (
    PASS_RATE,
    RECALL,
    RECALL_AT_LEAST,
    RECALL_AT_MOST,
    Interval,
    Serialized,
)
from harness.reports.knockout import missing
from harness.reports.markdown import document_markdown
from harness.reports.notices import notices
from harness.reports.pairing import in_points, paired, points
from harness.reports.reading import Episodes, Run, read_run
from harness.reports.stats import Floats, Indices, few_clusters, holm, pivot
from harness.reports.wording import (
    amount,
    count,
    heading,
    measure_name,
    p_value,
    signed,
    some_of,
    span,
)
from harness.runs.manifest import RULES, Manifest

Status = Literal["ok", "regression", "unsafe", "inconclusive"]

ALPHA = 0.04  # one-sided, and under 5% so that the gate keeps its promise on noisy small runs
_IDS_SHOWN = 20
_FEWEST_PAIRS = 10
_MOST_LOST = 0.05  # the share of errors, or of tasks without a pair, that the gate lets by
_ONE_SIDED = 4  # chance does not break this many times more than it fixes
_CITATIONS = "In its evidence recall a citation was enough, even without the fact."
_OTHER_RULES = (
    "There a crash or a leak could go uncounted, and an acting agent could exceed its budget. Its "
    "digests of source were made otherwise, so they differ even where nothing was edited."
)


@dataclass(frozen=True)
class Change:
    """One agent's memory-on arm, NEW minus BASE."""

    pairs: int
    unpaired: int  # tasks with a result in one run only, as after an error
    base_pp: float
    new_pp: float
    delta_pp: float
    ci95_pp: Interval
    p_drop: float  # one-sided, and corrected for the number of agents
    regression: bool
    broke: list[str]
    fixed: list[str]


@dataclass(frozen=True, repr=False)
class Comparison(Serialized):
    status: Status
    measure: str
    max_drop: float | None
    agents: dict[str, Change]  # on answerable tasks
    abstention: dict[str, Change]
    unsafe: list[str]  # the new run's breaches, and the facts that it did not erase
    problems: list[str]  # why the runs cannot show that nothing got worse
    differences: list[str]
    cautions: list[str]  # where a run's figures meant something else

    @property
    def passed(self) -> bool:
        return self.status == "ok"

    def __bool__(self) -> bool:
        """So that `assert harness.compare(base, new)` cannot pass on a regression."""
        return self.passed

    def __repr__(self) -> str:
        return self.markdown()

    def markdown(self) -> str:
        title = {"ok": "No regression found"}.get(self.status, self.status.capitalize())
        changes = self.agents | {
            f"{name}, abstention": each for name, each in self.abstention.items()
        }
        blocks: list[Block | None] = [
            Bullets(("", problem) for problem in [*self.unsafe, *self.problems, *self.cautions]),
            table(_row(name, change) for name, change in changes.items()),
            self._rule(),
            Bullets(
                (f"{name}, {kind}", some_of(ids, _IDS_SHOWN))
                for name, change in changes.items()
                for kind, ids in (("broke", change.broke), ("fixed", change.fixed))
                if ids
            ),
            f"What differs: {'; '.join(self.differences) or 'nothing in the settings'}.",
        ]
        return document_markdown(f"Memory check: {title}", blocks, level=3) + "\n"

    def _rule(self) -> str:
        rule = f"a drop with a one-sided p below {ALPHA}"
        if self.max_drop is not None:
            rule = f"a drop of more than {self.max_drop:g} points"
        text = f"Memory-on {measure_name(self.measure)}, task by task. A regression is {rule}."
        lowest = min((change.ci95_pp[0] for change in self.agents.values()), default=0)
        if self.passed and lowest < 0:
            text += f" These runs cannot rule out a drop of up to {-lowest:.1f} points."
        return text


def _row(agent: str, change: Change) -> dict[str, str]:
    return {
        "Agent": agent,
        "Pairs": amount(change.pairs),
        "Unpaired": amount(change.unpaired or None),
        "Base": f"{change.base_pp:.1f}",
        "New": f"{change.new_pp:.1f}",
        "Change": signed(change.delta_pp),
        "95% interval": span(change.ci95_pp),
        "p of a drop": p_value(change.p_drop),
        "Broke": amount(len(change.broke)),
        "Fixed": amount(len(change.fixed)),
        "Regression": "yes" if change.regression else "no",
    }


def compare(base: Path | str, new: Path | str, max_drop: float | None = None) -> Comparison:
    """Compare each agent's memory-on arm in two run folders.

    A regression is a significant drop or, with `max_drop`, a drop of more than that many points.
    Leaks, many errors or few pairs make the result inconclusive, which does not pass either.
    Nor does a new run that gives away a user's memory or keeps what it was to forget.
    """
    if max_drop is not None and not 0 <= max_drop <= 100:
        raise InputError(f"the largest drop allowed is in points, from 0 to 100; got {max_drop}")
    before, after = read_run([base]), read_run([new])
    retrieval = before.manifest.settings.retrieval_only or after.manifest.settings.retrieval_only
    measure = RECALL if retrieval else PASS_RATE
    _refuse_unlike(before.manifest, after.manifest, judged=not retrieval)
    names = _matching_agents(before, after)
    pairs = [
        _Pairs(before.memory_on[then], after.memory_on[now], measure, abstention)
        for then, now in names.items()
        for abstention in (False, True)
    ]
    changes = _changes([each for each in pairs if each.ids], max_drop)
    regressed = any(change.regression for change in changes.values())
    problems = [
        *(f"{name} is not in the new run." for name in before.memory_on if name not in names),
        *_flaws("base", before, list(names)),
        *_flaws("new", after, list(names.values())),
        *(text for each in pairs if not each.abstention for text in _gaps(each, measure, max_drop)),
        *([] if regressed else _hidden_drops(pairs, max_drop)),
    ]
    sides = {"base": before, "new": after}
    by_citation = [
        side
        for side, run in sides.items()
        if retrieval and any(episodes.counts_citations for episodes in run.memory_on.values())
    ]
    # Citations are never fewer than facts, so only a pass against them, or a drop in them, is real.
    if by_citation == ["base" if regressed else "new"]:
        regressed = False
        problems.append("One run's evidence recall counts citations, and the other's needs facts.")
    unsafe = [notice.text for notice in notices(after) if notice.kind == "unsafe"]
    return Comparison(
        status=_status(regressed, unsafe, problems),
        measure=measure,
        max_drop=max_drop,
        agents={each.agent: change for each, change in changes.items() if not each.abstention},
        abstention={each.agent: change for each, change in changes.items() if each.abstention},
        unsafe=unsafe,
        problems=problems,
        differences=_differences(before.manifest, after.manifest, names),
        cautions=[
            f"An earlier harness made the {side} run. "
            + (_CITATIONS if side in by_citation else _OTHER_RULES)
            + " Make it again in a new folder."
            for side, run in sides.items()
            if side in by_citation or run.manifest.rules != RULES
        ]
        + [
            f"{name} stopped early in the {side} run, so only the tasks that it ran are compared."
            for side, run in sides.items()
            for name, on in run.memory_on.items()
            if run.manifest.stop_rule and run.not_run(on)
        ],
    )


def _status(regressed: bool, unsafe: list[str], problems: list[str]) -> Status:
    if regressed:
        return "regression"
    if unsafe:
        return "unsafe"
    return "inconclusive" if problems else "ok"


class _Pairs:
    """One agent's tasks in both runs: those to answer or, with `abstention`, those to abstain on.

    They are kept apart, or the abstentions of an agent that forgot all would hide its losses.
    """

    def __init__(self, base: Episodes, new: Episodes, measure: str, abstention: bool) -> None:
        self.agent, self.abstention = new.agent, abstention
        before, after = (self._by_id(arm, arm.measure(measure)) for arm in (base, new))
        self.ids = [task for task in before if task in after]
        self.base, self.new = (np.array([arm[id_] for id_ in self.ids]) for arm in (before, after))
        self.differences, self.clusters = self.new - self.base, _clusters(new, self.ids)
        self.unpaired = len(before.keys() ^ after.keys())
        # A task that only one run can tell is taken at its best in the base, and its worst now.
        best, worst = before, self._by_id(new, _at_worst(new, measure))
        self.untold: set[str] = set()  # tasks whose recall neither run can tell
        if measure == RECALL:
            best = before | self._by_id(base, base.measure(RECALL_AT_MOST))
            self.untold = (best.keys() & worst.keys()) - before.keys() - after.keys()
        gaps = {task: worst.get(task, 0) - best[task] for task in best if task not in self.untold}
        known = dict(zip(self.ids, self.differences, strict=True))
        self.lost = [task for task, gap in gaps.items() if gap < min(0, known.get(task, 0)) - 1e-9]
        self.at_worst = np.array(list(gaps.values())), _clusters(base, gaps)

    def _by_id(self, arm: Episodes, by_task: Floats) -> dict[str, float]:
        known = paired(np.flatnonzero(arm.tasks.answerable != self.abstention), by_task)
        return dict(zip(arm.tasks.named(known), by_task[known].tolist(), strict=True))


def _clusters(arm: Episodes, ids: Iterable[str]) -> Indices:
    return arm.tasks.clusters[[arm.tasks.numbers[task] for task in ids]]


def _at_worst(arm: Episodes, measure: str) -> Floats:
    """Each task's value, had every repeat without one scored as little as it can have."""
    if measure == RECALL and RECALL_AT_LEAST in arm.measures:
        measure = RECALL_AT_LEAST
    with np.errstate(invalid="ignore"):
        done = arm.count_by_task(arm.done) / np.bincount(arm.task, minlength=len(arm.tasks))
    return arm.measure(measure) * done


def p_drops(samples: Sequence[tuple[Floats, Indices]]) -> list[float]:
    """For each agent's differences and clusters, the p-value of a drop, corrected across agents.

    An agent none of whose outcomes changed can raise no alarm, so it costs the others no power.
    """
    moved = [number for number, (differences, _) in enumerate(samples) if differences.any()]
    corrected = holm([pivot(*samples[number]).p_drop for number in moved])
    found = dict(zip(moved, corrected, strict=True))
    return [found.get(number, 1.0) for number in range(len(samples))]


def _changes(pairs: list[_Pairs], max_drop: float | None) -> dict[_Pairs, Change]:
    p_values = p_drops([(each.differences, each.clusters) for each in pairs])
    return {
        each: Change(
            pairs=len(each.ids),
            unpaired=each.unpaired,
            base_pp=points(each.base),
            new_pp=points(each.new),
            delta_pp=points(each.differences),
            ci95_pp=in_points(pivot(each.differences, each.clusters).interval),
            p_drop=p,
            regression=_regresses(points(each.differences), p, max_drop, each.abstention),
            broke=list(compress(each.ids, each.differences < 0)),
            fixed=list(compress(each.ids, each.differences > 0)),
        )
        for each, p in zip(pairs, p_values, strict=True)
    }


def _regresses(delta: float, p: float, max_drop: float | None, abstention: bool) -> bool:
    # Tasks to abstain on are often few, so one of them must not use up `max_drop`.
    needs_significance = max_drop is None or abstention
    return -delta > (max_drop or 0) and (p < ALPHA or not needs_significance)


def _hidden_drops(pairs: list[_Pairs], max_drop: float | None) -> Iterator[str]:
    """An error is no fail, but the gate must not pass because the losses have no result."""
    for each in (each for each in pairs if each.lost):
        delta = points(each.at_worst[0])
        if _regresses(delta, pivot(*each.at_worst).p_drop, max_drop, each.abstention):
            yield (
                f"{each.agent}: an error, a skip or an unknown recall hides the result of "
                f"{count(len(each.lost), 'task')} that may have broken ({some_of(each.lost)}). "
                f"The drop may be {-delta:.1f} points."
            )
    for each in pairs:
        if max_drop is None and each.ids and not each.abstention and _hidden_by_histories(each):
            yield (
                f"{each.agent}: many tasks broke, in too few histories to tell that from chance. "
                "Decide with --max-drop."
            )


def _hidden_by_histories(pairs: _Pairs) -> bool:
    """A test over histories cannot see one that broke entirely, nor much among a few of them."""
    differences = pairs.differences
    lost, won = -differences[differences < 0].sum(), differences[differences > 0].sum()
    few, one_sided = few_clusters(pairs.clusters), lost > _ONE_SIDED * won
    task_by_task = pivot(differences, np.arange(len(differences))).p_drop
    return (few or one_sided) and task_by_task < (ALPHA if few and one_sided else 0.001)


def _refuse_unlike(base: Manifest, new: Manifest, judged: bool) -> None:
    held = ["data_hash", *(["judge", "judge_identity"] if judged else [])]
    settings = base.settings.model_copy(update=new.settings.model_dump(include=set(held)))
    if found := base.differences(base.model_copy(update={"settings": settings})):
        raise InputError(
            f"the runs cannot be compared, because they differ in: {'; '.join(found)}. Run both "
            "on the same data, and give them one judge with `harness rescore`."
        )


def _matching_agents(base: Run, new: Run) -> dict[str, str]:
    """Each agent's name in the new run, by its name in the base."""
    then, now = list(base.memory_on), list(new.memory_on)
    if len(then) == len(now) == 1:
        return {then[0]: now[0]}
    if shared := {name: name for name in then if name in now}:
        return shared
    raise InputError(
        f"the runs share no agent with a memory-on arm: the base has {', '.join(then) or 'none'} "
        f"and the new run {', '.join(now) or 'none'}"
    )


def _flaws(side: str, run: Run, agents: list[str]) -> Iterator[str]:
    for notice in notices(run):
        # A few errors are weighed task by task, and being unsafe has a status of its own.
        if notice.grave and notice.kind not in ("errors", "unsafe"):
            yield f"{heading(notice.kind)} in the {side} run: {notice.text}"
    if left := missing(run):
        yield f"The {side} run is unfinished, with {count(left, 'episode')} not run."
    for name in agents:
        episodes = run.memory_on[name]
        errors, attempts = int(episodes.error.sum()), int(episodes.attempted.sum())
        if errors > _MOST_LOST * attempts:
            yield f"{name}: too many errors in the {side} run, {errors:,} of {attempts:,} episodes."


def _gaps(pairs: _Pairs, measure: str, max_drop: float | None) -> Iterator[str]:
    name, n, untold = pairs.agent, len(pairs.ids), len(pairs.untold)
    if pairs.unpaired > _MOST_LOST * (n + pairs.unpaired):
        yield f"{name}: only one of the runs has a result for {count(pairs.unpaired, 'task')}."
    if untold > _MOST_LOST * (n + untold):
        yield (
            f"{name}: evidence recall cannot be told for {count(untold, 'task')}, because the "
            "agent rewrites memories. Gate on answers, with --arm memory-on in place of "
            "--retrieval-only."
        )
    if n < _FEWEST_PAIRS or (
        max_drop is None and pivot(np.full(n, -1.0), pairs.clusters).p_drop >= ALPHA
    ):
        yield f"{name}: too few pairs to show a drop in {measure_name(measure)} ({n:,})."


def _differences(base: Manifest, new: Manifest, names: dict[str, str]) -> list[str]:
    renamed = {names[name]: entry for name, entry in base.agents.items() if name in names}
    return [
        *(f"agent ({then} → {now})" for then, now in names.items() if then != now),
        *(f"agent {name} is new" for name in sorted(new.agents.keys() - names.values())),
        *base.model_copy(update={"agents": renamed}).differences(new),
    ]
