"""What a run was, in enough detail to refuse mixing it with another."""

import platform
from collections.abc import Iterator, Mapping
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version
from typing import Any, Literal
from urllib.parse import unquote

from pydantic import Field

from harness.runs.records import Record
from harness.secrets import redact

FORMAT = 1

_PACKAGES = (
    "counterfactual-memory-harness",
    "chromadb",
    "ctranslate2",
    "langchain",
    "langmem",
    "mem0ai",
    "sentence-transformers",
    "torch",
    "transformers",
)


class Settings(Record):
    """All that is held equal across agents and arms."""

    data_hash: str
    model: str | None = None  # None for imported answers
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


class AgentEntry(Record):
    spec: str  # as typed, before a sweep adds to it
    source_hash: str = ""
    acts: bool = False
    k: int | None = None
    budget: int | None = None
    seed: int | None = None  # only in a sweep of seeds
    arms: dict[str, str] = {}  # each arm run so far, with a hash of its variables
    canary: Literal["isolated", "leaked", "inconclusive"] | None = None


class SuiteInfo(Record):
    spec: str  # as typed
    name: str
    tasks: int  # in the whole suite
    selected: int  # after `limit`; each agent and arm is finished at selected × repeats episodes
    scenarios: int
    repairs: dict[str, list[str]] = {}  # places, by kind
    licence: str | None = None


class Prices(Record):
    """Money for a million tokens."""

    input: float
    output: float


class Manifest(Record):
    format: int = FORMAT
    versions: dict[str, str] = Field(default_factory=lambda: installed_versions())
    suite: SuiteInfo
    settings: Settings
    agents: dict[str, AgentEntry]
    imported: bool = False  # tasks without an answer are "not run", and the run is not unfinished
    stopped: Literal["token cap", "decided"] | None = None
    prices: Prices | None = None
    # As typed, with options such as the endpoint. None where it was no text, or held a key.
    model_spec: str | None = None
    judge_spec: str | None = None

    @property
    def samples(self) -> bool:
        """Whether `settings.sample` has any effect."""
        return any("evidence-removed" in agent.arms for agent in self.agents.values())

    def differences(self, other: "Manifest") -> list[str]:
        """Every way, beyond which agents and arms were run, in which `other` differs."""
        unused = set() if self.samples and other.samples else {"sample"}
        old, new = (each.settings.model_dump(exclude=unused) for each in (self, other))
        found = list(dict.fromkeys(_changes("", old, new)))
        for name, ours in self.agents.items():
            if theirs := other.agents.get(name):
                both = ours.arms.keys() & theirs.arms.keys()
                found += _changes(f"agent {name}: ", *(self._held(a, both) for a in (ours, theirs)))
        return found

    def _held(self, agent: AgentEntry, arms: set[str]) -> dict[str, Any]:
        held = agent.model_dump(include={"source_hash", "k", "budget"})
        hashed = "answers" if self.imported else "variables"
        return held | {f"the {hashed} of arm {arm}": agent.arms[arm] for arm in sorted(arms)}


def as_typed(spec: object) -> str | None:
    """A model's or judge's spec, if it can be written down and used again."""
    return spec if isinstance(spec, str) and redact(unquote(spec)) == unquote(spec) else None


def installed_versions() -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for package in _PACKAGES:
        with suppress(PackageNotFoundError):
            versions[package] = version(package)
    return versions


_PLAIN_NAMES = {
    "data_hash": "the suite's data",
    "source_hash": "the adapter's source",
    "prompt_hash": "the reader's prompt",
    "model_identity": "model",
    "judge_identity": "judge",
    "embedder_identity": "embedder",
}


def _changes(prefix: str, old: Mapping[str, Any], new: Mapping[str, Any]) -> Iterator[str]:
    for field in {**old, **new}:
        before, after = old.get(field), new.get(field)
        name = field if prefix == f"{field} " else prefix + _PLAIN_NAMES.get(field, field)
        if isinstance(before, dict) and isinstance(after, dict):
            if before and after:  # a run that never needed the model did not look it up
                yield from _changes(f"{name} ", before, after)
        elif before != after:
            yield f"{name} ({before} → {after})"
