from pathlib import Path
from typing import Annotated

from typer import Argument, Option


def command(
    run: Annotated[Path, Argument(help="A run folder.")],
    judge: Annotated[str, Option(help="match, local or a model.")],
    out: Annotated[Path | None, Option(help="A new folder, to keep the old grades too.")] = None,
) -> None:
    """Grade a run again, without running any agent."""
    from harness.cli.ending import end_with
    from harness.regrading import rescore

    end_with(rescore(run, judge, out), out or run)
