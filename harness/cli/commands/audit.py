from typing import Annotated, Literal

from typer import Argument, Exit, Option


def command(
    suite: Annotated[str, Argument(help="A name, a path or FORMAT:PATH.")],
    judge: Annotated[str | None, Option(help="[default: the suite's]")] = None,
    k: Annotated[int | None, Option(min=1, help="[default: the suite's]")] = None,
    seed: Annotated[int, Option(help="Of a generated suite.")] = 0,
    format: Literal["md", "json"] = "md",
) -> None:
    """What a suite gives away for free, and the smallest delta that it can detect."""
    from harness.console import emit
    from harness.engine.services import Services
    from harness.grading.audit import audit
    from harness.tasks import load_suite

    loaded = load_suite(suite, seed)
    with Services() as services:
        result = audit(loaded, services.open_judge(judge or loaded.judge), k or loaded.k)
    emit(result.markdown() if format == "md" else result.model_dump_json(indent=2))
    raise Exit(1 if result.errors else 0)
