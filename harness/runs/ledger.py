"""A run folder that is being written: what it has already, and what may be added."""

import shutil
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from harness.console import Progress, say
from harness.errors import InputError
from harness.runs.folder import RunFolder
from harness.runs.manifest import Manifest
from harness.runs.records import Episode, Ingest, Key, Outcome

_ARMS_WITHOUT_RECALL = ("memory-off", "oracle", "full-context", "stale")


class _Answered(Outcome):
    answer: str | None = None


class Ledger:
    """Making one only reads the folder, and refuses a run that does not belong there."""

    def __init__(self, folder: RunFolder, wanted: Manifest) -> None:
        self.folder = folder
        self.passed: dict[Key, bool | None] = {}  # every episode that is not an error
        self.settled: set[Key] = set()  # every episode that is not to be run again
        self._failed: set[Key] = set()
        self._lines = 0
        self._warned: set[str] = set()
        self._lock = threading.Lock()
        self._progress = Progress("Episodes")
        self._worth_keeping: set[str] | None = None  # agents, if any others are to be forgotten
        self.manifest = wanted
        if folder.manifest_path.exists():
            self.manifest = self._resume(wanted)
        else:
            folder.require_unused()

    @classmethod
    @contextmanager
    def open(cls, path: Path, wanted: Manifest) -> Iterator["Ledger"]:
        folder = RunFolder(path)
        with folder.locked():
            ledger = cls(folder, wanted)
            ledger._begin()
            try:
                yield ledger
            finally:
                shutil.rmtree(path / "scratch", ignore_errors=True)

    @property
    def has_errors(self) -> bool:
        return bool(self._failed)

    def expect(self, episodes: int) -> None:
        self._progress = Progress("Episodes", episodes)

    def add_episode(self, episode: Episode) -> None:
        self.folder.episodes.append([episode])
        with self._lock:
            self._note(episode)
            if episode.status == "error" and episode.agent not in self._warned:
                self._warned.add(episode.agent)
                say(f"First error of {episode.agent}, on {episode.task}: {episode.reason}")
        self._progress.advance()

    def add_ingest(self, ingest: Ingest) -> None:
        self.folder.ingests.append([ingest])

    def finish(self) -> None:
        """Save the manifest, and leave each episode in the file once."""
        if self._lines > len(self.passed) + len(self._failed):
            self.folder.episodes.replace(self.folder.latest_episodes())
        self.folder.save_manifest(self.manifest)

    def _note(self, outcome: Outcome) -> None:
        self._lines += 1
        if outcome.status == "error":
            self._failed.add(outcome.key)
        else:
            self._failed.discard(outcome.key)
            self.settled.add(outcome.key)
            self.passed[outcome.key] = outcome.grade.passed if outcome.grade else None

    def _resume(self, wanted: Manifest) -> Manifest:
        """Take stock of the episodes on disk, and return a manifest that covers old and new."""
        found = self.folder.manifest()
        with_results, adapter_worked = set[str](), set[str]()
        for outcome in self.folder.episodes.read(_Answered):
            self._note(outcome)
            if outcome.status not in ("error", "skipped") or outcome.answer is not None:
                with_results.add(outcome.agent)
                if outcome.arm not in _ARMS_WITHOUT_RECALL:
                    adapter_worked.add(outcome.agent)
        # Whatever has given nothing but errors may be mended, and then starts afresh.
        if found.agents.keys() - with_results:
            self._forget_all_but(with_results)
        found.agents = {name: entry for name, entry in found.agents.items() if name in with_results}
        for name in (
            {key.agent for key in self._failed} & found.agents.keys() & wanted.agents.keys()
        ):
            entry = found.agents[name]
            if name not in adapter_worked and not entry.acts:
                entry.source_hash = wanted.agents[name].source_hash
            if entry.canary == "inconclusive":  # perhaps for the same fault
                entry.canary = None
        return _merged(found, wanted, self.folder.path) if with_results else wanted

    def _forget_all_but(self, agents: set[str]) -> None:
        self._worth_keeping = agents
        self.passed = {key: passed for key, passed in self.passed.items() if key.agent in agents}
        self.settled = set(self.passed)
        self._failed = {key for key in self._failed if key.agent in agents}
        self._lines = len(self.passed) + len(self._failed)

    def _begin(self) -> None:
        episodes, ingests = self.folder.episodes, self.folder.ingests
        episodes.drop_torn_line()
        ingests.drop_torn_line()
        if (agents := self._worth_keeping) is not None:
            episodes.replace(e for e in self.folder.latest_episodes() if e.agent in agents)
            ingests.replace(i for i in ingests.read(Ingest) if agents.intersection(i.agents))
        self.folder.save_manifest(self.manifest)


def _merged(found: Manifest, wanted: Manifest, path: Path) -> Manifest:
    old, new = found.settings, wanted.settings
    # More tasks or more repeats only add episodes, so they continue a run.
    old.repeats = max(old.repeats, new.repeats)
    if wanted.suite.selected >= found.suite.selected:
        old.limit = new.limit
    if differences := found.differences(wanted):
        raise InputError(
            f"{path} holds a run that differs in:\n"
            + "".join(f"  {difference}\n" for difference in differences)
            + "Nothing was changed. Name a new folder with --out, or delete this one. "
            "Cached model calls are not paid for again."
        )
    if not wanted.samples:
        new.sample = old.sample
    for name, entry in wanted.agents.items():
        found.agents.setdefault(name, entry).arms |= entry.arms
    new.model_identity = new.model_identity or old.model_identity
    new.embedder_identity = new.embedder_identity or old.embedder_identity
    prices = wanted.prices or found.prices
    return wanted.model_copy(update={"agents": found.agents, "prices": prices})
