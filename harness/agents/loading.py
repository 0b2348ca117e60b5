"""From what a user types to a class that can be built for each history."""

import inspect
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from harness.agents import BUILT_IN
from harness.agents.env import Env
from harness.digest import digest
from harness.errors import InputError
from harness.models.backend import Backend
from harness.secrets import redact
from harness.sources import Sources
from harness.specs import describe, find_plugin, import_object, split_options, typed_options

AgentSpec = str | type

_IN_A_FILE = re.compile(r".+\.py:\w+")
_IN_A_MODULE = re.compile(r"[\w.]+:[A-Za-z_]\w*")


@dataclass(frozen=True)
class Agent:
    label: str
    cls: Any
    sources: Sources
    options: dict[str, Any] = field(default_factory=dict)
    k: int | None = None  # `k` and `budget` are the harness's to enforce, not the adapter's
    budget: int | None = None

    def build(self, env: Env) -> Any:
        return self.cls(env, **self.options)

    def preflight(self, backend: Backend) -> None:
        if hasattr(self.cls, "preflight"):
            try:
                self.cls.preflight(backend, **self.options)
            except SystemExit as error:
                raise InputError(f"{self.label}: preflight() raised {describe(error)}") from None

    @property
    def acts(self) -> bool:
        return hasattr(self.cls, "act")

    @property
    def is_command(self) -> bool:
        return self.label.startswith("cmd:")

    @property
    def incremental(self) -> bool:
        return getattr(self.cls, "incremental", True)

    @property
    def keeps_nothing(self) -> bool:
        return getattr(self.cls, "keeps_nothing", False)

    @property
    def reads_files(self) -> bool:
        return getattr(self.cls, "reads_files", False)

    @property
    def built_in(self) -> bool:
        return bool(self.cls.__module__.startswith("harness."))

    @property
    def uses_embedder(self) -> bool | None:
        """None if unknown."""
        return getattr(self.cls, "uses_embedder", self.built_in or None)

    @property
    def model_passes(self) -> float | None:
        """About how often the history goes through the model when written. None if unknown."""
        return getattr(self.cls, "model_passes", 0 if self.built_in else None)


def load_agent(
    spec: AgentSpec,
    pass_env: Sequence[str] = (),
    memory_at: str | None = None,
    memory_limit: int | None = None,
) -> Agent:
    """All but `spec` apply to `cmd:` agents."""
    if not isinstance(spec, str):
        return _checked(Agent(_class(spec, repr(spec)).__name__, spec, Sources.of_object(spec)))
    if spec.startswith("cmd:"):
        return _command(spec, pass_env, memory_at, memory_limit)
    label = redact(spec)
    name, options = split_options(spec)
    k, budget = (_count(label, options, option) for option in ("k", "budget"))
    cls = _class(find_plugin("agent", name, BUILT_IN, "remember"), label)
    # An option such as `store=file.py:factory` is part of the adapter's source.
    named = [
        import_object(value)
        for option, value in options.items()
        if _IN_A_FILE.fullmatch(value) or (option == "store" and _IN_A_MODULE.fullmatch(value))
    ]
    sources = Sources.of_files(cls, *named)
    for option, value in options.items():
        if "://" in value:  # the label hides what looks like a key, which may be a tenant's name
            sources.digests[f"option {option}"] = digest(ascii(value.rpartition("@")[2]))
    return _checked(Agent(label, cls, sources, typed_options(cls, options), k, budget))


def _command(
    spec: str, pass_env: Sequence[str], memory_at: str | None, memory_limit: int | None
) -> Agent:
    from harness.agents.command import Command

    line = spec.removeprefix("cmd:")
    sources = Sources.of_command(line, Command.source_files(line))
    for name in pass_env:
        # Keys are hidden first, so that a new key continues a run.
        sources.digests[f"variable {name}"] = digest(ascii(redact(os.environ.get(name, ""))))
    options: dict[str, Any] = {"command": line, "pass_env": tuple(pass_env), "memory_at": memory_at}
    if memory_limit is not None:
        options["memory_limit"] = memory_limit
    return Agent(redact(spec), Command, sources, options)


def _count(label: str, options: dict[str, str], name: str) -> int | None:
    if (value := options.pop(name, None)) is None:
        return None
    if not (value.isdecimal() and len(value) < 10 and int(value)):
        raise InputError(f"{label}: {name} must be a whole number above zero, not {value!r}")
    return int(value)


def _class(found: object, label: str) -> type:
    if not isinstance(found, type):
        raise InputError(f"{label} is not a class. Each history needs a fresh instance of an agent")
    return found


def _checked(agent: Agent) -> Agent:
    for method in ("remember", "act" if agent.acts else "recall"):
        if not callable(getattr(agent.cls, method, None)):
            raise InputError(f"{agent.label} is not an adapter: it has no {method}() method")
    try:
        inspect.signature(agent.cls).bind("env", **agent.options)
    except TypeError as error:
        raise InputError(
            f"{agent.label} cannot be built as {agent.cls.__name__}(env, **options): {error}"
        ) from None
    return agent
