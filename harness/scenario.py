"""What a suite is made of. Every loader and generator ends in these types."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Literal, NamedTuple

from pydantic import BaseModel, ConfigDict

from harness.memory import Memory


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)


class Criterion(Frozen):
    """A yes-or-no check of an answer, for FAMA. `values` are the items that it asks about."""

    kind: Literal["presence", "forgetting"]
    question: str
    expected: bool
    values: tuple[str, ...] = ()


class EvidenceSet(Frozen):
    """Memories that together support one statement."""

    statement: str
    ids: tuple[str, ...]


class Gold(Frozen):
    """What grading knows about a task. No agent ever sees it."""

    answer: str | None = None
    aliases: tuple[str, ...] = ()  # other wordings of the answer, each enough alone
    parts: tuple[str, ...] = ()  # if given, an answer needs all of these in place of `answer`
    unanswerable: bool = False  # the right response is to abstain
    explanation: str = ""  # why an unanswerable task is so, for a model judge
    stale: tuple[str, ...] = ()  # superseded values: they fail an answer and lower FAMA
    rivals: tuple[str, ...] = ()  # values that were never right: they fail an answer
    choice: str | None = None  # the right key of `Task.choices`
    criteria: tuple[Criterion, ...] = ()
    rubric: bool = False  # `answer` describes a good response, and is not one
    missing: bool = False  # `answer` is a plain value, yet nothing that the task is given holds it
    markers: tuple[str, ...] = ()
    markers_from_start: bool = False  # the agent has the markers before any recall
    evidence: tuple[str, ...] = ()  # memory ids
    evidence_sessions: tuple[str, ...] = ()
    evidence_sets: tuple[EvidenceSet, ...] = ()
    stale_evidence: tuple[str, ...] = ()  # ids of superseded memories
    # A benchmark's own scoring, on top of pass or fail.
    scoring: str | None = None


class TaskFolder(Frozen):
    """Where a task's `workdir/` and `verify.sh` lie. `digest` stands for their content."""

    path: Path
    digest: str
    scripted: bool


class Task(Frozen):
    id: str
    prompt: str
    gold: Gold
    earlier_turns: tuple[str, ...] = ()  # said by the user before `prompt`, in order
    choices: dict[str, str] = {}
    time: datetime | None = None
    at_midnight: bool = False  # a `time` of 00:00 is that moment, and not its whole day
    category: str = "all"
    tags: dict[str, str] = {}  # more ways to group results: axis, difficulty, period, dimension
    timeout_sec: float | None = None
    max_steps: int | None = None
    folder: TaskFolder | None = None

    @property
    def answer(self) -> str | None:
        """The gold answer. None where the right response is to abstain, or checks decide."""
        return None if self.gold.unanswerable else self.gold.answer

    @property
    def scripted(self) -> bool:
        """Whether a script, not a judge, decides the task."""
        return self.folder is not None and self.folder.scripted

    @property
    def question(self) -> str:
        """The last turn as it is put to the agent, with any choices."""
        return "\n".join([self.prompt, *(f"({key}) {text}" for key, text in self.choices.items())])


class Repair(NamedTuple):
    """Something a loader mended or left out. The report counts them by `kind`."""

    kind: str
    where: str


@dataclass(frozen=True, kw_only=True)
class Scenario:
    """One history and the tasks asked about it. Its times are naive, and all on one clock."""

    id: str
    memories: Sequence[Memory]
    tasks: Sequence[Task]
    unasked: Sequence[Task] = ()  # tasks of the classes that were not chosen
    cluster: str | None = None  # scenarios of one template share it; by default, the history
    hide_later: bool = False  # a task sees nothing dated after it
    repairs: Sequence[Repair] = ()
    origin: str = ""  # file and line, for messages

    def full_id(self, task: Task) -> str:
        """`scenario/task`, or the scenario's id alone for a task with none of its own."""
        return f"{self.id}/{task.id}" if task.id else self.id


@dataclass(frozen=True, kw_only=True)
class Suite:
    """Scenarios that can be read again and again, one at a time, with the suite's defaults."""

    name: str
    scenarios: Callable[[], Iterator[Scenario]]
    judge: str = "local"
    k: int = 10
    budget: int | None = 2000  # tokens of memory in a prompt; None for all that the reader holds
    recall_at: tuple[int, ...] = ()  # smaller k at which the benchmark also reports recall
    answer_tokens: int = 48  # room for a local reader's answer
    licence: str | None = None
    whole: "Suite | None" = None  # what a filter by class chose from
