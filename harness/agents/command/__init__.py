"""`cmd:` agents: the command line, the memory folder that it reads and the events that it logs."""

import os
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from harness.agents.command.events import Events
from harness.agents.command.line import PROMPT_VARIABLE, CommandLine
from harness.agents.command.memory_folder import MemoryFolder, checked_place
from harness.agents.env import Env
from harness.errors import AdapterError, EpisodeError, InputError, LimitReached
from harness.memory import Memory, Query
from harness.models.backend import Backend
from harness.processes import (
    DEFAULT_TIMEOUT_SECONDS,
    HOME_FOLDERS,
    base_environment,
    excerpt,
    run_command,
    shell,
    syntax_error,
)
from harness.secrets import hide_known_secrets, keys_among, redact

if TYPE_CHECKING:
    from harness.engine.trial import Trial

_RESERVED = {*HOME_FOLDERS, "HARNESS_MEMORY_DIR", "HARNESS_TRAJECTORY", PROMPT_VARIABLE}
# cat, grep and ls exit 1 or 2 when they find no file.
_NO_MEMORY_HINT = ' (it had no memories; if that is no fault, end the line with "|| true")'


class Command:
    """A program of the user's, started for each turn with a home and a memory folder of its own."""

    reads_files = True
    uses_embedder = False

    def __init__(
        self,
        env: Env,
        command: str,
        pass_env: Sequence[str] = (),
        memory_at: str | None = None,
        memory_limit: int | None = None,
    ) -> None:
        self._scratch = env.scratch
        self._script = CommandLine.parse(command).script
        self._passed = {name: os.environ[name] for name in pass_env if name in os.environ}
        self._memory_at = memory_at
        self._memory_limit = memory_limit
        self._memories: list[Memory] = []
        self._folder: MemoryFolder | None = None  # these three wait for the first turn's trial
        self._variables: dict[str, str] = {}
        self._keys: list[str] = []
        self._turns = 0
        self._seconds_used = 0.0

    @classmethod
    def source_files(cls, command: str) -> list[Path]:
        return CommandLine.parse(command).files

    @classmethod
    def preflight(
        cls,
        backend: Backend,
        command: str,
        pass_env: Sequence[str] = (),
        memory_at: str | None = None,
        **_: object,
    ) -> None:
        if not command.strip():
            raise InputError("write the command line after cmd:, as in 'cmd:python agent.py'")
        line, label = CommandLine.parse(command), redact(f"cmd:{command}")
        if mistake := syntax_error(line.script):
            raise InputError(f"{label}: a shell cannot read this: {redact(mistake)}")
        if program := line.missing_program:
            cause = "is not executable" if Path(program).exists() else "was not found"
            raise InputError(f"{label}: the program {redact(program)} {cause}")
        for name in pass_env:
            _check_variable(name)
        if memory_at is not None:
            checked_place(memory_at)

    def remember(self, memories: list[Memory]) -> None:
        self._memories += memories

    def act(self, query: Query, trial: "Trial") -> str:
        if self._folder is None:
            self._begin(trial)
        self._turns += 1
        log = self._scratch / f"events-{self._turns}.jsonl"
        log.touch()
        variables = self._variables | {"HARNESS_TRAJECTORY": str(log)}
        if PROMPT_VARIABLE in self._script:
            variables[PROMPT_VARIABLE] = query.text
        if query.time:
            variables["HARNESS_TIME"] = query.time.isoformat()
        timeout, started = trial.timeout or DEFAULT_TIMEOUT_SECONDS, time.monotonic()
        ended = run_command(
            [shell(), "-c", self._script],
            trial.workdir,
            variables,
            timeout=timeout - self._seconds_used,
            stopping=trial.stopping,
            given="" if PROMPT_VARIABLE in variables else query.text,
            watch=lambda: self._events.follow(log),
        )
        self._seconds_used += time.monotonic() - started
        self._events.finish(log)
        output = self._hide(ended.output).strip()
        if ended.status is None:
            if output:
                trial.said(output)
            raise LimitReached(f"timed out after {timeout:g} s")
        if ended.status:
            said = excerpt(redact(self._hide(ended.errors).strip() or output))
            reason = f"the command {ended.how}" + (f": {said}" if said else "")
            if ended.status in (1, 2) and not self._memories:  # the empty folder is our doing
                raise EpisodeError(reason + _NO_MEMORY_HINT)
            raise AdapterError(reason)
        return output

    def dump(self) -> list[Memory]:
        placed = self._folder.placed if self._folder else self._memories
        return [replace(m, text=m.file.content) if m.file else m for m in placed]

    def close(self) -> None:
        if self._folder:
            self._folder.withdraw()

    def _begin(self, trial: "Trial") -> None:
        if taken := sorted(_RESERVED.intersection(trial.variables)):
            raise AdapterError(f"an arm cannot set {taken[0]}: each episode has its own")
        variables = base_environment(self._scratch) | self._passed | trial.variables
        try:
            folder = MemoryFolder(
                self._memories, self._scratch, trial.workdir, self._memory_at, self._memory_limit
            )
        except OSError as error:
            raise EpisodeError(f"cannot write the memory folder: {error}") from None
        self._folder = folder
        trial.memory_file_bytes = folder.file_bytes
        trial.memories_left_out = len(self._memories) - len(folder.placed)
        self._variables = variables | {"HARNESS_MEMORY_DIR": str(folder.path)}
        if trial.max_steps:
            self._variables["HARNESS_MAX_STEPS"] = str(trial.max_steps)
        self._keys = keys_among(self._passed | trial.variables)
        self._events = Events(trial, folder, self._hide)

    def _hide(self, text: str) -> str:
        # Not `redact`: an answer may rightly hold something that only looks like a key.
        return hide_known_secrets(text, self._keys)


def _check_variable(name: str) -> None:
    name, equals, _ = name.partition("=")
    if equals:
        raise InputError(f"--pass-env takes a name alone. Export {name}, then pass it by name")
    if name in _RESERVED:
        raise InputError(f"--pass-env {name}: each episode has its own, or arms would share state")
    if name not in os.environ:
        raise InputError(f"--pass-env {redact(name)}: no such variable is set")
