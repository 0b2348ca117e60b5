"""A user's workspace, and the names that `harness list` shows."""

import inspect
import os
import shutil
from collections.abc import Mapping
from pathlib import Path

from harness.core.errors import InputError

FOLDERS = ("agents", "stores", "tasks", "reports")
EXAMPLES = ("agents/newest_first.py", "stores/sqlite_file.py", "tasks/example.jsonl")
NEXT_COMMANDS = (
    "harness check newest_first",
    "harness run tasks/example.jsonl --agent newest_first --store sqlite_file",
)

_PACKAGED = Path(__file__).parents[1] / "examples"


def make_workspace(root: Path) -> dict[str, bool]:
    """Add what is missing and change nothing else. Says for each example whether it was written."""
    absent = {name: not os.path.lexists(root / name) for name in EXAMPLES}
    try:
        for folder in FOLDERS:
            (root / folder).mkdir(parents=True, exist_ok=True)
        for name in filter(absent.get, EXAMPLES):
            shutil.copyfile(_PACKAGED / name, root / name)
    except OSError as error:
        raise InputError(f"cannot make {error.filename or root}: {error.strerror}") from None
    return absent


def catalogue() -> dict[str, Mapping[str, str]]:
    # Imported here, since `harness init` needs none of them.
    from harness import agents, grading, stores, tasks
    from harness.core import arms
    from harness.plugins.specs import find_plugin, plugin_names

    def plugins(kind: str, built_in: Mapping[str, str]) -> dict[str, str]:
        # Listing runs nobody else's code, so only built-in ones are imported for their description.
        known = {name: _summary(find_plugin(kind, name, built_in, "remember")) for name in built_in}
        return {name: known.get(name, f"your own {kind}") for name in plugin_names(kind, built_in)}

    own_tasks = {"PATH": "your own tasks: a file, or a folder of task folders"}
    own_agents = {
        "file.py:Class": "your own adapter",
        "cmd:COMMAND": "a command-line agent",
        "mcp:COMMAND": "an MCP memory server, also as mcp:URL",
    }
    return {
        "Suites": tasks.describe_suites() | own_tasks,
        "Agents": plugins("agent", agents.BUILT_IN) | own_agents,
        "Arms": {name: _summary(expose) for name, expose in arms.BUILT_IN.items()},
        "Stores": plugins("store", stores.BUILT_IN) | {"http://HOST:PORT": "a Chroma server"},
        "Judges": grading.JUDGES,
    }


def _summary(definition: object) -> str:
    return (inspect.getdoc(definition) or "").partition("\n")[0]
