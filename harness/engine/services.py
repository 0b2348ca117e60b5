"""The models and caches that one process shares among all its episodes."""

import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import Path
from typing import TypeVar
from uuid import uuid4

from harness.agents.env import Env
from harness.cache import Cache, cache_folder
from harness.grading import JudgeSpec, load_judge
from harness.grading.judge import Judge
from harness.models import DEFAULT_EMBEDDER, DEFAULT_MODEL, ModelSpec, open_backend
from harness.models.allowance import Allowance
from harness.models.embedder import Embedder
from harness.models.model import Calls, Model
from harness.models.tracing import stop_tracing
from harness.processes import dismiss_supervisors
from harness.stores import DEFAULT_STORE, Stores

T = TypeVar("T")
R = TypeVar("R")

_HELD_AT_ONCE = 1024


class Services:
    """Nothing is loaded or written until it is first used."""

    def __init__(
        self,
        model: ModelSpec = DEFAULT_MODEL,
        embedder: str = DEFAULT_EMBEDDER,
        store: str = DEFAULT_STORE,
        workers: int | None = None,
        cache_path: Path | None = None,
        shared_cache: bool = True,
    ) -> None:
        """`cache_path` is the run folder's own cache. `shared_cache` is the user's."""
        stop_tracing()
        self.stopping = threading.Event()
        self._workers = workers
        self._store = store
        self._own_cache = Cache(cache_path)
        self._used: set[str] = set()
        self._opened: list[Calls] = []
        self.cache = Cache(cache_folder() / "calls.sqlite") if shared_cache else self._own_cache
        self.embedder = Embedder(embedder, self.cache, self._used)
        self.calls = self.open_model(model)

    def __enter__(self) -> "Services":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def used(self) -> set[str]:
        """Which of "model", "embedder" and "store" have done any work. A judge's is not counted."""
        return self._used | ({"model"} if self.calls.used else set())

    def open_model(self, spec: ModelSpec) -> Calls:
        shared = None if self.cache is self._own_cache else self.cache
        calls = Calls(open_backend(spec, self._workers), self._own_cache, shared)
        self._opened.append(calls)
        return calls

    def open_judge(self, spec: JudgeSpec) -> Judge:
        return load_judge(spec, self.open_model, self.cache)

    def env(
        self,
        scratch: Path,
        k: int = 10,
        seed: int = 0,
        repeat: int = 0,
        allowance: Allowance | None = None,
    ) -> Env:
        scratch.mkdir(parents=True, exist_ok=True)
        namespace = uuid4().hex
        embedder = self.embedder.fresh()
        return Env(
            model=Model(self.calls, repeat, allowance, seed),
            embedder=embedder,
            stores=Stores(self._store, embedder, namespace, scratch, self._used),
            cache=self.cache,
            k=k,
            seed=seed,
            scratch=scratch,
            namespace=namespace,
        )

    def map(self, work: Callable[[T], R], items: Iterable[T], threads: int) -> Iterator[R]:
        """Results in order. A failure or Ctrl-C does not wait for the model calls of the rest."""
        rest = iter(items)
        with ThreadPoolExecutor(threads) as pool:
            try:
                while some := list(islice(rest, _HELD_AT_ONCE)):
                    yield from pool.map(work, some)
            except BaseException:
                self.stop()
                raise

    def tokens_spent(self) -> int:
        return sum(calls.tokens_spent + calls.backend.tokens_wasted for calls in self._opened)

    def stop(self) -> None:
        """Give up on every call that has not begun."""
        self.stopping.set()
        for calls in self._opened:
            calls.backend.close()

    def close(self) -> None:
        self.stop()
        dismiss_supervisors()
        self.cache.close()
        self._own_cache.close()
