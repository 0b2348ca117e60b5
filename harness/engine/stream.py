"""A stream's arms, each of which lives through the tasks by itself."""

import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import fields, replace
from typing import Any

from harness.core.arms import Arm, Route
from harness.core.episode import Episode, Key, ToolCall
from harness.core.errors import EpisodeError
from harness.core.scenario import Task
from harness.core.stream import Course, Lived, corrected, feedback_on
from harness.engine.faults import faults_of
from harness.engine.holdings import Dumps, Holdings
from harness.engine.job import Attempt, Job
from harness.engine.plan import Setting
from harness.engine.session import Session
from harness.engine.solvers.acting import Acting
from harness.engine.solvers.lasting import Lasting, OnDisk
from harness.engine.solvers.solver import Solver

Solving = Callable[[Job], Solver]

_HANDED_THE_LESSONS = (Route.SHOWN, Route.CHANGED_HISTORY)


class _Growing(Session):
    """Its history gets longer after each task, so it is never asked about what is still to come."""

    _dumps: Dumps | None = None

    def next_dump(self, known: int) -> int:
        return known

    def _read_dump(self) -> Holdings | None:
        if not self._dumps or self._dumps.blinding is not self.blinding:  # a new instance
            self._dumps = Dumps(self.blinding)
        holdings: Holdings | None = self.call("dump", read=self._dumps.read)
        return holdings


class Lane:
    """One arm at one setting, with its own answers, feedback and memory.

    A reader's placebo rides with its first arm that recalls, as it shows as much text.
    """

    def __init__(self, stream: Job, setting: Setting, arms: list[Arm], solver: Solving) -> None:
        self._setting, self._arm = setting, arms[0]
        self._course = Course(stream.timeline.scenario)
        self._stops = [sys.maxsize]  # the end is not yet known
        self._learns = self._arm.route not in (Route.NONE, *_HANDED_THE_LESSONS)
        self._blocked_by: str | None = None
        self._task: Task | None = None
        self._lived: Lived | None = None
        self._unlogged: Episode | None = None
        self._lasting: Lasting | None = None
        plan, timeline = replace(stream.plan, arms=arms), self._course.timeline
        self.job = job = Job(
            plan, stream.runtime, stream.log, stream.agent, timeline, stream.repeat, [setting]
        )
        job.session = self._growing(job.session)
        job.session.ingest = job.ingest(setting.label, [setting], self._arm.name)
        job.shadow = job.shadow and self._growing(job.shadow)
        self.solver = solver(job)
        if isinstance(self.solver, Acting) and self._arm.route is Route.OWN_HISTORY:
            self._lasting = self.solver.keep_memory(self._arm, setting)

    def begin(self, task: Task) -> Task:
        """The next task, as this lane meets it."""
        if self._task:
            self._end(self._task)
        self._task, self._encounter = self._course.begin(task)
        if (known := len(self._course.timeline.memories)) not in self._stops[-2:]:
            self._stops.insert(-1, known)
        self._lived = self.job.log.lived.get(self._key(task))
        return self._task

    def held_back(self, task: Task) -> list[Attempt]:
        """Errors, after one. To go on without a lesson that a fault withheld would be unfair."""
        attempts = self.job.attempts(task) if self._blocked_by else []
        for attempt in attempts:
            attempt.episode.status = "error"
            attempt.episode.reason = f"not run, as it builds on {self._blocked_by}, an error"
        return attempts

    def add_episode(self, episode: Episode) -> None:
        """The feedback is given before the episode is logged, so that a resume never skips it."""
        steps = sum(isinstance(event, ToolCall) for event in episode.events)
        spent = episode.recall_usage + episode.answer_usage
        tokens = None if spent.unmetered else spent.input + spent.output
        episode.encounter = self._encounter.model_copy(update={"steps": steps, "tokens": tokens})
        if episode.arm == self._arm.name and episode.status != "error":
            self._live_through(episode)
        is_last = episode.spec.id == self.job.timeline.scenario.tasks[-1].id
        remembers = episode.arm == self._arm.name and self._arm.route is Route.OWN_HISTORY
        if not (is_last and remembers and episode.status not in ("error", "skipped")):
            self.job.log.add_episode(episode)
        elif isinstance(self._lasting, OnDisk):
            self.job.log.add_episode(episode)
            self._lasting.discard_copies()
        else:
            self._unlogged = episode

    def finish(self) -> None:
        """Write the last task too, and only then log it, so that a resume never skips that cost."""
        if self._unlogged and self._lived:
            self._course.end(self._unlogged.spec, self._lived)
            self._stops[-1] = known = len(self._course.timeline.memories)
            with suppress(EpisodeError):  # it is on record, and no task depends on it
                self.job.session.advance(known)
            self.job.log.add_episode(self._unlogged)

    def close(self) -> None:
        self.job.close()
        if self._lasting:
            self._lasting.close()

    def _live_through(self, episode: Episode) -> None:
        if self._learns and episode.grade:
            level = self.job.plan.options.feedback
            episode.feedback = feedback_on(episode.spec, episode.grade.passed, level)
        with faults_of(episode):
            if self._lasting:
                self._lasting.observe(episode)
            self._lived = Lived.of(episode, episode.answer, episode.feedback)

    def _end(self, task: Task) -> None:
        lived = corrected(task) if self._arm.route in _HANDED_THE_LESSONS else self._lived
        if lived is None and self._learns:
            self._blocked_by = self._blocked_by or self._key(task).task
        elif self._lasting and lived:
            self._lasting.passed(task, lived.broke_off)
        self._course.end(task, lived or Lived("", None, None))

    def _key(self, task: Task) -> Key:
        name = self.job.timeline.scenario.full_id(task) + self.job.plan.seed_tag
        return Key(self._setting.label, self._arm.name, name, self.job.repeat)

    def _growing(self, session: Session) -> Session:
        given = {
            field.name: getattr(session, field.name) for field in fields(session) if field.init
        }
        return _Growing(**dict[str, Any](given, stops=self._stops))


def lanes_of(job: Job, solver: Solving) -> list[Lane]:
    """Those that have episodes to run."""
    groups = [[arm] for arm in job.plan.arms]
    leader = next((group for group in groups if group[0].route is Route.OWN_HISTORY), None)
    if leader and not job.agent.acts:
        for group in [each for each in groups if each[0].route is Route.SHOWN_LIKE_RECALL]:
            groups.remove(group)
            leader += group
    ids = [job.timeline.scenario.full_id(task) + job.plan.seed_tag for task in job.tasks]
    return [
        Lane(job, setting, arms, solver)
        for setting in job.settings
        for arms in groups
        if not job.log.settled.issuperset(
            Key(setting.label, arm.name, id_, job.repeat) for arm in arms for id_ in ids
        )
    ]
