"""One question about one small history, as cogmem and core make them."""

from collections.abc import Mapping, Sequence
from typing import TypeVar

from harness.core.scenario import Gold, Scenario, Task
from harness.tasks.generated.history import Fact, History
from harness.tasks.generated.wording import fill, wording

T = TypeVar("T")

Question = tuple[str, Gold]


class Case(History):
    """`turn` picks the template, so that consecutive cases use all of them equally often."""

    def __init__(self, id: str, seed: int, turn: int) -> None:
        super().__init__(id, seed)
        self._turn = turn
        self.topic = self.use("topic", wording().topics)
        self.name = self.mint.name()
        self.thing = self.topic.thing.format(name=self.name)
        self.question = fill(self.topic.asks, name=self.name)
        self._values: list[str] = []
        self._days = [0]

    def use(self, kind: str, templates: Mapping[str, T]) -> T:
        """This case's template, which is also its cluster."""
        key = list(templates)[self._turn % len(templates)]
        self._cluster = f"{kind}-{key}"
        return templates[key]

    def value(self, pattern: str | None = None) -> str:
        """A new value. Unless the gold names it, it is a rival."""
        self._values.append(self.mint.make(pattern or self.topic.value))
        return self._values[-1]

    def sentence(self, value: str, name: str | None = None, *, plain: bool = False) -> str:
        """The topic's fact in any of its wordings, or in the question's own words."""
        forms = [f"{self.topic.thing} is {{value}}.", *self.topic.says]
        form = forms[0] if plain else self.random.choice(forms)
        return fill(form, name=name or self.name, value=value)

    def note(self, value: str, text: str, day: int = 0, speaker: str | None = None) -> Fact:
        self._days.append(day)
        return Fact(value, self.write(text, day, speaker=speaker))

    def state(self, day: int = 0, *, frame: str | None = None, plain: bool = False) -> Fact:
        """Write down a new value for the subject of the question."""
        value = self.value()
        text = self.sentence(value, plain=plain)
        if frame:
            text = self.phrase(frame, fact=text, thing=self.thing, value=value)
        return self.note(value, text, day)

    def tell(self, template: str, pattern: str, name: str | None = None) -> Fact:
        """Write down a new value in the words of `template`."""
        value = self.value(pattern)
        return self.note(
            value, fill(template, name=name or self.name, value=value), self._any_day()
        )

    def add_aside(self) -> None:
        self.tell(self.topic.aside, self.topic.value)

    def add_neighbours(self, count: int, *, alike: bool = False, mentions: int = 1) -> None:
        """The same kind of fact about other subjects, whose names may be nearly the same."""
        for _ in range(count):
            name, value = self.mint.name(self.name if alike else None), self.value()
            for _ in range(mentions):
                self.write(self.sentence(value, name), self._any_day())

    def add_chatter(self, count: int) -> None:
        for _ in range(count):
            self.write(self.small_talk(), self._any_day())

    def gold(self, right: Sequence[Fact], stale: Sequence[Fact] = ()) -> Gold:
        """An answer needs every right value, and fails on any other value in the history."""
        values = tuple(dict.fromkeys(fact.value for fact in right))
        outdated = tuple(fact.value for fact in stale)
        return Gold(
            answer=" and ".join(values),
            parts=values if len(values) > 1 else (),
            stale=outdated,
            rivals=tuple(value for value in self._values if value not in values + outdated),
            markers=values,
            evidence=tuple(fact.id for fact in right),
            stale_evidence=tuple(fact.id for fact in stale),
        )

    def scenario(self, question: Question, category: str, **tags: str) -> Scenario:
        prompt, gold = question
        time = self.end_of(max(self._days) + 1)
        task = Task(id="", prompt=prompt, gold=gold, time=time, category=category, tags=tags)
        return Scenario(id=self.id, memories=self.memories(), tasks=[task], cluster=self._cluster)

    def _any_day(self) -> int:
        # No new days: each would be one more session for an agent to summarize.
        return self.random.choice(self._days)
