"""An acting agent's one memory for a whole stream, and how it is got back after a stop."""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from pathlib import Path

from harness.core.episode import Episode, Key, Usage
from harness.core.errors import EpisodeError, LimitReached
from harness.core.scenario import Task
from harness.core.text import digest
from harness.engine.job import Job
from harness.engine.session import Session
from harness.engine.workdir import copy_tree, lay_out, private_folder, remove

# Puts a task to the agent outside any episode. The rest are the session, workdir and phase.
Rehearse = Callable[[Task, Session, Path, str], object]

CARRIED = "carried"  # beside HOME: memory that the agent keeps in its working folder

_KEPT = ("home", "memory", CARRIED)
_TRIES = 3


class Lasting:
    """For an agent in this process. What its `act` kept comes back by acting again, from cache."""

    def __init__(self, job: Job, name: str, rehearse: Rehearse) -> None:
        self._job, self._rehearse = job, rehearse
        self._past: list[tuple[Task, int]] = []  # each with how many memories it could draw on
        self._instance: object = None  # the one that has lived through just those
        self._in_use: object = None
        self._stack = ExitStack()
        # Always the same path, since tools such as Claude Code file their notes under it.
        self._folder = self._stack.enter_context(private_folder(digest(str(job.plan.out), name)))
        job.session.scratch = self._folder / "agent"

    def opened(self, task: Task) -> tuple[Session, Path]:
        """The session as the earlier tasks left it, also for a second try, and a new workdir."""
        session = self._job.session
        if self._instance is not session.env:
            self._recover()
        self._instance, self._in_use = None, session.env
        return session, self._workdir(task)

    def observe(self, episode: Episode) -> None:
        """The feedback reaches it with the next task, through `remember`."""

    def passed(self, task: Task, broke_off: bool) -> None:
        """The task is over, in this run or an earlier one."""
        if not broke_off:
            self._past.append((task, len(self._job.timeline.memories)))
            self._instance = self._in_use
        self._in_use = None

    def close(self) -> None:
        self._stack.close()

    def _workdir(self, task: Task) -> Path:
        remove(workdir := self._folder / "work")
        lay_out(task.folder, workdir)
        return workdir

    def _recover(self) -> None:
        agent, session = self._job.agent, self._job.session
        if agent.solver != "own" or agent.acts_through_recall or not agent.incremental:
            return  # its history is all that it has
        session.close()
        instance = session.env
        for task, known in self._past:
            try:
                session.advance(known)
                with suppress(LimitReached):
                    self._rehearse(task, session, self._workdir(task), "task")
                if session.env is not instance:
                    raise EpisodeError("it hung")
            except EpisodeError as error:  # no fail, as it got through that task before
                raise EpisodeError(f"in acting on {task.id} again, {error}") from None


class OnDisk(Lasting):
    """For a command. Its home and memory folder are copied into the run folder after each task."""

    def __init__(self, job: Job, name: str, rehearse: Rehearse) -> None:
        super().__init__(job, name, rehearse)
        self._private, self._copies = self._folder / "agent", copies_of(job, name)
        self._done = 0  # tasks
        self.handed_over = 0  # memories, which are the agent's to edit or delete from then on
        # With task folders, it alone decides what to keep of a task.
        self.gets_transcript = not any(task.folder for task in job.tasks)

    def observe(self, episode: Episode) -> None:
        if episode.feedback:
            self._tell(episode, episode.feedback)
        remove(copy := self._copies / str(self._done + 1))
        self._save(self._copies / "draft").rename(copy)

    def passed(self, task: Task, broke_off: bool) -> None:
        super().passed(task, broke_off=False)  # its files outlive it
        self._done, self.handed_over = self._done + 1, len(self._job.timeline.memories)
        remove(self._copies / str(self._done - 1))

    def discard_copies(self) -> None:
        discard(self._copies)

    def files(self) -> Iterator[Path]:
        for name in _KEPT:
            for parent, _, names in os.walk(self._private / name):
                paths = (Path(parent, each) for each in names)
                yield from (path for path in paths if path.is_file() and not path.is_symlink())

    def _tell(self, episode: Episode, feedback: str) -> None:
        """In a new working folder, since the verifier has been in the old one."""
        task, session = episode.spec, self._job.session
        told = task.model_copy(update={"prompt": feedback, "earlier_turns": (), "choices": {}})
        session.advance(len(self._job.timeline.memories))
        before, self.handed_over = session.env.model.usage, len(self._job.timeline.memories)
        untold = self._save(self._folder / "untold")
        for tries_left in reversed(range(_TRIES)):
            try:
                with suppress(LimitReached):  # what it wrote in its time stands
                    self._rehearse(told, session, self._workdir(task), "feedback")
                break
            except EpisodeError as error:
                if not tries_left:
                    raise EpisodeError(f"with HARNESS_PHASE=feedback, {error}") from None
                self._restore(untold)
        spent = session.env.model.usage - before
        episode.feedback_usage = spent if spent.calls else Usage(1, unmetered=1)

    def _workdir(self, task: Task) -> Path:
        """Nor does it keep temporary files, or the log of its steps, which would count again."""
        for entry in list(self._private.iterdir()):
            if entry.name not in _KEPT:
                remove(entry)
        return super()._workdir(task)

    def _recover(self) -> None:
        copy = self._copies / str(self._done)
        if self._done and not copy.is_dir():
            raise EpisodeError(f"what the agent had learned is gone from {copy}. Use a new --out")
        self._restore(copy)

    def _save(self, copy: Path) -> Path:
        remove(copy)
        copy.mkdir(mode=0o700, parents=True)
        _copy_kept(self._private, copy)
        return copy

    def _restore(self, copy: Path) -> None:
        for name in _KEPT:
            remove(self._private / name)
        _copy_kept(copy, self._private)


def lane_name(job: Job, label: str, arm: str) -> str:
    """The same in each process that takes the stream up."""
    scenario = job.timeline.scenario
    first = scenario.full_id(scenario.tasks[0]) + job.plan.seed_tag
    return digest(Key(label, arm, first, job.repeat))


def copies_of(job: Job, name: str) -> Path:
    """It holds a folder for the number of tasks done. On a cluster, both ends have one."""
    return (job.runtime.folder or job.plan.out) / "streams" / name


def discard(copies: Path) -> None:
    """Once a lane has ended: a home may hold keys, and run folders get shared."""
    remove(copies)
    with suppress(OSError):  # another lane still has copies
        copies.parent.rmdir()


def _copy_kept(source: Path, target: Path) -> None:
    for name in _KEPT:
        if (source / name).is_dir():
            copy_tree(source / name, target / name)
