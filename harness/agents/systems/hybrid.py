import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain, count, groupby, pairwise, starmap

import numpy as np
from pydantic import NonNegativeInt

from harness.agents.contract import Env
from harness.agents.keywords import Keywords, Scores, terms
from harness.agents.notes import sitting
from harness.agents.periods import named_periods
from harness.agents.relevance import NOTHING_RELEVANT, NOTHING_STORED, RELEVANT, Cosine, threshold
from harness.cache import Cache
from harness.core.scenario import Memory, Query, Silence
from harness.core.text import fold, mentions
from harness.models.backend import Backend
from harness.models.cross_encoder import CrossEncoder

_RERANKER = "cross-encoder/ms-marco-MiniLM-L6-v2"
_SEARCH_DEPTH = 200
_RERANKED = 20  # memories
_RERANKER_WEIGHT = 0.5
_STANDS_ALONE = 500  # characters

# Each signal runs from 0 to 1. The weights are a rounded softmax regression.
_WEIGHTS = {
    "words": 1.5,
    "words nearby": 3.5,
    "words in the talk": 1.0,
    "meaning": 1.5,
    "meaning nearby": 2.0,
    "speaker": 2.5,
    "date": 3.5,
    "substance": 3.0,
}
_REACH = 2  # turns on each side that count as nearby
_DAYS_TO_TELL = 3  # things are often told a little after they happen
_TERMS_OF_SUBSTANCE = 20

# The user asks the assistant, so pronouns name them. The "you" of "can you" is only manners.
_PRONOUNS = {
    "user": re.compile(r"\b(i|me|my|mine|myself)\b"),
    "assistant": re.compile(r"(?<!can )(?<!could )(?<!would )(?<!will )\b(you|your|we|our)\b"),
}


class Hybrid:
    """Keyword and dense search with neighbouring turns, speakers and dates, then a reranker."""

    def __init__(
        self,
        env: Env,
        rerank: NonNegativeInt = _RERANKED,
        reranker: str = _RERANKER,
        floor: Cosine | None = None,
    ) -> None:
        self._env = env
        self._store = env.stores.open()
        self._reranker = env.cross_encoder(reranker)
        self._rerank = rerank
        self._floor = threshold(env.embedder, RELEVANT, floor)
        self._memories: list[Memory] = []
        self._passages: list[Memory] = []  # each has a number as id, and its memory as source
        self._words: dict[str, list[str]] = {}
        self._numbers = count()
        self._signals: dict[str | None, _Signals | None] = {}  # over what each user may see

    @classmethod
    def preflight(
        cls, backend: Backend, rerank: int = _RERANKED, reranker: str = _RERANKER, **_: object
    ) -> None:
        if rerank:
            CrossEncoder(reranker, Cache()).identity()  # fetches it, and refuses any other kind

    def remember(self, memories: list[Memory]) -> None:
        self._memories += memories
        self._signals.clear()
        for memory in memories:
            for text in self._env.embedder.split(memory.text):
                number = str(next(self._numbers))
                passage = replace(memory, id=number, text=text, sources=(memory.id,))
                self._passages.append(passage)
                self._words[number] = terms(text)
                self._store.add([passage])

    def forget(self, ids: list[str]) -> None:
        self._store.forget(ids)
        self._memories = [memory for memory in self._memories if memory.id not in ids]
        self._passages = self._store.memories()
        self._words = {passage.id: self._words[passage.id] for passage in self._passages}
        self._signals.clear()

    def flush(self) -> None:
        self._store.flush()
        self._signals_for(None)  # so that, without users, indexing counts as writing

    def recall(self, query: Query) -> list[Memory] | Silence:
        if (signals := self._signals_for(query.user)) is None:
            return NOTHING_STORED
        nearest = self._store.search(query, max(_SEARCH_DEPTH, self._env.k))
        cosines = {signals.positions[hit.id]: hit.score or 0 for hit in nearest}
        scores = signals.scores(query, cosines, self._floor)
        if scores is None:
            return NOTHING_RELEVANT
        best = signals.best(scores, max(self._rerank, self._env.k))
        if top := best[: self._rerank]:
            texts = list(map(signals.in_context, top))
            scores[top] += _RERANKER_WEIGHT * self._judge(query.text, texts)
        best.sort(key=lambda n: -scores[n])
        return [_hit(signals.passages[n], scores[n]) for n in best[: self._env.k]]

    def dump(self) -> list[Memory]:
        return list(self._memories)

    def _signals_for(self, user: str | None) -> "_Signals | None":
        """Not even how rare a word is may depend on other users."""
        if user not in self._signals:
            passages = [passage for passage in self._passages if passage.open_to(user)]
            words = [self._words[passage.id] for passage in passages]
            self._signals[user] = _Signals(passages, words) if passages else None
        return self._signals[user]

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


def _hit(passage: Memory, score: float) -> Memory:
    return replace(passage, id=passage.sources[0], sources=(), score=round(float(score), 4))


class _Signals:
    """An index of passages in time order, with the terms of each. It never changes."""

    def __init__(self, passages: Sequence[Memory], words: Sequence[list[str]]) -> None:
        self.passages = passages
        self.positions = {passage.id: position for position, passage in enumerate(passages)}
        self.follows_on = [False, *starmap(_follows_on, pairwise(passages))]
        asks = [passage.text.rstrip().endswith(("?", "？")) for passage in passages]
        self._answers = np.roll(asks, 1) & self.follows_on
        self._talk = np.cumsum(np.logical_not(self.follows_on)) - 1
        talks = [list(run) for _, run in groupby(range(len(passages)), self._talk.__getitem__)]
        nearby = [
            [min(max(n + step, run[0]), run[-1]) for step in range(-_REACH, _REACH + 1)]
            for run in talks
            for n in run
        ]
        self._nearby = np.array(nearby)
        self._words = Keywords(words)
        self._words_nearby = Keywords([[*chain(*words[near[0] : near[-1] + 1])] for near in nearby])
        self._words_in_talk = Keywords([[*chain(*words[r[0] : r[-1] + 1])] for r in talks])
        self._speakers, self._speaker = np.unique(
            [passage.speaker or "" for passage in passages], return_inverse=True
        )
        self._roles = np.array([fold(speaker) for speaker in self._speakers])
        assisted = np.bincount(self._talk, (self._roles == "assistant")[self._speaker]) > 0
        self._echoes = (assisted | (np.bincount(self._talk) <= 2 * _REACH))[self._talk]
        self._day = np.array([it.time.toordinal() if it.time else 0 for it in passages])
        self._years = sorted({it.time.year for it in passages if it.time})
        lengths = np.minimum([len(its) for its in words], _TERMS_OF_SUBSTANCE)
        self._substance = np.log1p(lengths) / np.log1p(_TERMS_OF_SUBSTANCE)

    def scores(self, query: Query, cosines: Mapping[int, float], floor: float) -> Scores | None:
        """`cosines` holds the nearest passages by position. None if nothing bears on the query."""
        named = np.array([mentions(query.text, speaker) for speaker in self._speakers])
        # People call each other by name, so a name in the text tends to mark the wrong speaker.
        names = terms(" ".join(self._speakers[named]))
        words = [term for term in terms(query.text) if term not in names]
        meant = [role for role, pronoun in _PRONOUNS.items() if pronoun.search(fold(query.text))]
        meaning = np.zeros(len(self._day))
        meaning[list(cosines)] = list(cosines.values())
        closest = meaning.max()
        meaning = np.maximum(meaning - min(cosines.values(), default=0), 0)
        signals = {
            "words": self._words.scores(words),
            "words nearby": self._words_nearby.scores(words),
            "words in the talk": self._words_in_talk.scores(words)[self._talk],
            "meaning": meaning,
            "meaning nearby": meaning[self._nearby].max(axis=1),
            "speaker": (named | np.isin(self._roles, meant))[self._speaker],
            "date": self._on_named_days(query),
            "substance": self._substance,
        }
        if closest < floor and not signals["words"].any() and not signals["date"].any():
            return None
        scaled = {name: signal / (signal.max() or 1) for name, signal in signals.items()}
        # In a brief talk, or one where an assistant repeats what it is told, these two would count
        # the same words again, and fill the top places with the turns around one match.
        own = (scaled["words"] + scaled["meaning"]) / 2
        own = np.maximum(own, np.roll(own, 1) * self._answers)  # "Oboe." is found by its question
        for name in ("words nearby", "words in the talk"):
            scaled[name][self._echoes] = own[self._echoes]
        return np.asarray(sum(_WEIGHTS[name] * signal for name, signal in scaled.items()))

    def best(self, scores: Scores, most: int) -> list[int]:
        """The best passage of each of the best memories; of equals, the later."""
        best: dict[tuple[str, ...], int] = {}
        for n in np.argsort(scores, kind="stable")[::-1]:
            best.setdefault(self.passages[n].sources, int(n))
            if len(best) == most:
                break
        return list(best.values())

    def in_context(self, position: int) -> str:
        """A short turn often makes sense only after the one that it answers."""
        passage, before = self.passages[position], self.passages[position - 1]
        if self.follows_on[position] and len(passage.text) < _STANDS_ALONE:
            return f"{before.attributed}\n{passage.attributed}"
        return passage.attributed

    def _on_named_days(self, query: Query) -> Scores:
        inside = np.zeros(len(self._day))
        for days in named_periods(query, self._years):
            inside[(self._day >= days.start) & (self._day < days.stop + _DAYS_TO_TELL)] = 1
        return inside


def _follows_on(before: Memory, passage: Memory) -> bool:
    """A reply or the next passage of a memory. The order of one person's notes says little."""
    reply = sitting(before) == sitting(passage) and before.speaker != passage.speaker
    return reply or before.sources == passage.sources
