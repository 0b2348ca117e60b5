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
        self._day = 0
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
            self._pass(phase, range(first_day, last_day + 1), span.steps)
            tasks += self._questions(phase, last_day)
            first_day = last_day + 1
        return Scenario(id=self.id, memories=self.memories(), tasks=tasks, hide_later=True)

    def _pick(
        self, kind: type[Thread], strands: Mapping[str, Strand], count: int
    ) -> dict[str, Thread]:
        names = self.random.sample(list(strands), count)
        return {name: kind(strands[name], self.mint, self._post) for name in names}

    def _pass(self, phase: int, days: range, steps: int) -> None:
        events: dict[int, list[Callable[[], None]]] = {day: [self._chat_idly] for day in days}
        for thread in self._threads.values():
            # Prompts show dates without times, so two steps on one day would have no order.
            for day in self.random.sample(days, steps):
                events[day].append(thread.step)
        once = [thread.add_aside for thread in (*self._threads.values(), self._untold[phase][1])]
        if phase:
            # The answer arrives after its question, which exposes any look into the future.
            once.append(self._untold[phase - 1][1].step)
        for event in once:
            events[self.random.choice(days)].append(event)
        for day, todays in events.items():
            self._day = day
            for event in todays:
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
        minute = self.waking_minute()
        id = self.write(text, self._day, minute=minute, speaker="user")
        if medium == "chat":
            reply = self.random.choice(self._wording.replies)
            self.write(reply, self._day, minute=minute + 0.1, speaker="assistant")
        return id
