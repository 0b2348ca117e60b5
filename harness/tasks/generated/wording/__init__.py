"""The sentences that the generators fill in, read from the TOML files beside this one."""

import tomllib
from functools import cache
from importlib.resources import files

from harness.core.scenario import Frozen


class Topic(Frozen):
    value: str
    thing: str
    says: tuple[str, ...]
    asks: str
    reworded: str
    aside: str
    clash: str


class Goal(Frozen):
    value: str
    asks: str
    serves: str
    lures: tuple[str, ...]


class Symbol(Frozen):
    value: str
    says: str
    asks: str


class Generic(Frozen):
    asks: str
    options: tuple[str, ...]


class Phrases(Frozen):
    sounds: tuple[tuple[str, ...], ...]
    frames: dict[str, tuple[str, ...]]
    symbols: dict[str, Symbol]
    generic: dict[str, Generic]


class Strand(Frozen):
    """One subject of a life. The kinds of thread read these fields in their own ways."""

    value: str = "{name}"
    adds: tuple[str, ...]
    ends: tuple[str, ...]
    aside: str
    asks: tuple[str, ...]


class Life(Frozen):
    media: dict[str, tuple[str, ...]]
    replies: tuple[str, ...]
    slots: dict[str, Strand]
    lists: dict[str, Strand]
    tastes: dict[str, Strand]
    ledgers: dict[str, Strand]


class Wording(Frozen):
    topics: dict[str, Topic]
    goals: dict[str, Goal]
    phrases: Phrases
    life: Life


@cache
def wording() -> Wording:
    def read(name: str) -> object:
        return tomllib.loads((files(__name__) / f"{name}.toml").read_text("utf-8"))

    return Wording.model_validate({name: read(name) for name in Wording.model_fields})


def fill(template: str, **fields: object) -> str:
    """The template as a sentence, which starts with a capital."""
    text = template.format(**fields)
    return text[0].upper() + text[1:]
