"""Which of the options on offer a response picks: lettered choices, "A or B?", or yes and no."""

import re
from collections.abc import Mapping
from itertools import pairwise
from string import punctuation

from harness.grading import cues
from harness.grading.clauses import Clause, Firmness
from harness.grading.match import stands_alone
from harness.grading.response import Response
from harness.grading.words import keywords, sentences, without_markup
from harness.text import fold

_TRIMMINGS = punctuation + " 。、"


def chosen(choices: Mapping[str, str], answer: str) -> list[str]:
    """The keys of the choices that the answer names most firmly, by key or by text."""
    if bare := [key for key in choices if fold(answer).strip(_TRIMMINGS) == fold(key)]:
        return bare
    texts = {key: without_markup(text).rstrip(".。") for key, text in choices.items()}
    # A key that heads a line declares a choice. Its brackets must not make it an aside.
    keys = "|".join(map(re.escape, choices))
    answer = re.sub(rf"(?m)^[*# ]*\(?({keys})\**(?:[.):]\**(?!\w)|$)", r"Answer option \1 ", answer)
    answer = re.sub(rf"(?i)\(({keys})\)", r" option \1 ", without_markup(answer))
    response = Response(answer, "", texts.values())
    firmness = {
        key: response.firmness(lambda said, key=key: _names(said, key, texts))  # type: ignore[misc]
        for key in choices
    }
    best = max([Firmness.EARLIER, *firmness.values()])
    return [key for key in choices if firmness[key] == best]


def _names(said: str, key: str, texts: Mapping[str, str]) -> bool:
    if stands_alone(said, texts[key], texts.values()):
        return True
    name = re.escape(key)
    if re.search(rf"(?i)\b(?:option|choice) {name}\b", said):
        return True
    for text in filter(None, texts.values()):  # so that "vitamin C" does not name choice C
        said = re.sub(rf"(?i)(?<!\w){re.escape(text)}(?!\w)", " ", said)
    alone = rf"(?<![\w'-])(?<!\w\.)(?<!N/){name}(?![\w'-]|\.\w)"
    if key in ("A", "a", "I", "i"):  # also words of their own, as in "A dog"
        alone += r"(?! (?!(?:or|and|is|because)\b)\w\w)"
    return re.search(alone, said, re.ASCII) is not None


def options_in(question: str) -> list[set[str]]:
    """The telling keywords of each option that a question offers, as in "tea or coffee?"."""
    asked = next((part for part in map(fold, sentences(question)) if part.endswith("?")), "")
    before, _, last = asked.rpartition(" or ")
    lead, *listed = re.split(r"[,:] ", before.rstrip(","))
    final = keywords(last.partition(",")[0])
    options = [keywords(option) for option in listed] or [keywords(lead)[-len(final) :]]
    sets = [set(option) for option in [*options, final]] if before and final else []
    return [each.difference(*(other for other in sets if other is not each)) for each in sets]


def picked(response: Response, options: list[set[str]]) -> int | None:
    """The option that comes first in the firmest clause on the point, unless "or" follows it."""
    point = response.given.difference(*options)
    picks = []
    for clause, following in pairwise([*response.clauses, Clause("", "")]):
        later = following.words.startswith("after") and "first" in fold(response.question)
        said = keywords(following.text) * later + keywords(clause.text)
        named = [n for word in said for n, option in enumerate(options) if word in option]
        undecided = len(set(named)) > 1 and cues.OR.search(clause.masked)
        if named and clause.firmness >= Firmness.EARLIER and not undecided:
            on_point = (
                len(point.intersection(said)) if set(said) - options[named[0]] else len(point)
            )
            picks.append(((clause.firmness > Firmness.PLAIN, on_point), named[0]))
    return max(picks, key=lambda pick: pick[0])[1] if picks else None


def says_yes(text: str) -> bool | None:
    """True or False if the text opens with a yes or a no."""
    opening = re.sub(
        r"^\W*(?:the answer is\W+)?(?:(?:most|very|likely|probably)\W+)*", "", fold(text)
    )
    return False if cues.NO.match(opening) else True if cues.YES.match(opening) else None
