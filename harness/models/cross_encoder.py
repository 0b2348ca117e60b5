"""Scores for pairs of texts: a reranker's relevance, or an entailment model's verdict."""

import threading
from collections.abc import Sequence
from functools import cache, cached_property

import numpy as np

from harness.cache import Cache
from harness.errors import InputError, ModelError
from harness.models.batching import Engine
from harness.models.encoding import Encoder, Input, Rows, Texts
from harness.models.snapshot import Snapshot, find_snapshot, read_json
from harness.models.tokenizer import tokenizer_of

_USUAL_LIMIT = 512
_SHORTEST_PASSAGE = 8  # tokens

_OPENING = threading.Lock()


class CrossEncoder:
    """Safe in threads. Weights load once a process, when the cache first lacks a pair."""

    def __init__(self, name: str, cache: Cache) -> None:
        self.name = name
        self._cache = cache

    def identity(self) -> dict[str, str]:
        return {"model": self.name, "revision": self._model.snapshot.revision}

    @property
    def labels(self) -> list[str]:
        return self._model.labels

    def scores(self, pairs: Sequence[Texts]) -> Rows:
        """Raw logits, a row for each pair and a column for each label. Each pair must fit."""
        if not pairs:
            return np.empty((0, len(self.labels)), np.float32)
        return self._model.encoder.rows(pairs, self._cache)

    def fits(self, first: str, second: str) -> bool:
        return len(self._model.tokenizer.encode(first, second)) <= self._model.limit

    def split(self, text: str, beside: str) -> list[str]:
        """Passages that add up to `text`, each of which fits in a pair with `beside`."""
        room = self._model.limit - len(self._model.tokenizer.encode("", beside))
        if room < _SHORTEST_PASSAGE and not self.fits(text, beside):
            raise ModelError(
                f"{self.name} reads {self._model.limit} tokens, and one text of a pair fills them"
            )
        return self._model.tokenizer.split(text, room)

    def unreadable(self, text: str) -> str:
        return self._model.tokenizer.unreadable(text)

    @cached_property
    def _model(self) -> "_Model":
        with _OPENING:
            return _shared_model(find_snapshot(self.name.removeprefix("hf:")))


class _Model:
    def __init__(self, snapshot: Snapshot) -> None:
        config = read_json(snapshot.folder / "config.json")
        # transformers would give any other model a head of random weights.
        if not any("SequenceClassification" in name for name in config.get("architectures", [])):
            raise InputError(f"{snapshot.name} is not a cross-encoder: it has no classifier")
        names = config.get("id2label") or {"0": "LABEL_0", "1": "LABEL_1"}
        self.labels: list[str] = [names[index] for index in sorted(names, key=int)]
        self.snapshot = snapshot
        self.tokenizer = tokenizer_of(snapshot)
        self.limit = self.tokenizer.limit or _USUAL_LIMIT
        self.encoder = Encoder(snapshot, "scoring", self._prepare, self._load)

    def _prepare(self, texts: Texts) -> Input:
        encoding = self.tokenizer.encode(*texts)
        if len(encoding) > self.limit:
            raise ModelError(
                f"a pair of texts has {len(encoding):,} tokens, "
                f"and {self.snapshot.name} reads {self.limit:,}"
            )
        return Input(texts, encoding.ids, encoding.type_ids)

    def _load(self) -> Engine[Input, Rows]:
        from harness.models.engines import load_classifier

        return load_classifier(self.snapshot)


_shared_model = cache(_Model)
