"""Published benchmarks. Each is one module here, and a new one needs no other edit.

The file's name is the suite's, and the docstring's first line describes it. The module has:

- `load(path, ...)`, which gives the `Suite`. It may take the run's `seed`, and its other keywords
  are its options.
- `SOURCE`, for `downloads.fetch`. Only then may a user leave out `:PATH`, and `path` be None.
- `PROTOCOL`, if it has scores of its own. Their names, like the suite's, are `NAME` or `NAME-...`.
- `TELLTALE`, if its files can be known by a pattern, to help a user who leaves out `NAME:`.
"""

import pkgutil
import re
from collections.abc import Iterator
from functools import cache
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from harness.grading.voter import Protocol

NAMES = [module.name for module in pkgutil.iter_modules(__path__)]
# Two names break the rule: users write cogmem:PATH, and saved runs hold the scoring "keywords".
PREFIXES = {name: name for name in NAMES} | {"cogmem": "cogmembench"}
_SCORINGS = {name: name for name in NAMES} | {"keywords": "cogmembench"}


def is_benchmark(name: str) -> bool:
    """Whether a suite has a protocol to ask for, which imports all of grading."""
    return name.partition("-")[0] in NAMES


@cache
def protocol_of(name: str | None) -> "Protocol":
    """That of the benchmark behind a suite's or a scoring's name. Empty for any other."""
    from harness.grading.voter import Protocol

    home = _SCORINGS.get((name or "").partition("-")[0])
    return getattr(home and import_module(f"{__name__}.{home}"), "PROTOCOL", Protocol())


def module_of(prefix: str) -> ModuleType:
    return import_module(f"{__name__}.{PREFIXES[prefix]}")


def prefix_for(start: bytes) -> str | None:
    """The shortest prefix that reads a file which starts so."""
    for prefix in sorted(PREFIXES, key=len):
        telltale = getattr(module_of(prefix), "TELLTALE", None)
        if telltale and re.search(telltale, start):
            return prefix
    return None


def leaves(value: object, keys: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], object]]:
    """Each plain value at any depth, with the keys that lead to it."""
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from leaves(inner, (*keys, key))
    elif isinstance(value, list):
        for inner in value:
            yield from leaves(inner, keys)
    elif value is not None:
        yield keys, value
