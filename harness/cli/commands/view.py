from pathlib import Path
from typing import Annotated

import typer


def command(run: Annotated[Path, typer.Argument(help="A run folder.")]) -> None:
    """Write the HTML report into the run folder and open it."""
    import webbrowser

    from harness.console import say
    from harness.reports.files import write_page

    path = write_page(run)
    print(path, flush=True)
    if not webbrowser.open(path.resolve().as_uri()):
        say("No browser was found. The file opens in any browser, without a network.")
