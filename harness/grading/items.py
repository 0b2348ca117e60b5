"""Whether a text states one item of many: a part of a list, or what a criterion asks about."""

import re
from collections.abc import Iterable

from harness.grading import cues
from harness.grading.entailment import Entailment
from harness.grading.words import keywords, numbers, sentences, share_of, without_markup, words
from harness.text import fold, mentions

_BETWEEN_ITEMS = re.compile(r"[,;|](?!\d)")
_SUBJECTS = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        r"(?:^| )['\"](.+)['\"](?= |\?|$)",
        r"^[^(]*?: (.+?)\??$",
        r"^\w+ the \w+ (?:\w+ or )?\w+ (?:that |recommending )?(.+?)(?: \(.*\))?\??$",
    )
]

_SHORT_ITEM = 4  # keywords, up to which each one counts
_SURE = 0.8
_WORTH_ASKING = 0.5
_PASSAGES_ASKED = 3


def subject_of(criterion: str) -> str:
    """What a question such as "Does the response mention the task: X?" asks about."""
    found = (pattern.search(criterion) for pattern in _SUBJECTS)
    return next((match[1] for match in found if match), criterion)


def _without(text: str, item: str, others: Iterable[str]) -> str:
    """The text less the other items that it quotes, whose words would pass for this one's."""
    lines = "\n".join(map(fold, text.splitlines()))
    own, telling = set(words(item)), set(keywords(item))
    for other in others:
        theirs = set(words(other))
        if theirs & telling and not theirs <= own and mentions(lines, other):
            lines = lines.replace(fold(other), " | ")
    return lines


def states(text: str, item: str, others: Iterable[str], model: Entailment | None) -> bool:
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
