"""Two pools: one ingests and recalls, a scenario to a thread, and the other answers and grades."""

import threading
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial

from harness.console import say
from harness.engine.failures import attempt
from harness.engine.job import Bundle, Step
from harness.engine.setup import Setup
from harness.errors import CapReached
from harness.runs.records import Episode

Source = Generator[Bundle, None, None]

_MOST_HISTORIES_AT_ONCE = 32
_ACTING_AT_ONCE = 4


class Scheduler:
    def __init__(self, setup: Setup, record: Callable[[Episode], None]) -> None:
        self._setup = setup
        self._record = record
        self._failure: BaseException | None = None

    def run(self, sources: Iterable[Source]) -> None:
        """Return when every episode is recorded, or raise the first reason to stop."""
        workers = self._setup.backend.workers
        acting = self._setup.options.workers or _ACTING_AT_ONCE
        recalling = _Pool(min(workers, _MOST_HISTORIES_AT_ONCE), self._fail)
        answering = {
            False: _Pool(workers, self._fail),
            True: _Pool(acting, self._fail),
        }
        pools = (recalling, *answering.values())
        try:
            for source in sources:
                if self._failure:
                    break
                recalling.submit(partial(self._drain, source, answering))
            for pool in pools:
                pool.close()
        except BaseException as error:
            if isinstance(error, KeyboardInterrupt):
                say("Finishing the calls in flight. The same command resumes this run.")
            self._fail(error)
            for pool in pools:
                pool.close()
        if self._failure:
            raise self._failure

    def _drain(self, source: Source, answering: dict[bool, "_Pool"]) -> None:
        with closing(source):
            while not self._failure and (bundle := next(source, None)) is not None:
                reserved = self._setup.admission.admit([step.tokens for step in bundle])
                for step, tokens in zip(bundle, reserved, strict=True):
                    answering[step.acts].submit(partial(self._finish, step, tokens))

    def _finish(self, step: Step, reserved: int) -> None:
        stopping = self._setup.services.stopping
        try:
            if stopping.is_set():
                return
            if step.rest:
                attempt(step.episode, step.rest)
            # An error while the run is being stopped is the stop's doing.
            if not (stopping.is_set() and step.episode.status == "error"):
                self._record(step.episode)
        finally:
            self._setup.admission.settle(step.episode, step.tokens, reserved)

    def _fail(self, error: BaseException) -> None:
        if self._failure is None or isinstance(self._failure, CapReached):
            self._failure = error
        if not isinstance(error, CapReached):  # at the cap, admitted pairs still finish
            self._setup.services.stop()


class _Pool:
    """Threads with a short queue, so that memory stays flat however much work there is."""

    def __init__(self, threads: int, on_failure: Callable[[BaseException], None]) -> None:
        self._executor = ThreadPoolExecutor(threads)
        self._places = threading.Semaphore(threads + 1)
        self._on_failure = on_failure

    def submit(self, work: Callable[[], None]) -> None:
        self._places.acquire()
        self._executor.submit(self._do, work)

    def close(self) -> None:
        self._executor.shutdown()

    def _do(self, work: Callable[[], None]) -> None:
        try:
            work()
        except BaseException as error:
            self._on_failure(error)
        finally:
            self._places.release()
