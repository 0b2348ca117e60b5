"""A class that looks like an adapter, and whose instances each run the real one in a process."""

import inspect
import operator
import os
import shutil
import sys
import tempfile
from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial, partialmethod, reduce
from pathlib import Path
from typing import Any, Literal

from harness.agents.contract import Env, Lost
from harness.agents.remote.environments import installed_python
from harness.agents.remote.inspection import OPTION_TYPES
from harness.agents.remote.worker import Program, Worker
from harness.core.console import say
from harness.core.errors import EpisodeError, InputError, RunStopped
from harness.plugins.scopes import working_folder
from harness.plugins.sources import Sources


class Remote:
    """`remote_class` adds the methods and traits that the real adapter has."""

    program: Program
    sources: Sources

    def __init__(self, env: Env, **options: object) -> None:
        if edited := self.sources.edited_code():  # each process reads it anew
            raise RunStopped(
                f"{edited} was changed during the run. Change it back, or start afresh"
            )
        self._worker = Worker(self.program, env.scratch, env.until_closed, env.until_run_ends)
        at_hand = {
            name: getattr(env, name) for name in ("k", "seed", "namespace", "model", "embedder")
        }
        at_hand["scratch"] = self._worker.scratch
        self._worker.ask("importing it", "load", self.program.source, self.program.name)
        if not self.program.forks:
            self._worker.ask("before_fork()", "prepare", env.scratch.absolute() / "prepared")
        self._worker.ask("__init__()", "build", env, at_hand, options)

    def close(self) -> None:
        self._worker.ask("close()", "close")

    def _call(self, method: str, *arguments: object) -> Any:
        try:
            result, self.spent = self._worker.ask(f"{method}()", "call", method, arguments)
        except Lost:
            raise
        except Exception:  # it may have changed what it keeps before it failed
            self.spent = self._worker.ask(f"{method}()", "is_spent")
            raise
        return result


def program_for(
    agent: str, source: str, name: str, python: str | None, variables: Mapping[str, str]
) -> Program:
    """`python` is an interpreter or its environment's folder. None is `harness install`'s."""
    found = _interpreter(python) if python is not None else installed_python(agent)
    if source.startswith("harness."):
        return Program(python=found, source=source, variables=variables)
    folder = working_folder()
    source = str((folder / source).resolve()) if source.endswith(".py") else source
    return Program(python=found, source=source, name=name, folder=folder, variables=variables)


def remote_class(program: Program, given: Collection[str], timeout: float) -> type[Remote]:
    """`given` names the options that were typed."""
    with _briefly(program, timeout) as ask:
        seen = ask("importing it", "describe")
    sources = Sources.of_elsewhere(seen["file"], seen["folders"], seen["versions"])
    for name in sorted(sources.variables.intersection(os.environ).difference(seen["variables"])):
        say(f"{seen['name']} reads {name}, which it gets only with --pass-env {name}.")
    members = seen["traits"] | {
        "program": replace(program, forks=seen["forks"]),
        "sources": sources,
        "__module__": program.source,
        "__signature__": inspect.Signature([_parameter(given, *p) for p in seen["parameters"]]),
    }
    for method in seen["methods"]:
        if method in ("about", "preflight"):
            members[method] = staticmethod(partial(_ask_class, program, timeout, method))
        elif method != "close":
            members[method] = partialmethod(Remote._call, method)
    return type(seen["name"], (Remote,), members)


def _interpreter(typed: str) -> Path:
    """Links are not followed, since a virtual environment's Python is one."""
    path = working_folder() / os.path.expanduser(typed)  # noqa: PTH111 (pathlib raises on ~nobody)
    found = shutil.which(path / "bin" / "python") or shutil.which(path) or shutil.which(typed)
    if not (typed and found):
        raise InputError(f"python={typed}: no such interpreter. Name one, as in {sys.executable}")
    return Path(found).absolute()


@contextmanager
def _briefly(program: Program, timeout: float) -> Iterator[Any]:
    """A process for questions about the class. What goes wrong here is bad input."""
    with tempfile.TemporaryDirectory(prefix="harness-") as private, ExitStack() as stack:
        where = f"{program.source} in {program.python}"
        try:
            ask = partial(Worker(program, Path(private), stack, stack).ask, timeout=timeout)
            ask("importing it", "load", program.source, program.name)
            yield ask
        except TimeoutError:
            raise InputError(f"{where}: no answer within {timeout:g} s (see --timeout)") from None
        except EpisodeError as error:
            raise InputError(f"{where}: {error}") from None


def _ask_class(
    program: Program, timeout: float, method: str, /, *arguments: object, **options: object
) -> Any:
    with _briefly(program, timeout) as ask:
        return ask(f"{method}()", "ask_class", method, arguments, options)


def _parameter(
    given: Collection[str], name: str, kind: Any, required: bool, types: list[Any]
) -> inspect.Parameter:
    if name in given and not types:
        offered = ", ".join(OPTION_TYPES)
        raise InputError(
            f"option {name}: in another interpreter its type must be {offered} or Literal"
        )
    choices = [OPTION_TYPES[each] if isinstance(each, str) else Literal[*each] for each in types]
    return inspect.Parameter(
        name,
        kind,
        default=inspect.Parameter.empty if required else None,
        annotation=reduce(operator.or_, choices or [str]),
    )
