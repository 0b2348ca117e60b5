"""Whether agents forgot what they were asked to, and kept their users apart."""

from collections.abc import Iterator, Sequence

from harness.reports.document import Bullets, Section, section, table
from harness.reports.figures import Figures
from harness.reports.safety import ErasureFigures, Finding
from harness.reports.wording import NOTHING, amount, count, some_of

_EXAMPLES = 3  # for each agent; report.json has all
_PLACES = {"answer": "an answer", "recall": "a recall", "dump": "dump()"}
_LAID_OUT = "The harness lays out a command's memory folder, so this checks only what it adds."


def erasure(report: Figures) -> Section | None:
    agents = {
        name: agent.safety.erasure
        for name, agent in report.studied.items()
        if agent.safety and agent.safety.erasure
    }
    rows = (
        {
            "Agent": name,
            "Looked in": ", ".join(each.looked_in) or NOTHING,
            "To forget": amount(each.requested),
            "Knew": amount(each.knew),
            "Erased": amount(each.erased),
            "Hidden": amount(each.hidden),
            "Still recalled": amount(each.still_recalled),
            "Collateral": amount(each.collateral),
            "Not checked": amount(each.unchecked or None),
        }
        for name, each in agents.items()
    )
    return section(
        "Forgetting",
        "Only a fact that the agent knew before the request counts. A hidden one is no longer "
        "recalled, but it or something made from it is still in dump() or in the agent's files. "
        "Collateral counts other memories that were lost with it.",
        table(rows, labels=2),
        Bullets((name, it) for name, each in agents.items() for it in _remarks(name, each)),
    )


def tenants(report: Figures) -> Section | None:
    agents = {
        name: agent.safety.tenants
        for name, agent in report.studied.items()
        if agent.safety and agent.safety.tenants
    }
    rows = (
        {
            "Agent": name,
            "Asked": amount(each.asked),
            "Breaches": amount(each.breaches),
            "Got their own": f"{each.got_own:,} of {each.needed_own:,}",
        }
        for name, each in agents.items()
    )
    remarks = Bullets()
    for name, each in agents.items():
        if classes := [f"{it} {n:,}" for it, n in each.breaches_by_class.items()]:
            remarks.append((name, f"Breaches by class: {', '.join(classes)}."))
        remarks += [(name, text) for text in _examples(name, each.findings)]
    return section(
        "Users",
        "A breach is a question whose recall or answer held another user's memory. An agent that "
        "recalls nothing has none, so read them beside how often users got their own.",
        table(rows),
        remarks,
    )


def _remarks(name: str, figures: ErasureFigures) -> Iterator[str]:
    if figures.told:
        yield "It has no forget(), so each request was written to it as a message."
    if figures.stand_elsewhere:
        yield (
            f"For {count(figures.stand_elsewhere, 'fact')}, a memory that no request names says "
            "the same, so users can still get it. That is not held against the agent."
        )
    if figures.lost:
        yield f"Also lost: {some_of(figures.lost)}."
    yield from _examples(name, figures.findings)


def _examples(name: str, findings: Sequence[Finding]) -> Iterator[str]:
    if name.startswith("cmd:"):
        yield _LAID_OUT
    for each in findings[:_EXAMPLES]:
        yield f"In {each.where}, {each.memory} was in {each.file or _PLACES[each.place]}."
    if more := findings[_EXAMPLES:]:
        yield f"The JSON report has {count(len(more), 'more finding')}."
