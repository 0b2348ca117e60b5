"""The lines of a trajectory."""

from collections.abc import Iterable
from dataclasses import dataclass, fields
from datetime import datetime
from itertools import islice
from operator import add, attrgetter, sub
from typing import Annotated, Literal, NamedTuple

from pydantic import BaseModel, ConfigDict, Field

from harness.core.memory import line_of
from harness.core.safety import Safety
from harness.core.scenario import Memory, Task, Timeline, spell_date


@dataclass(frozen=True, slots=True)
class Usage:
    """Calls and tokens, cached or not."""

    calls: int = 0
    input: int = 0
    output: int = 0
    unmetered: int = 0  # calls whose tokens are unknown
    cached: int = 0  # calls answered by a reply that another run folder paid for

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(*map(add, _counts(self), _counts(other)))

    def __sub__(self, other: "Usage") -> "Usage":
        return Usage(*map(sub, _counts(self), _counts(other)))


_counts = attrgetter(*(field.name for field in fields(Usage)))

Status = Literal["answered", "limit", "crashed", "ungraded", "retrieved", "error", "skipped"]


class Record(BaseModel):
    model_config = ConfigDict(defer_build=True)


class Hit(Record):
    """One recalled item. `sources` are the suite's ids of the memories behind it."""

    text: str = ""
    sources: list[str] = []
    time: datetime | None = None
    speaker: str | None = None
    scope: str | None = None
    score: float | None = None
    pinned: bool = False
    with_hour: bool = False  # another hit is from a different time of the same day
    cut_chars: int = 0  # how much of the end of `text` the budget kept out of the prompt

    @classmethod
    def of(cls, memory: Memory) -> "Hit":
        """One of the suite's own memories, shown as it is."""
        return cls(
            text=memory.text,
            sources=[memory.id],
            time=memory.time,
            speaker=memory.speaker,
            scope=memory.scope,
            pinned=memory.pinned,
        )

    @property
    def shown(self) -> str:
        return self.text[: len(self.text) - self.cut_chars]

    @property
    def line(self) -> str:
        """What the prompt holds of this hit."""
        when = spell_date(self.time) if self.time else None
        if self.time and self.with_hour:
            when = f"{when} {self.time:%H:%M}"
        return line_of(self.shown, self.speaker, when, self.scope)


def notes(hits: Iterable[Hit]) -> str:
    """The text that a prompt gets: a list item for each hit that the budget let in."""
    return "\n".join("- " + hit.line.replace("\n", "\n  ") for hit in hits if hit.shown)


def excerpts(hits: Iterable[Hit], most: int = 10, chars: int = 2000) -> list[Hit]:
    """Enough for a person to read, where the whole would swell the log."""
    return [
        hit.model_copy(update={"text": hit.text[:chars] + " […]" * (len(hit.text) > chars)})
        for hit in islice(hits, most)
    ]


class Recall(Record):
    """Memory on its way into the prompt: pinned items, then the top k, best first."""

    kind: Literal["recall"]
    query: str = ""
    hits: list[Hit] = []
    injected_chars: int = 0
    injected_tokens: int = 0
    over_k: int = 0  # items returned beyond k
    foreign: int = 0  # items that came from another history
    suppressed: str | None = None  # why recall stayed silent
    shadow_hits: list[Hit] | None = None
    shadow_error: str | None = None


class ToolCall(Record):
    kind: Literal["tool"]
    name: str = ""
    args: str


class Said(Record):
    """Text from an acting agent before its final answer."""

    kind: Literal["text"]
    text: str


class Exchange(Record):
    """A prompt and its reply, as the gateway saw them while an agent acted."""

    kind: Literal["exchange"]
    markers: list[str] = []  # those that first appeared in this prompt
    text: str = ""  # of the reply, with its calls of tools


Event = Annotated[Recall | ToolCall | Said | Exchange, Field(discriminator="kind")]


class Grade(Record):
    passed: bool
    judge: str
    reason: str = ""
    metrics: dict[str, float] = Field(default_factory=dict)  # each from 0 to 1
    stale_used: bool | None = None  # None where the task has nothing stale
    usage: Usage = Usage()


class Markers(Record):
    """How many of a task's markers got how far."""

    planted: int = 0
    stored: int = 0
    maybe_stored: int = 0  # given to an agent that does not show what it keeps
    recalled: int = 0
    in_prompt: int = 0
    used: int = 0
    leaked: int = 0
    untraced: int = 0  # in the output of an agent that had them but logs no recall


class Retrieval(Record):
    """What memory did in one episode. For the yes-or-no facts, None means unknown."""

    fired: bool | None = False
    suppressed: bool = False
    hits: int = 0
    cited: int = 0  # distinct memories that the hits name as sources
    over_k: int = 0
    cut: int = 0  # hits that the budget shortened or dropped
    foreign: int = 0
    injected_chars: int = 0
    injected_tokens: int = 0
    # Why `metrics` holds no evidence recall, if it does not.
    unmeasured: Literal["no evidence", "no source ids", "rewritten"] | None = None
    metrics: dict[str, float] = Field(default_factory=dict)
    gold_missing: bool = False  # the gold is a value that no memory of the history holds
    evidence_kept: bool | None = None  # still in the agent's memory after writing
    evidence_recalled: bool | None = None
    evidence_shown: bool | None = None
    stale_recalled: bool | None = None
    stale_shown: bool | None = None


class Encounter(Record):
    """Where an episode stands in its stream, by what its own arm has lived through."""

    position: int  # from 1
    distance: int | None = None  # in tasks, from the last one with the same lesson
    met: bool | None = None  # whether the lesson was said before; None for a task without one
    failed_before: bool = False  # on this lesson, since its rule last changed
    steps: int = 0  # tool calls
    tokens: int | None = None  # to recall and answer, if all were counted


class Key(NamedTuple):
    agent: str
    arm: str
    task: str
    repeat: int


class Outcome(Record):
    """The part of an episode that statistics need. An episode's line also parses as this."""

    agent: str
    arm: str
    task: str
    repeat: int = 0
    cluster: str
    category: str = "all"
    tags: dict[str, str] = Field(default_factory=dict)
    unanswerable: bool = False
    status: Status
    reason: str | None = None  # for every status but "answered" and "retrieved"
    grade: Grade | None = None  # only with the status "answered", "limit" or "crashed"
    retrieval: Retrieval | None = None  # None in an arm that offers no memory
    markers: Markers | None = None
    safety: Safety | None = None  # in memory-on, where the history has users or requests to forget
    recall_usage: Usage = Usage()
    answer_usage: Usage = Usage()
    feedback_usage: Usage = Usage()  # of a command that is run again to hear the feedback
    encounter: Encounter | None = None
    cut_off: bool = False  # the answer ended at the token limit
    unreadable: str = ""  # characters of the prompt that the reader's vocabulary lacks
    memory_file_bytes: int = 0  # of the one file that `--memory-at` names
    memories_left_out: int = 0  # of that file, by `--memory-limit`
    recall_ms: list[float] = Field(default_factory=list)  # the agent's own time, for each recall
    seconds: float = 0

    @property
    def key(self) -> Key:
        return Key(self.agent, self.arm, self.task, self.repeat)


class Episode(Outcome):
    """One task in one arm, for one agent and repeat, with all it takes to grade it again."""

    spec: Task
    events: list[Event] = []
    prompt: str | None = None
    answer: str | None = None
    feedback: str | None = None  # what a stream then told the agent
    missed: list[Hit] = []  # excerpts of the evidence whose fact did not reach the prompt
    kept: list[Hit] = []  # and, if it was lost when written, of what the agent made of it

    @classmethod
    def begin(cls, timeline: Timeline, task: Task, agent: str, arm: str, repeat: int) -> "Episode":
        return cls(
            agent=agent,
            arm=arm,
            task=timeline.scenario.full_id(task),
            repeat=repeat,
            cluster=timeline.cluster,
            category=task.category,
            tags=task.tags,
            unanswerable=task.gold.unanswerable,
            status="retrieved",
            spec=task,
        )

    @property
    def judgeable(self) -> bool:
        """Whether there is an answer, and a judge is what grades it."""
        return self.answer is not None and not self.spec.scripted

    @property
    def recalls(self) -> list[Recall]:
        return [event for event in self.events if isinstance(event, Recall)]

    @property
    def hits(self) -> list[Hit]:
        return [hit for recall in self.recalls for hit in recall.hits]


class Write(Record):
    """One call of `remember`."""

    ids: list[str]
    chars: int
    ms: float | None = None  # the agent's own time, with its share of the `flush` that followed


class Ingest(Record):
    """A stretch of history written to one agent. A resume repeats it under the same `id`."""

    id: str
    agents: list[str]  # all the settings of a sweep share one ingestion
    arm: str
    scenario: str
    repeat: int = 0
    end: int = 0  # how much of the history the agent was to hold after it
    writes: list[Write] = []
    usage: Usage = Usage()
    stored_chars: int | None = None  # in the agent's `dump()`, after a history's last stretch
    seconds: float = 0
    error: str | None = None


class IngestSummary(NamedTuple):
    """An `Ingest` without the id of every memory, which would grow with the histories' length."""

    id: str
    agents: list[str]
    arm: str
    scenario: str
    repeat: int
    end: int
    usage: Usage
    stored_chars: int | None
    seconds: float
    error: str | None
    memories: int
    first_memory: str | None
    write_ms: list[float]

    @classmethod
    def of(cls, ingest: Ingest) -> "IngestSummary":
        ids = [id_ for write in ingest.writes for id_ in write.ids]
        times = [write.ms for write in ingest.writes if write.ms is not None]
        alike = {name: value for name, value in vars(ingest).items() if name != "writes"}
        return cls(**alike, memories=len(ids), first_memory=next(iter(ids), None), write_ms=times)
