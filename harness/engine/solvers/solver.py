"""What the runner asks of a solver."""

from abc import ABC, abstractmethod

from harness.core.arms import Exposure, Route
from harness.core.episode import Hit, Recall
from harness.core.errors import EpisodeError
from harness.core.scenario import Query, Task
from harness.engine.blinding import Recalled
from harness.engine.budget import Budget, fit
from harness.engine.faults import reason_of
from harness.engine.job import Attempt, Job
from harness.engine.session import Session


class Solver(ABC):
    """Answers a job's tasks. All but `solve` is called on the job's own thread, in time order."""

    def __init__(self, job: Job) -> None:
        self.job = job
        self._task: Task | None = None
        self._recalled: dict[str, Recalled | EpisodeError] = {}

    def expose(self, attempt: Attempt) -> Exposure:
        """What the arm lets through. It raises `NotApplicable` to skip the episode."""
        return attempt.arm.expose(self.job.case(attempt.episode.spec))

    def prepare(self, attempt: Attempt) -> None:
        """Do all that needs the job's memory as it is at the task's time."""
        if self.job.shadow and attempt.exposure.route is Route.OWN_HISTORY:
            try:
                attempt.shadow = self._recall("shadow", self.job.shadow, attempt).hits
            except EpisodeError as error:
                attempt.shadow = reason_of(error)

    def diagnose(self, attempt: Attempt) -> None:  # noqa: B027
        """Find out where the evidence was lost. The memory may have moved on to its next dump."""

    @abstractmethod
    def tokens(self, attempt: Attempt) -> int:
        """About what `solve` will spend."""

    @abstractmethod
    def solve(self, attempt: Attempt) -> None:
        """Give the episode its answer. This is the slow part, and runs on any thread."""

    def _recall(self, name: str, session: Session, attempt: Attempt) -> Recalled:
        """A memory is asked once for a task, however many arms and settings need the reply."""
        task = attempt.episode.spec
        if task is not self._task:
            self._task, self._recalled = task, {}
        if name not in self._recalled:
            own = session.history is self.job.timeline.memories
            known = self.job.timeline.known_at(task) if own else len(session.history)
            try:
                self._recalled[name] = session.recall_at(known, query_of(task))
            except EpisodeError as error:
                self._recalled[name] = error
        if isinstance(found := self._recalled[name], EpisodeError):
            raise found
        return found


def query_of(task: Task) -> Query:
    return Query("\n".join([*task.earlier_turns, task.prompt]), task.time)


def note_shadow(recall: Recall, attempt: Attempt, budget: Budget) -> None:
    """Log what the second agent would have shown, within the same limits."""
    if isinstance(attempt.shadow, str):
        recall.shadow_error = attempt.shadow
    elif attempt.shadow is not None:
        pinned: list[Hit] = [hit for hit in recall.hits if hit.pinned]
        theirs = attempt.shadow[: attempt.setting.k]
        recall.shadow_hits = fit([*pinned, *theirs], budget).hits[len(pinned) :]
