import sys
from pathlib import Path
from typing import Annotated, Literal

import typer


def command(
    base: Annotated[Path, typer.Argument(help="The run folder from before the change.")],
    new: Annotated[Path, typer.Argument(help="The run folder from after it.")],
    max_drop: Annotated[
        float | None,
        typer.Option(
            metavar="PP",
            help="Fail on a drop of more than this many points, in place of a significant one.",
        ),
    ] = None,
    format: Annotated[Literal["md", "json"], typer.Option(help="What to print.")] = "md",
) -> None:
    """Pair two runs task by task, and exit 1 on a regression."""
    from harness.reports.compare import compare

    result = compare(base, new, max_drop)
    sys.stdout.buffer.write((result.json() if format == "json" else result.markdown()).encode())
    if not result.passed:
        raise typer.Exit(1)
