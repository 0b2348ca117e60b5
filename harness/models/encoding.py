"""What embedders and cross-encoders share: a cached row of numbers for each input."""

import threading
from collections.abc import Sequence
from contextlib import suppress
from copy import copy
from functools import cache, cached_property, partial
from typing import ClassVar, Literal, Self

import numpy as np

from harness.cache import Cache
from harness.core.console import Progress
from harness.core.text import digest
from harness.models.batching import Batcher
from harness.models.inference import Encoded, Engine, Rows, Texts, best_device, loading_into_torch
from harness.models.snapshot import Snapshot, find_snapshot
from harness.models.threads import InFlight, Waits
from harness.models.tokenizer import Tokenizer, tokenizer_of

Purpose = Literal["embedder", "classifier"]

_ACTIVITIES = {"embedder": "embedding", "classifier": "scoring"}
_INPUTS_AT_ONCE = 1024  # enough to sort into even batches, and little to lose to a kill
_OPENING = threading.Lock()
_IN_FLIGHT = InFlight[bytes]()


class Encoder:
    """Cheap to make and safe in threads. Weights load when the cache first lacks an input.

    All encoders of one model share its weights, and an input is computed once, whoever asks.
    """

    purpose: ClassVar[Purpose]

    def __init__(
        self, name: str, cache: Cache, revision: str | None = None, waits: Waits | None = None
    ) -> None:
        self.name = name
        self.waits = waits or Waits()  # an adapter's other models share `env.embedder.waits`
        self._cache = cache
        self._revision = revision

    def identity(self) -> dict[str, str]:
        return {"model": self.name, "revision": self._snapshot.revision}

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
        return self._tokenizer.unreadable(text)

    @cached_property
    def _snapshot(self) -> Snapshot:
        with self.waits, _OPENING:
            return self._find()

    @cached_property
    def _tokenizer(self) -> Tokenizer:
        snapshot = self._snapshot
        with self.waits, _OPENING:
            return tokenizer_of(snapshot)

    def _find(self) -> Snapshot:
        return find_snapshot(self.name.removeprefix("hf:"), self._revision)

    def _encode(self, texts: Texts) -> Encoded:
        return self._tokenizer.joined(texts)

    def _rows(self, inputs: Sequence[Texts]) -> Rows:
        """A row for each of one or more inputs."""
        activity, snapshot = _ACTIVITIES[self.purpose], self._snapshot
        keys = [digest(activity, snapshot.revision, texts) for texts in inputs]
        distinct = list(dict(zip(keys, inputs, strict=True)).items())
        found: dict[str, bytes] = {}
        with self.waits:
            progress = Progress(f"{activity} with {snapshot.name}", len(distinct))
            for start in range(0, len(distinct), _INPUTS_AT_ONCE):
                some = dict(distinct[start : start + _INPUTS_AT_ONCE])
                found |= self._cache.get(list(some))
                found |= self._computed({key: some[key] for key in some if key not in found})
                if len(found) < len(distinct):
                    progress.advance(len(some))
        joined = bytearray().join(found[key] for key in keys)
        return np.frombuffer(joined, np.float32).reshape(len(keys), -1)

    def _computed(self, inputs: dict[str, Texts]) -> dict[str, bytes]:
        jobs = {key: self._encode(texts) for key, texts in inputs.items()}
        joined = {key: _IN_FLIGHT.join(key) for key in jobs}
        if ours := [key for key, (_, first) in joined.items() if first]:
            with _IN_FLIGHT.sharing_failure(*ours):
                rows = self._cache.get(ours)  # another thread may have finished them just now
                new = [key for key in ours if key not in rows]
                snapshot = self._snapshot
                with _OPENING:
                    batcher = _batcher(snapshot, self.purpose)
                for key, row in zip(new, batcher.submit(jobs[key] for key in new), strict=True):
                    rows[key] = row.result().astype(np.float32).tobytes()
                self._cache.put(rows)
                for key in ours:
                    _IN_FLIGHT.finish(key, rows[key])
        return {key: row.result() for key, (row, _) in joined.items()}


@cache
def _batcher(snapshot: Snapshot, purpose: Purpose) -> Batcher[Encoded, Rows]:
    return Batcher(snapshot.name, partial(_load, snapshot, purpose))


def _load(snapshot: Snapshot, purpose: Purpose) -> Engine[Encoded, Rows]:
    device, embeds = best_device(), purpose == "embedder"
    snapshot.download()
    if device == "cpu":
        from harness.models import native

        architecture = snapshot.config.get("model_type")
        with suppress(native.NotConvertible):
            if architecture == "bert":
                fast = native.CTranslateEmbedder if embeds else native.CTranslateClassifier
                return fast(snapshot.folder, native.converted(snapshot, purpose))
            if architecture == "deberta-v2" and not embeds:
                exported = native.converted(snapshot, "onnx")
                return native.OnnxClassifier(snapshot.folder, exported)
    with loading_into_torch():
        from harness.models.pytorch import TorchClassifier, TorchEmbedder

        return (TorchEmbedder if embeds else TorchClassifier)(snapshot.folder, device)
