"""Whether a text of any length says what a claim says, by a small entailment model."""

from functools import cached_property
from typing import TYPE_CHECKING

from harness.cache import Cache

if TYPE_CHECKING:
    from harness.models.cross_encoder import CrossEncoder

# Pinned, so that a run which never needs the model can name it without looking it up.
MODEL = "MoritzLaurer/DeBERTa-v3-base-mnli-fever-anli"
REVISION = "6f5cf0a2b59cabb106aca4c287eed12e357e90eb"


class Entailment:
    def __init__(self, cache: Cache) -> None:
        self._cache = cache

    @cached_property
    def _model(self) -> "CrossEncoder":
        from harness.models.cross_encoder import CrossEncoder

        return CrossEncoder(MODEL, self._cache, REVISION)

    def chance(self, text: str, claim: str, label: str = "entailment") -> float:
        """The highest chance that any passage of the text entails (or contradicts) the claim."""
        import numpy as np

        pairs = [(part, claim) for part in self._model.split(text, beside=claim)]
        if not pairs:
            return 0.0
        odds = np.exp(self._model.scores(pairs))
        return float((odds[:, self._model.labels.index(label)] / odds.sum(axis=1)).max())
