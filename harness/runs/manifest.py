"""What a run was, in enough detail to refuse mixing it with another."""

import platform
from collections.abc import Iterator, Mapping
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version
from typing import Any, Literal, get_args
from urllib.parse import unquote

from pydantic import Field

from harness.agents.contract import About
from harness.core.arms import Arm, Route
from harness.core.episode import Record
from harness.core.scenario import DEFAULT_BUDGET
from harness.core.secrets import redact
from harness.runs.stamp import Stamp

FORMAT = 1
# Raised whenever the same episode would be measured otherwise. Folders from before it have 0.
RULES = 3
SERVICES = ("model", "embedder", "store")

_HARNESS = "counterfactual-memory-harness"
_FOUND_ON_THE_WAY = {
    *("versions", "settings", "agents", "sources", "prices", "model_spec", "model_served"),
    "writer_prices",
}
_PLAIN_NAMES = {
    "data_hash": "the suite's data",
    "prompt_hash": "the reader's prompt",
    "model_identity": "model",
    "writer_model": "writer model",
    "writer_identity": "writer model",
    "judge_identity": "judge",
    "embedder_identity": "embedder",
}

Canary = Literal["inconclusive", "isolated", "leaked"]
CANARY_FINDINGS = get_args(Canary)  # each overrules those before it


class Settings(Record):
    """All that is held equal across agents and arms. What a run never used is None."""

    data_hash: str
    model: str | None = None
    model_identity: dict[str, str] = {}
    prompt_hash: str | None = None
    answer_tokens: int | None = None
    judge: str | None = None  # None for retrieval alone
    judge_identity: dict[str, str] = {}
    store: str | None = None
    embedder: str | None = None
    embedder_identity: dict[str, str] = {}
    shadow: str | None = None
    seed: int = 0
    limit: int | None = None
    repeats: int = 1
    sample: int | None = None
    retrieval_only: bool = False
    feedback: str | None = None  # only where the suite has a stream
    writer_model: str | None = None  # only where it is not `model`
    writer_identity: dict[str, str] = {}


class AgentEntry(Record):
    spec: str  # as typed, before a sweep adds to it
    source_hash: str = ""
    sources: dict[str, str] = {}  # a digest of each file and value behind it, by name
    acts: bool = False
    k: int | None = None
    budget: int | None = None
    seed: int | None = None  # only in a sweep of seeds
    arms: dict[str, str] = {}  # each arm run so far, with a hash of its variables
    arm_specs: dict[str, str] = {}  # as typed, for the arms with variables
    pass_env: list[str] = []
    memory_at: str | None = None
    memory_limit: int | None = None
    gateway: bool = False  # a command was given the model
    canary: Canary | None = None
    about: About | None = None

    def in_the_suite(self, task: str) -> str:
        """The id that one of its tasks has in the suite."""
        return task if self.seed is None else task.removesuffix(seed_tag(self.seed))

    def edits(self, other: "AgentEntry") -> str:
        """What differs in the source of `other`, if anything does."""
        hashes = f"{self.source_hash[:12]} → {other.source_hash[:12]}"
        unnamed = hashes if self.source_hash != other.source_hash else ""
        return _edited(self.sources, other.sources) or unnamed


class SuiteInfo(Record):
    spec: str  # as typed
    name: str
    tasks: int  # in the whole suite
    selected: int  # after `limit`; each agent and arm is finished at selected × repeats episodes
    scenarios: int
    repairs: dict[str, list[str]] = {}  # places, by kind
    licence: str | None = None
    budget: int | None = DEFAULT_BUDGET  # the suite's own


class Prices(Record):
    """Money for a million tokens."""

    input: float
    output: float


class Load(Record):
    """What competed for the processor while agents were timed."""

    histories: int  # the most that were worked on at once
    cores: int


class Manifest(Record):
    format: int = FORMAT
    rules: int = RULES
    versions: dict[str, str] = Field(
        default_factory=lambda: {"python": platform.python_version()} | installed_versions(_HARNESS)
    )
    stamp: Stamp = Field(default_factory=Stamp)
    suite: SuiteInfo
    settings: Settings
    agents: dict[str, AgentEntry]
    imported: bool = False  # tasks without an answer are "not run", and the run is not unfinished
    stopped: Literal["token cap", "decided", "best"] | None = None
    prices: Prices | None = None
    writer_prices: Prices | None = None
    timeout: float | None = None
    load: Load | None = None  # the heaviest, if the run was resumed
    # As typed, with options such as the endpoint, but without keys. None where it was no text.
    model_spec: str | None = None
    writer_spec: str | None = None
    judge_spec: str | None = None
    prompt_file: str | None = None
    prompt: str | None = None  # a user's own, as a template
    model_served: str | None = None  # what the service's replies called the model
    sources: dict[str, dict[str, str]] = {}  # of the model, judge, store and shadow, as an agent's

    @property
    def stop_rule(self) -> str | None:
        """The option, if any, that ended the run once its question was answered."""
        return {"decided": "--until-decided", "best": "--find-best"}.get(self.stopped or "")

    @property
    def samples(self) -> bool:
        """Whether `settings.sample` has any effect."""
        arms = (Arm(name) for agent in self.agents.values() for name in agent.arms)
        return any(arm.route is Route.CHANGED_HISTORY for arm in arms)

    def differences(self, other: "Manifest") -> list[str]:
        """Every way, beyond which agents and arms were run, in which `other` differs."""
        unused = {name for name in SERVICES for each in (self, other) if not each.uses(name)}
        unused |= set() if self.samples and other.samples else {"sample"}
        old, new = (each.settings.model_dump(exclude=unused) for each in (self, other))
        found = list(_changes("", old, new))
        if self.rules != other.rules:
            found.append(f"the harness's rules of measurement ({self.rules} → {other.rules})")
        if self.model_served and other.model_served and self.model_served != other.model_served:
            found.append(f"the model that answered ({self.model_served} → {other.model_served})")
        for role in sorted(self.sources.keys() & other.sources.keys()):
            if edited := _edited(self.sources[role], other.sources[role]):
                found.append(f"{role} source ({edited})")
        for name in sorted(self.versions.keys() & other.versions.keys() - {"python", _HARNESS}):
            if self.versions[name] != other.versions[name]:
                found.append(f"package {name} ({self.versions[name]} → {other.versions[name]})")
        for name, ours in self.agents.items():
            if theirs := other.agents.get(name):
                if edited := ours.edits(theirs):
                    found.append(f"agent {name}: the adapter's source ({edited})")
                both = ours.arms.keys() & theirs.arms.keys()
                found += _changes(f"agent {name}: ", *(self._held(a, both) for a in (ours, theirs)))
        return list(dict.fromkeys(found))

    def merged(self, other: "Manifest") -> "Manifest":
        """One manifest for two runs without differences: this one, and all that it lacks."""
        theirs = other.model_dump(include=_FOUND_ON_THE_WAY)
        both = Manifest.model_validate(_filled(self.model_dump(), theirs))
        both.settings.sample = (self if self.samples else other).settings.sample
        both.stopped = max(filter(None, [self.stopped, other.stopped]), default=None)
        loads = filter(None, [self.load, other.load])
        both.load = max(loads, key=lambda it: (it.histories, -it.cores), default=None)
        for name, entry in other.agents.items():
            findings = filter(None, [both.agents[name].canary, entry.canary])
            both.agents[name].canary = max(findings, key=CANARY_FINDINGS.index, default=None)
        return both

    def uses(self, service: str) -> bool:
        return getattr(self.settings, service) is not None

    def _held(self, agent: AgentEntry, arms: set[str]) -> dict[str, Any]:
        names = {"k", "budget", "pass_env", "memory_at", "memory_limit", "gateway"}
        held = agent.model_dump(include=names)
        hashed = "answers" if self.imported else "variables"
        return held | {f"the {hashed} of arm {arm}": agent.arms[arm] for arm in sorted(arms)}


def seed_tag(seed: int) -> str:
    """What a sweep of seeds adds to task ids, to keep those of each seed apart."""
    return f"@seed{seed}"


def as_typed(spec: object) -> str | None:
    """A spec with `[hidden]` for each key, even one that is percent-encoded."""
    if isinstance(spec, list | tuple) and all(isinstance(each, str) for each in spec):
        return "+".join(as_typed(each) or "" for each in spec)  # a majority of judges
    if not isinstance(spec, str):
        return None
    name, mark, query = spec.partition("?")
    pairs = ((pair, redact(unquote(pair))) for pair in query.split("&"))
    shown = (
        pair if safe == unquote(pair) else safe.replace("%", "%25").replace("&", "%26")
        for pair, safe in pairs
    )
    return redact(name) + mark + "&".join(shown)


def installed_versions(*packages: str) -> dict[str, str]:
    versions = {}
    for package in packages:
        with suppress(PackageNotFoundError):
            versions[package] = version(package)
    return versions


def _edited(old: Mapping[str, str], new: Mapping[str, str]) -> str:
    """A file that only one of two runs had cause to open is no difference."""
    return ", ".join(sorted(name for name in old.keys() & new.keys() if old[name] != new[name]))


def _filled(ours: Any, theirs: Any) -> Any:
    if isinstance(ours, dict) and isinstance(theirs, dict):
        return ours | {name: _filled(ours.get(name), each) for name, each in theirs.items()}
    return theirs if ours is None else ours


def _changes(prefix: str, old: Mapping[str, Any], new: Mapping[str, Any]) -> Iterator[str]:
    for field in {**old, **new}:
        before, after = old.get(field), new.get(field)
        name = prefix + _PLAIN_NAMES.get(field, field)
        if prefix.endswith(f"{field} "):  # not "writer model model"
            name = prefix.rstrip()
        if isinstance(before, dict) and isinstance(after, dict):
            if before and after:  # a run that never needed the model did not look it up
                yield from _changes(f"{name} ", before, after)
        elif before != after:
            was, now = ("not set" if value is None else value for value in (before, after))
            yield f"{name} ({was} → {now})"
