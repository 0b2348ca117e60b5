"""The sentences that the generators fill in, read from the TOML files beside this one."""

import tomllib
from functools import cache
from importlib.resources import files

from harness.scenario import Frozen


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
    frames: dict[str, tuple[str, ...]]
    symbols: dict[str, Symbol]
    generic: dict[str, Generic]


class Wording(Frozen):
    topics: dict[str, Topic]
    goals: dict[str, Goal]
    phrases: Phrases


@cache
def wording() -> Wording:
    texts = {
        name: (files(__name__) / f"{name}.toml").read_text("utf-8") for name in Wording.model_fields
    }
    return Wording.model_validate({name: tomllib.loads(text) for name, text in texts.items()})


def fill(template: str, **fields: object) -> str:
    """The template as a sentence, which starts with a capital."""
    text = template.format(**fields)
    return text[0].upper() + text[1:]
