"""Grading many answers at once, and counting how many a judge accepts."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from statistics import fmean

from harness.core.console import Progress
from harness.core.episode import Grade
from harness.core.errors import JudgeError, ModelError, Ungradable
from harness.core.scenario import Frozen, Task
from harness.core.secrets import redact
from harness.grading.judge import Judge
from harness.reports.stats import wilson

_GRADED_AT_ONCE = 64

Outcome = Grade | str | None  # a grade, an error, or nothing for a task that has no grade


class Tally(Frozen):
    """`errors` and `ungradable` count answers without a grade, which are in no other figure."""

    graded: int
    accepted: int
    rate: float | None
    ci95: tuple[float, float] | None
    metrics: dict[str, float]  # means, from 0 to 1
    errors: int
    first_error: str | None
    ungradable: int  # answers to tasks that the judge cannot grade

    @property
    def no_grade(self) -> int:
        return self.errors + self.ungradable


def grade_all(judge: Judge, answers: Sequence[tuple[Task, str]]) -> list[Outcome]:
    progress = Progress("Graded", len(answers))

    def grade(pair: tuple[Task, str]) -> Outcome:
        try:
            return judge.grade(*pair)
        except Ungradable:
            return None
        except (JudgeError, ModelError) as error:
            return redact(str(error))
        finally:
            progress.advance()

    with ThreadPoolExecutor(_GRADED_AT_ONCE) as pool:
        return list(pool.map(grade, answers))


def tally(outcomes: Sequence[Outcome]) -> Tally:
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
        ungradable=sum(outcome is None for outcome in outcomes),
    )
