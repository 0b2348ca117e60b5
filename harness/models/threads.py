"""How callers on many threads wait: in a pool, for one shared result, and off their own clock."""

import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, InvalidStateError, wait
from contextlib import contextmanager, suppress
from queue import SimpleQueue
from typing import Any, Generic, TypeVar

from harness.core.errors import RunStopped

T = TypeVar("T")


class Waits:
    """The time that one caller waits for us, as `with` blocks. Those that overlap count once."""

    def __init__(self) -> None:
        self.count = 0  # under way
        self._since = self._seconds = 0.0
        self._lock = threading.Lock()

    def __enter__(self) -> None:
        with self._lock:
            if not self.count:
                self._since = time.perf_counter()
            self.count += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self.count -= 1
            if not self.count:
                self._seconds += time.perf_counter() - self._since

    def own_clock(self) -> float:
        """Seconds on a clock that stands still while the caller waits."""
        with self._lock:
            return (self._since if self.count else time.perf_counter()) - self._seconds


class InFlight(Generic[T]):
    """Work under way, by key, so that all who ask for the same thing wait for one result."""

    def __init__(self) -> None:
        self._futures: dict[str, Future[T]] = {}

    def join(self, key: str) -> tuple[Future[T], bool]:
        """The result to come, and whether the caller is the first, who must `finish` it."""
        ours = Future[T]()
        future = self._futures.setdefault(key, ours)
        return future, future is ours

    def finish(self, key: str, result: T) -> None:
        """Cache the result first, for those who come later."""
        self._futures.pop(key).set_result(result)

    @contextmanager
    def sharing_failure(self, *keys: str) -> Iterator[None]:
        """What is raised inside goes to all who wait for these keys."""
        try:
            yield
        except BaseException as error:
            for key in keys:
                self._futures.pop(key).set_exception(error)


class Daemons:
    """A pool of threads. Unlike an executor's, they never make Ctrl-C wait for a hung call."""

    def __init__(self, most: int) -> None:
        self._most = most
        self._started = 0
        self._queue: SimpleQueue[tuple[Callable[[], Any], Future[Any]] | None] = SimpleQueue()
        self._pending: set[Future[Any]] = set()
        self._why_closed = ""
        self._lock = threading.Lock()

    def submit(self, call: Callable[[], T]) -> Future[T]:
        future = Future[T]()
        with self._lock:
            if self._why_closed:
                raise RunStopped(self._why_closed)
            self._pending.add(future)
            self._queue.put((call, future))
            if self._started < self._most:
                self._started += 1
                threading.Thread(target=self._work, daemon=True).start()
        return future

    def close(self, why: str, seconds: float = 0) -> None:
        """Calls that have not ended in that time fail with `RunStopped`."""
        with self._lock:
            self._why_closed = why
            for _ in range(self._started):
                self._queue.put(None)
            pending = list(self._pending)
        for future in wait(pending, seconds).not_done:
            with suppress(InvalidStateError):  # it has just ended
                future.set_exception(RunStopped(why))

    def _work(self) -> None:
        while job := self._queue.get():
            call, future = job
            with suppress(InvalidStateError):  # `close` came first
                try:
                    future.set_result(call())
                except Exception as error:
                    future.set_exception(error)
            with self._lock:
                self._pending.discard(future)
