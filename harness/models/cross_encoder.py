"""Scores for pairs of texts: a reranker's relevance, or an entailment model's verdict."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from harness.core.errors import InputError, ModelError
from harness.models.encoding import Encoder
from harness.models.inference import Encoded, Rows, Texts
from harness.models.snapshot import Snapshot

_USUAL_LIMIT = 512
_SHORTEST_PASSAGE = 8  # tokens


class CrossEncoder(Encoder):
    purpose = "classifier"

    @cached_property
    def labels(self) -> list[str]:
        names = self._snapshot.config.get("id2label") or {"0": "LABEL_0", "1": "LABEL_1"}
        return [names[index] for index in sorted(names, key=int)]

    def scores(self, pairs: Sequence[Texts]) -> Rows:
        """Raw logits, a row for each pair and a column for each label. Each pair must fit."""
        if not pairs:
            return np.empty((0, len(self.labels)), np.float32)
        return self._rows(pairs)

    def fits(self, first: str, second: str) -> bool:
        with self.waits:
            return len(self._tokenizer.encode(first, second)) <= self._limit

    def split(self, text: str, beside: str) -> list[str]:
        """Passages that add up to `text`, each of which fits in a pair with `beside`."""
        with self.waits:  # the first call loads the tokenizer, or waits for another that does
            room = self._limit - len(self._tokenizer.encode("", beside))
        if room < _SHORTEST_PASSAGE and not self.fits(text, beside):
            raise ModelError(
                f"{self.name} reads {self._limit} tokens, and one text of a pair fills them"
            )
        return self._tokenizer.split(text, room)

    @cached_property
    def _limit(self) -> int:
        return self._tokenizer.limit or _USUAL_LIMIT

    def _find(self) -> Snapshot:
        snapshot = super()._find()
        kinds = snapshot.config.get("architectures", [])
        if not any("SequenceClassification" in kind for kind in kinds):
            raise InputError(f"{snapshot.name} is not a cross-encoder: it has no classifier")
        return snapshot

    def _encode(self, texts: Texts) -> Encoded:
        pair = self._tokenizer.paired(texts)
        if pair.tokens > self._limit:
            raise ModelError(
                f"a pair of texts has {pair.tokens:,} tokens, and {self.name} reads {self._limit:,}"
            )
        return pair
