"""A history in the making."""

from collections.abc import Callable
from datetime import datetime, timedelta
from random import Random
from typing import NamedTuple

from harness.core.scenario import Memory
from harness.tasks.generated.wording import fill, wording

_CAPITALS = "BDFGHKLMNPRTVWXZ"


class Mint:
    """Never gives the same value twice, so in its history a value means one thing."""

    def __init__(self, random: Random) -> None:
        self.random = random
        self._given: set[str] = set()

    def make(self, pattern: str) -> str:
        """The pattern with each of {name}, {word}, {number} and {code} freshly made."""
        return pattern.format_map(self)

    def __getitem__(self, kind: str) -> str:
        if kind == "number":
            # Five digits are never a year or a day, and up to 65535 they also serve as a port.
            return self._fresh(lambda: str(self.random.randint(13001, 65535)))
        if kind == "code":
            letters = "".join(self.random.sample(_CAPITALS, 2))
            return self._fresh(lambda: f"{letters}{self.random.randint(101, 999)}")
        return self.name().lower() if kind == "word" else self.name()

    def name(self, like: str | None = None) -> str:
        """A made-up name; with `like`, one that differs from that name only in its ending."""

        def draw() -> str:
            *stem, ending = map(self.random.choice, wording().phrases.sounds)
            return (like[: -len(ending)] if like else "".join(stem).capitalize()) + ending

        return self._fresh(draw)

    def _fresh(self, draw: Callable[[], str]) -> str:
        while (value := draw()) in self._given:
            pass
        self._given.add(value)
        return value


class Fact(NamedTuple):
    """A generated value, and the memory that states it."""

    value: str
    id: str


class History:
    """Memories on numbered days. Each day is a session."""

    def __init__(self, id: str, seed: int) -> None:
        self.id = id
        self.random = Random(f"{id} {seed}")  # seeding by text does not depend on the hash seed
        self.mint = Mint(self.random)
        self._start = datetime(2025, 1, 1) + timedelta(days=self.random.randrange(365))
        self._memories: list[Memory] = []

    def date(self, day: int) -> datetime:
        return self._start + timedelta(days=day)

    def end_of(self, day: int) -> datetime:
        return self.date(day) + timedelta(hours=23)

    def waking_minute(self) -> int:
        return self.random.randrange(8 * 60, 22 * 60)

    def write(
        self,
        text: str,
        day: int = 0,
        *,
        minute: float | None = None,
        speaker: str | None = None,
        scope: str | None = None,
        pinned: bool = False,
    ) -> str:
        """Add a memory and return its id. With no `minute`, its place in the day is random."""
        memory = Memory(
            id=f"m{len(self._memories) + 1}",
            text=text,
            time=self.date(day) + timedelta(minutes=minute or self.waking_minute()),
            session=f"day-{day}",
            speaker=speaker,
            scope=scope,
            pinned=pinned,
        )
        self._memories.append(memory)
        return memory.id

    def phrase(self, frame: str, **fields: object) -> str:
        """One of the wordings of a frame, filled in."""
        return fill(self.random.choice(wording().phrases.frames[frame]), **fields)

    def small_talk(self) -> str:
        return self.phrase("chatter", name=self.mint.name())

    def memories(self) -> list[Memory]:
        """In time order. Ties are broken by text, since the order of writing tells the answer."""
        return sorted(self._memories, key=lambda memory: (memory.time, memory.text))
