"""A job on its way to a worker, and its episodes on their way back."""

import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from harness.core.episode import Episode, Ingest, Key
from harness.core.scenario import Scenario, TaskFolder
from harness.core.stream import Lived
from harness.engine.cluster import trees
from harness.engine.job import Collected, Job
from harness.engine.solvers.lasting import copies_of, discard, lane_name
from harness.engine.workdir import remove


class Name(NamedTuple):
    seed: int
    agent: str
    scenario: str
    repeat: int


class Finished(NamedTuple):
    episode: Episode
    learned: bytes | None  # the files of a command in a stream, as the episode left them


@dataclass(frozen=True)
class Parcel:
    """What a worker needs to take a job up where it stands."""

    name: Name
    scenario: Scenario | None  # None if the job is open there
    stays_open: bool
    left: set[Key]
    settled: set[Key]
    lived: dict[Key, Lived]
    learned: dict[str, bytes]  # by lane


class Order:
    """A job's episodes that are due now. It stays with the run, and outlives any worker."""

    def __init__(self, job: Job, among: Collection[str] | None) -> None:
        self.job, scenario = job, job.timeline.scenario
        self.name = Name(job.plan.seed, job.agent.label, scenario.id, job.repeat)
        self.stays_open = among is not None and not scenario.stream
        ids = list(map(scenario.full_id, job.tasks))
        due = ids if among is None or scenario.stream else [id_ for id_ in ids if id_ in among]
        self._keys = set(job.plan.keys(job.agent, ids, job.repeat))
        self._due = set(job.plan.keys(job.agent, due, job.repeat))
        self.left = self._due - job.log.settled

    def parcel(self, is_open_there: bool) -> Parcel:
        job, log = self.job, self.job.log
        in_a_stream = self.left if job.timeline.scenario.stream else ()
        lanes = {lane_name(job, key.agent, key.arm) for key in in_a_stream}
        copies = {lane: path for lane in lanes if (path := copies_of(job, lane)).is_dir()}
        return Parcel(
            self.name,
            None if is_open_there else job.timeline.scenario,
            self.stays_open,
            set(self.left),
            # An error that a lost worker logged is left to a resume, like any other.
            (self._keys & log.settled) | (self._due - self.left),
            {key: log.lived[key] for key in self._keys if key in log.lived},
            {lane: trees.pack(path) for lane, path in copies.items()},
        )

    def log(self, finished: Sequence[Finished]) -> None:
        """In the order of a stream in one process, so that a kill at any point can be resumed."""
        for episode, learned in finished:
            if learned is None:
                self.job.log.add_episode(episode)
            else:
                self._log_with_copy(episode, learned)
            self.left.discard(episode.key)

    def _log_with_copy(self, episode: Episode, learned: bytes) -> None:
        copy = _copy_after(self.job, episode)
        remove(copy)
        trees.unpack(learned, copy)
        self.job.log.add_episode(episode)
        remove(copy.with_name(str(int(copy.name) - 1)))
        if episode.spec.id == self.job.timeline.scenario.tasks[-1].id:
            discard(copy.parent)


class Outbox(Collected):
    """A job's log on a worker. A task's arms leave together, so that a kill splits no pair."""

    def __init__(self, tell: Callable[..., None]) -> None:
        super().__init__()
        self._tell = tell
        self._held: dict[str, list[Finished]] = defaultdict(list)
        self._lock = threading.Lock()

    def expect(self, parcel: Parcel, job: Job) -> None:
        self.settled, self.lived = parcel.settled, parcel.lived
        self._name, self._job = parcel.name, job
        self._arms = Counter(key.task for key in parcel.left)
        for lane, learned in parcel.learned.items():
            remove(copies_of(job, lane))
            trees.unpack(learned, copies_of(job, lane))

    def add_episode(self, episode: Episode) -> None:
        learned = None
        in_a_stream = episode.encounter and episode.status != "error"
        if in_a_stream and (copy := _copy_after(self._job, episode)).is_dir():
            learned = trees.pack(copy)
        if folder := episode.spec.folder:  # without what fetches its parts
            plain = TaskFolder(path=folder.path, digest=folder.digest, scripted=folder.scripted)
            spec = episode.spec.model_copy(update={"folder": plain})
            episode = episode.model_copy(update={"spec": spec})
        with self._lock:
            self._held[episode.task].append(Finished(episode, learned))
            if len(self._held[episode.task]) == self._arms[episode.task]:
                self._tell("log", self._name, self._held.pop(episode.task))

    def add_ingest(self, ingest: Ingest) -> None:
        self._tell("add_ingest", ingest)


def _copy_after(job: Job, episode: Episode) -> Path:
    position = episode.encounter.position if episode.encounter else 0
    return copies_of(job, lane_name(job, episode.agent, episode.arm)) / str(position)
