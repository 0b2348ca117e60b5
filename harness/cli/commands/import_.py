from pathlib import Path
from typing import Annotated

from typer import Argument, Option


def command(
    suite: Annotated[str, Argument(help="The suite that was answered.")],
    answers: Annotated[Path, Argument(help='JSONL: {"task": ..., "answer": ...}')],
    out: Annotated[Path, Option(help="The run folder to write.")],
    judge: Annotated[str | None, Option(help="[default: the suite's]")] = None,
    seed: Annotated[int, Option(help="Of a generated suite.")] = 0,
) -> None:
    """Grade answers that were produced elsewhere."""
    from harness.cli.ending import end_with
    from harness.importing import import_answers

    end_with(import_answers(suite, answers, out, judge, seed), out)
