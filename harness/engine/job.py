"""One agent, scenario and repeat: the unit of work that a thread, or a machine, is given."""

from collections.abc import Callable, Collection, Generator
from contextlib import closing
from dataclasses import dataclass
from functools import partial

from harness.arms import Arm, Case, Exposure, NotApplicable, Route
from harness.engine.acting import act
from harness.engine.answering import answer, estimated_tokens, unwritable
from harness.engine.failures import attempt
from harness.engine.histories import Assignment, Histories
from harness.engine.recalling import Recalling
from harness.engine.setup import Setting, Setup
from harness.runs.records import Episode, Ingest
from harness.scenario import Task


@dataclass(frozen=True)
class Step:
    """An episode with what is left to do for it, which is slow and may run in any thread."""

    episode: Episode
    rest: Callable[[], None] | None
    tokens: int
    acts: bool


# One task's episodes in every arm. They are admitted together, so that pairs stay whole.
Bundle = list[Step]


class Job:
    def __init__(self, setup: Setup, assignment: Assignment, log: Callable[[Ingest], None]) -> None:
        self._setup = setup
        self._assignment = assignment
        self._agent = assignment.agent
        self._timeline = assignment.timeline
        self._histories = Histories(setup, assignment, log)

    def bundles(self, among: Collection[str] | None = None) -> Generator[Bundle, None, None]:
        """Ingest and recall for each task in time order, and hand over the rest."""
        for task in sorted(self._assignment.tasks, key=self._timeline.known_at):
            task_id = self._timeline.scenario.full_id(task)
            if among is None or task_id in among:
                yield self._bundle(task, task_id)

    def all_bundles(self) -> Generator[Bundle, None, None]:
        with closing(self):
            yield from self.bundles()

    def close(self) -> None:
        self._histories.close()

    def _bundle(self, task: Task, task_id: str) -> Bundle:
        design, bundle = self._setup.design, Bundle()
        case = Case(task, self._timeline, design.donors, task_id in design.sampled)
        recalling, repeat = Recalling(self._histories, task), self._assignment.repeat
        for arm in design.arms:
            for setting in self._histories.settings:
                episode = Episode.begin(self._timeline, task, setting.label, arm.name, repeat)
                if episode.key not in self._assignment.done:
                    prepare = partial(self._prepare, episode, arm, case, setting, recalling)
                    rest = attempt(episode, prepare)
                    tokens = estimated_tokens(self._setup, episode) if rest else 0
                    bundle.append(Step(episode, rest, tokens, self._agent.acts))
        return bundle

    def _prepare(
        self, episode: Episode, arm: Arm, case: Case, setting: Setting, recalling: Recalling
    ) -> Callable[[], None]:
        exposure = self._expose(arm, case)
        if self._agent.acts:
            shadow = recalling.shadow() if exposure.route is Route.OWN_HISTORY else None
            return partial(act, self._histories, episode, arm, exposure, setting, shadow)
        recalling.prepare(episode, exposure, setting)
        forgets = self._agent.keeps_nothing and exposure.route is Route.OWN_HISTORY
        return partial(answer, self._setup, episode, () if forgets else exposure.memories)

    def _expose(self, arm: Arm, case: Case) -> Exposure:
        if not self._agent.acts:
            if arm.variables:
                raise NotApplicable("the arm sets variables, which only an agent that acts reads")
            if case.task.scripted and not self._setup.options.retrieval_only:
                raise NotApplicable("a script verifies the task, so it needs an agent that acts")
            if lacking := unwritable(self._setup, case.task):
                raise NotApplicable(f"the reader cannot write the answer: it lacks {lacking}")
        return arm.expose(case)
