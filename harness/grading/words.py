"""Words, keywords and sentences. In scripts without spaces, each character is a word."""

import re
from functools import lru_cache

import Stemmer

from harness.text import UNSPACED, fold

_WORD = re.compile(rf"[{UNSPACED}]|\d+(?:[.,]\d+)*|[^\W\d_{UNSPACED}]+(?:'[a-z]+)?")
_SENTENCE_GAP = re.compile(
    r"(?<=[.!?])(?<!\b[A-Z]\.)(?<!\b(?:Mr|Ms|Dr|St|vs)\.)\s+|\n+|(?<=[。！？])"
)
_FUNCTION_WORDS = """
    a about also am an and any are as at be because been being both but by can could did do does
    doing during each for from had has have having he her hers herself him himself his how i if in
    into is it its itself just me my myself of on or our she should so some such than that the their
    them themselves then there these they this those through to us very was we were what when where
    which while who whom whose why will with would you your 的 了 是 在 和 我 你 他 她
"""
FUNCTION_WORDS = frozenset(_FUNCTION_WORDS.split())


def words(text: str) -> list[str]:
    """The stem of each word."""
    return [_stem(word) for word in _split(text)]


def keywords(text: str) -> list[str]:
    """The stems of the words that carry meaning."""
    return [_stem(word) for word in _split(text) if word not in FUNCTION_WORDS]


def sentences(text: str) -> list[str]:
    return [sentence.strip() for sentence in _SENTENCE_GAP.split(text) if sentence.strip()]


def _split(text: str) -> list[str]:
    found = _WORD.findall(fold(text))
    return [word if word.endswith("n't") else word.partition("'")[0] for word in found]


@lru_cache(maxsize=1 << 16)
def _stem(word: str) -> str:
    # A stemmer is cheap to make, and not safe to share between threads.
    return str(Stemmer.Stemmer("english", 0).stemWord(word.replace(",", "")))
