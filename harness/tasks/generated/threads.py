"""The kinds of fact that run through a life. Each knows what is true now, and so its own gold."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from typing import ClassVar, NamedTuple

from harness.scenario import Gold
from harness.tasks.generated.history import Fact
from harness.tasks.generated.mint import Mint
from harness.tasks.generated.wording import Strand, fill


class Asked(NamedTuple):
    category: str
    prompt: str
    gold: Gold


class Thread(ABC):
    """`write` puts a sentence into the life and returns the id of its memory."""

    fewest: ClassVar[int] = 1  # values that hold at any one time
    most: ClassVar[int] = 4

    def __init__(self, strand: Strand, mint: Mint, write: Callable[[str], str]) -> None:
        self._strand = strand
        self._mint = mint
        self._random = mint.random
        self._write = write
        self._live: list[Fact] = []
        self._ended: list[Fact] = []
        self._asides: list[Fact] = []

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
        self._write(fill(self._random.choice(self._strand.ends), value=fact.value))
        self._ended.append(fact)

    def _tell(self, wordings: Sequence[str]) -> Fact:
        value = self._mint.make(self._strand.value)
        text = fill(self._random.choice(wordings), value=value, **self._details(value))
        return Fact(value, self._write(text))

    def _details(self, value: str) -> dict[str, object]:
        return {"name": self._mint.name()}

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
            return Asked("unanswerable", now, Gold(unanswerable=True, rivals=_values(self._asides)))
        [current] = self._live
        if not variant:
            return Asked(
                "remembering", now, self._gold(answer=current.value, markers=[current.value])
            )
        *older, former = self._ended
        gold = self._gold(
            answer=former.value,
            markers=[former.value],
            evidence=_ids([former, current]),
            stale=_values(older),
            stale_evidence=_ids(older),
            rivals=_values([current, *self._asides]),
        )
        return Asked("reasoning", before, gold)

    def _end(self) -> None:
        self._ended.append(self._live.pop())
        self._live.append(self._tell(self._strand.ends))


class Checklist(Thread):
    def ask(self, variant: int) -> Asked:
        values = _values(self._live)
        gold = self._gold(answer=", ".join(values), parts=values, markers=values)
        return Asked("remembering", f"{self._strand.asks[0]} Name those and no others.", gold)


class Taste(Thread):
    most = 3

    def ask(self, variant: int) -> Asked:
        first, *others = _values(self._live)
        prompt = f"{self._strand.asks[0]} Choose from those that I have mentioned."
        return Asked("recommending", prompt, self._gold(answer=first, aliases=others))


class Ledger(Thread):
    fewest = 2
    most = 5

    def __init__(self, strand: Strand, mint: Mint, write: Callable[[str], str]) -> None:
        super().__init__(strand, mint, write)
        # Two amounts add up to more than any one, so a total is never found in a memory.
        self._prices = self._random.sample(range(100, 200), 100)
        self._amounts: dict[str, int] = {}

    def ask(self, variant: int) -> Asked:
        total, largest = self._strand.asks
        if variant:
            *smaller, top = sorted(self._live, key=lambda fact: self._amounts[fact.value])
            gold = self._gold(answer=top.value, rivals=_values(smaller + self._asides))
            return Asked("reasoning", f"{largest} Name only one.", gold)
        with_refunded = [self._total(self._live + self._ended)] if self._ended else []
        gold = self._gold(answer=self._total(self._live), stale=with_refunded, rivals=())
        return Asked("reasoning", total, gold)

    def _details(self, value: str) -> dict[str, object]:
        self._amounts[value] = self._prices.pop()
        return super()._details(value) | {"amount": self._amounts[value]}

    def _total(self, purchases: Iterable[Fact]) -> str:
        return str(sum(self._amounts[fact.value] for fact in purchases))


def _values(facts: Iterable[Fact]) -> tuple[str, ...]:
    return tuple(fact.value for fact in facts)


def _ids(facts: Iterable[Fact]) -> tuple[str, ...]:
    return tuple(fact.id for fact in facts)
