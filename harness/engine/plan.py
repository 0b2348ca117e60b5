"""One pass over a suite before anything runs. It also brings out every fault in the input."""

import heapq
from collections.abc import Sequence
from dataclasses import dataclass, field

from harness.console import say
from harness.digest import digest
from harness.engine.language import ForeignText
from harness.errors import RunStopped
from harness.memory import Memory
from harness.scenario import Scenario, Suite

_NAMED = 5
_DONORS = 32
_DONOR_MEMORIES = 100


def rank(seed: int, name: str) -> str:
    """A seeded random order. A smaller `--limit` takes a prefix of a larger one."""
    return digest("rank", seed, name)


@dataclass
class Plan:
    contents: dict[str, str] = field(default_factory=dict)  # a digest for each scenario
    tasks: int = 0
    scripted_tasks: int = 0
    has_folders: bool = False
    selected: list[str] = field(default_factory=list)  # full task ids, in seeded order
    sampled: set[str] = field(default_factory=set)
    unanswerable: set[str] = field(default_factory=set)
    donors: dict[str, Sequence[Memory]] = field(default_factory=dict)
    repairs: dict[str, list[str]] = field(default_factory=dict)
    foreign: ForeignText = field(default_factory=ForeignText)

    @property
    def data_hash(self) -> str:
        return digest(list(self.contents.values()))

    def confirm(self, scenario: Scenario) -> None:
        """A suite is read again as it runs, and may have been edited since it was surveyed."""
        if self.contents.get(scenario.id) != _content_digest(scenario):
            raise RunStopped(f"the scenario {scenario.id!r} was edited during the run. Undo that")


def survey(
    suite: Suite, seed: int, limit: int | None = None, sample: int = 0, scripts_run: bool = False
) -> Plan:
    plan = Plan()
    has_evidence: dict[str, bool] = {}
    for scenario in suite.scenarios():
        plan.contents[scenario.id] = _content_digest(scenario)
        scripted = sum(task.scripted for task in scenario.tasks)
        plan.scripted_tasks += scripted
        plan.has_folders |= any(task.folder for task in scenario.tasks)
        has_evidence |= {scenario.full_id(t): bool(t.gold.evidence) for t in scenario.tasks}
        plan.unanswerable |= {scenario.full_id(t) for t in scenario.tasks if t.gold.unanswerable}
        for repair in scenario.repairs:
            plan.repairs.setdefault(repair.kind, []).append(repair.where)
        if scripts_run or not scripted:
            plan.foreign.add(scenario)
        _offer_as_donor(plan.donors, scenario, seed)
    for kind, places in plan.repairs.items():
        more = f" and {len(places) - _NAMED:,} more" if len(places) > _NAMED else ""
        say(f"note: {kind} ({'; '.join(places[:_NAMED])}{more})")
    plan.tasks = len(has_evidence)
    plan.selected = heapq.nsmallest(limit or plan.tasks, has_evidence, lambda id_: rank(seed, id_))
    plan.sampled = set([id_ for id_ in plan.selected if has_evidence[id_]][:sample])
    return plan


def _content_digest(scenario: Scenario) -> str:
    """The same for the same content, however the file was saved and wherever it lies."""
    tasks = [
        task.model_dump(exclude={"folder": {"path"}, "gold": {"missing"}}, exclude_defaults=True)
        for task in scenario.tasks
    ]
    memories = [
        (m.id, m.text, m.time, m.speaker, m.session, m.scope, m.pinned, m.file)
        for m in scenario.memories
    ]
    return digest(scenario.id, scenario.cluster, scenario.hide_later, memories, tasks)


def _offer_as_donor(donors: dict[str, Sequence[Memory]], scenario: Scenario, seed: int) -> None:
    """Keep a seeded handful of histories for the placebo arm, whatever the suite's size."""
    if memories := [memory for memory in scenario.memories[:_DONOR_MEMORIES] if not memory.pinned]:
        donors[scenario.id] = memories
    if len(donors) > _DONORS:
        del donors[max(donors, key=lambda name: (-len(donors[name]), rank(seed, name)))]
