"""The histories that one agent is given for one scenario and repeat."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from harness.agents.loading import Agent
from harness.digest import digest
from harness.engine.history import History
from harness.engine.instance import Instance
from harness.engine.setup import Setup
from harness.memory import Memory
from harness.runs.records import Episode, Ingest, Key
from harness.scenario import Task
from harness.timeline import Timeline


@dataclass(frozen=True)
class Assignment:
    """`tasks` are all that the run selects of the scenario, and `done` their episodes on disk."""

    agent: Agent
    timeline: Timeline
    repeat: int
    tasks: Sequence[Task]
    done: Collection[Key]


class Histories:
    """Nothing is built or ingested until a task needs it."""

    def __init__(self, setup: Setup, assignment: Assignment, log: Callable[[Ingest], None]) -> None:
        self.setup = setup
        self.agent = assignment.agent
        self.timeline = timeline = assignment.timeline
        self.settings = setup.design.settings(self.agent)
        self._repeat = assignment.repeat
        self._log = log
        self._labels = [setting.label for setting in self.settings]
        stops = timeline.stops
        ingest = self._ingest(self.agent.label, self._labels, "memory-on")
        self.own = History(self.agent, timeline.memories, stops, self._new(self.agent), ingest, log)
        self.shadow = None
        if shadow := setup.design.shadow:
            self.shadow = History(
                shadow, timeline.memories, stops, self._new(shadow), ingest, lambda _: None
            )

    def fresh(
        self, episode: Episode, memories: Sequence[Memory], scratch: Path | None = None
    ) -> History:
        """A history for this episode's task and arm alone. The caller closes it."""
        owner, labels = self.agent.label, self._labels
        if self.agent.acts:  # the settings of a sweep share nothing
            owner, labels = episode.agent, [episode.agent]
        ingest = self._ingest(owner, labels, episode.arm, episode.task)
        new = self._new(self.agent, scratch)
        log = self._log if episode.arm else lambda _: None  # a control is in no arm
        return History(self.agent, memories, [len(memories)], new, ingest, log)

    def close(self) -> None:
        self.own.close()
        if self.shadow:
            self.shadow.close()

    def _new(self, agent: Agent, scratch: Path | None = None) -> Callable[[], Instance]:
        k = max(setting.k for setting in self.settings)
        salt = self.timeline.scenario.id
        return partial(self.setup.instance, agent, salt, k, self._repeat, scratch)

    def _ingest(self, owner: str, labels: list[str], arm: str, task: str = "") -> Ingest:
        scenario = self.timeline.scenario.id
        id_ = digest([owner + self.setup.design.seed_tag], arm, scenario, task, self._repeat)
        return Ingest(id=id_, agents=labels, arm=arm, scenario=scenario, repeat=self._repeat)
