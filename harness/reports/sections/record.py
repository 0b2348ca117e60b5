"""What the run cost, what went wrong in it, and what it was."""

from collections.abc import Iterator

from harness.reports.document import (
    Aside,
    Bullets,
    Code,
    Datum,
    Plot,
    Section,
    link,
    section,
    table,
)
from harness.reports.figures import ON, Figures, Tokens
from harness.reports.sections.ranking import cost_cells, cost_key
from harness.reports.wording import amount, count, heading, money, signed, span


def errors(report: Figures) -> Section | None:
    if not report.errors:
        return None
    reasons = (
        (
            link(
                f"{agent} in {name}, {amount(times)} of {count(arm.errors, 'error')}",
                agent=agent,
                outcome=f"{name}: error",
            ),
            reason,
        )
        for agent, name, arm in report.arms
        for reason, times in arm.error_reasons.items()
    )
    bounds = (
        {
            "Agent": name,
            "Delta": signed(utility.delta_pp),
            "Had the errors gone the worst or the best way": span(utility.error_bounds_pp),
        }
        for name, agent in report.agents.items()
        if (utility := agent.utility) and utility.error_bounds_pp
    )
    lead = (
        "The commonest reasons, less what may be private. 'harness show RUN TASK' has each whole."
    )
    return section("Errors", table(bounds), lead, Bullets(reasons))


def cost(report: Figures) -> Section | None:
    phases = (
        {"Agent": agent, "Arm": name}
        | {heading(phase): _spent(tokens) for phase, tokens in arm.tokens.items()}
        | {"Money": money(arm.money)}
        for agent, name, arm in report.arms
    )
    worth = (
        {
            "Agent": name,
            "Injected tokens a task": amount(utility.avg_injected_tokens),
            "Points for each 1,000": signed(utility.delta_pp_per_1k_tokens),
        }
        for name, agent in report.agents.items()
        if (utility := agent.utility) and utility.avg_injected_tokens
    )
    # Several agents have these in their ranking.
    alone = table(
        {"Agent": name} | cost_cells(report, agent.arms.get(ON))
        for name, agent in report.agents.items()
        if name not in report.standings
    )
    priced = any(arm.money is not None for _, _, arm in report.arms)
    return section(
        "Cost",
        alone,
        Aside(" ".join(cost_key(report, " ".join(alone.header)))) if alone else None,
        "Model tokens in and out, by phase, for the whole run, whether or not a cache answered."
        + (" Money is at the prices given, and leaves out the judge." if priced else ""),
        table(phases, labels=2),
        table(worth),
        Plot("cost", "scatter", "Gain against cost", list(_utility_against_cost(report))),
    )


def _spent(tokens: Tokens) -> str:
    if tokens.input is None:
        return f"unknown, at least {amount(tokens.at_least)}" if tokens.at_least else "unknown"
    return amount(tokens.at_least if tokens.calls else None)


def _utility_against_cost(report: Figures) -> Iterator[Datum]:
    for name, agent in report.agents.items():
        if gap := agent.passes:
            on = agent.arms[ON]
            spent = [tokens for phase, tokens in on.tokens.items() if phase != "judge"]
            total = sum(tokens.at_least for tokens in spent)
            cut_short = report.stopped == "best" and on.not_run  # few tasks bear all its writing
            if total and not cut_short and all(tokens.input is not None for tokens in spent):
                a_task = total / (on.tasks + on.ungraded)
                yield Datum(name, gap.delta_pp, series=name, interval=gap.ci95_pp, x=a_task)


def notes(report: Figures) -> Section | None:
    skips = (
        ("", f"{agent} in {name}: {count(times, 'task')} not applicable: {reason}")
        for agent, name, arm in report.arms
        for reason, times in arm.skip_reasons.items()
    )
    told = (("", notice.text) for notice in report.notices if notice.kind == "note")
    return section("Notes", Bullets([*told, *skips]))


def about(report: Figures) -> Section | None:
    suite, settings = report.suite, report.settings
    canaries = [f"{name} {agent.canary}" for name, agent in report.agents.items() if agent.canary]
    stamp = report.stamp
    facts = {
        "Label": stamp.label,
        "Begun": stamp.date and f"{stamp.date:%Y-%m-%d %H:%M %Z}",
        "Commit": stamp.short_commit,
        "Suite": f"{suite.name}, {amount(suite.selected)} of {count(suite.tasks, 'task')} in "
        f"{count(suite.scenarios, 'scenario')}, data hash {settings.data_hash[:12]}",
        "Licence of the data": suite.licence,
        "Repeats": settings.repeats > 1 and f"{settings.repeats}, averaged within each task",
        # Without a reader, a run has used its model only if an agent asked for it.
        "Model": (settings.model_identity or not settings.retrieval_only) and settings.model,
        "Model that wrote memories": settings.writer_model,
        "Model that answered": report.model_served,
        "Judge": ", ".join(report.judges) or settings.judge,
        "Store": settings.store,
        "Embedder": settings.embedder,
        "Cache": report.caching,
        "Canary for shared state": ", ".join(canaries),
    }
    return section(
        "This run",
        Bullets((name, str(value)) for name, value in facts.items() if value),
        "To run it again:",
        Code("\n".join(report.commands)),
    )
