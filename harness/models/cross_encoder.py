"""Scores for pairs of texts: a reranker's relevance, or an entailment model's verdict."""

from collections.abc import Sequence

import numpy as np

from harness.core.errors import InputError, ModelError
from harness.models.batching import Engine
from harness.models.encoding import Encoder, Handle, Input, Rows, Texts
from harness.models.engines import load_encoder
from harness.models.snapshot import Snapshot, read_json

_USUAL_LIMIT = 512
_SHORTEST_PASSAGE = 8  # tokens


class _Model(Encoder):
    activity = "scoring"

    def __init__(self, snapshot: Snapshot) -> None:
        super().__init__(snapshot)
        config = read_json(snapshot.folder / "config.json")
        if not any("SequenceClassification" in name for name in config.get("architectures", [])):
            raise InputError(f"{snapshot.name} is not a cross-encoder: it has no classifier")
        names = config.get("id2label") or {"0": "LABEL_0", "1": "LABEL_1"}
        self.labels: list[str] = [names[index] for index in sorted(names, key=int)]
        self.limit = self.tokenizer.limit or _USUAL_LIMIT

    def _prepare(self, texts: Texts) -> Input:
        encoding = self.tokenizer.encode(*texts)
        if len(encoding) > self.limit:
            raise ModelError(
                f"a pair of texts has {len(encoding):,} tokens, "
                f"and {self.snapshot.name} reads {self.limit:,}"
            )
        return Input.of(texts, encoding)

    def _load(self) -> Engine[Input, Rows]:
        return load_encoder(self.snapshot, "classifier")


class CrossEncoder(Handle[_Model]):
    _kind = _Model

    @property
    def labels(self) -> list[str]:
        return self._model.labels

    def scores(self, pairs: Sequence[Texts]) -> Rows:
        """Raw logits, a row for each pair and a column for each label. Each pair must fit."""
        if not pairs:
            return np.empty((0, len(self.labels)), np.float32)
        return self._rows(pairs)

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
