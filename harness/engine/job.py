"""One agent, scenario and repeat: the unit of work that a thread, or a machine, is given."""

from collections.abc import Callable, Collection, Generator
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from itertools import groupby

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


@dataclass(frozen=True)
class _Recalled:
    """An episode between its recall and the dump that tells where the rest was lost."""

    episode: Episode
    measure: Callable[[], Callable[[], None]] | None


class Job:
    def __init__(self, setup: Setup, assignment: Assignment, log: Callable[[Ingest], None]) -> None:
        self._setup = setup
        self._assignment = assignment
        self._agent = assignment.agent
        self._timeline = assignment.timeline
        self._histories = Histories(setup, assignment, log)

    def bundles(self, among: Collection[str] | None = None) -> Generator[Bundle, None, None]:
        """Ingest and recall for each task in time order, and hand over the rest."""
        timeline, next_dump = self._timeline, self._histories.own.next_dump
        tasks = sorted(self._assignment.tasks, key=timeline.known_at)
        tasks = [t for t in tasks if among is None or timeline.scenario.full_id(t) in among]
        for moment, before_it in groupby(tasks, lambda task: next_dump(timeline.known_at(task))):
            waiting = []
            for task in before_it:
                waiting.append(self._recalled(task))
                if timeline.known_at(task) == moment:
                    yield from map(self._bundle, waiting)
                    waiting = []
            yield from map(self._bundle, waiting)

    def all_bundles(self) -> Generator[Bundle, None, None]:
        with closing(self):
            yield from self.bundles()

    def close(self) -> None:
        self._histories.close()

    def _recalled(self, task: Task) -> list[_Recalled]:
        design, recalled = self._setup.design, []
        task_id = self._timeline.scenario.full_id(task)
        case = Case(task, self._timeline, design.donors, task_id in design.sampled)
        recalling, repeat = Recalling(self._histories, task), self._assignment.repeat
        for arm in design.arms:
            for setting in self._histories.settings:
                episode = Episode.begin(self._timeline, task, setting.label, arm.name, repeat)
                episode.task += design.seed_tag
                if episode.key not in self._assignment.done:
                    prepare = partial(self._prepare, episode, arm, case, setting, recalling)
                    recalled.append(_Recalled(episode, attempt(episode, prepare)))
        return recalled

    def _bundle(self, recalled: list[_Recalled]) -> Bundle:
        bundle = Bundle()
        for each in recalled:
            rest = each.measure and attempt(each.episode, each.measure)
            tokens = estimated_tokens(self._setup, each.episode) if rest else 0
            bundle.append(Step(each.episode, rest, tokens, self._agent.acts))
        return bundle

    def _prepare(
        self, episode: Episode, arm: Arm, case: Case, setting: Setting, recalling: Recalling
    ) -> Callable[[], Callable[[], None]]:
        exposure = self._expose(arm, case)
        if self._agent.acts:
            shadow = recalling.shadow() if exposure.route is Route.OWN_HISTORY else None
            return lambda: partial(act, self._histories, episode, arm, exposure, setting, shadow)
        recalling.prepare(episode, exposure, setting)
        forgets = self._agent.keeps_nothing and exposure.route is Route.OWN_HISTORY
        given = () if forgets else exposure.memories
        return lambda: partial(
            answer, self._setup, episode, given, recalling.measure(episode, exposure, setting)
        )

    def _expose(self, arm: Arm, case: Case) -> Exposure:
        if not self._agent.acts:
            if arm.variables:
                raise NotApplicable("the arm sets variables, which only an agent that acts reads")
            if case.task.scripted and not self._setup.options.retrieval_only:
                raise NotApplicable("a script verifies the task, so it needs an agent that acts")
            if lacking := unwritable(self._setup, case.task):
                raise NotApplicable(f"the reader cannot write the answer: it lacks {lacking}")
        return arm.expose(case)
