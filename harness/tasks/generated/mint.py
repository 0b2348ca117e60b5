"""Seeded values that no model can guess, and that a small one can still copy."""

from collections.abc import Callable
from random import Random

from harness.tasks.generated.wording import wording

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
