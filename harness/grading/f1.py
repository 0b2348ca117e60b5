"""LoCoMo's official F1."""

import re
import string
from collections import Counter
from collections.abc import Callable
from functools import cache, lru_cache
from statistics import fmean

from harness.cache import Cache
from harness.digest import digest
from harness.scenario import Gold

_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)
_DROPPED_WORDS = re.compile(r"\b(?:a|an|the|and)\b")


class OfficialF1:
    """Scores are cached because importing NLTK takes seconds, which a warm run should not pay."""

    def __init__(self, cache: Cache) -> None:
        self._cache = cache

    def __call__(self, gold: Gold, answer: str) -> float | None:
        if gold.unanswerable or gold.answer is None or "locomo" not in (gold.scoring or ""):
            return None
        key = digest("locomo f1", gold.scoring, gold.answer, answer)
        if cached := self._cache.get([key]):
            return float(cached[key])
        score = _score(gold.scoring, gold.answer, answer)
        self._cache.put({key: repr(score).encode()})
        return score


def _score(scoring: str | None, gold: str, answer: str) -> float:
    if scoring == "locomo-list":
        said = [_tokens(part) for part in answer.split(",")]
        return fmean(max(_f1(_tokens(part), item) for item in said) for part in gold.split(","))
    if scoring == "locomo-open":
        gold = gold.partition(";")[0]
    return _f1(_tokens(gold), _tokens(answer))


def _f1(gold: Counter[str], answer: Counter[str]) -> float:
    shared = (gold & answer).total()
    return 2 * shared / (gold.total() + answer.total()) if shared else 0.0


def _tokens(text: str) -> Counter[str]:
    plain = _DROPPED_WORDS.sub(" ", text.lower().translate(_NO_PUNCTUATION))
    return Counter(map(_stemmer(), plain.split()))


@cache
def _stemmer() -> Callable[[str], str]:
    # NLTK's variant of Porter's rules differs from every other, and the official score uses it.
    from nltk.stem.porter import PorterStemmer

    return lru_cache(maxsize=1 << 16)(PorterStemmer().stem)
