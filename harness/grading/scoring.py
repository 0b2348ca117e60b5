"""What a benchmark brings to grading: its rules, its metrics and its ways of averaging."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from importlib import import_module

from harness.cache import Cache
from harness.grading.voter import Ballot, Rater, Voter, majority
from harness.scenario import Task
from harness.timeline import Timeline
from harness.usage import Usage

# The file in tasks/benchmarks whose PROTOCOL holds a name, by the name's first word.
_HOMES = {name: name for name in ("locomo", "longmemeval", "clonemem")} | {
    "keywords": "cogmembench"
}


@dataclass
class Paper:
    """One answer, as a scorer gets it."""

    task: Task
    answer: str
    recalled: str | None  # None in an arm without memory
    raters: Sequence[Rater]
    cache: Cache
    usage: Usage = field(default_factory=Usage)

    def rate(self, ask: Callable[[Rater], Ballot]) -> Sequence[int]:
        ballot = majority([partial(ask, rater) for rater in self.raters])
        self.usage += ballot.usage
        return ballot.votes


@dataclass(frozen=True, kw_only=True)
class Scoring:
    """How one kind of question is graded. `Gold.scoring` names it, so a trajectory is enough."""

    rule: str = ""  # asked of a model judge in place of the usual question; may quote {gold}
    voter: Voter | None = None  # decides in place of any built-in judge or model
    # What the benchmark's own judge allows, for those that need no key.
    in_part: bool = False  # a good part of a list or of a phrase will do
    off_by_one: bool = False  # in a count of days, weeks or months
    reasons_follow: bool = False  # the gold ends at its first semicolon
    scorers: Sequence[Callable[[Paper], Mapping[str, float]]] = ()  # they never move a verdict
    # From the ids of the recalled memories, best first.
    retrieval: Callable[[Task, Timeline, Sequence[str]], Mapping[str, float]] = lambda *_: {}


@dataclass(frozen=True)
class Average:
    """A figure of the benchmark's tables. A task counts with the first measure that it has."""

    meaning: str
    classes: Sequence[str]
    measures: Sequence[str] = ("pass_rate",)
    of_classes: bool = False  # each class weighs the same, and not each task
    of_abstentions: bool = False


@dataclass(frozen=True)
class Protocol:
    scorings: Mapping[str, Scoring] = field(default_factory=dict)
    averages: Mapping[str, Average] = field(default_factory=dict)
    metrics: Sequence[str] = ()  # the names that its scorers give


@cache
def protocol_of(name: str | None) -> Protocol:
    """That of the benchmark behind a suite's or a scoring's name. Empty for any other."""
    if home := _HOMES.get((name or "").partition("-")[0]):
        protocol: Protocol = import_module(f"harness.tasks.benchmarks.{home}").PROTOCOL
        return protocol
    return Protocol()


def scoring_of(task: Task) -> Scoring:
    return protocol_of(task.gold.scoring).scorings.get(task.gold.scoring or "") or Scoring()
