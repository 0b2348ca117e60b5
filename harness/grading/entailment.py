"""Whether a text of any length says what a claim says: by its words, or by a small model."""

import re
from collections.abc import Iterable
from functools import cached_property
from typing import TYPE_CHECKING

from harness.cache import Cache
from harness.core.text import fold, mentions
from harness.grading import cues
from harness.grading.words import keywords, numbers, sentences, share_of, without_markup, words

if TYPE_CHECKING:
    from harness.models.cross_encoder import CrossEncoder

# Pinned, so that a run which never needs the model can name it without looking it up.
MODEL = "MoritzLaurer/DeBERTa-v3-base-mnli-fever-anli"
REVISION = "6f5cf0a2b59cabb106aca4c287eed12e357e90eb"

_BETWEEN_ITEMS = re.compile(r"[,;|](?!\d)")
_SHORT_ITEM = 4  # keywords, up to which each one counts
_LONGEST_QUESTION = 400  # characters, which leave the model room for the answers
_SURE = 0.8
_WORTH_ASKING = 0.5
_PASSAGES_ASKED = 3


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

    def agreement(self, question: str, answer: str, claim: str, label: str = "entailment") -> float:
        """`chance`, for two answers to a question. Alone, "Yes" or "A fortnight" claims nothing."""
        asked = question[-_LONGEST_QUESTION:]
        return self.chance(f"{asked} {answer}", f"{asked} {claim}", label)


def states(text: str, item: str, others: Iterable[str], model: Entailment | None) -> bool:
    """Whether the text says the item, which is one among the task's `others`."""
    item = without_markup(item)
    text = _without(text, item, others)
    if mentions(text, item):
        return True
    wanted = set(keywords(item) or words(item))
    passages = _passages(text, item, short=len(wanted) <= _SHORT_ITEM)
    shares = {
        part: share_of(wanted, words(part)) for part in passages if numbers(item) <= numbers(part)
    }
    close = sorted(
        (part for part in shares if shares[part] >= _WORTH_ASKING), key=shares.__getitem__
    )
    if not close:
        return False
    best = close[-1]
    same_sign = bool(cues.NEGATION.search(fold(item))) == bool(cues.NEGATION.search(fold(best)))
    if shares[best] >= _SURE and same_sign:
        return True
    asked = close[-_PASSAGES_ASKED:]
    return model is not None and any(model.chance(part, item) >= _SURE for part in asked)


def _passages(text: str, item: str, short: bool) -> list[str]:
    """Stretches of the text about as long as the item, so that scattered words do not add up."""
    parts = sentences(text)
    if short and not _BETWEEN_ITEMS.search(item):
        return [piece for part in parts for piece in _BETWEEN_ITEMS.split(part)]
    span = 1 if short else len(sentences(item)) + len(_BETWEEN_ITEMS.findall(item)) + 1
    return [" ".join(parts[start : start + span]) for start in range(len(parts))]


def _without(text: str, item: str, others: Iterable[str]) -> str:
    """The text less the other items that it quotes, whose words would pass for this one's."""
    lines = "\n".join(map(fold, text.splitlines()))
    own, telling = set(words(item)), set(keywords(item))
    for other in others:
        theirs = set(words(other))
        if theirs & telling and not theirs <= own and mentions(lines, other):
            lines = lines.replace(fold(other), " | ")
    return lines
