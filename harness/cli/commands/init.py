import shlex
from pathlib import Path
from typing import Annotated

import typer

from harness.workspace import NEXT_COMMANDS, make_workspace


def command(
    folder: Annotated[Path, typer.Argument(metavar="[DIR]", help="Where to make it.")] = Path(),
) -> None:
    """Make a workspace with an example adapter, store and tasks."""
    for name, written in make_workspace(folder).items():
        print(f"Wrote {folder / name}" if written else f"Kept {folder / name}, which exists")
    enter = [] if folder.samefile(".") else [f"cd {shlex.quote(str(folder))}"]
    print("\n  ".join(["\nNext:", *enter, *NEXT_COMMANDS]))
