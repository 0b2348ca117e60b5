"""Grading many answers at once, and counting how many a judge accepts."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from statistics import fmean

from harness.console import Progress
from harness.errors import JudgeError, ModelError
from harness.grading.judge import Judge
from harness.reports.stats import wilson
from harness.runs.records import Grade
from harness.scenario import Frozen, Task
from harness.secrets import redact

_GRADED_AT_ONCE = 64


class Tally(Frozen):
    """`errors` are answers without a grade. They are in no other figure."""

    graded: int
    accepted: int
    rate: float | None
    ci95: tuple[float, float] | None
    metrics: dict[str, float]  # means, from 0 to 1
    errors: int
    first_error: str | None


def grade_all(judge: Judge, answers: Sequence[tuple[Task, str]]) -> list[Grade | str]:
    """The grade of each answer, or why it has none."""
    progress = Progress("Graded", len(answers))

    def grade(pair: tuple[Task, str]) -> Grade | str:
        try:
            return judge.grade(*pair)
        except (JudgeError, ModelError) as error:
            return redact(str(error))
        finally:
            progress.advance()

    with ThreadPoolExecutor(_GRADED_AT_ONCE) as pool:
        return list(pool.map(grade, answers))


def tally(outcomes: Sequence[Grade | str]) -> Tally:
    grades = [outcome for outcome in outcomes if isinstance(outcome, Grade)]
    errors = [outcome for outcome in outcomes if isinstance(outcome, str)]
    accepted = sum(grade.passed for grade in grades)
    names = dict.fromkeys(name for grade in grades for name in grade.metrics)
    return Tally(
        graded=len(grades),
        accepted=accepted,
        rate=accepted / len(grades) if grades else None,
        ci95=wilson(accepted, len(grades)) if grades else None,
        metrics={
            name: fmean(g.metrics[name] for g in grades if name in g.metrics) for name in names
        },
        errors=len(errors),
        first_error=next(iter(errors), None),
    )
