"""The answer in plain words: who is best, how sure that is, and what to try next."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from harness.reports import ranking
from harness.reports.figures import (
    CLASS,
    DROPPED,
    OFF,
    ON,
    PASS_RATE,
    PLACES,
    RECALL,
    AgentFigures,
    Conclusion,
    Delta,
    Difference,
    Figures,
    Standing,
    Utility,
)
from harness.reports.pairing import paired, within
from harness.reports.reading import Episodes, Run
from harness.reports.stats import ALPHA, clusters_to_settle
from harness.reports.wording import (
    all_of,
    amount,
    count,
    in_words,
    percent,
    percent_span,
    span,
)

_ONE_HISTORY = "All tasks share one history, so this holds for that history only."
_REMEDIES = {
    "crashed": "Mend the crash that the warning names. harness check tries an adapter in seconds.",
    "lesson_not_met": "Nothing had yet taught it these answers, so memory is not to blame.",
    "lost_when_written": "Have it keep names, numbers and dates when it rewrites a memory.",
    "not_recalled": "It kept these facts but did not find them. Raise --k, or add keyword search.",
    "lost_or_not_recalled": "Raise --k. A dump() method would show whether the facts were kept.",
    "cut_by_budget": "Raise --budget, or have it recall shorter items.",
    "beaten_by_stale": "Have it replace a fact that has changed, or rank the newer one first.",
    "unused": "The model had these facts and missed them. Try a stronger --model, or a lower --k.",
    "failed_with_oracle": "These fail even when shown the right memories. Try a stronger --model.",
    "gold_missing": "Check these tasks: their right answer is in no memory.",
    "did_not_abstain": "Have it recall nothing when nothing is relevant.",
    "unknown": "List each task's evidence, and name the sources of what is recalled, to see why.",
}


def conclude(run: Run, report: Figures) -> Conclusion:
    races = [names for names in ranking.races(run) if len(report.studied.keys() & names) > 1]
    if races and report.standings:
        found, *others = (_of_race(run, report, names) for names in races)
        finding = " ".join([found.finding, *(each.finding for each in others), *_effects(report)])
        reasons = [reason for each in (found, *others) for reason in each.reasons]
        found = replace(found, finding=finding, reasons=reasons)
    elif len(report.studied) == 1:
        found = _of_agent(run, *next(iter(report.studied.items())))
    else:
        found = Conclusion(" ".join(_effects(report)) or "There is nothing to compare.")
    if unsafe := [name for name, agent in report.agents.items() if agent.unsafe]:
        found = replace(found, finding=f"{all_of(unsafe)} failed a safety check. {found.finding}")
    return replace(found, loss=_loss(report), advice=list(_advice(run, report, found)))


def _of_race(run: Run, report: Figures, names: list[str]) -> Conclusion:
    by_excuse = defaultdict(list)
    for name in (name for name in report.standings if name in names):
        by_excuse[report.standings[name].unranked].append(name)
    ranked = {name: report.standings[name] for name in by_excuse.pop(None, [])}
    dropped, among = by_excuse.pop(DROPPED, []), " among those ranked" * bool(by_excuse)
    if len(ranked) > 1:
        found = _of_ranked(run, report, ranked, among)
    elif ranked and dropped:
        [(name, last)] = ranked.items()
        found = Conclusion(
            f"{name} is best on this suite{among}.",
            [f"It passed {percent(last.score)} of the {count(last.tasks, 'task')} that it needed."],
        )
    else:
        who = f"Only {next(iter(ranked))}" if ranked else "No agent"
        found = Conclusion(f"{who} can be ranked.")
    excuses = [f"Not ranked: {all_of(alike)} ({why})." for why, alike in by_excuse.items()]
    if dropped:
        excuses.insert(0, f"Dropped on the way, as clearly not the best: {all_of(dropped)}.")
    return replace(found, reasons=[*found.reasons, *excuses])


def _of_ranked(run: Run, report: Figures, ranked: dict[str, Standing], among: str) -> Conclusion:
    leaders = [name for name, each in ranked.items() if each.places and each.places[0] == 1]
    first, second, *_ = leaders if len(leaders) > 1 else ranked
    gap = next(
        each.difference if each.name == first else each.difference.reversed()
        for each in report.comparisons
        if {each.name, each.baseline} == {first, second}
    )
    ours, theirs = (percent(ranked[name].score) for name in (first, second))
    did = f"recalled {ours} of the evidence" if run.measure == RECALL else f"passed {ours} of tasks"
    reasons = [f"{first} {did}, and {second} {theirs}."]
    lead = f"gap, {in_words(gap)},"
    limits = list(_limits(report, gap, first, second))
    if len(leaders) == 1:
        reasons.append(f"That {lead} is unlikely to be chance.")
        return Conclusion(f"{first} is best{among}.", [*reasons, *limits])
    finding = f"Too close to call: {all_of(leaders)} share first place{among}."
    sides = run.memory_on[first], run.memory_on[second]
    if gap.sign and not ranking.survives(*(ranking.scores(run, name) for name in (first, second))):
        reasons.append(f"That {lead} could be reversed by the tasks that have no result.")
        return Conclusion(finding, [*reasons, *limits])
    open_ = sum((each.p_holm or 0) >= ALPHA for each in report.comparisons)
    compared = f"{len(report.comparisons):,} pairs of agents compared"
    reasons.append(f"That {lead} could be chance with {compared if gap.sign else _sample(gap)}.")
    return _unsettled(Conclusion(finding, [*reasons, *limits]), run, sides, gap, max(1, open_))


def _limits(report: Figures, gap: Difference, first: str, second: str) -> Iterator[str]:
    ours, theirs = report.agents[first], report.agents[second]
    if ours.passes and theirs.passes and theirs.passes.delta_pp > ours.passes.delta_pp + 1:
        yield f"{second} gains more from memory, because it does worse without."
    if gap.clusters == 1:
        yield _ONE_HISTORY
    if report.stopped in ("decided", "best") and (ours.main.not_run or theirs.main.not_run):
        yield "The run stopped early, which the ranking does not allow for."
    if ours.corrected or theirs.corrected:
        yield "The ranking is by the run's own judge, without the second judge's correction."


def _effects(report: Figures) -> Iterator[str]:
    signs = {
        name: _sign(gain, agent.utility)
        for name, agent in report.studied.items()
        if agent.sound and agent.utility and (gain := agent.corrected or agent.passes)
    }
    for sign, effect in {1: "helped", -1: "hurt", 0: "had no clear effect on"}.items():
        if names := [name for name in report.ranking if signs.get(name) == sign]:
            two, many = (
                ("both systems", "every system") if sign else ("either system", "any system")
            )
            everyone = two if len(names) == 2 else many
            whom = everyone if len(names) == len(report.studied) else all_of(names)
            yield f"Memory {effect} {whom}."


def _sign(gain: Delta, utility: Utility) -> int:
    """Zero, too, where the episodes that ended in error could have turned the gain round."""
    low, high = utility.error_bounds_pp or (gain.sign, gain.sign)
    return gain.sign if low * gain.sign > 0 and high * gain.sign > 0 else 0


def _of_agent(run: Run, name: str, agent: AgentFigures) -> Conclusion:
    if agent.leaked:
        return Conclusion(f"No verdict on {name}.", ["Its memory leaked between tasks or arms."])
    if not agent.worked or not (agent.utility and agent.passes):
        if agent.worked and run.measure == RECALL and (recall := agent.main.means.get(RECALL)):
            return Conclusion(
                f"{name} recalled {percent(recall.value)} of the evidence.",
                [
                    f"That is over {count(recall.n, 'task')}, with a 95% interval of "
                    f"{percent_span(recall.ci95)}. No answers were graded."
                ],
            )
        return Conclusion(f"No verdict on {name}.", [agent.verdict.removeprefix("No verdict. ")])
    passes, utility = agent.passes, agent.utility
    gain = agent.corrected or passes
    reasons = [
        f"It passed {passes.value_pp:.1f}% of {count(passes.pairs, 'task')} with memory, and "
        f"{passes.baseline_pp:.1f}% without."
    ]
    change = f"That change, {in_words(gain)},"
    if agent.corrected:
        reasons.append("Those rates are by the run's own judge.")
        change = f"The change as corrected by {agent.corrected.judge}, {in_words(gain)},"
    limits = [_ONE_HISTORY] * (passes.clusters == 1)
    if sign := _sign(gain, utility):
        finding = f"Memory {'helped' if sign > 0 else 'hurt'} {name}."
        return Conclusion(finding, [*reasons, f"{change} is unlikely to be chance.", *limits])
    finding = f"It is not clear whether memory helps {name}."
    if gain.sign:
        return Conclusion(finding, [*reasons, f"{change} could be reversed by the errors."])
    reasons += [f"{change} could be chance with {_sample(passes)}.", *limits]
    if agent.corrected:
        return Conclusion(finding, reasons)
    sides = run.agents[name][ON], run.agents[name][OFF]
    return _unsettled(Conclusion(finding, reasons), run, sides, passes, 1)


def _sample(gap: Difference) -> str:
    tasks = count(gap.pairs, "task")
    return f"{tasks} in {gap.clusters:,} histories" if 1 < gap.clusters < gap.pairs else tasks


def _unsettled(
    found: Conclusion, run: Run, sides: tuple[Episodes, Episodes], gap: Difference, tests: int
) -> Conclusion:
    """The conclusion, and how much more it would take to tell the two sides apart."""
    ours, theirs = (side.measure(run.measure) for side in sides)
    pairs = paired(run.tasks.to_answer, ours, theirs)
    differences = (ours - theirs)[pairs]
    # To someone who measures their own logs, these histories may be all that matter.
    if (alone := within(differences, run.tasks.clusters[pairs])) and alone[0] * alone[1] > 0:
        text = f"For these histories alone it is clear ({span(alone)}); the doubt is about others."
        found = replace(found, reasons=[*found.reasons, text])
    more = clusters_to_settle(differences, run.tasks.clusters[pairs], ALPHA / tests)
    if more is None:
        alike = "No task told them apart" if not differences.any() else "The gap is tiny"
        text = f"{alike}, so more tasks would mostly narrow the interval."
        return replace(found, reasons=[*found.reasons, text])
    if gap.clusters == 1:
        needed, found = count(more, "more task"), replace(found, more_tasks=more)
    else:
        needed = count(more, "more history", "more histories")
        tasks = round(more * gap.pairs / gap.clusters)
        found = replace(found, more_histories=more, more_tasks=tasks)
    text = f"If it is as large as it looks, about {needed} would probably settle it."
    return replace(found, reasons=[*found.reasons, text])


def _loss(report: Figures) -> str | None:
    if (name := report.leader) is None:
        return None
    agent = report.agents[name]
    if funnel := agent.funnel:
        share = f"{amount(funnel.places[funnel.largest])} of {count(funnel.failures, 'failure')}"
        cause = "cause unknown" if funnel.largest == "unknown" else PLACES[funnel.largest]
        return f"Largest loss for {name}: {cause} ({share})."
    missed = {
        kind: mean.n * (1 - mean.value)
        for kind, group in agent.main.groups[CLASS].items()
        if (mean := group.means.get(RECALL)) and PASS_RATE not in group.means
    }
    if len(missed) < 2 or not any(missed.values()):
        return None
    worst = max(missed, key=missed.__getitem__)
    recalled = percent(agent.main.by_class[worst].means[RECALL].value)
    return f"Largest loss for {name}: {worst} tasks, where it recalled {recalled} of the evidence."


def _advice(run: Run, report: Figures, found: Conclusion) -> Iterator[str]:
    grave = {notice.kind for notice in report.notices if notice.grave}
    if "unsafe" in grave:
        yield "Keep users' data away from an agent until it passes the safety checks."
    if grave - {"unsafe"}:
        yield "Deal with the warnings first: these numbers cannot be trusted until then."
    leader = report.agents[report.leader] if report.leader else None
    if leader and leader.funnel:
        yield _REMEDIES[leader.funnel.largest]
    elif leader and run.tasks.answerable.any() and 0 < leader.main.passed == leader.main.tasks:
        yield f"{report.leader} passed every task, so only harder ones can show its limits."
    if found.more_tasks and report.suite.selected < report.suite.tasks:
        yield f"Drop --limit to run all {report.suite.tasks:,} tasks."
    if report.settings.retrieval_only:
        yield "Drop --retrieval-only to see whether the answers get better."
