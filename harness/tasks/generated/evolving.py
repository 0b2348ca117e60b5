"""Lives whose facts are added, changed and deleted; ?length=week, month or quarter."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Annotated, ClassVar, Literal

from pydantic import Field

from harness.core.scenario import Gold, Scenario, Suite, Task
from harness.tasks.generated import Draft, Stated, Strand, fill, wording

Length = Literal["week", "month", "quarter"]
Asked = tuple[str, str, Gold]  # a task's class, prompt and gold

# For each length: the days that end its three phases with questions, and a thread's events in one.
_SPANS = {"week": ((2, 4, 6), 2), "month": ((9, 19, 29), 3), "quarter": ((29, 59, 90), 4)}


def load(
    seed: int = 0, *, length: Length = "month", lives: Annotated[int, Field(ge=1, le=10_000)] = 6
) -> Suite:
    return Suite(
        name=f"evolving-{length}",
        scenarios=lambda: (_Life(length, number, seed).live() for number in range(lives)),
    )


class Thread(ABC):
    """One subject of a life, as it changes."""

    fewest: ClassVar[int] = 1  # values that hold at any one time
    most: ClassVar[int] = 4

    def __init__(self, strand: Strand, life: "_Life") -> None:
        self._strand, self._life, self._random = strand, life, life.random
        self._live: list[Stated] = []
        self._ended: list[Stated] = []
        self._asides: list[Stated] = []

    def step(self) -> None:
        """One event: a fact is added, changed or deleted."""
        crowded, spare = len(self._live) == self.most, len(self._live) > self.fewest
        if crowded or (spare and self._random.random() < 0.5):
            self._end()
        else:
            self._live.append(self._tell(self._strand.adds))

    def add_aside(self) -> None:
        self._asides.append(self._tell([self._strand.aside]))

    @abstractmethod
    def ask(self, variant: int) -> Asked:
        """A question about the present. Some threads have two, and `variant` picks one."""

    def _end(self) -> None:
        fact = self._live.pop(self._random.randrange(len(self._live)))
        self._life.post(fill(self._random.choice(self._strand.ends), value=fact.value))
        self._ended.append(fact)

    def _tell(self, wordings: Sequence[str]) -> Stated:
        value = self._life.mint.make(self._strand.value)
        text = fill(self._random.choice(wordings), value=value, **self._details(value))
        return Stated(value, self._life.post(text))

    def _details(self, value: str) -> dict[str, object]:
        return {"name": self._life.mint.name()}

    def _gold(self, **answer: object) -> Gold:
        present = {
            "evidence": _ids(self._live),
            "stale": _values(self._ended),
            "stale_evidence": _ids(self._ended),
            "rivals": _values(self._asides),
        }
        return Gold.model_validate(present | answer)


class Slot(Thread):
    most = 1

    def ask(self, variant: int) -> Asked:
        now, before = (f"{asks} Name only one." for asks in self._strand.asks)
        if not self._live:
            return "unanswerable", now, Gold(unanswerable=True, rivals=_values(self._asides))
        [current] = self._live
        if not variant:
            return "remembering", now, self._gold(answer=current.value, markers=[current.value])
        *older, former = self._ended
        gold = self._gold(
            answer=former.value,
            markers=[former.value],
            evidence=_ids([former, current]),
            stale=_values(older),
            stale_evidence=_ids(older),
            rivals=_values([current, *self._asides]),
        )
        return "reasoning", before, gold

    def _end(self) -> None:
        self._ended.append(self._live.pop())
        self._live.append(self._tell(self._strand.ends))


class Checklist(Thread):
    def ask(self, variant: int) -> Asked:
        values = _values(self._live)
        gold = self._gold(answer=", ".join(values), parts=values, markers=values)
        return "remembering", f"{self._strand.asks[0]} Name those and no others.", gold


class Taste(Thread):
    most = 3

    def ask(self, variant: int) -> Asked:
        first, *others = _values(self._live)
        prompt = f"{self._strand.asks[0]} Choose from those that I have mentioned."
        return "recommending", prompt, self._gold(answer=first, aliases=others)


class Purchases(Thread):
    fewest = 2
    most = 5

    def __init__(self, strand: Strand, life: "_Life") -> None:
        super().__init__(strand, life)
        # Two amounts add up to more than any one, so a total is never found in a memory.
        self._prices = self._random.sample(range(100, 200), 100)
        self._amounts: dict[str, int] = {}

    def ask(self, variant: int) -> Asked:
        total, largest = self._strand.asks
        if variant:
            *smaller, top = sorted(self._live, key=lambda fact: self._amounts[fact.value])
            gold = self._gold(answer=top.value, rivals=_values(smaller + self._asides))
            return "reasoning", f"{largest} Name only one.", gold
        with_refunded = [self._total(self._live + self._ended)] if self._ended else []
        gold = self._gold(answer=self._total(self._live), stale=with_refunded, rivals=())
        return "reasoning", total, gold

    def _details(self, value: str) -> dict[str, object]:
        self._amounts[value] = self._prices.pop()
        return super()._details(value) | {"amount": self._amounts[value]}

    def _total(self, purchases: Iterable[Stated]) -> str:
        return str(sum(self._amounts[fact.value] for fact in purchases))


def _values(facts: Iterable[Stated]) -> tuple[str, ...]:
    return tuple(fact.value for fact in facts)


def _ids(facts: Iterable[Stated]) -> tuple[str, ...]:
    return tuple(fact.id for fact in facts)


class _Life(Draft):
    def __init__(self, length: Length, number: int, seed: int) -> None:
        super().__init__(f"{length}-{number}", seed)
        self._length = length
        self._day = 0
        life = wording()
        slots = list(self._pick(Slot, life.slots, 7).items())
        self._threads = {
            **dict(slots[:4]),
            **self._pick(Checklist, life.lists, 2),
            **self._pick(Taste, life.tastes, 3),
            **self._pick(Purchases, life.ledgers, 2),
        }
        # One for each phase: asked at its end, when only somebody else's has been mentioned.
        self._untold = slots[4:]

    def live(self) -> Scenario:
        question_days, steps = _SPANS[self._length]
        tasks: list[Task] = []
        first_day = 0
        for phase, last_day in enumerate(question_days):
            self._pass(phase, range(first_day, last_day + 1), steps)
            tasks += self._questions(phase, last_day)
            first_day = last_day + 1
        return Scenario(id=self.id, memories=self.memories(), tasks=tasks, hide_later=True)

    def _pick(
        self, kind: type[Thread], strands: Mapping[str, Strand], count: int
    ) -> dict[str, Thread]:
        names = self.random.sample(list(strands), count)
        return {name: kind(strands[name], self) for name in names}

    def _pass(self, phase: int, days: range, steps: int) -> None:
        events: dict[int, list[Callable[[], None]]] = {day: [] for day in days}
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
            self.post(self.small_talk())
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

    def post(self, fact: str) -> str:
        """Say it in a chat, a diary entry, a post or an email. Gives the memory's id."""
        medium, frames = self.random.choice(list(wording().media.items()))
        text = fill(self.random.choice(frames), fact=fact, name=self.mint.name())
        minute = self.waking_minute()
        id = self.write(text, self._day, minute=minute, speaker="user")
        if medium == "chat":
            reply = self.random.choice(wording().replies)
            self.write(reply, self._day, minute=minute + 0.1, speaker="assistant")
        return id
