from pathlib import Path
from typing import Annotated

from typer import Argument, Option


def command(
    suite: Annotated[str, Argument(help="The suite that was answered.")],
    answers: Annotated[
        Path,
        Argument(help='Lines of {"task": ..., "answer": ...}, or a LongMemEval or LoCoMo output.'),
    ],
    out: Annotated[Path, Option(help="The run folder to write.")],
    judge: Annotated[str | None, Option(help="[default: the suite's]")] = None,
    seed: Annotated[int, Option(help="Of a generated suite.")] = 0,
    agent: Annotated[
        str | None, Option(help="Of answers that name none. [default: imported]")
    ] = None,
    arm: Annotated[str, Option(help="Of answers that name none.")] = "memory-on",
) -> None:
    """Grade answers that were produced elsewhere."""
    from harness.cli.ending import end_with
    from harness.importing import import_answers

    end_with(import_answers(suite, answers, out, judge, seed, agent, arm), out)
