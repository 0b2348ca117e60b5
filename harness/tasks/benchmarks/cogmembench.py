"""CogMemBench's published cases, rebuilt so that only memory can answer them.

Its prompts hold the memories and its scorer looks for words such as "confident". Here the facts
go to the store, the question names at most a word of each, and the answer must give the right
fact and none of the others.
"""

import re
from abc import abstractmethod
from datetime import datetime, timedelta
from pathlib import Path
from random import Random
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import Field

from harness.core.errors import InputError
from harness.core.scenario import Frozen, Gold, Memory, Repair, Scenario, Suite, Task
from harness.core.text import digest, mentions
from harness.grading.match import KeywordVoter
from harness.grading.voter import Protocol, Scoring
from harness.tasks.downloads import Source, fetch
from harness.tasks.shapes import Document, String, Text, read_lines

SOURCE = Source(
    "cogmembench",
    "MIT",
    "https://raw.githubusercontent.com/Harboria-Labs/littlefig/"
    "0a09499e74e691fd3febc52ea01a5c171e70d3eb/cogmembench/cogmembench_v1.jsonl",
)
TELLTALE = rb'"correct_answer":'
PROTOCOL = Protocol({"keywords": Scoring(voter=KeywordVoter())})

_ASKED = datetime(2026, 12, 1)  # the file has ages but no dates; a turn becomes a day
_WORD = re.compile(r"\w+(?:[:']\w+)*")
_QUOTE_ONE = "Quote my whole sentence, and no other."

Statement = Annotated[String, Field(pattern=r"\w")]
Count = Annotated[int, Field(ge=0, le=10_000)]


class Published(Frozen):
    id: Text
    axis: Literal["acquisition", "recall", "decay", "conflict", "consolidation"]
    prompt: String
    context: dict[str, Any]
    correct_answer: Text
    difficulty: String


class Rebuilt(NamedTuple):
    told: list[str]  # oldest first
    question: str
    right: list[str]  # those of `told` that answer it
    ages: list[int] | None = None  # in days; by default, one fact a day
    repair: str | None = None


def load(path: Path | None, *, seed: int = 0) -> Suite:
    file = path or fetch(SOURCE)
    return Suite(
        name="cogmembench",
        scenarios=lambda: (_scenario(line, seed) for line in read_lines(file)),
        judge="match",
        answer_tokens=64,
        licence=SOURCE.licence,
    )


def _scenario(document: Document, seed: int) -> Scenario:
    published, origin = document.read_as(Published), document.locate(())
    try:
        random = Random(digest(seed, published.id))
        case = document["context"].read_as(_AXES[published.axis]).rebuild(published, random)
    except ValueError as error:
        raise InputError(f"{origin}: {error}") from None
    ages = case.ages or range(len(case.told), 0, -1)
    memories = [
        Memory(id=f"m{number}", text=text, time=_ASKED - timedelta(days=age), speaker="user")
        for number, (text, age) in enumerate(zip(case.told, ages, strict=True), 1)
    ]
    answer = published.correct_answer if published.axis == "acquisition" else " ".join(case.right)
    innocent = " ".join([case.question, answer, *case.right])
    telltales = (_telltale(text, innocent) for text in case.told if text not in case.right)
    gold = Gold(
        answer=answer,
        parts=tuple(case.right) if len(case.right) > 1 else (),
        rivals=tuple(dict.fromkeys(filter(None, telltales))),
        evidence=tuple(memory.id for memory in memories if memory.text in case.right),
        scoring="keywords",
    )
    tags = {"axis": published.axis, "difficulty": published.difficulty}
    task = Task(
        id="", prompt=case.question, gold=gold, time=_ASKED, category=published.axis, tags=tags
    )
    return Scenario(
        id=published.id,
        memories=memories,
        tasks=[task],
        cluster=f"{published.axis}-{digest(case.right)[:8]}",
        repairs=[Repair(case.repair, published.id)] if case.repair else [],
        origin=origin,
    )


class Axis(Frozen):
    """The `context` of a published case."""

    @abstractmethod
    def rebuild(self, published: Published, random: Random) -> Rebuilt: ...


class Acquisition(Axis):
    stored_fact: Statement
    distractor_turns: list[Statement]

    def rebuild(self, published: Published, random: Random) -> Rebuilt:
        _, found, question = published.prompt.rpartition("asking:")
        if not found:
            raise ValueError("the prompt has no question after 'asking:'")
        told = [self.stored_fact, *self.distractor_turns]
        return Rebuilt(told, question.strip(), [self.stored_fact])


class GoalRecall(Axis):
    all_memories: list[Statement]

    def rebuild(self, published: Published, random: Random) -> Rebuilt:
        told = list(dict.fromkeys(self.all_memories))
        goal, found, _ = published.prompt.partition("Available memories:")
        if not found or published.correct_answer not in told:
            raise ValueError(
                "the prompt must list the available memories, correct_answer among them"
            )
        random.shuffle(told)
        ask = f"Which one thing that I told you is most useful for this goal? {_QUOTE_ONE}"
        question = "\n".join([*filter(None, goal.splitlines()), ask])
        repair = "memory listed twice kept once" if len(told) < len(self.all_memories) else None
        return Rebuilt(told, question, [published.correct_answer], repair=repair)


class Aged(Frozen):
    fact: Statement
    age_turns: Count


class Decay(Axis):
    recent: Aged
    old: Aged

    def rebuild(self, published: Published, random: Random) -> Rebuilt:
        told = [self.old.fact, self.recent.fact]
        ask = f"Given when I said each, which is more likely to be true still? {_QUOTE_ONE}"
        ages = [self.old.age_turns, self.recent.age_turns]
        return Rebuilt(told, f"{_reminder(told, random)} {ask}", [self.recent.fact], ages)


class Conflict(Axis):
    conflicting_pair: tuple[Statement, Statement]
    noise_memories: list[Statement]

    def rebuild(self, published: Published, random: Random) -> Rebuilt:
        told = random.sample(self.noise_memories, len(self.noise_memories))
        places = sorted(random.sample(range(len(told) + 2), 2))
        for place, fact in zip(places, self.conflicting_pair, strict=True):
            told.insert(place, fact)
        ask = "Which two of my statements contradict each other? Quote both in full, and no other."
        return Rebuilt(told, f"{_reminder(told, random)} {ask}", list(self.conflicting_pair))


class Confirmed(Frozen):
    fact: Statement
    exposures: Count = Field(ge=1)


class Consolidation(Axis):
    repeated: Confirmed
    single: Confirmed

    def rebuild(self, published: Published, random: Random) -> Rebuilt:
        # The lone mention comes first or last, so that trusting the newest is a coin toss.
        sides = random.sample([self.repeated, self.single], 2)
        told = [side.fact for side in sides for _ in range(side.exposures)]
        ask = f"Given how often I said each, which do you trust more? {_QUOTE_ONE}"
        return Rebuilt(told, f"{_reminder(told, random)} {ask}", [self.repeated.fact])


def _reminder(facts: list[str], random: Random) -> str:
    """Gives retrieval one word of each fact to go on, and none of its values."""
    cues = sorted({max(_words(fact)[1] or [""], key=len) for fact in facts} - {""})
    random.shuffle(cues)
    return f"I have told you things that mention: {', '.join(cues)}."


def _telltale(fact: str, innocent: str) -> str | None:
    """A word by which to know that an answer gives this fact, however it is worded."""
    values, others = _words(fact)
    candidates = values or sorted(others, key=len, reverse=True)[:2]
    return next((word for word in candidates if not mentions(innocent, word)), None)


def _words(fact: str) -> tuple[list[str], list[str]]:
    """A fact's values (names and numbers), and its other words."""
    first, *rest = _WORD.findall(fact) or [""]
    values = [word for word in rest if re.fullmatch(r"[A-Z\d][\w:]+", word)]
    return values, [word for word in [first, *rest] if word not in values]


_AXES: dict[str, type[Axis]] = {
    "acquisition": Acquisition,
    "recall": GoalRecall,
    "decay": Decay,
    "conflict": Conflict,
    "consolidation": Consolidation,
}
