"""Does memory help your agent, by how much, and why?"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from harness.agents.env import Env as Env
    from harness.api import estimate as estimate
    from harness.api import run as run
    from harness.causes import explain as explain
    from harness.engine.trial import Trial as Trial
    from harness.errors import InputError as InputError
    from harness.exporting import export_answers as export_answers
    from harness.importing import import_answers as import_answers
    from harness.memory import Memory as Memory
    from harness.memory import Query as Query
    from harness.memory import Silence as Silence
    from harness.regrading import rescore as rescore
    from harness.reports.compare import compare as compare
    from harness.reports.summary import load_report as load_report

_HOMES = {
    "Env": "harness.agents.env",
    "InputError": "harness.errors",
    "Memory": "harness.memory",
    "Query": "harness.memory",
    "Silence": "harness.memory",
    "Trial": "harness.engine.trial",
    "compare": "harness.reports.compare",
    "estimate": "harness.api",
    "explain": "harness.causes",
    "export_answers": "harness.exporting",
    "import_answers": "harness.importing",
    "rescore": "harness.regrading",
    "load_report": "harness.reports.summary",
    "run": "harness.api",
}


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `harness --help` loads none of the engine.
    if name not in _HOMES:
        raise AttributeError(f"module 'harness' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
