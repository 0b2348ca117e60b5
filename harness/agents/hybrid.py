from dataclasses import replace

import numpy as np
from pydantic import NonNegativeInt

from harness.agents.env import Env
from harness.agents.keywords import Scores, terms
from harness.agents.relevance import NOTHING_RELEVANT, NOTHING_STORED, RELEVANT, Cosine, threshold
from harness.agents.signals import Signals
from harness.cache import Cache
from harness.memory import Memory, Query, Silence
from harness.models.backend import Backend
from harness.models.cross_encoder import CrossEncoder

_RERANKER = "cross-encoder/ms-marco-MiniLM-L6-v2"
_SEARCH_DEPTH = 200
_RERANKER_WEIGHT = 0.5
_STANDS_ALONE = 500  # characters


class Hybrid:
    """Keyword and dense search with neighbouring turns, speakers and dates, then a reranker."""

    def __init__(
        self,
        env: Env,
        rerank: NonNegativeInt = 20,
        reranker: str = _RERANKER,
        floor: Cosine | None = None,
    ) -> None:
        self._env = env
        self._store = env.stores.open()
        self._reranker = CrossEncoder(reranker, env.cache, waits=env.embedder.waits)
        self._rerank = rerank
        self._floor = threshold(env.embedder, RELEVANT, floor)
        self._memories: list[Memory] = []
        self._passages: list[Memory] = []  # each has its position as id, and its memory as source
        self._words: list[list[str]] = []
        self._signals: Signals | None = None

    @classmethod
    def preflight(cls, backend: Backend, reranker: str = _RERANKER, **options: object) -> None:
        CrossEncoder(reranker, Cache()).identity()

    def remember(self, memories: list[Memory]) -> None:
        self._memories += memories
        self._signals = None
        for memory in memories:
            for text in self._env.embedder.split(memory.text):
                position = str(len(self._passages))
                passage = replace(memory, id=position, text=text, sources=(memory.id,))
                self._passages.append(passage)
                self._words.append(terms(text))
                self._store.add([passage])

    def flush(self) -> None:
        self._store.flush()
        if self._signals is None and self._passages:
            self._signals = Signals(self._passages, self._words)

    def recall(self, query: Query) -> list[Memory] | Silence:
        self.flush()
        if self._signals is None:
            return NOTHING_STORED
        nearest = self._store.search(query.text, max(_SEARCH_DEPTH, self._env.k))
        cosines = {int(hit.id): hit.score or 0 for hit in nearest}
        scores = self._signals.scores(query, cosines, self._floor)
        if scores is None:
            return NOTHING_RELEVANT
        best = self._best(scores, max(self._rerank, self._env.k))
        if top := best[: self._rerank]:
            texts = [self._in_context(n, self._signals) for n in top]
            scores[top] += _RERANKER_WEIGHT * self._judge(query.text, texts)
        best.sort(key=lambda n: -scores[n])
        return [_hit(self._passages[n], scores[n]) for n in best[: self._env.k]]

    def dump(self) -> list[Memory]:
        return list(self._memories)

    def _best(self, scores: Scores, count: int) -> list[int]:
        """The best passage of each of the best memories; of equals, the later."""
        best: dict[tuple[str, ...], int] = {}
        for n in np.argsort(scores, kind="stable")[::-1]:
            best.setdefault(self._passages[n].sources, int(n))
            if len(best) == count:
                break
        return list(best.values())

    def _judge(self, question: str, texts: list[str]) -> Scores:
        """The reranker's logits above their lowest, so that none sinks below those it never saw."""
        reranker = self._reranker
        foreign = any(map(str.isalpha, reranker.unreadable(question)))
        if foreign or not reranker.fits(question, question):  # or it leaves too little room
            return np.zeros(len(texts))
        parts = [reranker.split(text, beside=question) for text in texts]
        logits = reranker.scores([(question, part) for its in parts for part in its])[:, -1]
        best = np.maximum.reduceat(logits, np.cumsum([0, *map(len, parts[:-1])]))
        return np.asarray(best - best.min(), np.float64)

    def _in_context(self, position: int, signals: Signals) -> str:
        """A short turn often makes sense only after the one that it answers."""
        passage, before = self._passages[position], self._passages[position - 1]
        if signals.follows_on[position] and len(passage.text) < _STANDS_ALONE:
            return f"{before.attributed}\n{passage.attributed}"
        return passage.attributed


def _hit(passage: Memory, score: float) -> Memory:
    return replace(passage, id=passage.sources[0], sources=(), score=round(float(score), 4))
