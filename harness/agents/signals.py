"""The first stage of `hybrid`: a score for every passage, from signals that are cheap to get."""

from collections.abc import Mapping, Sequence
from itertools import chain, groupby, pairwise, starmap

import numpy as np

from harness.agents.dates import named_periods
from harness.agents.keywords import Keywords, Scores, terms
from harness.agents.sittings import sitting
from harness.memory import Memory, Query
from harness.text import mentions

# Each signal runs from 0 to 1. The weights are a rounded softmax regression; see docs/agents.md.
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


class Signals:
    """An index of passages in time order, with the terms of each. It never changes."""

    def __init__(self, passages: Sequence[Memory], words: Sequence[list[str]]) -> None:
        self.follows_on = [False, *starmap(_follows_on, pairwise(passages))]
        self._talk = np.cumsum(np.logical_not(self.follows_on)) - 1
        talks = [list(run) for _, run in groupby(range(len(passages)), self._talk.__getitem__)]
        self._brief = np.bincount(self._talk)[self._talk] <= 2 * _REACH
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
            "speaker": named[self._speaker],
            "date": self._on_named_days(query),
            "substance": self._substance,
        }
        if closest < floor and not signals["words"].any() and not signals["date"].any():
            return None
        scaled = {name: signal / (signal.max() or 1) for name, signal in signals.items()}
        # In a brief talk these two would do little but count a passage's own words again.
        for name in ("words nearby", "words in the talk"):
            scaled[name][self._brief] = (scaled["words"] + scaled["meaning"])[self._brief] / 2
        return np.asarray(sum(_WEIGHTS[name] * signal for name, signal in scaled.items()))

    def _on_named_days(self, query: Query) -> Scores:
        inside = np.zeros(len(self._day))
        for days in named_periods(query, self._years):
            inside[(self._day >= days.start) & (self._day < days.stop + _DAYS_TO_TELL)] = 1
        return inside


def _follows_on(before: Memory, passage: Memory) -> bool:
    """A reply or the next passage of a memory. The order of one person's notes says little."""
    reply = sitting(before) == sitting(passage) and before.speaker != passage.speaker
    return reply or before.sources == passage.sources
