"""Memora: weeks or months of chats in which facts are added, changed and deleted."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from pydantic import AliasPath, Field

from harness.core.errors import InputError
from harness.core.scenario import Criterion, Frozen, Gold, Memory, Repair, Scenario, Suite, Task
from harness.core.text import fold, mentions
from harness.tasks.benchmarks import leaves
from harness.tasks.downloads import Source, fetch
from harness.tasks.shapes import String, Text, Time, read_document

SOURCE = Source(
    "memora",
    "Apache-2.0",
    "https://github.com/geniesinc/Memora/archive/a6493188efc836d6511ed5e4163fe3ba87da30ff.zip",
    folder="data",
)
TELLTALE = rb'"memory_evidence":'

_QUESTION_FILES = "evaluation_questions_*.json"
_SPEAKERS = {"user_agent": "user", "ai_agent": "assistant"}
_MOST_DAYS = {"weekly": 7, "monthly": 31, "quarterly": 366}
_ITEM_KEYS = ("value", "item", "description", "event_name")
_CITING_KEYS = ("session_id", "session_history")
_FORGOTTEN = AliasPath("forgetting_evidence", "forgotten_items")
_CHECKS = AliasPath("evaluation", "evaluation_questions")
_CALENDAR = "calendar_event"
_NUMBER = re.compile(r"(?<![\w-])\d+(?:,\d{3})*(?:\.\d+)?(?:st|nd|rd|th)?(?![\w-])")


class MemoraCheck(Frozen):
    evaluation_question: String
    expected_answer: Literal["yes", "no"]
    evaluation_type: Literal["memory_presence", "forgetting_absence"]


class MemoraQuestion(Frozen):
    question_id: Text
    question: String
    question_date: Time
    memory_evidence: dict[str, Any] | None = None
    forgotten: list[dict[str, Any]] = Field([], validation_alias=_FORGOTTEN)
    checks: list[MemoraCheck] = Field(validation_alias=_CHECKS, min_length=1)


class MemoraTurn(Frozen):
    speaker: String
    message: Text | None
    share_memory: bool | None = None


class SessionFile(Frozen):
    session_id: int
    date: Time
    conversation: list[MemoraTurn]
    operation: String | None = None
    operation_details: dict[str, Any] | None = None


class QuestionFile(Frozen):
    questions: dict[String, list[MemoraQuestion]] = Field(min_length=1)


@dataclass(frozen=True)
class Labelled:
    """A session's labels, and the turns that they mark as carrying its facts."""

    number: int
    operation: str | None
    details: dict[str, Any]
    turns: list[Memory]

    @property
    def is_document(self) -> bool:
        return bool(self.details.get("content_data"))

    @cached_property
    def states(self) -> list[str]:
        """The items that hold after this session. For a document, all that it then contains."""
        if self.is_document:
            return _items({"content_data": self.details["content_data"]})
        return [] if self.operation == "delete" else _items({"item": self.details.get("item")})

    def telling(self, item: str) -> list[Memory]:
        """The turns that give `item`. A document's session gives many, each in other words."""
        if not self.is_document:
            return self.turns
        overlap = [len(_words(item) & _words(turn.text)) for turn in self.turns]
        return [self.turns[overlap.index(max(overlap))]] if any(overlap) else []


def load(
    path: Path | None,
    *,
    period: Literal["weekly", "monthly", "quarterly"] | None = None,
    persona: str | None = None,
) -> Suite:
    """`path` is a persona, a period or the whole tree. The options pick from it."""
    root = path or fetch(SOURCE)
    files = [
        file
        for file in (sorted(root.rglob(_QUESTION_FILES)) if root.is_dir() else [root])
        if period in (None, _folders(file)[0]) and persona in (None, _folders(file)[1])
    ]
    if not files:
        wanted = "/".join([period or "*", persona or "*", _QUESTION_FILES])
        raise InputError(f"{root}: holds no Memora persona ({wanted})")
    # Named after what all the files share, so that each selection gets its own run folder.
    shared = [set(names) for names in zip(*map(_folders, files), strict=True)]
    periods, personas = shared[0] & set(_MOST_DAYS), shared[1]
    name = "-".join(["memora", *(min(names) for names in (periods, personas) if len(names) == 1)])
    return Suite(
        name=name,
        scenarios=lambda: map(_scenario, files),
        k=50,  # as the makers' agents recall, with all 50 shown
        budget=None,
        recall_at=(10,),
        answer_tokens=256,
        licence=SOURCE.licence,
    )


def _folders(file: Path) -> tuple[str, str]:
    """The names of the period's and the persona's folders."""
    folder = file.parent.resolve()
    return folder.parent.name, folder.name


def _scenario(file: Path) -> Scenario:
    questions = read_document(file).read_as(QuestionFile).questions
    records = _session_files(file.parent / "conversations")
    period, persona = _folders(file)
    if period not in _MOST_DAYS:  # a persona copied out of its tree
        days = (records[-1].date - records[0].date).days
        period = next((name for name, most in _MOST_DAYS.items() if days < most), "quarterly")
    name = f"{period}-{persona}"
    memories: list[Memory] = []
    sessions: dict[int, Labelled] = {}
    repairs: list[Repair] = []
    for record in records:
        number, start, marked = record.session_id, len(memories), []
        for place, turn in enumerate(record.conversation, 1):
            if not turn.message or turn.message.isspace():
                repairs.append(Repair("empty turn left out", f"{name}: {number}:{place}"))
                continue
            memory = Memory(
                id=f"{number}:{place}",
                text=turn.message,
                time=record.date,
                speaker=_SPEAKERS.get(turn.speaker, turn.speaker),
                session=str(number),
            )
            memories.append(memory)
            if turn.share_memory:
                marked.append(memory)
        if len(memories) > start:
            details = record.operation_details or {}
            sessions[number] = Labelled(number, record.operation, details, marked)
        else:
            repairs.append(Repair("empty session left out", f"{name}: {number}"))
    tasks = [
        Task(
            id=question.question_id,
            prompt=question.question,
            gold=_gold(question, sessions, f"{name}/{question.question_id}", repairs),
            time=question.question_date,
            category=kind,
            tags={"period": period},
        )
        for kind, of_kind in questions.items()
        for question in of_kind
    ]
    return Scenario(id=name, memories=memories, tasks=tasks, repairs=repairs, origin=str(file))


def _session_files(folder: Path) -> list[SessionFile]:
    records: dict[int, SessionFile] = {}
    for file in sorted(folder.glob("session_*.json")):
        record = read_document(file).read_as(SessionFile)
        if records.setdefault(record.session_id, record) is not record:
            raise InputError(f"{file}: duplicate session id {record.session_id}")
    if not records:
        raise InputError(f"{folder}: holds no session_*.json")
    return [records[number] for number in sorted(records)]


def _gold(
    question: MemoraQuestion, sessions: Mapping[int, Labelled], where: str, repairs: list[Repair]
) -> Gold:
    def repair(kind: str, session: int | None = None) -> None:
        repairs.append(Repair(kind, where if session is None else f"{where}: {session}"))

    cited: list[Labelled] = []
    stale: list[Memory] = []
    numbers = (leaf for keys, leaf in leaves(question.memory_evidence) if keys[-1] in _CITING_KEYS)
    for number in sorted({number for number in numbers if isinstance(number, int)}):
        if number not in sessions:
            repair("evidence that names no session left out", number)
        elif reversal := _reversal(sessions[number], sessions):
            repair("evidence moved to the session that reversed the preference", number)
            cited.append(reversal)
            stale += sessions[number].turns
        else:
            cited.append(sessions[number])
            if not sessions[number].turns:
                repair("cited session with no marked turn left out of turn evidence", number)

    current = _items(question.memory_evidence)
    criteria, forgotten = _criteria(question, current, sessions)
    for _ in set(forgotten).intersection(current):
        repair("item that the criteria both require and forbid kept as published")
    forgotten = [item for item in forgotten if item not in current]
    # A turn that also gives something current is still needed, and so is not stale.
    needed = {turn.id for item in current for turn in _first_telling(item, cited)}
    needed |= {turn.id for session in cited if not session.is_document for turn in session.turns}
    for item in forgotten:
        stating = [turn for turn in _stating(item, cited, sessions) if turn.id not in needed]
        stale += stating
        if not stating:
            repair("forgotten item with no turn of its own left out of stale evidence")
    stale_ids = dict.fromkeys(turn.id for turn in stale)
    turns = dict.fromkeys(turn.id for session in cited for turn in session.turns)
    return Gold(
        criteria=criteria,
        stale=tuple(forgotten),
        evidence=tuple(turn for turn in turns if turn not in stale_ids),
        evidence_sessions=tuple(dict.fromkeys(str(session.number) for session in cited)),
        stale_evidence=tuple(stale_ids),
    )


def _reversal(cited: Labelled, sessions: Mapping[int, Labelled]) -> Labelled | None:
    """The last word on the cited session's preference, if it says the opposite."""
    if "preference" not in cited.details or not cited.states:
        return None
    subject = cited.details.get("subcategory"), cited.states
    last = next(
        session
        for session in reversed(list(sessions.values()))
        if (session.details.get("subcategory"), session.states) == subject
    )
    return last if last.details.get("preference") != cited.details["preference"] else None


def _stating(item: str, cited: list[Labelled], sessions: Mapping[int, Labelled]) -> list[Memory]:
    """The turns that stated an item. The benchmark cites only the one that deleted it."""
    if any(session.is_document for session in cited):
        return _first_telling(item, cited)
    stating = (one for one in sessions.values() if not one.is_document and item in one.states)
    return [turn for session in stating for turn in session.turns]


def _first_telling(item: str, sessions: Iterable[Labelled]) -> list[Memory]:
    return next((session.telling(item) for session in sessions if item in session.states), [])


def _criteria(
    question: MemoraQuestion, current: list[str], sessions: Mapping[int, Labelled]
) -> tuple[tuple[Criterion, ...], list[str]]:
    """The criteria with the items that each asks about, and all the forgotten items."""
    checks, listed = question.checks, [item.get("value") for item in question.forgotten]
    forgotten = _items({"value": listed})  # a document's field may be a list
    if None in listed:  # past events, which only the criteria name
        forbidding = " ".join(c.evaluation_question for c in checks if c.expected_answer == "no")
        events = [one for one in sessions.values() if one.details.get("category") == _CALENDAR]
        forgotten += _asked_about(forbidding, [item for one in events for item in one.states])
    criteria = []
    for check in checks:
        text, presence = check.evaluation_question, check.evaluation_type == "memory_presence"
        values = _asked_about(text, current if presence else forgotten) or _figures(text)
        kind: Literal["presence", "forgetting"] = "presence" if presence else "forgetting"
        expected = check.expected_answer == "yes"
        criteria.append(Criterion(kind=kind, question=text, expected=expected, values=values))
    return tuple(criteria), forgotten


def _asked_about(criterion: str, items: list[str]) -> tuple[str, ...]:
    named = [item for item in dict.fromkeys(items) if mentions(criterion, item)]
    return tuple(item for item in named if not any(item != n and item in n for n in named))


def _figures(criterion: str) -> tuple[str, ...]:
    """Figures settle a criterion only if it asks for their mention, and not for a conclusion."""
    return tuple(_NUMBER.findall(criterion)) if re.search("mention|include", criterion) else ()


def _items(labels: object) -> list[str]:
    """The named items: tasks, events, likes and dislikes, and every field of a document."""
    found = (
        str(leaf).strip().rstrip(".")
        for keys, leaf in leaves(labels)
        if "content_data" in keys or (keys[-1] in _ITEM_KEYS and "goal_data" not in keys)
    )
    return list(dict.fromkeys(filter(None, found)))


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w{3,}", re.sub(r"(?<=\d),(?=\d)", "", fold(text))))
