"""What embedders and cross-encoders share: a cached row of numbers for each input."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from harness.cache import Cache
from harness.console import Progress
from harness.digest import digest
from harness.models.batching import Batcher, Engine
from harness.models.snapshot import Snapshot

Rows = NDArray[np.float32]
Texts = tuple[str, str]  # a prefix and a text for an embedder, a pair for a cross-encoder

_INPUTS_AT_ONCE = 2048  # enough to sort into even batches, and little to lose to a kill


@dataclass(frozen=True, slots=True)
class Input:
    texts: Texts
    ids: list[int]
    type_ids: list[int]

    @property
    def tokens(self) -> int:
        return len(self.ids)


class Encoder:
    """One model for the whole process. An input is computed once, whoever asks for it."""

    def __init__(
        self,
        snapshot: Snapshot,
        role: str,
        prepare: Callable[[Texts], Input],
        load: Callable[[], Engine[Input, Rows]],
    ) -> None:
        self._label = f"{role} with {snapshot.name}"
        self._identity = digest(role, snapshot.revision)
        self._prepare = prepare
        self._batcher = Batcher(snapshot.name, load)
        self._in_flight: dict[str, Future[Rows]] = {}
        self._lock = threading.Lock()

    def rows(self, inputs: Sequence[Texts], cache: Cache) -> Rows:
        """A row for each of one or more inputs."""
        keys = [digest(self._identity, texts) for texts in inputs]
        distinct = list(dict(zip(keys, inputs, strict=True)).items())
        progress = Progress(self._label, len(distinct))
        found: dict[str, bytes] = {}
        for start in range(0, len(distinct), _INPUTS_AT_ONCE):
            some = dict(distinct[start : start + _INPUTS_AT_ONCE])
            found |= self._look_up_or_compute(some, cache, progress)
        joined = bytearray().join(found[key] for key in keys)
        return np.frombuffer(joined, np.float32).reshape(len(keys), -1)

    def _look_up_or_compute(
        self, inputs: dict[str, Texts], cache: Cache, progress: Progress
    ) -> dict[str, bytes]:
        with self._lock:
            found = cache.get(list(inputs))
            missing = [key for key in inputs if key not in found]
            new = [key for key in missing if key not in self._in_flight]
            started = self._batcher.submit(self._prepare(inputs[key]) for key in new)
            self._in_flight.update(zip(new, started, strict=True))
            awaited = {key: self._in_flight[key] for key in missing}
        progress.advance(len(found))
        try:
            computed = {}
            for key, future in awaited.items():
                computed[key] = future.result().astype(np.float32).tobytes()
                progress.advance()
            if computed:
                cache.put(computed)
            return found | computed
        finally:
            with self._lock:
                for key in new:
                    del self._in_flight[key]
