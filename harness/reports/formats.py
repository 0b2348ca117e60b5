"""A report in the format that was asked for."""

from collections.abc import Sequence
from pathlib import Path

from harness.console import say
from harness.reports.estimates import report_csv
from harness.reports.latex import report_latex
from harness.reports.leaderboard import leaderboard
from harness.reports.reading import read_run
from harness.reports.summary import Report, summarize


def render(run_paths: Sequence[Path], format: str) -> str:
    run = read_run(run_paths)
    report = summarize(run)
    if format == "html":
        from harness.reports.page import page  # Jinja, which no other format needs

        return page(report, run_paths)
    if format == "leaderboard":
        return leaderboard(report, run)
    if format == "csv":
        for text in [*(notice.text for notice in report.warnings), report.caching]:
            say(text)  # a spreadsheet has no place for these
        return report_csv(report)
    return {"md": Report.markdown, "json": Report.json, "latex": report_latex}[format](report)
