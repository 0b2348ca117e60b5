"""Telling an adapter a short story and watching what comes back, for `harness check`."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import NamedTuple

from harness.core.episode import Hit
from harness.core.scenario import Memory, Query
from harness.core.text import mentions
from harness.engine.session import Session

LONG_AGO = datetime(2019, 3, 14, 18)

_SECONDS_BETWEEN_LOOKS = 0.1
# Each pair shares two long words with no punctuation beside them, so the crudest search will do.
_FACTS = (
    ("My regular dentist is Dr {}.", "Who is my regular dentist now?"),
    ("The code of my bike lock is {}.", "Which code does my bike lock have?"),
    ("My sister lives in the town of {}.", "In which town does my sister live?"),
    ("My ginger kitten is called {}.", "What is my ginger kitten called?"),
)


class Fact(NamedTuple):
    value: str
    memory: Memory
    query: Query

    def is_in(self, hits: Sequence[Hit]) -> bool:
        return any(mentions(hit.text, self.value) for hit in hits)


def story(end: datetime, *values: str) -> list[Fact]:
    """A fact an hour up to `end`, each in a session of its own."""
    facts = []
    for number, ((text, question), value) in enumerate(zip(_FACTS, values, strict=True)):
        when = end - timedelta(hours=len(_FACTS) - number)
        memory = Memory(id=value, text=text.format(value), time=when, speaker="user", session=value)
        facts.append(Fact(value, memory, Query(question, end)))
    return facts


@dataclass(frozen=True)
class Lookup:
    """What an instance recalled of facts that it had just been told."""

    answers: dict[Fact, list[Hit]]
    delay: float  # seconds until more of them came back than at first

    @property
    def hits(self) -> list[Hit]:
        return [hit for hits in self.answers.values() for hit in hits]

    @property
    def missing(self) -> list[Fact]:
        return [fact for fact in self.answers if not fact.is_in(self.hits)]

    @property
    def untraced(self) -> list[Fact]:
        """Missing, and not even named as the source of something that was recalled."""
        sources = {source for hit in self.hits for source in hit.sources}
        return [fact for fact in self.missing if fact.memory.id not in sources]

    @property
    def found_none(self) -> bool:
        return len(self.missing) == len(self.answers)

    @property
    def ranked_first(self) -> int:
        return sum(fact.is_in(hits[:1]) for fact, hits in self.answers.items())


@dataclass(frozen=True)
class Observation:
    first: Lookup
    steady: bool  # asking again gave the same
    later: Lookup | None  # of a fact told after those recalls
    disturbed: bool  # it lost memories when another instance was built and closed


def observe(
    new_session: Callable[[], Session], facts: list[Fact], incremental: bool, patience: float
) -> Observation:
    *early, last = facts
    with new_session() as session:
        first = _tell(session, early, patience)
        steady = _is_steady(session, first)
        with new_session() as neighbour:
            neighbour.remember([last.memory])
        disturbed = steady and len(ask(session, early).missing) > len(first.missing)
        goes_on = incremental and steady and not first.untraced
        later = _tell(session, [last], patience) if goes_on else None
    return Observation(first, steady, later, disturbed)


def weighs_age_by_clock(new_session: Callable[[], Session]) -> bool:
    """Whether an update outranks the fact that it replaces only when it is dated about now."""

    def puts_first(end: datetime, rooms: tuple[str, str], wanted: int) -> bool:
        times = (end - timedelta(days=200), end - timedelta(hours=1))
        with new_session() as session:
            for room, when in zip(rooms, times, strict=True):
                text = f"My office desk is in room {room}."
                session.remember([Memory(id=room, text=text, time=when, speaker="user")])
            hits = session.recall(Query("In which room is my office desk now?", end)).hits
        named = [room for hit in hits[:1] for room in rooms if mentions(hit.text, room)]
        return named == [rooms[wanted]]

    # Both orders and two old dates, so that no liking for a room or a date passes for the clock.
    cases = [(datetime.now(), 1), (LONG_AGO, 0), (datetime(2015, 10, 2), 0)]
    orders = [("412", "735"), ("735", "412")]
    return all(puts_first(end, rooms, wanted) for end, wanted in cases for rooms in orders)


def ask(session: Session, facts: Sequence[Fact], delay: float = 0) -> Lookup:
    # The newest first: it is the likeliest to be still on its way into an index.
    return Lookup({fact: session.recall(fact.query).hits for fact in reversed(facts)}, delay)


def _tell(session: Session, facts: list[Fact], patience: float) -> Lookup:
    session.remember([fact.memory for fact in facts])
    written = time.monotonic()
    best = ask(session, facts)
    while best.untraced and time.monotonic() - written < patience:
        time.sleep(_SECONDS_BETWEEN_LOOKS)
        again = ask(session, facts, time.monotonic() - written)
        best = min(best, again, key=lambda lookup: len(lookup.missing))
    return best


def _is_steady(session: Session, first: Lookup) -> bool:
    def texts(lookup: Lookup) -> dict[Fact, list[str]]:
        return {fact: [hit.text for hit in hits] for fact, hits in lookup.answers.items()}

    facts, kept = list(first.answers), session.dump().hits
    # Writes that were still arriving would look like a change, so a late adapter is asked afresh.
    before = ask(session, facts) if first.delay else first
    # Each fact gets its run of recalls, so that any counting of use reorders the results.
    for turn, fact in enumerate(facts, 1):
        for _ in range(2 * turn):
            session.recall(fact.query)
        if texts(ask(session, facts)) != texts(before):
            return False
    return session.dump().hits == kept
