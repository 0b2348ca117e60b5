"""Token F1, with LoCoMo's stemming and dropped words."""

import re
import string
from collections import Counter
from collections.abc import Callable
from functools import cache, lru_cache

from harness.cache import Cache
from harness.digest import digest

_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)
_DROPPED_WORDS = re.compile(r"\b(?:a|an|the|and)\b")


def best_f1s(golds: list[str], answers: list[str], cache: Cache) -> list[float]:
    """Each gold's best F1. Cached, because importing NLTK takes a warm run seconds."""
    key = digest("best f1s", golds, answers)
    if cached := cache.get([key]):
        return list(map(float, cached[key].split()))
    said = list(map(_tokens, answers))
    scores = [max(_f1(gold, each) for each in said) for gold in map(_tokens, golds)]
    cache.put({key: " ".join(map(repr, scores)).encode()})
    return scores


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
