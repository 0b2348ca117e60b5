"""Keyword search by BM25, in any script."""

import logging
import re
from collections.abc import Sequence
from itertools import pairwise

import bm25s
import numpy as np
import Stemmer
from bm25s.stopwords import STOPWORDS_EN_PLUS
from numpy.typing import NDArray

from harness.core.text import UNSPACED, fold

logging.getLogger("bm25s").setLevel(logging.WARNING)  # it puts itself at DEBUG

Scores = NDArray[np.float64]

_RUNS = re.compile(f"([{UNSPACED}]+)|([^\\W{UNSPACED}]+)")
_COMMON = frozenset(STOPWORDS_EN_PLUS)


def terms(text: str) -> list[str]:
    """Stems of words, and for text without spaces each character and each pair."""
    found: list[str] = []
    for unspaced, word in _RUNS.findall(fold(text)):
        if unspaced:
            found += [*unspaced, *map("".join, pairwise(unspaced))]
        elif word not in _COMMON:
            found.append(word)
    return list(Stemmer.Stemmer("english", 0).stemWords(found))  # one is not safe to share


class Keywords:
    """A fixed set of documents, each a list of terms."""

    def __init__(self, documents: Sequence[list[str]]) -> None:
        self._count = len(documents)
        self._index = bm25s.BM25(k1=1.2, b=0.4) if any(documents) else None
        if self._index:
            self._index.index(list(documents), show_progress=False)

    def scores(self, query: list[str]) -> Scores:
        if not self._index or not query:
            return np.zeros(self._count)
        return np.asarray(self._index.get_scores(query), np.float64)
