"""A Memora question's gold: what its criteria ask about, and which turns are current or stale."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

from pydantic import Field

from harness.memory import Memory
from harness.scenario import Criterion, Frozen, Gold, Repair
from harness.tasks.shapes import String, Text, Time
from harness.text import fold, mentions

_ITEM_KEYS = ("value", "item", "description", "event_name")
_CALENDAR = "calendar_event"
_NUMBER = re.compile(r"(?<![\w-])\d+(?:,\d{3})*(?:\.\d+)?(?:st|nd|rd|th)?(?![\w-])")


class Check(Frozen):
    evaluation_question: String
    expected_answer: Literal["yes", "no"]
    evaluation_type: Literal["memory_presence", "forgetting_absence"]


class Evaluation(Frozen):
    evaluation_questions: list[Check] = Field(min_length=1)


class Forgotten(Frozen):
    value: Any = None  # a document's field may be a list, and a past calendar event has none


class Forgetting(Frozen):
    forgotten_items: list[Forgotten] = []


class Question(Frozen):
    question_id: Text
    question: String
    question_date: Time
    memory_evidence: dict[str, Any] | None = None
    forgetting_evidence: Forgetting | None = None
    evaluation: Evaluation


@dataclass(frozen=True)
class Session:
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


def build_gold(
    question: Question, sessions: Mapping[int, Session], where: str, repairs: list[Repair]
) -> Gold:
    def repair(kind: str, session: int | None = None) -> None:
        repairs.append(Repair(kind, where if session is None else f"{where}: {session}"))

    cited: list[Session] = []
    stale: list[Memory] = []
    for number in sorted(_cited(question.memory_evidence)):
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


def _reversal(cited: Session, sessions: Mapping[int, Session]) -> Session | None:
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


def _stating(item: str, cited: list[Session], sessions: Mapping[int, Session]) -> list[Memory]:
    """The turns that stated an item. The benchmark cites only the one that deleted it."""
    if any(session.is_document for session in cited):
        return _first_telling(item, cited)
    stating = (one for one in sessions.values() if not one.is_document and item in one.states)
    return [turn for session in stating for turn in session.turns]


def _first_telling(item: str, sessions: Iterable[Session]) -> list[Memory]:
    return next((session.telling(item) for session in sessions if item in session.states), [])


def _criteria(
    question: Question, current: list[str], sessions: Mapping[int, Session]
) -> tuple[tuple[Criterion, ...], list[str]]:
    """The criteria with the items that each asks about, and all the forgotten items."""
    listed = (question.forgetting_evidence or Forgetting()).forgotten_items
    forgotten = _items([{"value": item.value} for item in listed])
    if any(item.value is None for item in listed):  # past events, which only the criteria name
        checks = question.evaluation.evaluation_questions
        forbidding = " ".join(c.evaluation_question for c in checks if c.expected_answer == "no")
        events = [one for one in sessions.values() if one.details.get("category") == _CALENDAR]
        forgotten += _asked_about(forbidding, [item for one in events for item in one.states])
    criteria = []
    for check in question.evaluation.evaluation_questions:
        text, presence = check.evaluation_question, check.evaluation_type == "memory_presence"
        values = _asked_about(text, current if presence else forgotten) or _figures(text)
        criteria.append(
            Criterion(
                kind="presence" if presence else "forgetting",
                question=text,
                expected=check.expected_answer == "yes",
                values=values,
            )
        )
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
        for keys, leaf in _leaves(labels)
        if "content_data" in keys or (keys[-1] in _ITEM_KEYS and "goal_data" not in keys)
    )
    return list(dict.fromkeys(filter(None, found)))


def _cited(evidence: object) -> set[int]:
    return {
        leaf
        for keys, leaf in _leaves(evidence)
        if keys[-1] in ("session_id", "session_history") and isinstance(leaf, int)
    }


def _leaves(value: object, keys: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], object]]:
    """Each plain value at any depth, with the keys that lead to it."""
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _leaves(inner, (*keys, key))
    elif isinstance(value, list):
        for inner in value:
            yield from _leaves(inner, keys)
    elif value is not None:
        yield keys, value


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w{3,}", re.sub(r"(?<=\d),(?=\d)", "", fold(text))))
