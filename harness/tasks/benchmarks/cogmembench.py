"""CogMemBench's published cases, rebuilt so that only memory can answer them.

Its prompts hold the memories and its scorer looks for words such as "confident". Here the facts
go to the store, the question names at most a word of each, and the answer must give the right
fact and none of the others.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path
from random import Random
from typing import Annotated, Any, Literal

from pydantic import Field

from harness.core.errors import InputError
from harness.core.scenario import Frozen, Gold, Memory, Repair, Scenario, Suite, Task
from harness.core.text import digest, mentions
from harness.grading.match import KeywordVoter
from harness.grading.voter import Protocol, Scoring
from harness.tasks.benchmarks import Source, fetch
from harness.tasks.reading import read_jsonl
from harness.tasks.shapes import Document, String, Text, at

SOURCE = Source(
    "cogmembench",
    "MIT",
    "https://raw.githubusercontent.com/Harboria-Labs/littlefig/"
    "0a09499e74e691fd3febc52ea01a5c171e70d3eb/cogmembench/cogmembench_v1.jsonl",
)
PROTOCOL = Protocol({"keywords": Scoring(voter=KeywordVoter())})

_ASKED = datetime(2026, 12, 1)  # the file has ages but no dates; a turn becomes a day
_WORD = re.compile(r"\w+(?:[:']\w+)*")

Fact = Annotated[String, Field(pattern=r"\w")]
Count = Annotated[int, Field(ge=0, le=10_000)]
_QUOTE_ONE = "Quote my whole sentence, and no other."


class Published(Frozen):
    id: Text
    axis: Literal["acquisition", "recall", "decay", "conflict", "consolidation"]
    prompt: String
    context: dict[str, Any]
    correct_answer: Text
    difficulty: String


class Acquisition(Frozen):
    stored_fact: Fact
    distractor_turns: list[Fact]


class Recall(Frozen):
    all_memories: list[Fact]


class Aged(Frozen):
    fact: Fact
    age_turns: Count


class Decay(Frozen):
    recent: Aged
    old: Aged


class Conflict(Frozen):
    conflicting_pair: tuple[Fact, Fact]
    noise_memories: list[Fact]


class Confirmed(Frozen):
    fact: Fact
    exposures: Count = Field(ge=1)


class Consolidation(Frozen):
    repeated: Confirmed
    single: Confirmed


@dataclass(frozen=True)
class Case:
    told: list[str]  # oldest first
    question: str
    right: list[str]  # those of `told` that answer it
    ages: list[int] | None = None  # in days; by default, one fact a day
    repair: str | None = None


def load(path: Path | None, *, seed: int = 0) -> Suite:
    file = path or fetch(SOURCE)

    def scenarios() -> Iterator[Scenario]:
        return (_scenario(at(f"{file}, line {n}", value), seed) for n, value in read_jsonl(file))

    return Suite(
        name="cogmembench",
        scenarios=scenarios,
        judge="match",
        answer_tokens=64,
        licence=SOURCE.licence,
    )


def _scenario(document: Document, seed: int) -> Scenario:
    published, origin = document.read_as(Published), document.locate(())
    try:
        random = Random(digest(seed, published.id))
        case = _AXES[published.axis](published, document["context"], random)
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


def _acquisition(published: Published, context: Document, random: Random) -> Case:
    case = context.read_as(Acquisition)
    _, found, question = published.prompt.rpartition("asking:")
    if not found:
        raise ValueError("the prompt has no question after 'asking:'")
    return Case([case.stored_fact, *case.distractor_turns], question.strip(), [case.stored_fact])


def _recall(published: Published, context: Document, random: Random) -> Case:
    listed = context.read_as(Recall).all_memories
    told = list(dict.fromkeys(listed))
    goal, found, _ = published.prompt.partition("Available memories:")
    if not found or published.correct_answer not in told:
        raise ValueError("the prompt must list the available memories, correct_answer among them")
    random.shuffle(told)
    ask = f"Which one thing that I told you is most useful for this goal? {_QUOTE_ONE}"
    question = "\n".join([*filter(None, goal.splitlines()), ask])
    repair = "memory listed twice kept once" if len(told) < len(listed) else None
    return Case(told, question, [published.correct_answer], repair=repair)


def _decay(published: Published, context: Document, random: Random) -> Case:
    case = context.read_as(Decay)
    told = [case.old.fact, case.recent.fact]
    ask = f"Given when I said each, which is more likely to be true still? {_QUOTE_ONE}"
    ages = [case.old.age_turns, case.recent.age_turns]
    return Case(told, f"{_reminder(told, random)} {ask}", [case.recent.fact], ages)


def _conflict(published: Published, context: Document, random: Random) -> Case:
    case = context.read_as(Conflict)
    told = random.sample(case.noise_memories, len(case.noise_memories))
    places = sorted(random.sample(range(len(told) + 2), 2))
    for place, fact in zip(places, case.conflicting_pair, strict=True):
        told.insert(place, fact)
    ask = "Which two of my statements contradict each other? Quote both in full, and no other."
    return Case(told, f"{_reminder(told, random)} {ask}", list(case.conflicting_pair))


def _consolidation(published: Published, context: Document, random: Random) -> Case:
    case = context.read_as(Consolidation)
    # The lone mention comes first or last, so that trusting the newest is a coin toss.
    sides = random.sample([case.repeated, case.single], 2)
    told = [side.fact for side in sides for _ in range(side.exposures)]
    ask = f"Given how often I said each, which do you trust more? {_QUOTE_ONE}"
    return Case(told, f"{_reminder(told, random)} {ask}", [case.repeated.fact])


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


_AXES: dict[str, Callable[[Published, Document, Random], Case]] = {
    "acquisition": _acquisition,
    "recall": _recall,
    "decay": _decay,
    "conflict": _conflict,
    "consolidation": _consolidation,
}
