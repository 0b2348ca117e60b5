from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option


def command(
    run: Annotated[Path, Argument(help="A run folder.")],
    task: Annotated[str | None, Argument(help="Leave it out for a ledger of all memories.")] = None,
    agent: Annotated[str | None, Option(help="[default: the run's first]")] = None,
    limit: Annotated[int, Option(min=1, help="Tasks in the ledger.")] = 50,
    model: Annotated[str | None, Option(help="The run's reader, if its spec held a key.")] = None,
    judge: Annotated[str | None, Option(help="The run's judge, if its spec held a key.")] = None,
    format: Literal["md", "json"] = "md",
) -> None:
    """Name the memories that caused an outcome."""
    from harness.causes import explain
    from harness.console import emit

    result = explain(run, task, agent, limit, model, judge)
    emit(result.markdown() if format == "md" else result.model_dump_json(indent=2))
