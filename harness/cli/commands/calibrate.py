from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Exit, Option


def command(
    suite: Annotated[str, Argument(help="The suite that the answers are for.")],
    judge: Annotated[
        list[str] | None, Option(help="Repeat to compare judges. [default: the suite's]")
    ] = None,
    right: Annotated[Path | None, Option(help="Right answers, as for `harness import`.")] = None,
    wrong: Annotated[Path | None, Option(help="Specific answers that are wrong.")] = None,
    vague: Annotated[Path | None, Option(help="Answers on topic that say too little.")] = None,
    limit: Annotated[int | None, Option(min=1, help="At most this many of each kind.")] = None,
    seed: int = 0,
    cache: Annotated[bool, Option(help="Turn off to measure the true speed.")] = True,
    format: Literal["md", "json"] = "md",
) -> None:
    """How often a judge accepts wrong answers and rejects right ones."""
    from harness.console import emit
    from harness.engine.services import Services
    from harness.grading.calibration import calibrate
    from harness.tasks import load_suite

    loaded = load_suite(suite, seed)
    given = {"right": right, "wrong": wrong, "vague": vague}
    files = {kind: path for kind, path in given.items() if path}
    with Services(shared_cache=cache) as services:
        judges = [services.open_judge(spec) for spec in judge or [loaded.judge]]
        result = calibrate(loaded, judges, files, limit, seed)
    emit(result.markdown() if format == "md" else result.model_dump_json(indent=2))
    raise Exit(1 if result.errors else 0)
