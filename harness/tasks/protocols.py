"""Each benchmark's way of grading and averaging, by the names that a run folder holds."""

from functools import cache
from importlib import import_module

from harness.core.scenario import Task
from harness.grading.voter import Protocol, Scoring

# The module in `benchmarks` whose PROTOCOL holds a name, by the name's first word.
_HOMES = {
    "locomo": "locomo",
    "longmemeval": "longmemeval",
    "clonemem": "clonemem",
    "keywords": "cogmembench",
}


@cache
def protocol_of(name: str | None) -> Protocol:
    """That of the benchmark behind a suite's or a scoring's name. Empty for any other."""
    if home := _HOMES.get((name or "").partition("-")[0]):
        protocol: Protocol = import_module(f"harness.tasks.benchmarks.{home}").PROTOCOL
        return protocol
    return Protocol()


def scoring_of(task: Task) -> Scoring:
    return protocol_of(task.gold.scoring).scoring_of(task)
