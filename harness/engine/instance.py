"""One adapter instance, as the engine talks to it."""

import inspect
import shutil
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from harness.agents.env import Env
from harness.agents.loading import Agent
from harness.engine.blinding import Blinding, Recalled
from harness.engine.guard import Guard, Hung
from harness.errors import AdapterError, EpisodeError, InputError, LimitReached, RunStopped
from harness.memory import Memory, Query
from harness.runs.records import Hit, Write
from harness.secrets import hide_known_secrets
from harness.specs import describe
from harness.timeline import by_session

if TYPE_CHECKING:
    from harness.engine.trial import Trial

T = TypeVar("T")

_SECONDS_TO_WIND_UP = 5
_LONGEST_ACT_SECONDS = 3600


class Instance:
    """Builds the adapter on first use. Whatever it does wrong comes out as an `EpisodeError`."""

    def __init__(
        self,
        agent: Agent,
        env: Env,
        salt: str = "",
        timeout: float = 300,
        stopping: threading.Event | None = None,
    ) -> None:
        self.env = env
        self.blinding = Blinding(salt, keep_files=agent.reads_files)
        self._agent = agent
        self._built: Any = None
        self._guard = Guard(timeout, partial(_waits_for_us, env), stopping or threading.Event())

    def remember(self, memories: Sequence[Memory]) -> list[Write]:
        """Write a session at a time, and return once all of it is searchable."""
        adapter, writes = self._adapter(), []
        for session in by_session(memories):
            hidden = [self.blinding.hide(memory) for memory in session]
            self._do("remember()", partial(adapter.remember, hidden))
            chars = sum(len(memory.text) for memory in session)
            writes.append(Write(ids=[memory.id for memory in session], chars=chars))
        if hasattr(adapter, "flush"):
            self._do("flush()", adapter.flush)
        return writes

    def recall(self, query: Query) -> Recalled:
        adapter = self._adapter()
        return self._list("recall()", lambda: adapter.recall(query), self.env.k)

    def dump(self) -> list[Hit] | None:
        """All that the adapter keeps, or None if it does not tell."""
        return self.recall_all().hits if hasattr(self._agent.cls, "dump") else None

    def recall_all(self) -> Recalled:
        return self._list("dump()", getattr(self._adapter(), "dump", list), None)

    def act(self, query: Query, trial: "Trial") -> str:
        adapter = self._adapter()
        timeout = (trial.timeout or _LONGEST_ACT_SECONDS) + _SECONDS_TO_WIND_UP
        if not (trial.timeout or self._agent.built_in):
            timeout = self._guard.timeout
        try:
            answer = self._call("act()", lambda: adapter.act(query, trial), timeout)
        except Hung:
            if trial.timeout is None:
                raise
            raise LimitReached(f"timed out after {trial.timeout:g} s") from None
        if not isinstance(answer, str):
            raise AdapterError(f"act() returned {type(answer).__name__}, not text")
        # Half a surrogate pair cannot be logged.
        return hide_known_secrets(answer.encode(errors="replace").decode())

    def close(self) -> None:
        # By now the results stand, and a failure to clean up does not change them.
        with suppress(EpisodeError, RunStopped):
            if hasattr(self._built, "close"):
                self._guard.call("close()", self._built.close)
        self._guard.close()
        with suppress(EpisodeError):
            self.env.stores.close()
        shutil.rmtree(self.env.scratch, ignore_errors=True)

    def __enter__(self) -> "Instance":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _adapter(self) -> Any:
        if self._built is None:
            self._built = self._call("__init__()", lambda: self._agent.build(self.env))
        return self._built

    def _do(self, name: str, action: Callable[[], object]) -> None:
        result = self._call(name, action)
        if inspect.isgenerator(result) or inspect.isasyncgen(result):
            raise EpisodeError(f"{name} is a generator, so its body never ran. Remove its yield")

    def _list(self, name: str, action: Callable[[], object], most: int | None) -> Recalled:
        # Read under guard, because a generator runs the adapter's code as it is read.
        return self._call(name, lambda: self.blinding.reveal(self._guard.settle(action()), most))

    def _call(self, name: str, action: Callable[[], T], timeout: float | None = None) -> T:
        model = self.env.model
        try:
            return self._guard.call(name, action, timeout)
        finally:
            # An adapter that swallowed a failed model call, even between two of its own calls,
            # has lost something that it should have kept.
            fault, model.fault = model.fault, None
            if isinstance(fault, EpisodeError | RunStopped | InputError):
                raise fault
            if fault:
                raise AdapterError(f"in {name}, env.model raised {describe(fault)}")


def _waits_for_us(env: Env) -> bool:
    # Not a method: the guard would then keep its instance, and a whole history, alive in a cycle.
    return env.model.waiting > 0 or env.embedder.busy
