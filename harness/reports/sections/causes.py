"""Why memory changed what it did: what was recalled, what was used, and where the rest went."""

from harness.reports.columns import RECALL, SHADOW_AGREEMENT, SHADOW_RECALL
from harness.reports.document import Point, Section, bullets, plot, section, table
from harness.reports.funnel import PLACES
from harness.reports.reading import ON
from harness.reports.results import Arm, RecallCounts, Report
from harness.reports.wording import NOTHING, amount, heading, percent


def funnel(report: Report) -> Section | None:
    funnels = {name: agent.funnel for name, agent in report.agents.items() if agent.funnel}
    places = [place for place in PLACES if any(each.places[place] for each in funnels.values())]
    if not places:
        return None
    counts = {
        PLACES[place]: {name: each.places[place] for name, each in funnels.items()}
        for place in places
    }
    totals = {"all failures": {name: each.failures for name, each in funnels.items()}}
    rows = (
        {"": heading(place)} | {name: amount(lost) for name, lost in by_agent.items()}
        for place, by_agent in (counts | totals).items()
    )
    bars = (
        Point(place, lost, amount(lost), series=name)
        for place, by_agent in counts.items()
        for name, lost in by_agent.items()
    )
    hints: dict[str, list[str]] = {}
    for name, each in funnels.items():
        for hint in each.hints:
            hints.setdefault(hint, []).append(name)
    return section(
        "Where the failures were lost",
        "Each memory-on failure is counted in one place.",
        table(rows),
        plot("funnel", "bars", "Memory-on failures, by where they were lost", bars),
        bullets((", ".join(names), hint) for hint, names in hints.items()),
    )


def recall(report: Report) -> Section | None:
    return section(
        "Recall",
        "Evidence recall is measured on the top k, before the budget cuts anything; tasks that "
        "list no evidence are left out. Hits and cited memories are averages where recall fired: "
        "a summary that cites everything scores full recall, and shows it under Cited.",
        table(
            (
                {"Agent": agent, "Arm": name} | _recall_row(arm, arm.recall)
                for agent, name, arm in report.arms
                if arm.recall and (name != ON or agent in report.studied)
            ),
            labels=2,
        ),
    )


def _recall_row(arm: Arm, counts: RecallCounts) -> dict[str, str]:
    evidence = "not available" if counts.no_source_ids else percent(arm.metrics.get(RECALL))
    return {
        "Fired": f"{amount(counts.fired)} of {amount(counts.episodes - counts.untraced)}",
        "Suppressed": amount(counts.suppressed),
        "Not logged": amount(counts.untraced or None),
        "Hits": amount(counts.avg_hits),
        "Cited": amount(counts.avg_cited or None),
        "Evidence recall": evidence,
        "Left out": amount(counts.no_evidence or None),
        "Tasks cut by the budget": amount(counts.cut_episodes),
        "Hits past k": amount(counts.over_k or None),
        "History that fitted": percent(arm.metrics.get("history_fitted")),
    }


def shadow(report: Report) -> Section | None:
    rows = (
        {
            "Agent": agent,
            "Queries": amount(
                arm.means[SHADOW_AGREEMENT].n if SHADOW_AGREEMENT in arm.means else 0
            ),
            "Top-1 agreement": percent(arm.metrics.get(SHADOW_AGREEMENT)),
            "Agent's evidence recall": _available(arm, RECALL),
            "Shadow's evidence recall": _available(arm, SHADOW_RECALL),
        }
        for agent, name, arm in report.arms
        if name == ON and report.settings.shadow
    )
    return section(
        "Shadow",
        f"{report.settings.shadow} was asked the same queries, and reached no prompt.",
        table(rows),
    )


def _available(arm: Arm, metric: str) -> str:
    return percent(arm.metrics[metric]) if metric in arm.metrics else "not available"


def markers(report: Report) -> Section | None:
    rows = (
        {"Agent": agent, "Arm": name}
        | {
            heading(stage.replace("_", " ")): amount(n) if n or stage != "untraced" else NOTHING
            for stage, n in arm.markers.items()
        }
        for agent, name, arm in report.arms
        if arm.markers["leaked"]
        or (arm.markers["planted"] and arm.recall and agent in report.studied)
    )
    return section(
        "Point of use",
        "A marker is a unique token planted in a memory. It is used when it appears in the answer "
        "or in tool arguments after memory injected it, and leaked when it appears without that.",
        table(rows, labels=2),
    )
