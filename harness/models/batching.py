"""How single calls from many threads become batches for a local model."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Generic

from harness.core.errors import ModelError, RunStopped
from harness.models.inference import Engine, Job, Result

_ALWAYS_ALIKE = 8  # a difference in tokens that never parts two jobs


class Batcher(Generic[Job, Result]):
    """Takes all that waits, sorts it by length, and delivers it a batch at a time.

    There is no timer: a lone job starts at once, and jobs pile up while the model is busy.
    """

    def __init__(self, name: str, load: Callable[[], Engine[Job, Result]]) -> None:
        self._name = name
        self._load = load
        self._engine: Engine[Job, Result] | None = None
        self._fault: str | None = None
        self._batch_tokens = 0
        self._waiting: list[tuple[Job, Future[Result]]] = []
        self._sorted: deque[tuple[Job, Future[Result]]] = deque()
        self._busy_lanes = 0
        self._lock = threading.RLock()
        self._threads = ThreadPoolExecutor(256, "local-model")  # started only as lanes need them

    def submit(self, jobs: Iterable[Job]) -> list[Future[Result]]:
        entries = [(job, Future[Result]()) for job in jobs]
        with self._lock:
            self._waiting += entries
            self._open_a_lane()
        return [future for _, future in entries]

    def cancel(self) -> None:
        """Drop what waits. Batches under way still finish."""
        for _, future in self._take_all():
            future.cancel()

    def _open_a_lane(self) -> None:
        lanes = self._engine.lanes if self._engine else 1
        if self._busy_lanes < lanes and (self._waiting or self._sorted):
            try:
                self._threads.submit(self._work)
                self._busy_lanes += 1
            except RuntimeError:  # Python is exiting, and waits for the threads that wait here
                self.cancel()

    def _work(self) -> None:
        try:
            engine = self._loaded()
            if batch := self._next_batch(engine.spread):
                self._run(engine, batch)
        except RunStopped as error:
            for _, future in self._take_all():
                if future.set_running_or_notify_cancel():
                    future.set_exception(error)
        finally:
            with self._lock:
                self._busy_lanes -= 1
                self._open_a_lane()

    def _loaded(self) -> Engine[Job, Result]:
        if self._engine is None and self._fault is None:
            try:
                engine = self._load()
                self._batch_tokens, self._engine = engine.batch_tokens, engine
            except Exception as error:
                self._fault = str(error) or type(error).__name__
        if self._engine is None:
            raise RunStopped(f"cannot load {self._name}: {self._fault}")
        return self._engine

    def _next_batch(self, spread: float) -> list[tuple[Job, Future[Result]]]:
        batch: list[tuple[Job, Future[Result]]] = []

        def has_room(job: Job) -> bool:
            longest = batch[0][0].tokens
            alike = longest <= job.tokens * spread + _ALWAYS_ALIKE
            return alike and longest * (len(batch) + 1) <= self._batch_tokens

        with self._lock:
            if not self._sorted:
                self._sorted.extend(sorted(self._waiting, key=lambda entry: -entry[0].tokens))
                self._waiting = []
            while self._sorted and (not batch or has_room(self._sorted[0][0])):
                job, future = self._sorted.popleft()
                if future.set_running_or_notify_cancel():
                    batch.append((job, future))
            self._open_a_lane()
        return batch

    def _run(self, engine: Engine[Job, Result], batch: list[tuple[Job, Future[Result]]]) -> None:
        results = self._attempt(engine, [job for job, _ in batch])
        if not isinstance(results, ModelError):
            for (_, future), result in zip(batch, results, strict=True):
                future.set_result(result)
        elif len(batch) == 1:
            batch[0][1].set_exception(results)
        else:
            self._run(engine, batch[: len(batch) // 2])
            self._run(engine, batch[len(batch) // 2 :])

    def _attempt(
        self, engine: Engine[Job, Result], jobs: list[Job]
    ) -> Sequence[Result] | ModelError:
        # Returned, not raised: a live traceback would hold the failed batch's memory in the retry.
        try:
            return engine.run(jobs)
        except Exception as error:
            if _is_out_of_memory(error) and len(jobs) > 1:
                self._batch_tokens = min(self._batch_tokens, jobs[0].tokens * len(jobs) // 2)
            return ModelError(f"{self._name} failed: {type(error).__name__}: {error}")

    def _take_all(self) -> list[tuple[Job, Future[Result]]]:
        with self._lock:
            entries = [*self._sorted, *self._waiting]
            self._sorted, self._waiting = deque(), []
        return entries


def _is_out_of_memory(error: Exception) -> bool:
    signs = ("out of memory", "allocate memory", "bad_alloc")
    return isinstance(error, MemoryError) or any(sign in str(error).lower() for sign in signs)
