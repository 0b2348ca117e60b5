"""What embedders and cross-encoders share: a cached row of numbers for each input."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Sequence
from concurrent.futures import Future
from copy import copy
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, Self, TypeVar

import numpy as np
from numpy.typing import NDArray
from tokenizers import Encoding

from harness.cache import Cache
from harness.core.console import Progress
from harness.core.text import digest
from harness.models.backend import Waits
from harness.models.batching import Batcher, Engine
from harness.models.snapshot import Snapshot, find_snapshot
from harness.models.tokenizer import tokenizer_of

Rows = NDArray[np.float32]
Texts = tuple[str, str]  # a prefix and a text for an embedder, a pair for a cross-encoder

_INPUTS_AT_ONCE = 1024  # enough to sort into even batches, and little to lose to a kill


@dataclass(frozen=True, slots=True)
class Input:
    texts: Texts
    ids: list[int]
    type_ids: list[int]

    @classmethod
    def of(cls, texts: Texts, encoding: Encoding) -> "Input":
        return cls(texts, encoding.ids, encoding.type_ids)

    @property
    def tokens(self) -> int:
        return len(self.ids)


class Encoder(ABC):
    """One model for the whole process. An input is computed once, whoever asks for it."""

    activity: ClassVar[str]

    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot
        self.tokenizer = tokenizer_of(snapshot)
        self._batcher = Batcher(snapshot.name, self._load)
        self._in_flight: dict[str, Future[Rows]] = {}
        self._lock = threading.Lock()

    @abstractmethod
    def _prepare(self, texts: Texts) -> Input: ...

    @abstractmethod
    def _load(self) -> Engine[Input, Rows]: ...

    def rows(self, inputs: Sequence[Texts], cache: Cache) -> Rows:
        """A row for each of one or more inputs."""
        keys = [digest(self.activity, self.snapshot.revision, texts) for texts in inputs]
        distinct = list(dict(zip(keys, inputs, strict=True)).items())
        progress = Progress(f"{self.activity} with {self.snapshot.name}", len(distinct))
        found: dict[str, bytes] = {}
        for start in range(0, len(distinct), _INPUTS_AT_ONCE):
            some = dict(distinct[start : start + _INPUTS_AT_ONCE])
            found |= self._look_up_or_compute(some, cache)
            if len(found) < len(distinct):
                progress.advance(len(some))
        joined = bytearray().join(found[key] for key in keys)
        return np.frombuffer(joined, np.float32).reshape(len(keys), -1)

    def _look_up_or_compute(self, inputs: dict[str, Texts], cache: Cache) -> dict[str, bytes]:
        with self._lock:
            found = cache.get(list(inputs))
            missing = [key for key in inputs if key not in found]
            new = [key for key in missing if key not in self._in_flight]
            started = self._batcher.submit(self._prepare(inputs[key]) for key in new)
            self._in_flight.update(zip(new, started, strict=True))
            awaited = {key: self._in_flight[key] for key in missing}
        try:
            computed = {
                key: row.result().astype(np.float32).tobytes() for key, row in awaited.items()
            }
            if computed:
                cache.put(computed)
            return found | computed
        finally:
            with self._lock:
                for key in new:
                    del self._in_flight[key]


Kind = TypeVar("Kind", bound=Encoder)

_SHARED: dict[tuple[type, Snapshot], Any] = {}
_OPENING = threading.Lock()


class Handle(Generic[Kind]):
    """Cheap to make and safe in threads. Weights load when the cache first lacks an input."""

    _kind: type[Kind]

    def __init__(
        self, name: str, cache: Cache, revision: str | None = None, waits: Waits | None = None
    ) -> None:
        self.name = name
        self.waits = waits or Waits()  # an adapter's other models share `env.embedder.waits`
        self._cache = cache
        self._revision = revision
        self._opened: Kind | None = None

    def identity(self) -> dict[str, str]:
        return {"model": self.name, "revision": self._model.snapshot.revision}

    @property
    def busy(self) -> bool:
        """Whether a call through this handle is under way. Others' calls do not count."""
        return self.waits.count > 0

    def fresh(self) -> Self:
        """Another handle on the same model, for another caller."""
        handle = copy(self)
        handle.waits = Waits()
        return handle

    def unreadable(self, text: str) -> str:
        """The distinct characters of `text` that the vocabulary cannot represent."""
        return self._model.tokenizer.unreadable(text)

    def _rows(self, inputs: Sequence[Texts]) -> Rows:
        with self.waits:
            return self._model.rows(inputs, self._cache)

    @property
    def _model(self) -> Kind:
        if self._opened is None:
            with self.waits, _OPENING:
                snapshot = find_snapshot(self.name.removeprefix("hf:"), self._revision)
                if (self._kind, snapshot) not in _SHARED:
                    _SHARED[self._kind, snapshot] = self._kind(snapshot)
                self._opened = _SHARED[self._kind, snapshot]
        return self._opened
