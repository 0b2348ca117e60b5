"""Keeping faults apart from wrong answers, and the agent's own faults apart from ours."""

import asyncio
import inspect
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from queue import SimpleQueue
from typing import Any, TypeVar

from harness.agents.contract import Env
from harness.core.arms import NotApplicable
from harness.core.episode import Episode
from harness.core.errors import (
    AdapterError,
    Crashed,
    EpisodeError,
    InputError,
    LimitReached,
    RunStopped,
    ServiceError,
    Ungradable,
    comes_from_outside,
)
from harness.core.secrets import redact
from harness.core.text import encodable
from harness.plugins.specs import describe

T = TypeVar("T")

_LONGEST_REASON = 2000
_TRIES = 3
_TICK_SECONDS = 0.1


@contextmanager
def faults_of(episode: Episode) -> Iterator[None]:
    """A step of an episode. If it fails, the episode says why and has no grade."""
    started = time.perf_counter()
    try:
        yield
    except NotApplicable as why:
        episode.status, episode.reason = "skipped", str(why)
    except Ungradable as why:
        episode.grade = None
        if episode.status not in ("limit", "crashed"):  # which any later judge must fail
            episode.status, episode.reason = "ungraded", str(why)
    except (RunStopped, InputError):
        raise
    except Exception as error:
        episode.status, episode.reason, episode.grade = "error", reason_of(error), None
    finally:
        episode.seconds = round(episode.seconds + time.perf_counter() - started, 4)


def reason_of(error: Exception) -> str:
    reason = str(error) if isinstance(error, EpisodeError) else describe(error)
    return encodable(redact(reason)[:_LONGEST_REASON])


def blamed(work: Callable[[], T], control: Callable[[], object]) -> T:
    """The result of an agent's work, or `Crashed` if it fails each time that the control does not.

    The control needs the same set-up and services, but not the same memories. Leaving out a
    failure that those memories cause would flatter the agent.
    """
    for _ in range(_TRIES - 1):
        try:
            return work()
        except AdapterError as failure:
            try:
                control()
            except EpisodeError:
                raise failure from None
    try:
        return work()
    except AdapterError as failure:
        raise Crashed(str(failure)) from failure


class Hung(AdapterError):
    """An adapter's call outlasted its time limit."""


class Guard:
    """Runs one adapter's calls in order, on a thread of their own that is abandoned if it hangs."""

    def __init__(self, env: Env, timeout: float, stopping: threading.Event) -> None:
        self._env = env
        self._waits = env.model.waits
        self._timeout = timeout
        self._stopping = stopping
        self.own_ms = 0.0  # that the last call took, apart from waiting for us
        self._stuck: Exception | None = None
        self._spoiled: Exception | None = None  # for good, since a write may have been lost
        self._queue: SimpleQueue[tuple[str, Callable[[], Any], Future[Any]] | None] = SimpleQueue()
        self._loop = asyncio.Runner()
        self._thread: threading.Thread | None = None  # until the first call

    def call(self, name: str, action: Callable[[], T], timeout: float | None = None) -> T:
        if self._stuck:
            raise self._stuck
        future: Future[T] = Future()
        meanwhile = self._fault_of_model("the background") or self._env.gateway.line.take_fault()
        self._spoiled = self._spoiled or meanwhile
        if self._spoiled and name != "close()":
            raise self._spoiled.with_traceback(None)
        if self._thread is None:
            self._thread = threading.Thread(target=self._serve, name="adapter", daemon=True)
            self._thread.start()
        self._queue.put((name, action, future))
        try:
            self._wait(name, future, timeout or self._timeout)
            return future.result()
        finally:
            # An adapter that swallowed a failed call has lost something that it should have kept.
            # Behind the gateway or during a dump, that may be a write that was still under way.
            relayed = self._env.gateway.line.take_fault()
            if fault := self._fault_of_model(name) or relayed:
                swallowed = future.done() and not future.exception()
                if swallowed and (relayed or name == "dump()"):
                    self._spoiled = fault
                raise fault

    def settle(self, result: Any) -> Any:
        """The result itself, awaited if an `async def` gave it. For use inside an action."""
        return self._loop.run(result) if inspect.iscoroutine(result) else result

    def close(self) -> None:
        self._stuck = AdapterError("the adapter was closed")
        self._queue.put(None)

    def _fault_of_model(self, during: str) -> Exception | None:
        """The last failure of `env.model`, if there was one since this was last asked."""
        fault, self._env.model.fault = self._env.model.fault, None
        if fault is None or isinstance(fault, EpisodeError | RunStopped | InputError):
            return fault
        return AdapterError(f"in {during}, env.model raised {describe(fault)}")

    def _wait(self, name: str, future: Future[Any], timeout: float) -> None:
        waited, grace = 0.0, 2.0
        while not _ends_within(future, _TICK_SECONDS):
            waited += 0 if self._waits.count else _TICK_SECONDS
            grace -= _TICK_SECONDS if self._stopping.is_set() else 0
            if grace <= 0:
                self._stuck = RunStopped("the run was stopped")
            elif waited >= timeout:
                self._stuck = Hung(f"{name} did not return within {timeout:g} s (see --timeout)")
            if self._stuck:
                raise self._stuck
        self._env.gateway.line.drain(self._stopping)

    def _serve(self) -> None:
        while work := self._queue.get():
            name, action, future = work
            try:
                started = self._waits.own_clock()
                result = self.settle(action())
                self.own_ms = round((self._waits.own_clock() - started) * 1000, 3)
                future.set_result(result)
            except (EpisodeError, LimitReached, RunStopped) as error:
                future.set_exception(error)
            except BaseException as error:
                fault = ServiceError if comes_from_outside(error) else AdapterError
                future.set_exception(fault(f"{name} raised {describe(error)}"))
        self._loop.close()


def _ends_within(future: Future[Any], seconds: float) -> bool:
    with suppress(TimeoutError):
        future.exception(seconds)
    return future.done()
