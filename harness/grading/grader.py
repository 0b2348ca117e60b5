"""A user's own function(task, answer) as a judge."""

import inspect
import math
import re
import reprlib
import threading
from collections.abc import Callable, Mapping
from decimal import Decimal
from numbers import Real

from harness.core.episode import Grade
from harness.core.errors import InputError, JudgeError
from harness.core.scenario import Task
from harness.core.secrets import redact
from harness.plugins.sources import fingerprint
from harness.plugins.specs import describe, import_object

GradingFunction = Callable[[Task, str], object]

_IN_A_FILE = re.compile(r"[^?]*\.py(:\w*)?")


def is_grader(spec: object) -> bool:
    """A function of one argument is a model that judges, and not a grader."""
    if isinstance(spec, str):
        return bool(_IN_A_FILE.fullmatch(spec))
    return _takes(spec, 2) and not _takes(spec, 1)


class Grader:
    """Gives a verdict on the whole answer, where a `Voter` gives one on each check."""

    def __init__(self, spec: str | GradingFunction) -> None:
        if isinstance(spec, str):
            if spec.endswith(".py"):
                raise InputError(f"name the function that grades, as {spec}:FUNCTION")
            self.name, self._function = spec, import_object(spec)
        else:
            self.name = f"function {getattr(spec, '__name__', type(spec).__name__)}"
            self._function = spec
        if not _takes(self._function, 2) or inspect.iscoroutinefunction(self._function):
            raise InputError(f"the grader {self.name} must be a plain function(task, answer)")
        self._fingerprint = fingerprint(self._function)
        self._one_at_a_time = threading.Lock()  # nothing says that it is safe in threads

    def identity(self) -> dict[str, str]:
        return {"grader": self.name} | self._fingerprint

    def grade(self, task: Task, answer: str) -> Grade:
        try:
            with self._one_at_a_time:
                result = self._function(task.model_copy(deep=True), answer)
        except (Exception, SystemExit) as error:
            raise JudgeError(f"the grader {self.name} raised {describe(error)}") from error
        given = result if isinstance(result, Mapping) else {"passed": result}
        fields = {str(name): _plain(value) for name, value in given.items()}
        passed, reason = fields.pop("passed", None), fields.pop("reason", None)
        if not isinstance(passed, bool):
            raise JudgeError(
                f"the grader {self.name} returned {reprlib.repr(result)}. "
                'Return True or False, or a dict whose "passed" is one of them'
            )
        if isinstance(nested := fields.get("metrics"), Mapping):
            fields |= {"metrics": None} | {str(name): _plain(nested[name]) for name in nested}
        metrics = {name: self._number(name, it) for name, it in fields.items() if it is not None}
        return Grade(
            passed=passed, judge=self.name, reason=redact(str(reason or "")), metrics=metrics
        )

    def _number(self, name: str, value: object) -> float:
        if not (isinstance(value, Real | Decimal) and math.isfinite(value)):
            raise JudgeError(
                f"the grader {self.name} returned {reprlib.repr(value)} as {name!r}. "
                'A metric is a finite number, or None to leave it out; text goes in "reason"'
            )
        return float(value)


def _plain(value: object) -> object:
    """NumPy's booleans and numbers as Python's."""
    return value.tolist() if hasattr(value, "tolist") else value


def _takes(function: object, arguments: int) -> bool:
    try:
        inspect.signature(function).bind(*range(arguments))  # type: ignore[arg-type]
    except (TypeError, ValueError):
        return False
    return True
