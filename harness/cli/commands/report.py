import gc
import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

Format = Literal["md", "json", "html", "csv", "latex", "leaderboard"]


def command(
    runs: Annotated[
        list[Path],
        typer.Argument(metavar="RUN...", help="Run folders that differ only in agents and arms."),
    ],
    format: Annotated[Format, typer.Option(help="What to print.")] = "md",
) -> None:
    """Print the report of a run."""
    gc.disable()  # reading makes no cycles, and looking for them takes a fifth of the time
    from harness.reports.formats import render

    sys.stdout.buffer.write(render(runs, format).encode())
