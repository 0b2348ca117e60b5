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
from harness.scopes import held
from harness.sources import PACKAGE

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
        folder = RunFolder(path.absolute())
        with folder.locked(), held():
            ledger = cls(folder, wanted)
            ledger._begin()
            try:
                yield ledger
            finally:
                shutil.rmtree(folder.path / "scratch", ignore_errors=True)

    @property
    def has_errors(self) -> bool:
        return bool(self._failed)

    def expect(self, episodes: int) -> None:
        self._progress = Progress("Episodes", episodes)

    def add_episode(self, episode: Episode) -> None:
        with self._lock:  # first, so that after a kill no episode depends on an unnamed file
            if self._record():
                self.folder.save_manifest(self.manifest)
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
        self._record()
        self.folder.save_manifest(self.manifest)

    def _record(self) -> bool:
        return bool(self.manifest.witness and self.manifest.witness.record(self.manifest))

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
        results: dict[str, set[str]] = {}  # by agent, the arms in which it gave any
        crashed, judged = set[str](), False
        for outcome in self.folder.episodes.read(_Answered):
            self._note(outcome)
            judged |= outcome.status != "error" and outcome.answer is not None
            if outcome.status == "crashed":
                crashed.add(outcome.agent)
            elif outcome.status not in ("error", "skipped") or outcome.answer is not None:
                results.setdefault(outcome.agent, set()).add(outcome.arm)
        if wanted.witness and (results or crashed):
            wanted.witness.recheck(found, wanted)
        # Whatever has never worked may be mended, and then starts afresh.
        kept, failed = results.keys() | crashed, {key.agent for key in self._failed}
        packages = _packages(found)
        for name in (failed | crashed) & found.agents.keys() & wanted.agents.keys():
            entry, mended = found.agents[name], wanted.agents[name]
            worked = results.get(name, set()) - set(() if entry.acts else _ARMS_WITHOUT_RECALL)
            if not worked and entry.edits(mended):
                entry.source_hash, entry.sources = mended.source_hash, {}
                if name in crashed:
                    kept.remove(name)
            if name in failed and entry.canary == "inconclusive":  # perhaps for the same fault
                entry.canary = None
        if found.agents.keys() - kept:
            self._forget_all_but(kept)
        found.agents = {name: entry for name, entry in found.agents.items() if name in kept}
        for package in packages - _packages(found):
            found.versions.pop(package, None)
        if not (judged or found.settings.retrieval_only or wanted.settings.retrieval_only):
            found.settings.judge = wanted.settings.judge
            found.settings.judge_identity = wanted.settings.judge_identity
            found.sources.pop("judge", None)
        return _merged(found, wanted, self.folder.path) if kept else wanted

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
        kept = found.agents.setdefault(name, entry)
        kept.arms |= entry.arms
        kept.arm_specs |= entry.arm_specs
        kept.sources |= entry.sources
    both = wanted.joined(found) | {"versions": wanted.versions | found.versions}
    prices = wanted.prices or found.prices
    return wanted.model_copy(update=both | {"agents": found.agents, "prices": prices})


def _packages(manifest: Manifest) -> set[str]:
    names = (name for entry in manifest.agents.values() for name in entry.sources)
    return {name.removeprefix(PACKAGE) for name in names if name.startswith(PACKAGE)}
