"""A file of answers, in our format or as the scripts of LongMemEval, LoCoMo or Mem0 write it."""

from collections import defaultdict, deque
from collections.abc import Collection, Iterator
from functools import cache, cached_property
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, Field, NonNegativeInt, RootModel, create_model

from harness.core.errors import InputError
from harness.core.scenario import Frozen, Suite
from harness.core.text import fold
from harness.models.reasoning import answer_in
from harness.reports.figures import ON
from harness.tasks.shapes import Document, Text, read_document, read_lines

_Name = Annotated[Text, Field(min_length=1)]

_PREDICTION = "_prediction"  # LoCoMo's keys end so, after the model's name


class _Labels(Frozen):
    task: _Name
    agent: _Name
    arm: _Name
    repeat: NonNegativeInt = 0


class ImportedAnswer(_Labels):
    answer: str | None  # without its reasoning; None if it was nothing else


class _Conversation(Frozen):
    sample_id: _Name
    qa: list[dict[str, Any]]


class _Asked(Frozen):
    question: Text


def read_answers(
    path: Path,
    suite: Suite,
    task_ids: Collection[str],
    agent: str | None = None,
    arm: str | None = None,
) -> list[ImportedAnswer]:
    """The answers in file order. `agent` and `arm` are for those that name none."""
    defaults = {"agent": agent or "imported", "arm": arm or ON}
    questions = _Questions(suite)
    answers, entries = [], dict[_Labels, Document]()
    for entry, key, known in (
        p for each in _records(path) for p in _places(each, questions, agent)
    ):
        where, fields = entry.locate, entry.read_as(RootModel[dict[str, Any]]).root
        labels = Document(defaults | fields | known, where).read_as(_Labels)
        if fields.get(key) is None:
            raise InputError(
                f'{where(())}: {key} is {"null" if key in fields else "missing"}. Write "" for an '
                'empty answer, "unknown" for an abstention, or leave out a task that was not run'
            )
        text = answer_in(entry.read_as(_holding(key)).model_dump()["text"])
        if labels in entries:
            raise InputError(
                f"{where(())}: task {labels.task!r} already has an answer, in "
                f'{entries[labels].locate(())}. Give each its own "agent", "arm" or "repeat"'
            )
        if labels.task not in task_ids:
            raise InputError(
                f"{where(())}: the suite has no task {labels.task!r}. "
                f"Its ids look like {next(iter(task_ids), '')!r}"
            )
        entries[labels] = entry
        answers.append(ImportedAnswer(answer=text, **dict(labels)))
    if not answers:
        raise InputError(f"{path}: no answers")
    return answers


@cache
def _holding(key: str) -> type[BaseModel]:
    return create_model("Said", text=(Text, Field(alias=key)))


def _records(path: Path) -> Iterator[Document]:
    """The field names its files freely, so the first line tells JSONL from indented JSON."""
    try:
        next(read_lines(path), None)
    except InputError:
        if path.suffix.lower() == ".jsonl":
            raise
        yield from read_document(path).each()
    else:
        for line in read_lines(path):
            yield from line.each()


class _Questions:
    """Finds tasks by their question: scripts skip some, so a place in a list is no guide."""

    def __init__(self, suite: Suite) -> None:
        self._suite = suite

    @cached_property
    def _asked(self) -> dict[str, list[tuple[str, str]]]:
        return {
            scenario.id: [(fold(task.prompt), scenario.full_id(task)) for task in scenario.tasks]
            for scenario in self._suite.scenarios()
        }

    def scenario_at(self, place: int) -> str:
        return next(iter(list(self._asked)[place:]), f"number {place}")

    def tasks(self, scenario: str, entries: Document) -> Iterator[tuple[str, Document]]:
        """Each entry with its task. A question that is asked twice is matched in order."""
        left: dict[str, deque[str]] = defaultdict(deque)
        for question, task in self._asked.get(scenario, ()):
            left[question].append(task)
        for entry in entries.each():
            question = entry.read_as(_Asked).question
            if not (tasks := left.get(fold(question))):
                other = "" if tasks is None else " other"
                raise InputError(
                    f"{entry.locate(())}: the suite's conversation {scenario} has no{other} "
                    f"question {question!r}"
                )
            yield tasks.popleft(), entry


def _places(
    record: Document, questions: _Questions, agent: str | None
) -> Iterator[tuple[Document, str, dict[str, object]]]:
    """Each entry with an answer, its key there, and the labels that the format gives it.

    In all formats but ours, the key `answer` holds the gold.
    """
    keys = list(record.value) if isinstance(record.value, dict) else []
    if "question_id" in keys and ("hypothesis" in keys or "task" not in keys):  # LongMemEval's
        yield record, "hypothesis", {"task": record.value["question_id"]}
    elif "qa" in keys and "task" not in keys:  # LoCoMo's own output
        for task, entry in questions.tasks(record.read_as(_Conversation).sample_id, record["qa"]):
            models = [key for key in entry.value if key.endswith(_PREDICTION)]
            for key in models:
                name = agent if agent and len(models) == 1 else key.removesuffix(_PREDICTION)
                yield entry, key, {"task": task, "agent": name}
            if not models and "prediction" in entry.value:
                yield entry, "prediction", {"task": task}
    elif keys and all(map(str.isdecimal, keys)):  # Mem0's scripts for LoCoMo, and their many forks
        for place in keys:
            for task, entry in questions.tasks(questions.scenario_at(int(place)), record[place]):
                yield entry, "response", {"task": task}
    else:
        yield record, "answer", {}
