"""Seeded lives in which facts are added, changed and deleted, and asked about along the way."""

from collections.abc import Callable, Iterator, Mapping
from typing import Annotated, Literal, NamedTuple

from pydantic import Field

from harness.scenario import Scenario, Suite, Task
from harness.tasks.generated.history import History
from harness.tasks.generated.threads import Checklist, Ledger, Slot, Taste, Thread
from harness.tasks.generated.wording import Strand, fill, wording

Length = Literal["week", "month", "quarter"]


class Span(NamedTuple):
    question_days: tuple[int, int, int]  # each ends a phase of the life, at the end of that day
    steps: int  # events of each thread in each phase


_SPANS = {
    "week": Span((2, 4, 6), steps=2),
    "month": Span((9, 19, 29), steps=3),
    "quarter": Span((29, 59, 90), steps=4),
}
_SMALL_TALK_A_DAY = 2


def evolving_suite(
    seed: int = 0, *, length: Length = "month", lives: Annotated[int, Field(ge=1, le=10_000)] = 6
) -> Suite:
    def scenarios() -> Iterator[Scenario]:
        return (_Life(length, number, seed).live() for number in range(lives))

    return Suite(name=f"evolving-{length}", scenarios=scenarios)


class _Life(History):
    def __init__(self, length: Length, number: int, seed: int) -> None:
        super().__init__(f"{length}-{number}", seed)
        self._length = length
        self._day = self._minute = 0
        self._wording = life = wording().life
        slots = list(self._pick(Slot, life.slots, 7).items())
        self._threads = {
            **dict(slots[:4]),
            **self._pick(Checklist, life.lists, 2),
            **self._pick(Taste, life.tastes, 3),
            **self._pick(Ledger, life.ledgers, 2),
        }
        # One for each phase: asked at its end, when only somebody else's has been mentioned.
        self._untold = slots[4:]

    def live(self) -> Scenario:
        span = _SPANS[self._length]
        tasks: list[Task] = []
        first_day = 0
        for phase, last_day in enumerate(span.question_days):
            self._pass(range(first_day, last_day + 1), self._events(phase, span.steps))
            tasks += self._questions(phase, last_day)
            first_day = last_day + 1
        return Scenario(id=self.id, memories=self.memories(), tasks=tasks, hide_later=True)

    def _pick(
        self, kind: type[Thread], strands: Mapping[str, Strand], count: int
    ) -> dict[str, Thread]:
        names = self.random.sample(list(strands), count)
        return {name: kind(strands[name], self.mint, self._post) for name in names}

    def _events(self, phase: int, steps: int) -> list[Callable[[], None]]:
        events = [thread.step for thread in self._threads.values()] * steps
        events += [thread.add_aside for thread in self._threads.values()]
        events.append(self._untold[phase][1].add_aside)
        if phase:
            # The answer arrives after its question, which exposes any look into the future.
            events.append(self._untold[phase - 1][1].step)
        return events

    def _pass(self, days: range, events: list[Callable[[], None]]) -> None:
        events += [self._chat_idly] * (_SMALL_TALK_A_DAY * len(days))
        self.random.shuffle(events)
        # Even minutes, which leaves the next one free for the assistant's reply.
        moments = [(day, minute) for day in days for minute in range(8 * 60, 22 * 60, 2)]
        taken = sorted(self.random.sample(moments, len(events)))
        for moment, event in zip(taken, events, strict=True):
            self._day, self._minute = moment
            event()

    def _questions(self, phase: int, day: int) -> Iterator[Task]:
        """Each thread is asked at two of the three times, in a different way if it has two."""
        asked = {
            name: thread.ask(turn)
            for position, (name, thread) in enumerate(self._threads.items())
            if (turn := (position + phase) % 3) < 2
        }
        untold, slot = self._untold[phase]
        asked[untold] = slot.ask(0)
        for name, (category, prompt, gold) in asked.items():
            yield Task(
                id=f"{name}-day-{day + 1}",
                prompt=prompt,
                gold=gold,
                time=self.end_of(day),
                category=category,
                tags={"period": self._length},
            )

    def _chat_idly(self) -> None:
        self._post(self.small_talk())

    def _post(self, fact: str) -> str:
        """Say it in a chat, a diary entry, a post or an email."""
        medium, frames = self.random.choice(list(self._wording.media.items()))
        text = fill(self.random.choice(frames), fact=fact, name=self.mint.name())
        id = self.write(text, self._day, minute=self._minute, speaker="user")
        if medium == "chat":
            reply = self.random.choice(self._wording.replies)
            self.write(reply, self._day, minute=self._minute + 1, speaker="assistant")
        return id
