"""Sections as Markdown."""

from collections.abc import Iterable, Sequence

from harness.reports.document import Block, Bullets, Code, Plot, Table
from harness.reports.results import Figures
from harness.reports.sections import outline, title
from harness.reports.wording import heading, markdown, markdown_block

PLOTS = "plots"


def report_markdown(report: Figures) -> str:
    parts = [f"# {markdown(title(report))}"]
    parts += [f"> **{heading(each.kind)}.** {markdown(each.text)}" for each in report.warnings]
    parts += [_verdict(name, text) for name, text in report.verdicts.items()]
    for section in outline(report):
        parts += [f"## {markdown(section.title)}", *map(block_markdown, section.blocks)]
    return "\n\n".join(parts) + "\n"


def _verdict(agent: str, text: str) -> str:
    finding, stop, details = text.partition(". ")
    return f"**{markdown(f'{agent}: {finding}{stop}')}** {markdown(details)}".rstrip()


def block_markdown(block: Block) -> str:
    match block:
        case Table(header, rows, labels):
            rule = ["---"] * labels + ["--:"] * (len(header) - labels)
            return "\n".join([_row(header), _joined(rule), *map(_row, rows)])
        case Bullets(items):
            return "\n".join(
                f"- **{markdown(lead)}**: {markdown(text)}" if lead else f"- {markdown(text)}"
                for lead, text in items
            )
        case Code(text):
            return markdown_block(text)
        case Plot():
            return f"![{markdown(block.title)}]({PLOTS}/{block.name}.svg)"
        case _:
            return markdown(block)


def _row(cells: Sequence[str]) -> str:
    return _joined("-" if cell == "-" else markdown(cell) for cell in cells)


def _joined(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"
