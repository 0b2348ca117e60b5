"""How a command that wrote a run folder ends."""

from pathlib import Path

import typer

from harness.console import say
from harness.reports.summary import Report


def end_with(report: Report, folder: Path) -> None:
    print(report.markdown())
    say(f"Saved as {folder / 'report.md'}. To explore it: harness view {folder}")
    raise typer.Exit(1 if report.errors else 0)
