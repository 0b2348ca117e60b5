"""A run folder that is being written: what it has already, and what may be added."""

import shutil
import threading
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from harness.core.arms import Arm
from harness.core.console import Progress, say
from harness.core.episode import Episode, Ingest, Key, Outcome
from harness.core.errors import InputError, RunStopped
from harness.core.stream import Lived
from harness.plugins.definitions import changes_as_state
from harness.plugins.scopes import pinned_imports
from harness.plugins.sources import packages_in
from harness.runs.folder import RunFolder
from harness.runs.manifest import Manifest


class LiveManifest(Protocol):
    """The manifest of a run that learns only on the way which services and files it uses."""

    wanted: Manifest

    def recheck(self, found: Manifest) -> None: ...
    def heard(self, used: set[str], served: str | None) -> None: ...
    def record(self, manifest: Manifest) -> bool: ...


class _OnDisk(Outcome):
    answer: str | None = None
    feedback: str | None = None


@dataclass
class _Showing:
    """What one agent's episodes on disk come to."""

    gave_results: bool = False
    worked: bool = False  # in an arm that uses its own code
    judged: bool = False
    crashed: bool = False
    timed_out: bool = False

    def add(self, episode: _OnDisk, acts: bool) -> None:
        self.judged |= episode.status != "error" and episode.answer is not None
        if episode.status == "crashed":
            self.crashed = True
            self.timed_out |= "--timeout" in (episode.reason or "")
        elif episode.status not in ("error", "skipped") or episode.answer is not None:
            self.gave_results = True
            self.worked |= acts or Arm(episode.arm).route.recalls


class Ledger:
    """Making one only reads the folder, and refuses a run that does not belong there."""

    def __init__(self, folder: RunFolder, run: Manifest | LiveManifest) -> None:
        self.folder = folder
        self.witness = None if isinstance(run, Manifest) else run
        self.manifest = run if isinstance(run, Manifest) else run.wanted
        self.passed: dict[Key, bool | None] = {}  # every episode that is not an error
        self.lived: dict[Key, Lived] = {}  # those of streams, which later tasks build on
        self._failed: set[Key] = set()
        self._has_retries = False
        self._dropped: set[str] = set()  # agents whose episodes on disk no longer stand
        self._warned: set[str] = set()
        self._lock = threading.Lock()
        self._progress = Progress("Episodes")
        self.settled: set[Key] = set()  # every episode that is not to be run again
        if folder.manifest_path.exists():
            self._resume()
        else:
            folder.require_unused()

    @classmethod
    @contextmanager
    def open(
        cls,
        path: Path,
        run: Manifest | LiveManifest,
        overwrite: bool = False,
        check: Callable[["Ledger"], None] = lambda ledger: None,
    ) -> Iterator["Ledger"]:
        """`check` may refuse what the folder holds, before anything in it is changed."""
        folder = RunFolder(path.absolute())
        with folder.locked(), pinned_imports(), changes_as_state(), ExitStack() as stack:
            if overwrite and folder.manifest_path.exists():
                say(f"The old run is now in {folder.set_aside()}")
            ledger = cls(folder, run)
            check(ledger)
            stack.callback(shutil.rmtree, folder.path / "scratch", ignore_errors=True)
            ledger._begin(stack)
            yield ledger

    @property
    def has_errors(self) -> bool:
        return bool(self._failed)

    @property
    def logged(self) -> set[Key]:
        """Every episode that has run, even to an error."""
        return self.passed.keys() | self._failed

    def expect(self, episodes: int) -> None:
        self._progress = Progress("Episodes", episodes)

    def waive(self, keys: Iterable[Key]) -> bool:
        """Leave these unrun, but for errors, which are still retried. Whether any was to run."""
        waived = set(keys) - self.settled - self._failed
        self.settled |= waived
        return bool(waived)

    def add_episode(self, episode: Episode) -> None:
        with self._lock:
            # First, so that after a kill no episode depends on a file that is not named.
            if self.witness and self.witness.record(self.manifest):
                self.folder.save_manifest(self.manifest)
            self._append_episode(episode)
            self._note(episode)
            if episode.status == "error" and episode.agent not in self._warned:
                self._warned.add(episode.agent)
                say(f"First error of {episode.agent}, on {episode.task}: {episode.reason}")
        self._progress.advance()

    def add_ingest(self, ingest: Ingest) -> None:
        with self._lock:
            self._append_ingest(ingest)

    def finish(self) -> None:
        """Save the manifest, and leave each episode in the file once."""
        if not self.folder.episodes.path.exists():
            raise RunStopped(
                f"{self.folder.path} was moved or deleted while the run was writing it"
            )
        if self._has_retries:
            self.folder.episodes.replace(self.folder.latest_episodes())
        if self.witness:
            self.witness.record(self.manifest)
        self.folder.save_manifest(self.manifest)

    def _note(self, outcome: Episode | _OnDisk) -> None:
        key = outcome.key
        self._has_retries |= key in self._failed
        if outcome.status == "error":
            self._failed.add(key)
        else:
            self._failed.discard(key)
            self.settled.add(key)
            self.passed[key] = outcome.grade.passed if outcome.grade else None
            if outcome.encounter:
                self.lived[key] = Lived.of(outcome, outcome.answer, outcome.feedback)

    def _resume(self) -> None:
        """Take stock of the episodes on disk, and make the manifest cover both old and new."""
        found, wanted = self.folder.manifest(), self.manifest
        showings = {name: _Showing() for name in found.agents}
        for episode in self.folder.episodes.read(_OnDisk):
            self._note(episode)
            if entry := found.agents.get(episode.agent):
                showings[episode.agent].add(episode, entry.acts)
        if self.witness and any(each.gave_results or each.crashed for each in showings.values()):
            self.witness.recheck(found)
        _accept_mended_agents(found, wanted, showings, {key.agent for key in self._failed})
        kept = {name: each for name, each in showings.items() if each.gave_results or each.crashed}
        self._drop(found.agents.keys() - kept, found)
        if kept:
            _accept_mended_services(found, wanted, kept.values())
            timed_out = any(each.timed_out for each in kept.values())
            self.manifest = _continued(found, wanted, timed_out, self.folder.path)

    def _drop(self, agents: set[str], found: Manifest) -> None:
        """Forget these agents, and the packages that only they used."""
        self._dropped = agents
        self.passed = {key: each for key, each in self.passed.items() if key.agent not in agents}
        self.lived = {key: each for key, each in self.lived.items() if key.agent not in agents}
        self.settled = set(self.passed)
        self._failed = {key for key in self._failed if key.agent not in agents}
        theirs = {each for name in agents for each in packages_in(found.agents.pop(name).sources)}
        for package in theirs.difference(*(packages_in(a.sources) for a in found.agents.values())):
            found.versions.pop(package, None)

    def _begin(self, stack: ExitStack) -> None:
        episodes, ingests, dropped = self.folder.episodes, self.folder.ingests, self._dropped
        if not self.folder.manifest_path.exists():
            # Nothing says any longer which experiment these replies belong to.
            self.folder.discard_replies()
        if dropped:
            episodes.replace(e for e in self.folder.latest_episodes() if e.agent not in dropped)
            ingests.replace(i for i in ingests.read(Ingest) if not dropped.issuperset(i.agents))
        self.folder.save_manifest(self.manifest)
        self._append_episode = stack.enter_context(episodes.appending())
        self._append_ingest = stack.enter_context(ingests.appending())


def _accept_mended_agents(
    found: Manifest, wanted: Manifest, showings: dict[str, _Showing], failed: set[str]
) -> None:
    """An agent that has never worked may be replaced, and its crashes then no longer count."""
    for name in found.agents.keys() & wanted.agents.keys():
        entry, mended, showing = found.agents[name], wanted.agents[name], showings[name]
        has_more_time = showing.timed_out and found.timeout != wanted.timeout
        is_broken = (name in failed or showing.crashed) and not showing.worked
        if is_broken and (entry.edits(mended) or has_more_time):
            if showing.crashed:
                showings[name] = _Showing()
            else:
                entry.source_hash, entry.sources = mended.source_hash, {}
        if name in failed and entry.canary == "inconclusive":  # perhaps for the same fault
            entry.canary = None


def _accept_mended_services(found: Manifest, wanted: Manifest, kept: Collection[_Showing]) -> None:
    """So may a judge that has graded nothing, and a store that no result came from."""
    old, new = found.settings, wanted.settings
    if not (any(each.judged for each in kept) or old.retrieval_only or new.retrieval_only):
        old.judge, old.judge_identity = new.judge, new.judge_identity
        found.sources.pop("judge", None)
    if not any(each.worked or each.crashed for each in kept):
        old.store = None
        found.sources.pop("store", None)


def _continued(found: Manifest, wanted: Manifest, timed_out: bool, path: Path) -> Manifest:
    # More tasks or more repeats only add episodes, so they continue a run.
    found.settings.repeats = max(found.settings.repeats, wanted.settings.repeats)
    if wanted.suite.selected >= found.suite.selected:
        found.settings.limit = wanted.settings.limit
    differences = found.differences(wanted)
    if timed_out and found.timeout != wanted.timeout:
        differences.append(f"timeout ({found.timeout} → {wanted.timeout}), which some calls met")
    if differences:
        raise InputError(
            f"{path} holds a run that differs in:\n"
            + "".join(f"  {difference}\n" for difference in differences)
            + "Nothing was changed. Name a new folder with --out, or add --overwrite to set "
            "this run aside. "
            "Cached model calls are not paid for again."
        )
    found.stopped = None
    wanted.stamp = found.stamp.model_copy(update={"label": wanted.stamp.label or found.stamp.label})
    return wanted.merged(found).model_copy(update={"versions": wanted.versions | found.versions})
