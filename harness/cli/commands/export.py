from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option


def command(
    run: Annotated[Path, Argument(help="A run folder.")],
    format: Annotated[Literal["longmemeval", "locomo"], Option(help="Whose scorer will read it.")],
    agent: Annotated[str | None, Option(help="Needed if the run has several.")] = None,
    arm: Annotated[str | None, Option(help="[default: memory-on]")] = None,
    repeat: Annotated[int, Option(min=0, help="Which repeat, from 0.")] = 0,
) -> None:
    """Print a run's answers as a benchmark's own scorer reads them."""
    from harness.exporting import export_answers

    print(export_answers(run, format, agent, arm, repeat), end="")
