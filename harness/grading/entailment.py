"""Whether a text of any length says what a claim says, by a small entailment model."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from harness.cache import Cache

if TYPE_CHECKING:
    from harness.models.cross_encoder import CrossEncoder

# Pinned, so that a run which never needs the model can name it without looking it up.
MODEL = "cross-encoder/nli-deberta-v3-small"
REVISION = "fa2804872c3b4bd748f38c0185cc85775361e735"


class Entailment:
    def __init__(self, cache: Cache) -> None:
        self._cache = cache

    @cached_property
    def _model(self) -> "CrossEncoder":
        from harness.models.cross_encoder import CrossEncoder

        return CrossEncoder(MODEL, self._cache, REVISION)

    def chance(self, texts: Sequence[str], claim: str, label: str = "entailment") -> float:
        """The highest chance that any passage of the texts entails (or contradicts) the claim."""
        import numpy as np

        pairs = [(part, claim) for text in texts for part in self._model.split(text, beside=claim)]
        if not pairs:
            return 0.0
        odds = np.exp(self._model.scores(pairs))
        return float((odds[:, self._model.labels.index(label)] / odds.sum(axis=1)).max())
