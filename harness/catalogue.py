"""The names that `harness list` shows."""

import inspect
from collections.abc import Mapping

from harness import agents, arms, stores
from harness.grading import JUDGES
from harness.specs import import_object, plugin_names
from harness.tasks import SUITES


def catalogue() -> dict[str, Mapping[str, str]]:
    return {
        "Suites": SUITES | {"PATH": "your own tasks: a file, or a folder of task folders"},
        "Agents": _plugins("agent", agents.BUILT_IN)
        | {"file.py:Class": "your own adapter", "cmd:COMMAND": "a command-line agent"},
        "Arms": {name: _summary(expose) for name, expose in arms.BUILT_IN.items()},
        "Stores": _plugins("store", stores.BUILT_IN) | {"http://HOST:PORT": "a Chroma server"},
        "Judges": JUDGES,
    }


def _plugins(kind: str, built_in: Mapping[str, str]) -> dict[str, str]:
    # Listing runs nobody else's code, so only built-in ones are imported for their description.
    return {
        name: _summary(import_object(built_in[name])) if name in built_in else f"your own {kind}"
        for name in plugin_names(kind, built_in)
    }


def _summary(definition: object) -> str:
    return (inspect.getdoc(definition) or "").partition("\n")[0]
