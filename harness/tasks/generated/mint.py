"""Seeded values that no model can guess, and that a small one can still copy."""

from collections.abc import Callable
from random import Random

_ONSETS = [
    "b",
    "br",
    "d",
    "dr",
    "f",
    "g",
    "gr",
    "h",
    "k",
    "l",
    "m",
    "n",
    "p",
    "r",
    "s",
    "t",
    "tr",
    "v",
    "z",
]
_VOWELS = "aeiou"
_MIDDLES = [
    "lb",
    "ld",
    "lk",
    "lm",
    "lv",
    "mb",
    "nd",
    "nv",
    "nz",
    "rb",
    "rd",
    "rk",
    "rl",
    "rm",
    "rn",
    "rv",
    "rz",
    "sk",
    "sm",
    "sv",
]
_ENDINGS = [
    "bek",
    "dak",
    "dor",
    "fen",
    "gar",
    "kin",
    "lak",
    "lek",
    "mir",
    "mon",
    "nok",
    "rak",
    "rek",
    "rin",
    "sko",
    "tov",
    "vik",
    "von",
    "zar",
    "zen",
]
_ENDING_LENGTH = 3
_CAPITALS = "BDFGHKLMNPRTVWXZ"


class Mint:
    """Never gives the same value twice, so a value can only come from its own memory."""

    def __init__(self, *seed: object) -> None:
        self.random = Random(repr(seed))  # seeding by text does not depend on the hash seed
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
        pick = self.random.choice

        def draw() -> str:
            stem = pick(_ONSETS) + pick(_VOWELS) + pick(_MIDDLES) + pick(_VOWELS)
            return (like[:-_ENDING_LENGTH] if like else stem.capitalize()) + pick(_ENDINGS)

        return self._fresh(draw)

    def _fresh(self, draw: Callable[[], str]) -> str:
        while (value := draw()) in self._given:
            pass
        self._given.add(value)
        return value
