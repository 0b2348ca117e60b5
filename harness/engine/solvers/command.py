"""A `cmd:` agent's program, started for each turn with a home and a memory folder of its own."""

import os
import time
from collections.abc import Sequence
from functools import partial
from itertools import chain

from harness.agents.command import RESERVED
from harness.core.episode import Episode, Usage
from harness.core.errors import AdapterError, EpisodeError, ModelError
from harness.core.scenario import Query
from harness.core.secrets import hide_known_secrets, keys_among, redact
from harness.core.text import fold
from harness.engine.lacking import require_nothing_missed
from harness.engine.session import Session
from harness.engine.solvers.acting import Acting, Replies, Trial, out_of_time
from harness.engine.solvers.events import Events
from harness.engine.solvers.lasting import OnDisk
from harness.engine.solvers.memory_folder import MemoryFolder
from harness.grading.markers import Holds
from harness.models.gateway import round_proxies
from harness.processes import (
    DEFAULT_TIMEOUT_SECONDS,
    Ended,
    base_environment,
    excerpt,
    run_command,
    shell,
)
from harness.processes.command_line import PROMPT_VARIABLE

# cat, grep and ls exit 1 or 2 when they find no file.
_NO_MEMORY_HINT = ' (it had no memories; if that is no fault, end the line with "|| true")'


class Command(Acting):
    @staticmethod
    def replies(session: Session, trial: Trial, turns: Sequence[Query]) -> Replies:
        options, private = session.agent.options, session.env.scratch
        if taken := sorted(RESERVED.intersection(trial.variables)):
            raise EpisodeError(f"an arm cannot set {taken[0]}: each episode has its own")
        given = {name: os.environ.get(name, "") for name in options["pass_env"]} | trial.variables
        backend, setbacks = session.runtime.backend, session.runtime.backend.setbacks
        if at_gateway := session.runtime.options.gateway:
            given |= session.env.gateway.variables | round_proxies(given)
        # Not `redact`: an answer may rightly hold something that only looks like a key.
        hide = partial(hide_known_secrets, keys=keys_among(given))
        history = session.call("dump")
        # A home folder is one person's.
        memories = [memory for memory in history if memory.open_to(turns[0].user)]
        base = base_environment(private) | given
        folder = MemoryFolder(
            history, memories, private, trial, options["memory_at"], options["memory_limit"]
        )
        base |= {"HARNESS_MEMORY_DIR": str(folder.path)}
        base |= {"HARNESS_MAX_STEPS": str(trial.max_steps)} if trial.max_steps else {}
        base |= {"HARNESS_PHASE": trial.phase} if trial.phase else {}
        script, events = options["line"].script, Events(trial, folder.ids, hide)
        timeout = trial.timeout or DEFAULT_TIMEOUT_SECONDS
        deadline = time.monotonic() + timeout
        try:
            for number, query in enumerate(turns, 1):
                (log := private / f"events-{number}.jsonl").touch()
                variables = base | {"HARNESS_TRAJECTORY": str(log)}
                variables |= {PROMPT_VARIABLE: query.text} if PROMPT_VARIABLE in script else {}
                variables |= {"HARNESS_TIME": query.time.isoformat()} if query.time else {}
                variables |= {"HARNESS_USER": query.user} if query.user else {}
                ended = run_command(
                    [shell(), "-c", script],
                    trial.workdir,
                    variables,
                    timeout=deadline - time.monotonic(),
                    stopping=trial.stopping,
                    given="" if PROMPT_VARIABLE in variables else query.text,
                    watch=partial(events.follow, log),
                )
                events.finish(log)
                require_nothing_missed("the command", ended.errors)
                output = hide(ended.output).strip()
                if ended.status is None:
                    if output:
                        trial.said(output)
                    if at_gateway and backend.setbacks > setbacks:
                        raise ModelError(f"its {timeout:g} s ran out while the service was failing")
                    raise out_of_time(timeout)
                if ended.status:
                    raise _failure(ended, hide(ended.errors).strip() or output, bool(memories))
                yield output
        finally:
            folder.withdraw()

    def _answer(self, session: Session, trial: Trial, episode: Episode) -> None:
        try:
            super()._answer(session, trial, episode)
        finally:
            if not episode.answer_usage.calls:  # it may have a model of its own
                episode.answer_usage = Usage(calls=1, unmetered=1)

    def _holds(self, session: Session, markers: Sequence[str]) -> Holds:
        if not isinstance(self.lasting, OnDisk) or self.lasting.gets_transcript:
            return {}  # the harness itself writes each memory, whole
        given = [memory.file.content for memory in session.history if memory.file]
        texts = (path.read_bytes().decode(errors="replace") for path in self.lasting.files())
        held = {it for text in chain(given, texts) for it in markers if fold(it) in fold(text)}
        return {marker: marker in held for marker in markers}


def _failure(ended: Ended, said: str, had_memories: bool) -> EpisodeError:
    reason = f"the command {ended.how}" + (f": {excerpt(redact(said))}" if said else "")
    if ended.status in (1, 2) and not had_memories:  # the empty folder is our doing
        return EpisodeError(reason + _NO_MEMORY_HINT)
    return AdapterError(reason)
