"""Enforcing k and the token budget on what reaches a prompt."""

import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from harness.core.episode import Hit, Recall, notes
from harness.core.text import UNSPACED
from harness.engine.blinding import Recalled

ASSUMED_ROOM = 100_000  # tokens, for a hosted model whose window is not known

_WORD_END = re.compile(rf"\S(?=\s)|[{UNSPACED}]")
_MOST_CHARS_A_TOKEN = 32  # spares tokenizing what cannot fit


@dataclass(frozen=True)
class Budget:
    tokens: int
    count: Callable[[str], int]

    def cost(self, hit: Hit) -> int:
        if len(hit.shown) > self.tokens * _MOST_CHARS_A_TOKEN:
            return self.tokens + 1
        return self.count(notes([hit])) + 1 if hit.shown else 0


def inject(query: str, pinned: Sequence[Hit], recalled: Recalled, k: int, budget: Budget) -> Recall:
    """The pinned items and the top k, with all that was left out on record."""
    recall = fit([*pinned, *recalled.hits[:k]], budget)
    recall.query = query
    recall.over_k = len(recalled.hits[k:]) + recalled.beyond
    recall.foreign = recalled.foreign
    if not recalled.hits:
        recall.suppressed = recalled.silence or "recall returned nothing"
    return recall


def fit(hits: Sequence[Hit], budget: Budget) -> Recall:
    """Each hit that still fits, in order. The first to be recalled is shortened, not dropped."""
    hits = _told_apart(hits)
    best = next((hit for hit in hits if not hit.pinned), None)
    fitted, left = [], budget.tokens
    for hit in hits:
        if (cost := budget.cost(hit)) > left:
            hit = _shortened(hit, left, budget) if hit is best else _keeping(hit, 0)
            cost = budget.cost(hit)
        fitted.append(hit)
        left -= cost
    return _recall(fitted, budget.tokens - left)


def fill(hits: Iterable[Hit], budget: Budget, from_end: bool = False) -> Recall:
    """An unbroken run of hits that uses up the budget. The rest are not logged."""
    fitted, left = list[Hit](), budget.tokens
    for hit in hits:
        if (cost := budget.cost(hit)) > left:
            if not (from_end and fitted) and (last := _shortened(hit, left, budget)).shown:
                fitted.append(last)
                left -= budget.cost(last)
            break
        fitted.append(hit)
        left -= cost
    return _recall(fitted[::-1] if from_end else fitted, budget.tokens - left)


def _told_apart(hits: Sequence[Hit]) -> list[Hit]:
    """Hits come best first, so only the hour can show which of one day's is the later."""
    minutes = {(hit.time.date(), hit.time.hour, hit.time.minute) for hit in hits if hit.time}
    days = Counter(day for day, _, _ in minutes)
    return [
        hit.model_copy(update={"with_hour": True})
        if hit.time and days[hit.time.date()] > 1
        else hit
        for hit in hits
    ]


def _recall(hits: list[Hit], tokens: int) -> Recall:
    return Recall(kind="recall", hits=hits, injected_chars=len(notes(hits)), injected_tokens=tokens)


def _shortened(hit: Hit, tokens: int, budget: Budget) -> Hit:
    """The longest start of a hit that fits. It ends with a whole word: half a number misleads."""
    words = _WORD_END.finditer(hit.text, 0, tokens * _MOST_CHARS_A_TOKEN)
    ends = [word.end() for word in words]
    fitting = bisect_right(ends, tokens, key=lambda end: budget.cost(_keeping(hit, end)))
    return _keeping(hit, ends[fitting - 1] if fitting else 0)


def _keeping(hit: Hit, chars: int) -> Hit:
    return hit.model_copy(update={"cut_chars": len(hit.text) - chars})
