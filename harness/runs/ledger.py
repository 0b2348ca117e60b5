"""A run folder that is being written: what it has already, and what may be added."""

import shutil
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from harness.core.console import Progress, say
from harness.core.episode import Episode, Ingest, Key, Outcome
from harness.core.errors import InputError
from harness.plugins.scopes import held
from harness.plugins.sources import PACKAGE
from harness.runs.folder import RunFolder
from harness.runs.manifest import AgentEntry, Manifest

_ARMS_WITHOUT_RECALL = ("memory-off", "oracle", "full-context", "stale")


class _Answered(Outcome):
    answer: str | None = None


@dataclass
class _Stock:
    """What each agent has given so far."""

    results: dict[str, set[str]] = field(default_factory=dict)  # the arms in which it gave any
    crashed: set[str] = field(default_factory=set)
    timed_out: set[str] = field(default_factory=set)
    judged: bool = False

    def add(self, outcome: _Answered) -> None:
        self.judged |= outcome.status != "error" and outcome.answer is not None
        if outcome.status == "crashed":
            self.crashed.add(outcome.agent)
            if "--timeout" in (outcome.reason or ""):
                self.timed_out.add(outcome.agent)
        elif outcome.status not in ("error", "skipped") or outcome.answer is not None:
            self.results.setdefault(outcome.agent, set()).add(outcome.arm)

    def worked(self, name: str, entry: AgentEntry) -> bool:
        return bool(self.results.get(name, set()) - set(() if entry.acts else _ARMS_WITHOUT_RECALL))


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
        found, stock = self.folder.manifest(), _Stock()
        for outcome in self.folder.episodes.read(_Answered):
            self._note(outcome)
            stock.add(outcome)
        if wanted.witness and (stock.results or stock.crashed):
            wanted.witness.recheck(found, wanted)
        failed = {key.agent for key in self._failed}
        kept = _mend(found, wanted, stock, failed)
        if found.agents.keys() - kept:
            self._forget_all_but(kept)
        found.agents = {name: entry for name, entry in found.agents.items() if name in kept}
        if not kept:
            return wanted
        differences = []
        if found.timeout != wanted.timeout and stock.timed_out & kept:
            differences = [f"timeout ({found.timeout} → {wanted.timeout}), which some calls met"]
        return _merged(found, wanted, self.folder.path, differences)

    def _forget_all_but(self, agents: set[str]) -> None:
        self._worth_keeping = agents
        self.passed = {key: passed for key, passed in self.passed.items() if key.agent in agents}
        self.settled = set(self.passed)
        self._failed = {key for key in self._failed if key.agent in agents}
        self._lines = len(self.passed) + len(self._failed)

    def _begin(self) -> None:
        episodes, ingests = self.folder.episodes, self.folder.ingests
        if not self.folder.manifest_path.exists():
            # Nothing says any longer which experiment these replies belong to.
            for path in self.folder.path.glob("calls.sqlite*"):
                path.unlink()
        episodes.drop_torn_line()
        ingests.drop_torn_line()
        if (agents := self._worth_keeping) is not None:
            episodes.replace(e for e in self.folder.latest_episodes() if e.agent in agents)
            ingests.replace(i for i in ingests.read(Ingest) if agents.intersection(i.agents))
        self.folder.save_manifest(self.manifest)


def _mend(found: Manifest, wanted: Manifest, stock: _Stock, failed: set[str]) -> set[str]:
    """Let whatever has never worked be replaced. Returns the agents whose episodes still stand."""
    kept, packages = stock.results.keys() | stock.crashed, _packages(found.agents.values())
    for name in (failed | stock.crashed) & found.agents.keys() & wanted.agents.keys():
        entry, mended = found.agents[name], wanted.agents[name]
        has_more_time = name in stock.timed_out and found.timeout != wanted.timeout
        if not stock.worked(name, entry) and (entry.edits(mended) or has_more_time):
            entry.source_hash, entry.sources = mended.source_hash, {}
            kept -= {name} & stock.crashed
        if name in failed and entry.canary == "inconclusive":  # perhaps for the same fault
            entry.canary = None
    for package in packages - _packages(found.agents[name] for name in kept & found.agents.keys()):
        found.versions.pop(package, None)
    old, new = found.settings, wanted.settings
    if not (stock.judged or old.retrieval_only or new.retrieval_only):
        old.judge, old.judge_identity = new.judge, new.judge_identity
        found.sources.pop("judge", None)
    if not (stock.crashed & kept or any(stock.worked(*each) for each in found.agents.items())):
        old.store = None
        found.sources.pop("store", None)
    return kept


def _merged(found: Manifest, wanted: Manifest, path: Path, differences: list[str]) -> Manifest:
    old, new = found.settings, wanted.settings
    # More tasks or more repeats only add episodes, so they continue a run.
    old.repeats = max(old.repeats, new.repeats)
    if wanted.suite.selected >= found.suite.selected:
        old.limit = new.limit
    if differences := differences + found.differences(wanted):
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


def _packages(agents: Iterable[AgentEntry]) -> set[str]:
    names = (name for entry in agents for name in entry.sources)
    return {name.removeprefix(PACKAGE) for name in names if name.startswith(PACKAGE)}
