"""Did today's change make an agent worse? Two runs, paired task by task."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from harness.core.errors import InputError
from harness.reports.columns import PASS_RATE, RECALL, RECALL_AT_LEAST, RECALL_AT_MOST, Episodes
from harness.reports.document import Block, bullets, table
from harness.reports.markdown import block_markdown
from harness.reports.notices import missing, notices
from harness.reports.pairing import in_points, paired, points
from harness.reports.reading import ON, Run, read_run
from harness.reports.results import Interval, Serialized
from harness.reports.stats import Floats, Indices, few_clusters, holm, pivot
from harness.reports.wording import (
    amount,
    count,
    heading,
    markdown,
    measure_name,
    p_value,
    signed,
    some_of,
    span,
)
from harness.runs.manifest import RULES, Manifest

ALPHA = 0.04  # one-sided, and under 5% so that the gate keeps its promise on noisy small runs
_IDS_SHOWN = 20

Status = Literal["ok", "regression", "inconclusive"]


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
            bullets(("", problem) for problem in [*self.problems, *self.cautions]),
            table(_row(name, change) for name, change in changes.items()),
            self._rule(),
            bullets(
                (f"{name}, {kind}", some_of(ids, _IDS_SHOWN))
                for name, change in changes.items()
                for kind, ids in (("broke", change.broke), ("fixed", change.fixed))
                if ids
            ),
            f"What differs: {'; '.join(self.differences) or 'nothing in the settings'}.",
        ]
        parts = [f"### Memory check: {markdown(title)}", *map(block_markdown, filter(None, blocks))]
        return "\n\n".join(parts) + "\n"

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


_IDS_SHOWN_2 = 5
_FEWEST_PAIRS = 10
_MOST_LOST = 0.05  # the share of errors, or of tasks without a pair, that the gate lets by
_ONE_SIDED = 4  # chance does not break this many times more than it fixes
_CITATIONS = "In its evidence recall a citation was enough, even without the fact."
_OTHER_RULES = (
    "There a crash or a leak could go uncounted, and an acting agent could exceed its budget. Its "
    "digests of source were made otherwise, so they differ even where nothing was edited."
)


@dataclass(frozen=True, eq=False)
class _Pairs:
    agent: str
    # Kept apart, or the abstentions of an agent that forgot everything would hide its losses.
    abstention: bool
    ids: list[str]
    base: Floats
    new: Floats
    clusters: Indices
    unpaired: int
    untold: int  # tasks whose recall neither run can tell
    lost: list[str]  # tasks that may have got worse, where one run has no result
    at_worst: tuple[Floats, Indices]  # the differences and their clusters, had those got worse

    def where(self, chosen: Sequence[bool]) -> list[str]:
        return [task for task, wanted in zip(self.ids, chosen, strict=True) if wanted]


def compare(base: Path | str, new: Path | str, max_drop: float | None = None) -> Comparison:
    """Compare each agent's memory-on arm in two run folders.

    A regression is a significant drop or, with `max_drop`, a drop of more than that many points.
    Leaks, many errors or few pairs make the result inconclusive, which does not pass either.
    """
    if max_drop is not None and not 0 <= max_drop <= 100:
        raise InputError(f"the largest drop allowed is in points, from 0 to 100; got {max_drop}")
    before, after = read_run([base]), read_run([new])
    retrieval = before.manifest.settings.retrieval_only or after.manifest.settings.retrieval_only
    measure = RECALL if retrieval else PASS_RATE
    _refuse_unlike(before.manifest, after.manifest, judged=not retrieval)
    names = _matching_agents(before, after)
    pairs = [
        _pair(before, then, after, now, measure, abstention)
        for then, now in names.items()
        for abstention in (False, True)
    ]
    changes = _changes([each for each in pairs if each.ids], max_drop)
    answerable = [each for each in pairs if not each.abstention]
    problems = [
        *(f"{name} is not in the new run." for name in _on(before) if name not in names),
        *_flaws("base", before, list(names)),
        *_flaws("new", after, list(names.values())),
        *(
            f"{each.agent}: {text}"
            for each in answerable
            for text in _gaps(each, measure, max_drop)
        ),
    ]
    regressed = any(change.regression for change in changes.values())
    if not regressed:
        problems += [text for each in pairs for text in _hidden_by_losses(each, max_drop)]
    if max_drop is None and not regressed:
        problems += [
            f"{each.agent}: many tasks broke, in too few histories to tell that from chance. "
            "Decide with --max-drop."
            for each in answerable
            if each.ids and _drop_hidden_by_few_histories(each)
        ]
    sides = {"base": before, "new": after}
    by_citation = [side for side, run in sides.items() if retrieval and _counts_citations(run)]
    # Citations are never fewer than facts, so only a pass against them, or a drop in them, is real.
    if by_citation == ["base" if regressed else "new"]:
        regressed = False
        problems.append("One run's evidence recall counts citations, and the other's needs facts.")
    return Comparison(
        status="regression" if regressed else "inconclusive" if problems else "ok",
        measure=measure,
        max_drop=max_drop,
        agents={each.agent: change for each, change in changes.items() if not each.abstention},
        abstention={each.agent: change for each, change in changes.items() if each.abstention},
        problems=problems,
        differences=_differences(before.manifest, after.manifest, names),
        cautions=[
            f"An earlier harness made the {side} run. "
            + (_CITATIONS if side in by_citation else _OTHER_RULES)
            + " Make it again in a new folder."
            for side, run in sides.items()
            if side in by_citation or run.manifest.rules != RULES
        ],
    )


def p_drops(samples: Sequence[tuple[Floats, Indices]]) -> list[float]:
    """For each agent's differences and clusters, the p-value of a drop, corrected across agents.

    An agent none of whose outcomes changed can raise no alarm, so it costs the others no power.
    """
    moved = [number for number, (differences, _) in enumerate(samples) if differences.any()]
    corrected = holm([pivot(*samples[number]).p_drop for number in moved])
    found = dict(zip(moved, corrected, strict=True))
    return [found.get(number, 1.0) for number in range(len(samples))]


def _changes(pairs: list[_Pairs], max_drop: float | None) -> dict[_Pairs, Change]:
    samples = [(each.new - each.base, each.clusters) for each in pairs]
    changes = {}
    for each, sample, p in zip(pairs, samples, p_drops(samples), strict=True):
        delta = points(sample[0])
        changes[each] = Change(
            pairs=len(each.ids),
            unpaired=each.unpaired,
            base_pp=points(each.base),
            new_pp=points(each.new),
            delta_pp=delta,
            ci95_pp=in_points(pivot(*sample).interval),
            p_drop=p,
            regression=_regresses(delta, p, max_drop, each.abstention),
            broke=each.where((each.new < each.base).tolist()),
            fixed=each.where((each.new > each.base).tolist()),
        )
    return changes


def _regresses(delta: float, p: float, max_drop: float | None, abstention: bool) -> bool:
    # Tasks to abstain on are often few, so one of them must not use up `max_drop`.
    needs_significance = max_drop is None or abstention
    return -delta > (max_drop or 0) and (p < ALPHA or not needs_significance)


def _hidden_by_losses(pairs: _Pairs, max_drop: float | None) -> Iterator[str]:
    """An error is no fail, but the gate must not pass because the losses have no result."""
    if pairs.lost:
        delta = points(pairs.at_worst[0])
        if _regresses(delta, pivot(*pairs.at_worst).p_drop, max_drop, pairs.abstention):
            yield (
                f"{pairs.agent}: an error, a skip or an unknown recall hides the result of "
                f"{count(len(pairs.lost), 'task')} that may have broken "
                f"({some_of(pairs.lost, _IDS_SHOWN_2)}). The drop may be {-delta:.1f} points."
            )


def _counts_citations(run: Run) -> bool:
    return any(run.agents[name][ON].counts_citations for name in _on(run))


def _refuse_unlike(base: Manifest, new: Manifest, judged: bool) -> None:
    held = ["data_hash", *(["judge", "judge_identity"] if judged else [])]
    settings = base.settings.model_copy(update=new.settings.model_dump(include=set(held)))
    if found := base.differences(base.model_copy(update={"settings": settings})):
        raise InputError(
            f"the runs cannot be compared, because they differ in: {'; '.join(found)}. Run both "
            "on the same data, and give them one judge with `harness rescore`."
        )


def _on(run: Run) -> list[str]:
    return [name for name, arms in run.agents.items() if ON in arms]


def _matching_agents(base: Run, new: Run) -> dict[str, str]:
    """Each agent's name in the new run, by its name in the base."""
    then, now = _on(base), _on(new)
    if len(then) == len(now) == 1:
        return {then[0]: now[0]}
    if shared := {name: name for name in then if name in now}:
        return shared
    raise InputError(
        f"the runs share no agent with a memory-on arm: the base has {', '.join(then) or 'none'} "
        f"and the new run {', '.join(now) or 'none'}"
    )


def _pair(base: Run, then: str, new: Run, now: str, measure: str, abstention: bool) -> _Pairs:
    """A task that only one run can tell is taken at its best in the base, and its worst now."""
    old, current = base.agents[then][ON], new.agents[now][ON]

    def values(arm: Episodes, by_task: Floats) -> dict[str, float]:
        known = paired(np.flatnonzero(arm.tasks.answerable != abstention), by_task)
        return {arm.tasks.ids[task]: by_task[task] for task in known}

    before, after = values(old, old.measure(measure)), values(current, current.measure(measure))
    ids = [task for task in before if task in after]
    best, worst = before, values(current, _at_worst(current, measure))
    untold: set[str] = set()
    if measure == RECALL:
        best = before | values(old, old.measure(RECALL_AT_MOST))
        untold = (best.keys() & worst.keys()) - before.keys() - after.keys()
    gaps = {task: worst.get(task, 0) - best[task] for task in best if task not in untold}
    known = {task: after[task] - before[task] for task in ids}
    return _Pairs(
        agent=now,
        abstention=abstention,
        ids=ids,
        base=np.array([before[task] for task in ids]),
        new=np.array([after[task] for task in ids]),
        clusters=new.tasks.clusters[[new.tasks.numbers[task] for task in ids]],
        unpaired=len(before.keys() ^ after.keys()),
        untold=len(untold),
        lost=[task for task, gap in gaps.items() if gap < min(0, known.get(task, 0)) - 1e-9],
        at_worst=(
            np.array(list(gaps.values())),
            base.tasks.clusters[[base.tasks.numbers[task] for task in gaps]],
        ),
    )


def _at_worst(arm: Episodes, measure: str) -> Floats:
    """Each task's value, had every repeat without one scored as little as it can have."""
    if measure == RECALL and RECALL_AT_LEAST in arm.measures:
        measure = RECALL_AT_LEAST
    with np.errstate(invalid="ignore"):
        done = arm.count_by_task(arm.done) / np.bincount(arm.task, minlength=len(arm.tasks))
    return arm.measure(measure) * done


def _flaws(side: str, run: Run, agents: list[str]) -> Iterator[str]:
    for notice in notices(run):
        if notice.grave and notice.kind != "errors":  # a few errors are weighed task by task
            yield f"{heading(notice.kind)} in the {side} run: {notice.text}"
    if left := missing(run):
        yield f"The {side} run is unfinished, with {count(left, 'episode')} not run."
    for name in agents:
        episodes = run.agents[name][ON]
        errors, attempts = int(episodes.error.sum()), int(episodes.attempted.sum())
        if errors > _MOST_LOST * attempts:
            yield f"{name}: too many errors in the {side} run, {errors:,} of {attempts:,} episodes."


def _gaps(pairs: _Pairs, measure: str, max_drop: float | None) -> Iterator[str]:
    n = len(pairs.ids)
    if pairs.unpaired > _MOST_LOST * (n + pairs.unpaired):
        yield f"only one of the runs has a result for {count(pairs.unpaired, 'task')}."
    if pairs.untold > _MOST_LOST * (n + pairs.untold):
        yield (
            f"evidence recall cannot be told for {count(pairs.untold, 'task')}, because the agent "
            "rewrites memories. Gate on answers, with --arm memory-on in place of --retrieval-only."
        )
    if n < _FEWEST_PAIRS or (
        max_drop is None and pivot(np.full(n, -1.0), pairs.clusters).p_drop >= ALPHA
    ):
        yield f"too few pairs to show a drop in {measure_name(measure)} ({n:,})."


def _drop_hidden_by_few_histories(pairs: _Pairs) -> bool:
    """A test over histories cannot see one that broke entirely, nor much among a few of them."""
    differences = pairs.new - pairs.base
    lost, won = -differences[differences < 0].sum(), differences[differences > 0].sum()
    few, one_sided = few_clusters(pairs.clusters), lost > _ONE_SIDED * won
    task_by_task = pivot(differences, np.arange(len(differences))).p_drop
    return (few or one_sided) and task_by_task < (ALPHA if few and one_sided else 0.001)


def _differences(base: Manifest, new: Manifest, names: dict[str, str]) -> list[str]:
    renamed = {names[name]: entry for name, entry in base.agents.items() if name in names}
    return [
        *(f"agent ({then} → {now})" for then, now in names.items() if then != now),
        *(f"agent {name} is new" for name in sorted(new.agents.keys() - names.values())),
        *base.model_copy(update={"agents": renamed}).differences(new),
    ]
