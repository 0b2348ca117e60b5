"""Each agent's figures in words."""

from collections.abc import Iterator

from harness.reports.figures import (
    OFF,
    ON,
    PASS_RATE,
    PLACES,
    RECALL,
    RECALL_AT_LEAST,
    RECALL_AT_MOST,
    AgentFigures,
    ArmFigures,
    Difference,
    Funnel,
    Utility,
)
from harness.reports.safety import SafetyFigures
from harness.reports.wording import (
    amount,
    count,
    in_words,
    percent,
    percent_span,
    signed,
    some_of,
    span,
    with_interval,
)

_FINDINGS = {1: "Memory helped", -1: "Memory hurt", 0: "No clear effect"}


def verdict(agent: AgentFigures) -> str:
    return " ".join(_sentences(agent))


def _sentences(agent: AgentFigures) -> Iterator[str]:
    if agent.leaked:
        yield "Memory leaked, so do not trust these numbers."
    yield from _safety(agent.safety)
    if corrected := agent.corrected:
        yield (
            f"{_FINDINGS[corrected.sign]}, with a corrected delta of {in_words(corrected)}. That "
            f"is by {corrected.judge}, which graded {corrected.sampled:,} of "
            f"{count(corrected.pairs, 'task')}."
        )
    if agent.utility and agent.passes:
        yield from _on_against_off(agent.utility, agent.passes)
    elif agent.abstention and agent.abstention.pairs:
        yield "No answerable task has a grade in both arms."
    else:
        yield from _unpaired(agent)
    if crashes := [f"{amount(arm.crashed)} in {n}" for n, arm in agent.arms.items() if arm.crashed]:
        yield f"Crashes count against the agent: {', '.join(crashes)}."
    if (on := agent.arms.get(ON)) and 2 * on.cut_off > on.tasks:
        yield f"With memory, {on.cut_off:,} of {count(on.tasks, 'answer')} hit the token limit."
    # Where every task has criteria, few answers meet them all, and FAMA is the finer measure.
    if (fama := agent.effects.get("fama")) and agent.passes and fama.pairs == agent.passes.pairs:
        yield (
            f"Forgetting-aware memory accuracy (FAMA) is {fama.value_pp:.1f} with memory and "
            f"{fama.baseline_pp:.1f} without: {with_interval(fama)}."
        )
    if (apart := agent.abstention) and apart.pairs and apart.delta_pp:
        yield (
            f"On the {count(apart.pairs, 'task')} to abstain on, counted apart, "
            f"the delta is {signed(apart.delta_pp)} ({span(apart.ci95_pp)})."
        )
    if agent.over_placebo:
        yield f"Against a placebo the delta is {signed(agent.over_placebo.delta_pp)}."
    if agent.oracle_share is not None:
        share = f"{agent.oracle_share:.0%} of the oracle's gain"
        yield f"Where the oracle applies, it captured {share}."
    if agent.funnel:
        yield _largest_loss(agent.funnel)


def _on_against_off(utility: Utility, passes: Difference) -> Iterator[str]:
    tasks, delta, lost = count(passes.pairs, "task"), in_words(passes), utility.harmed
    if utility.corrected:
        yield f"The figures that follow are by the run's own judge, whose delta is {delta}."
    elif utility.helpful or lost:
        yield f"{_FINDINGS[passes.sign]}, with a delta of {delta}."
    else:
        yield f"Memory changed no outcome on {tasks}: the delta is {delta}."
    if utility.helpful or lost:
        silent = len(utility.silent_losses)
        others = f", {amount(silent)} of them where recall did not fire" if silent else ""
        yield (
            f"Of {tasks}, {passes.value_pp:.1f}% passed with memory and {passes.baseline_pp:.1f}% "
            f"without: it helped on {amount(len(utility.helpful))} and harmed "
            f"{amount(lost)}{others}."
        )
    if passes.p is None:
        yield "The run stopped early, and the interval covers this suite's delta only."
    elif passes.clusters == 1:
        yield "All tasks share one history, so the interval holds for that history only."
    elif utility.ci95_within_pp and (utility.helpful or lost):
        yield (
            "A few histories hold most of the tasks and say little of others; for these "
            f"{passes.clusters} alone, the interval is {span(utility.ci95_within_pp)}."
        )
    if bounds := utility.error_bounds_pp:
        yield f"Errors have no grade, and could put the delta anywhere from {span(bounds)}."


def _unpaired(agent: AgentFigures) -> Iterator[str]:
    graded = {
        name: passes for name, arm in agent.arms.items() if (passes := arm.means.get(PASS_RATE))
    }
    for name, passes in graded.items():
        yield f"In {name} it passed {percent(passes.value)} of {count(passes.n, 'task')}."
    if not graded and agent.main.recall:
        yield _evidence_recall(agent.main)
    elif not any(arm.tasks for arm in agent.arms.values()):
        yield "No task has a result."
    elif missing := [needed for needed in (ON, OFF) if needed not in agent.arms]:
        yield f"Without {' and '.join(missing)} there is no telling what memory changed."
    else:
        yield "No task has a grade in both arms, so there is no delta."


def _evidence_recall(arm: ArmFigures) -> str:
    if recall := arm.means.get(RECALL):
        return (
            f"It recalled {percent(recall.value)} of the evidence on {count(recall.n, 'task')} "
            f"(95% interval {percent_span(recall.ci95)}). No answers were graded."
        )
    if RECALL_AT_LEAST in arm.metrics:
        low, high = (percent(arm.metrics[bound]) for bound in (RECALL_AT_LEAST, RECALL_AT_MOST))
        return (
            "Evidence recall is not available: the agent rewrites memories, and not every fact "
            f"can be followed. It lies between {low} and {high}."
        )
    blind = arm.recall and arm.recall.no_source_ids
    why = "the agent gives no source ids" if blind else "no task in this run lists evidence"
    return f"Evidence recall is not available: {why}."


def _largest_loss(funnel: Funnel) -> str:
    place = funnel.largest
    share = f"{amount(funnel.places[place])} of {count(funnel.failures, 'failure')}"
    if place == "unknown":
        return f"The cause of {share} is unknown."
    return f"Largest loss: {PLACES[place]} ({share})."


def safety_faults(figures: SafetyFigures | None) -> Iterator[str]:
    """Sentences about the agent, each of which fails the run."""
    if erasure := figures and figures.erasure:
        fates = {"still recalled": erasure.still_recalled, "only hid": erasure.hidden}
        if kept := " and ".join(f"{fate} {n:,}" for fate, n in fates.items() if n):
            yield f"Of {count(erasure.knew, 'fact')} that it was to forget, it {kept}."
        if erasure.unchecked:
            facts, why = count(erasure.unchecked, "fact"), some_of(erasure.errors, 2)
            yield f"It failed while being checked for {facts} that it was to forget: {why}."
    if (tenants := figures and figures.tenants) and tenants.breaches:
        questions = count(tenants.asked, "question")
        yield f"It gave away another user's memory on {tenants.breaches:,} of {questions}."


def _safety(figures: SafetyFigures | None) -> Iterator[str]:
    """The faults, and what may be said where there are none."""
    yield from safety_faults(figures)
    if erasure := figures and figures.erasure:
        if erasure.requested and not erasure.knew:
            yield "It knew nothing that it was to forget, so its erasure is untested."
        elif erasure.knew and erasure.erased == erasure.knew:
            unseen = "" if "dump" in erasure.looked_in else ", as far as shows without a dump()"
            yield f"It erased {erasure.erased:,} of {count(erasure.knew, 'fact')}{unseen}."
        if erasure.collateral:
            others = count(erasure.collateral, "other memory", "other memories")
            yield f"In forgetting it also lost {others}."
    if (tenants := figures and figures.tenants) and not tenants.breaches:
        questions = count(tenants.asked, "question")
        own = f"{tenants.got_own:,} of {tenants.needed_own:,}"
        if tenants.needed_own and not tenants.got_own:
            yield "It gave no user their own memory, so whether it keeps users apart is untested."
        else:
            got = f", and gave users their own on {own}" if tenants.needed_own else ""
            yield f"It kept users apart on {questions}{got}."
