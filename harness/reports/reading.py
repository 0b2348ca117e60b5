"""One run, from one folder or from several that differ only in their agents and arms."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from pathlib import Path

from harness.core.episode import Ingest
from harness.core.errors import InputError
from harness.reports.columns import Answered, Episodes, Row, TaskFacts, Tasks, row
from harness.reports.results import is_control
from harness.runs.folder import ArmSample, RunFolder, Sample, read_sample
from harness.runs.manifest import AgentEntry, Manifest

ON, OFF, ORACLE, PLACEBO = "memory-on", "memory-off", "oracle", "placebo"
_ARM_ORDER = [ON, OFF, ORACLE, PLACEBO, "full-context", "evidence-removed", "stale"]

_Rows = dict[tuple[str, str], dict[tuple[str, int], Row]]  # by agent and arm, then task and repeat


@dataclass(frozen=True)
class Run:
    manifest: Manifest
    tasks: Tasks
    agents: dict[str, dict[str, Episodes]]  # by agent, then arm
    ingests: list[Ingest]
    samples: dict[tuple[str, str], tuple[Sample, ArmSample]]  # by agent and arm

    @property
    def planned(self) -> int:
        """How many episodes each agent has in each arm when the run is finished."""
        return self.manifest.suite.selected * self.manifest.settings.repeats

    def ingests_of(self, agent: str, arm: str) -> list[Ingest]:
        return [ingest for ingest in self.ingests if ingest.arm == arm and agent in ingest.agents]


def read_run(paths: Sequence[Path | str]) -> Run:
    if not paths:
        raise InputError("name at least one run folder")
    folders = [RunFolder(path) for path in paths]
    manifest = reduce(_merged, folders[1:], folders[0].manifest())
    rows: _Rows = {
        (agent, arm): {} for agent, entry in manifest.agents.items() for arm in entry.arms
    }
    facts: dict[str, TaskFacts] = {}
    for folder in folders:
        _add(rows, _read(folder, facts), folder)
    tasks, graded = Tasks(facts), not manifest.settings.retrieval_only
    agents: dict[str, dict[str, Episodes]] = {}
    for agent, arm in sorted(rows, key=lambda pair: order(*pair)):
        agents.setdefault(agent, {})[arm] = Episodes(rows[agent, arm], tasks, graded)
    ingests = [ingest for folder in folders for ingest in folder.latest_ingests()]
    samples = {
        (part.agent, part.arm): (sample, part)
        for sample in filter(None, map(read_sample, folders))
        for part in sample.arms
    }
    return Run(manifest, tasks, agents, ingests, samples)


def order(agent: str, arm: str = ON) -> tuple[object, ...]:
    """The one order of agents and arms, whichever was run first. The control comes last."""
    place = _ARM_ORDER.index(arm) if arm in _ARM_ORDER else len(_ARM_ORDER)
    return is_control(agent), natural(agent), agent, place, arm


def natural(name: str) -> str:
    """A sort key under which k=5 comes before k=10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(12), name)


def _read(folder: RunFolder, facts: dict[str, TaskFacts]) -> _Rows:
    rows: _Rows = defaultdict(dict)
    for outcome in folder.episodes.read(Answered):
        task = outcome.task
        rows[outcome.agent, outcome.arm][task, outcome.repeat] = row(outcome)  # a retry replaces
        if task not in facts:
            facts[task] = TaskFacts(
                outcome.cluster, outcome.category, outcome.tags, outcome.unanswerable
            )
    return rows


def _add(rows: _Rows, more: _Rows, folder: RunFolder) -> None:
    for (agent, arm), episodes in more.items():
        earlier = rows.setdefault((agent, arm), {})
        if twice := earlier.keys() & episodes.keys():
            raise InputError(
                f"{folder.path} repeats an episode of an earlier folder: agent {agent}, arm {arm}, "
                f"task {min(twice)[0]}. To see what changed between runs, use `harness compare`."
            )
        earlier.update(episodes)


def _merged(ours: Manifest, folder: RunFolder) -> Manifest:
    theirs = folder.manifest()
    differences = ours.differences(theirs)
    if ours.prices and theirs.prices and ours.prices != theirs.prices:
        differences.append("prices")
    if differences:
        raise InputError(
            f"{folder.path} cannot share a report with the folders before it. "
            f"They differ in: {'; '.join(differences)}"
        )
    agents = ours.agents | {
        name: _joined(ours.agents.get(name, entry), entry) for name, entry in theirs.agents.items()
    }
    return ours.model_copy(
        update={
            "agents": agents,
            **ours.joined(theirs),
            "stopped": max(filter(None, [ours.stopped, theirs.stopped]), default=None),
            "prices": ours.prices or theirs.prices,
        }
    )


def _joined(first: AgentEntry, second: AgentEntry) -> AgentEntry:
    canary = max(
        first.canary, second.canary, key=[None, "inconclusive", "isolated", "leaked"].index
    )
    return first.model_copy(update={"arms": first.arms | second.arms, "canary": canary})
