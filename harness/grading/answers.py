"""Files of answers that were produced elsewhere: JSONL, one answer a line."""

from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Annotated

from pydantic import Field, NonNegativeInt

from harness.errors import InputError
from harness.scenario import Frozen
from harness.tasks.reading import read_jsonl
from harness.tasks.shapes import Text, at

Name = Annotated[Text, Field(min_length=1)]


class Answer(Frozen):
    task: Name
    answer: Text
    agent: Name = "imported"
    arm: Name = "memory-on"
    repeat: NonNegativeInt = 0
    line: int


def read_answers(path: Path) -> list[Answer]:
    """The answers in file order. Other keys are ignored."""
    answers: dict[tuple[str, str, str, int], Answer] = {}
    for line, value in read_jsonl(path):
        where = f"{path}, line {line}"
        if isinstance(value, dict):
            if value.get("answer", "") is None:
                raise InputError(
                    f'{where}: answer is null. Write "" for an empty answer, "unknown" for an '
                    "abstention, or leave the line out for a task that was not run"
                )
            value = value | {"line": line}
        answer = at(where, value).read_as(Answer)
        first = answers.setdefault((answer.task, answer.agent, answer.arm, answer.repeat), answer)
        if first is not answer:
            raise InputError(
                f"{where}: task {answer.task!r} already has an answer, on line {first.line}. "
                'Give each its own "agent", "arm" or "repeat"'
            )
    if not answers:
        raise InputError(f"{path}: no answers")
    return list(answers.values())


def require_tasks(path: Path, answers: Iterable[Answer], known: Collection[str]) -> None:
    """Refuse an answer to a task that the suite lacks."""
    for answer in answers:
        if answer.task not in known:
            raise InputError(
                f"{path}, line {answer.line}: the suite has no task {answer.task!r}. "
                f"Its ids look like {next(iter(known), '')!r}"
            )
