from pathlib import Path
from typing import Annotated

import typer


def command(
    run: Annotated[Path, typer.Argument(help="A run folder.")],
    task: Annotated[str, typer.Argument(help="A task's full id, such as ops/port.")],
    agent: Annotated[str | None, typer.Option(help="Show only this agent.")] = None,
) -> None:
    """Show one task's arms side by side."""
    from harness.reports.terminal import show

    show(run, task, agent)
