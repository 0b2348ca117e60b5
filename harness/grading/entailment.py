"""Whether a text of any length says what a claim says, by a small entailment model."""

from collections.abc import Sequence

import numpy as np

from harness.cache import Cache
from harness.models.cross_encoder import CrossEncoder

MODEL = "cross-encoder/nli-deberta-v3-small"


class Entailment:
    def __init__(self, cache: Cache) -> None:
        self.model = CrossEncoder(MODEL, cache)

    def chance(self, texts: Sequence[str], claim: str, label: str = "entailment") -> float:
        """The highest chance that any passage of the texts entails (or contradicts) the claim."""
        pairs = [(part, claim) for text in texts for part in self.model.split(text, beside=claim)]
        if not pairs:
            return 0.0
        odds = np.exp(self.model.scores(pairs))
        return float((odds[:, self.model.labels.index(label)] / odds.sum(axis=1)).max())
