"""How much memory changed."""

from collections.abc import Iterator
from functools import partial

from harness.reports.document import Bullets, Datum, Linked, Plot, Section, link, section, table
from harness.reports.figures import OFF, ON, PASS_RATE, AgentFigures, Difference, Figures, Utility
from harness.reports.findings import HARMED, TO_ABSTAIN
from harness.reports.wording import (
    NOTHING,
    amount,
    measure_name,
    p_value,
    percent,
    percent_span,
    signed,
    span,
    with_interval,
)

_IDS_SHOWN = 40


def correction(report: Figures) -> Section | None:
    deltas = (
        {
            "Agent": name,
            "Second judge": found.judge,
            "Sampled": f"{amount(found.sampled)} of {amount(found.pairs)}",
            "Corrected delta": signed(found.delta_pp),
            "95% interval": span(found.ci95_pp),
            "Uncorrected": with_interval(agent.passes),
        }
        for name, agent in report.agents.items()
        if (found := agent.corrected)
    )
    disagreements = (
        {
            "Agent": agent,
            "Arm": name,
            "Graded by both": amount(split.compared),
            "Disagreed": percent(
                (split.only_first_passed + split.only_second_passed) / split.compared
            ),
            "Passed only by the first": amount(split.only_first_passed),
            "Passed only by the second": amount(split.only_second_passed),
        }
        for agent, name, arm in report.arms
        if (split := arm.disagreement) and split.compared
    )
    return section(
        "A second judge",
        "A second judge graded a random sample of the answerable tasks. The corrected delta is "
        "what it would have found on all of them, and its interval allows for the first judge's "
        "mistakes. Every other figure in this report is by the first judge.",
        table(deltas, labels=2),
        table(disagreements, labels=2),
    )


def utility(report: Figures) -> Section | None:
    return section(
        "Utility",
        "The delta is the pass rate with memory minus the pass rate without, in points, over the "
        "answerable tasks that have a grade in both arms.",
        table(_utility_row(name, a.utility) for name, a in report.agents.items() if a.utility),
        Plot("forest", "forest", "Gain over no memory, in points", list(_forest(report))),
    )


def abstention(report: Figures) -> Section | None:
    return section(
        "Abstention",
        "Tasks whose right response is to abstain. An agent without memory wins them by knowing "
        "nothing, so they are kept out of the utility.",
        table(
            _utility_row(name, a.abstention, TO_ABSTAIN)
            for name, a in report.agents.items()
            if a.abstention
        ),
    )


def _utility_row(agent: str, utility: Utility, apart: str = "") -> dict[str, str]:
    def tasks(number: int | None, finding: str) -> str:
        return link(amount(number), agent=agent, finding=finding + apart)

    return {
        "Agent": agent,
        "Pairs": amount(utility.pairs),
        "Passed with memory": amount(utility.passed_on),
        "Passed without": amount(utility.passed_off),
        "Delta": signed(utility.delta_pp),
        "95% interval": span(utility.ci95_pp),
        "p": p_value(utility.p),
        "Helped": tasks(len(utility.helpful), "helpful"),
        "Harmed": tasks(utility.harmed, HARMED),
        "Of those, silent": tasks(len(utility.silent_losses) or None, "silent loss"),
        "Of those, untraced": tasks(len(utility.untraced_losses) or None, "untraced loss"),
        "Characters recalled a task": amount(utility.avg_injected_chars),
    }


def _forest(report: Figures) -> Iterator[Datum]:
    for name, agent in report.agents.items():
        gaps = {f"{name}, corrected": agent.corrected} | {
            name if arm == ON else f"{name}, {arm}": _between(agent, arm, OFF) for arm in agent.arms
        }
        for label, gap in gaps.items():
            if gap:
                yield Datum(label, gap.delta_pp, signed(gap.delta_pp), interval=gap.ci95_pp)


def _between(agent: AgentFigures, arm: str, baseline: str) -> Difference | None:
    if (arm, baseline) == (ON, OFF):
        return agent.passes
    for contrast in agent.contrasts:
        if (contrast.name, contrast.baseline) == (arm, baseline):
            return contrast.difference
        if (contrast.name, contrast.baseline) == (baseline, arm):
            return contrast.difference.reversed()
    return None


def arms(report: Figures) -> Section | None:
    # Imported answers may repeat a task, though no setting says so.
    repeated = report.settings.repeats > 1 or (
        any(arm.tasks + arm.not_run > report.suite.selected for _, _, arm in report.arms)
    )
    rows = []
    for name, arm_name, arm in report.arms:
        agent, passes = report.agents[name], arm.means.get(PASS_RATE)
        ended = partial(_ended, name, arm_name)
        row = {
            "Agent": name,
            "Arm": arm_name,
            "Episodes" if repeated else "Tasks": link(amount(arm.tasks), agent=name),
            "Passed": ended("passed", arm.passed) if passes else NOTHING,
            "Pass rate": percent(passes.value) if passes else NOTHING,
            "95% interval": percent_span(passes.ci95) if passes else NOTHING,
            "Errors": ended("error", arm.errors),
            "Crashed": ended("crashed", arm.crashed or None),
            "Ungraded": ended("ungraded", arm.ungraded or None),
            "Over limit": amount(arm.over_limit or None),
            "Not applicable": ended("skipped", arm.skipped or None),
            "Not run": amount(arm.not_run or None),
        }
        if agent.arms.keys() - {ON, OFF}:
            row["Minus memory-off"] = with_interval(_between(agent, arm_name, OFF))
            row["Minus memory-on"] = with_interval(_between(agent, arm_name, ON))
        rows.append(row)
    controls = (
        {
            "Agent": name,
            "Utility over placebo": with_interval(agent.over_placebo),
            "Share of the oracle's gain": percent(agent.oracle_share),
        }
        for name, agent in report.agents.items()
    )
    caveat = (
        "A pass rate covers every task with a grade, those to abstain on included. A difference "
        "between arms covers the answerable tasks that both graded."
    )
    mixed = any(agent.abstention for agent in report.agents.values())
    return section("Arms", caveat if mixed else None, table(rows, labels=2), table(controls))


def _ended(agent: str, arm: str, outcome: str, number: int | None) -> str:
    return link(amount(number), agent=agent, outcome=f"{arm}: {outcome}")


def agents(report: Figures) -> Section | None:
    if not report.comparisons:
        return None
    rows = []
    for contrast in report.comparisons:
        gap, names = contrast.difference, [contrast.name, contrast.baseline]
        if gap.delta_pp < 0:
            gap, names = gap.reversed(), names[::-1]
        rows.append(
            {
                "Ahead": names[0],
                "Behind": names[1],
                "Pairs": amount(gap.pairs),
                "Gap": signed(gap.delta_pp),
                "95% interval": span(gap.ci95_pp),
                "Corrected p": p_value(contrast.p_holm),
                "Clear": _is_clear(report, *names),
            }
        )
    return section(
        "Agent against agent",
        f"The gap in memory-on {measure_name(report.comparisons[0].measure)}, in points, on the "
        "same tasks. The p-values are corrected for the number of comparisons, by Holm's "
        "method; each interval stands alone.",
        table(rows, labels=2),
    )


def _is_clear(report: Figures, ahead: str, behind: str) -> str:
    if report.standings[ahead].unranked or report.standings[behind].unranked:
        return "not ranked"
    return "yes" if behind in report.standings[ahead].ahead_of else "no"


def changed_tasks(report: Figures) -> Section | None:
    items = [
        (f"{name}, {kind}{apart}", _ids(ids, name, kind + apart))
        for name, agent in report.agents.items()
        for apart, found in (("", agent.utility), (TO_ABSTAIN, agent.abstention))
        if found
        for kind, ids in found.changed.items()
        if ids
    ]
    return section(
        "Tasks that memory changed",
        "A loss is harmful where recall fired, silent where it did not, and untraced where the "
        "agent does not say. The JSON report lists them all; 'harness show RUN TASK' opens one.",
        Bullets(items),
    )


def _ids(ids: list[str], agent: str, finding: str) -> Linked:
    parts: list[tuple[str, dict[str, str]]] = []
    for task in ids[:_IDS_SHOWN]:
        parts += [(", ", {}), (task, {"task": task, "of": agent})]
    if rest := len(ids[_IDS_SHOWN:]):
        parts += [(" and ", {}), (f"{rest:,} more", {"agent": agent, "finding": finding})]
    return Linked.of(*parts[1:])
