"""How a command that wrote a run folder ends."""

from pathlib import Path

import typer

from harness.console import emit, say
from harness.reports.summary import Report


def end_with(report: Report, folder: Path) -> None:
    emit(report.markdown())
    say(f"Saved as {folder / 'report.md'}. To explore it: harness view {folder}")
    raise typer.Exit(0 if report.trusted else 1)
