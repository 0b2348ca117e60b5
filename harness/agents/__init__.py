"""From what a user types to a class that can be built for each history.

A module in `systems` is the built-in agent of its name. If its class sets `own_process`, it runs in
the environment that the `.txt` file beside it pins, or in the one that `python=` names.
"""

import os
import pkgutil
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from typing import Any, Literal

from harness.agents import systems
from harness.agents.contract import METHODS, Env, Traits
from harness.core.errors import InputError
from harness.core.options import AgentSpec, Options, listed
from harness.core.secrets import redact
from harness.core.text import digest
from harness.models.backend import Backend
from harness.plugins.sources import Sources
from harness.plugins.specs import (
    describe,
    find_plugin,
    import_object,
    locate_plugin,
    require_buildable,
    split_options,
    typed_options,
)

BUILT_IN = {
    module.name.replace("_", "-"): f"{systems.__name__}.{module.name}"
    for module in pkgutil.iter_modules(systems.__path__)
}

_IN_A_FILE = re.compile(r".+\.py:\w+")
_IN_A_MODULE = re.compile(r"[\w.]+:[A-Za-z_]\w*")


@dataclass(frozen=True, kw_only=True)
class Agent(Traits):
    label: str
    cls: Any
    sources: Sources
    offers: frozenset[str]  # the methods of `Adapter` that the class has
    solver: Literal["reader", "own", "tool-loop", "command"]
    options: dict[str, Any] = field(default_factory=dict)
    pass_env: Sequence[str] = ()  # the user's variables that its process gets
    own_process: bool = False
    k: int | None = None  # `k` and `budget` are the harness's to enforce, not the adapter's
    budget: int | None = None

    @property
    def acts(self) -> bool:
        return self.solver != "reader"

    def build(self, env: Env) -> Any:
        return self.cls(env, **self.options)

    def preflight(self, backend: Backend) -> None:
        if self.solver == "tool-loop":
            from harness.models.chat import require_tools

            require_tools(backend)
        if "preflight" in self.offers:
            try:
                self.cls.preflight(backend, **self.options)
            except SystemExit as error:
                raise InputError(f"{self.label}: preflight() raised {describe(error)}") from None


def load_agent(spec: AgentSpec, run: Options | None = None) -> Agent:
    """`run` gives an agent in another process its variables, and a command its memory's place."""
    if not isinstance(spec, str):
        return _agent(_class(spec, repr(spec)).__name__, spec, Sources.of_object(spec), {})
    if spec.startswith("cmd:"):
        return _command(spec, run or Options())
    if spec.startswith("mcp:"):
        return _mcp(spec, run or Options())
    label = redact(spec)
    name, options = split_options(spec)
    more = _take_limits(label, options)
    if _runs_elsewhere(name, options):
        cls = _remote(name, options, run or Options())
        sources = cls.sources
        more |= {"own_process": True, "pass_env": sorted(cls.program.variables)}
    else:
        cls = _class(find_plugin("agent", name, BUILT_IN, "remember"), label)
        # An option such as `store=file.py:factory` is part of the adapter's source.
        named = [
            import_object(value)
            for option, value in options.items()
            if _IN_A_FILE.fullmatch(value) or (option == "store" and _IN_A_MODULE.fullmatch(value))
        ]
        sources = Sources.of_files(cls, *named)
    for option, value in options.items():
        if "://" in value:
            sources.digests[f"option {option}"] = _address_digest(value)
    return _agent(label, cls, sources, typed_options(cls, options, ["env"]), **more)


def _command(spec: str, run: Options) -> Agent:
    from harness.agents.command import MemoryFiles, checked_line

    typed, pass_env = spec.removeprefix("cmd:"), sorted(listed(run.pass_env))
    line = checked_line(typed, pass_env, run.memory_at)
    sources = Sources.of_command(typed, line.files)
    places = {"memory_at": run.memory_at, "memory_limit": run.memory_limit}
    options = {"line": line, "pass_env": pass_env} | places
    return _agent(redact(spec), MemoryFiles, sources, options, pass_env=pass_env)


def _mcp(spec: str, run: Options) -> Agent:
    from harness.agents.mcp.adapters import Direct, Driven
    from harness.agents.mcp.spec import parse_server, split_spec

    label, (place, options) = redact(spec), split_spec(spec.removeprefix("mcp:"))
    limits = _take_limits(label, options)
    server = parse_server(place, options, sorted(listed(run.pass_env)), run.timeout)
    cls = Direct if server.use.write else Driven
    sources = Sources.of_command("", server.files)
    sources.digests |= Sources.of_files(cls).digests
    sources.digests["address"] = _address_digest(server.url)
    return _agent(label, cls, sources, {"server": server}, pass_env=server.passed, **limits)


def _address_digest(url: str) -> str:
    """Without its password. A label hides all that looks like a key, as a tenant's name may."""
    return digest(ascii(url.rpartition("@")[2]))


def _runs_elsewhere(name: str, options: dict[str, str]) -> bool:
    """Told without importing a user's file, which may need the other interpreter's packages."""
    if name not in BUILT_IN:
        return "python" in options
    return getattr(find_plugin("agent", name, BUILT_IN, "remember"), "own_process", False)


def _remote(name: str, options: dict[str, str], run: Options) -> Any:
    from harness.agents.command import check_pass_env
    from harness.agents.remote.host import program_for, remote_class

    check_pass_env(pass_env := listed(run.pass_env))
    variables = {each: os.environ[each] for each in pass_env}
    source, class_name = locate_plugin("agent", name, BUILT_IN)
    program = program_for(name, source, class_name, options.pop("python", None), variables)
    return remote_class(program, options, run.timeout)


def _agent(label: str, cls: Any, sources: Sources, options: dict[str, Any], **more: Any) -> Agent:
    offers = frozenset(name for name in METHODS if callable(getattr(cls, name, None)))
    solver: Any = "own" if "act" in offers else "reader"
    if cls.__module__.startswith("harness."):  # what is unknown of a user's adapter, we know
        more |= {"uses_embedder": True, "model_passes": 0}
        solver = getattr(cls, "solver", solver)
    elif solver == "reader" and getattr(cls, "solver", None) == "tool-loop":
        solver = "tool-loop"
    more |= {t.name: getattr(cls, t.name) for t in fields(Traits) if hasattr(cls, t.name)}
    if solver == "tool-loop":  # which has no other way to the memory
        more["acts_through_recall"] = True
    recalls = solver == "reader" or more.get("acts_through_recall", False)
    for method in ["remember", *["recall"] * recalls, *["load_copy"] * ("save_copy" in offers)]:
        if method not in offers:
            raise InputError(f"{label} is not an adapter: it has no {method}() method")
    require_buildable(label, cls, options, ["env"])
    for name in more.get("pass_env", ()):
        # Keys are hidden first, so that a new key continues a run.
        sources.digests[f"variable {name}"] = digest(ascii(redact(os.environ[name])))
    return Agent(
        label=label, cls=cls, sources=sources, offers=offers, solver=solver, options=options, **more
    )


def _take_limits(label: str, options: dict[str, str]) -> dict[str, Any]:
    return {name: _take_count(label, options, name) for name in ("k", "budget")}


def _take_count(label: str, options: dict[str, str], name: str) -> int | None:
    if (value := options.pop(name, None)) is None:
        return None
    if not (value.isdecimal() and len(value) < 10 and int(value)):
        raise InputError(f"{label}: {name} must be a whole number above zero, not {value!r}")
    return int(value)


def _class(found: object, label: str) -> type:
    if not isinstance(found, type):
        raise InputError(f"{label} is not a class. Each history needs a fresh instance of an agent")
    return found
