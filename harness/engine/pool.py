"""The threads of a run. A few long histories must still keep many model calls in flight."""

import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager
from itertools import islice
from typing import TypeVar

from harness.agents import Agent
from harness.core.console import say
from harness.core.errors import CapReached
from harness.engine.runtime import Runtime

T = TypeVar("T")
R = TypeVar("R")

_HELD_AT_ONCE = 1024
_MOST_HISTORIES_AT_ONCE = 32
_ACTING_AT_ONCE = 4


def histories_at_once(runtime: Runtime) -> int:
    return min(runtime.backend.workers, _MOST_HISTORIES_AT_ONCE)


def acting_at_once(runtime: Runtime, agents: Iterable[Agent] = ()) -> int:
    if any(_only_waits(agent, runtime) for agent in agents):
        return runtime.backend.workers
    return runtime.options.workers or _ACTING_AT_ONCE


def _only_waits(agent: Agent, runtime: Runtime) -> bool:
    """Elsewhere, more episodes at once would use up each other's time limits, or the memory."""
    return agent.solver == "tool-loop" and not agent.own_process and runtime.backend.serves_many


class Halt:
    """The first reason to stop. At the token cap, the pairs that were let in still finish."""

    def __init__(self, stop_at_once: Callable[[], None]) -> None:
        self.reason: BaseException | None = None
        self._stop_at_once = stop_at_once

    def note(self, error: BaseException) -> None:
        if self.reason is None or isinstance(self.reason, CapReached):
            self.reason = error
        if not isinstance(error, CapReached):
            self._stop_at_once()


class Pools(AbstractContextManager["Pools"]):
    """Leaving the block waits for all the work, and raises the first reason to stop."""

    def __init__(self, runtime: Runtime) -> None:
        self.halt = Halt(runtime.stop)
        self._runtime = runtime
        self.histories = _Pool(histories_at_once(runtime), self.halt.note)
        self.reading = _Pool(runtime.backend.workers, self.halt.note)
        self.acting = _Pool(acting_at_once(runtime), self.halt.note)

    def for_episodes(self, agent: Agent) -> "_Pool":
        is_heavy = agent.acts and not _only_waits(agent, self._runtime)
        return self.acting if is_heavy else self.reading

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        try:
            if error:
                raise error
            self._wait()
        except BaseException as stop:
            if isinstance(stop, KeyboardInterrupt):
                say("Finishing the calls in flight. The same command resumes this run.")
            self.halt.note(stop)
            self._wait()
        if self.halt.reason:
            raise self.halt.reason

    def _wait(self) -> None:
        for pool in (self.histories, self.reading, self.acting):
            pool.executor.shutdown()


class _Pool:
    """Threads with a short queue, so that memory stays flat however much work there is."""

    def __init__(self, threads: int, on_failure: Callable[[BaseException], None]) -> None:
        self.executor = ThreadPoolExecutor(threads)
        self._places = threading.Semaphore(threads + 1)
        self._on_failure = on_failure

    def submit(self, work: Callable[..., None], *arguments: object) -> Future[None]:
        self._places.acquire()
        return self.executor.submit(self._do, work, arguments)

    def _do(self, work: Callable[..., None], arguments: tuple[object, ...]) -> None:
        try:
            work(*arguments)
        except BaseException as error:
            self._on_failure(error)
        finally:
            self._places.release()


def in_order(
    runtime: Runtime, work: Callable[[T], R], items: Iterable[T], threads: int
) -> Iterator[R]:
    """Results in order. A failure or Ctrl-C does not wait for the model calls of the rest."""
    rest = iter(items)
    with ThreadPoolExecutor(threads) as pool:
        try:
            while some := list(islice(rest, _HELD_AT_ONCE)):
                yield from pool.map(work, some)
        except BaseException:
            runtime.stop()
            raise
