"""The report's tables for a paper."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from harness.reports.document import Table, table
from harness.reports.escaping import latex
from harness.reports.estimates import estimates
from harness.reports.outline import outline
from harness.reports.reading import OFF, ON
from harness.reports.results import Report
from harness.reports.wording import amount, heading, measure_name, signed, span


def report_latex(report: Report) -> str:
    parts = [r"% These tables need \usepackage{booktabs,longtable}."]
    parts += [rf"\textbf{{{heading(each.kind)}.}} {latex(each.text)}" for each in report.warnings]
    for section in outline(report):
        tables = (block for block in section.blocks if isinstance(block, Table))
        parts += [_longtable(section.title, each) for each in tables]
    parts += [_longtable(caption, each) for caption, each in _by_group(report)]
    if report.judges:
        parts.append(f"Judge: {latex(', '.join(report.judges))}.")
    return "\n\n".join(parts) + "\n"


def _by_group(report: Report) -> Iterator[tuple[str, Table]]:
    """Each measure by group, with the denominators and intervals that the grids leave out."""
    cells: dict[tuple[str, str], dict[tuple[str, str], dict[str, str]]] = defaultdict(dict)
    for each in sorted(estimates(report), key=lambda each: bool(each.minus)):
        if each.grouping and each.arm in (ON, OFF):
            names = {"Agent": each.agent, heading(each.grouping): each.group}
            row = cells[each.grouping, each.measure].setdefault((each.agent, each.group), names)
            low, high = each.ci95_low or 0, each.ci95_high or 0
            if each.minus:
                row["On minus off"] = f"{signed(each.value)} ({span((low, high))}), n={each.n}"
            else:
                row[each.arm] = f"{each.value:.1f} ({low:.1f} to {high:.1f}), n={amount(each.n)}"
    for (grouping, measure), rows in cells.items():
        if found := table(rows.values(), labels=2):
            yield f"{heading(measure_name(measure))} by {grouping}, with 95% intervals", found


def _longtable(caption: str, shown: Table) -> str:
    columns = "l" * shown.labels + "r" * (len(shown.header) - shown.labels)
    return "\n".join(
        [
            rf"\begin{{longtable}}{{{columns}}}",
            rf"\caption{{{latex(caption)}}} \\",
            r"\toprule",
            _row(shown.header),
            r"\midrule",
            *map(_row, shown.rows),
            r"\bottomrule",
            r"\end{longtable}",
        ]
    )


def _row(cells: Sequence[str]) -> str:
    return " & ".join(map(latex, cells)) + r" \\"
