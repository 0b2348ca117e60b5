"""Calling code that may raise, exit or never return."""

import asyncio
import inspect
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from queue import SimpleQueue
from typing import Any, TypeVar

from harness.errors import AdapterError, EpisodeError, LimitReached, RunStopped, ServiceError
from harness.specs import describe

T = TypeVar("T")

_TICK_SECONDS = 0.1


class Guard:
    """Runs one adapter's calls in order, on a thread of their own that is abandoned if it hangs.

    The time limit does not run while `excused()`, when the adapter is waiting for the harness.
    """

    def __init__(self, timeout: float, excused: Callable[[], bool], stopping: threading.Event):
        self.timeout = timeout
        self._excused = excused
        self._stopping = stopping
        self._stuck: Exception | None = None
        self._queue: SimpleQueue[tuple[str, Callable[[], Any], Future[Any]] | None] = SimpleQueue()
        self._loop = asyncio.Runner()
        threading.Thread(target=self._serve, name="adapter", daemon=True).start()

    def call(self, name: str, action: Callable[[], T], timeout: float | None = None) -> T:
        if self._stuck:
            raise self._stuck
        future: Future[T] = Future()
        self._queue.put((name, action, future))
        timeout, waited, grace = timeout or self.timeout, 0.0, 2.0
        while not wait([future], _TICK_SECONDS).done:
            waited += 0 if self._excused() else _TICK_SECONDS
            grace -= _TICK_SECONDS if self._stopping.is_set() else 0
            if grace <= 0:
                self._stuck = RunStopped("the run was stopped")
            elif waited >= timeout:
                self._stuck = Hung(f"{name} did not return within {timeout:g} s (see --timeout)")
            if self._stuck:
                raise self._stuck
        return future.result()

    def settle(self, result: Any) -> Any:
        """The result itself, awaited if an `async def` gave it. For use inside an action."""
        return self._loop.run(result) if inspect.iscoroutine(result) else result

    def close(self) -> None:
        self._stuck = AdapterError("the adapter was closed")
        self._queue.put(None)

    def _serve(self) -> None:
        while work := self._queue.get():
            name, action, future = work
            try:
                future.set_result(self.settle(action()))
            except (EpisodeError, LimitReached, RunStopped) as error:
                future.set_exception(error)
            except BaseException as error:
                fault = ServiceError if _comes_from_outside(error) else AdapterError
                future.set_exception(fault(f"{name} raised {describe(error)}"))
        self._loop.close()


class Hung(AdapterError):
    """An adapter's call outlasted its time limit."""


def _comes_from_outside(error: BaseException | None) -> bool:
    """Whether the machine, the network or a server's reply is behind an exception."""
    causes: list[BaseException] = []
    while error and error not in causes:
        causes.append(error)
        error = error.__cause__ or error.__context__
    return any(
        isinstance(cause, OSError | MemoryError)
        or hasattr(cause, "response")
        or hasattr(cause, "status_code")
        for cause in causes
    )
