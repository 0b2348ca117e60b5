"""Which choices of a multiple-choice question an answer names."""

import re
import unicodedata
from collections.abc import Mapping
from functools import partial
from string import punctuation

from harness.grading.match import stands_alone
from harness.grading.words import sentences
from harness.text import fold

_TRIMMINGS = punctuation + " 。、"
_DECLARES = r"(?i:\banswer(?: is)?|\bbest (?:choice|option) is|答案是?)[:* ]*(?i:option )?"


def chosen(choices: Mapping[str, str], answer: str) -> list[str]:
    """The one key that the answer declares, or else all that it names, by key or by text."""
    answer = unicodedata.normalize("NFKC", answer)
    named = _named(choices, answer)
    declared = [key for key in named if _declares(answer, key)]
    if len(declared) != 1:
        return named
    # The reasons that follow may name the other choices, but the declaration itself may not.
    sentence = next(filter(partial(_declares, key=declared[0]), sentences(answer)), answer)
    return declared if _named(choices, sentence) == declared else named


def _declares(answer: str, key: str) -> bool:
    """As in "The answer is B", or a line that opens with "(B)", "B." or nothing else."""
    name = re.escape(key)
    opening = rf"^[* ]*(?:\({name}\)|{name}[* ]*(?:[.):](?!\w)|$))"
    stated = rf"{_DECLARES}\(?{name}(?![\w'-]| (?!because)[a-z])"
    return re.search(f"{opening}|{stated}", answer, re.MULTILINE | re.ASCII) is not None


def _named(choices: Mapping[str, str], answer: str) -> list[str]:
    answer = " ".join(answer.split())
    if bare := [key for key in choices if fold(answer).strip(_TRIMMINGS) == fold(key)]:
        return bare
    texts = {key: fold(text).rstrip(".。") for key, text in choices.items()}
    by_text = {key for key, text in texts.items() if stands_alone(answer, text, texts.values())}
    for key in by_text:  # so that "vitamin C" does not name choice C
        answer = re.sub(rf"(?<!\(){re.escape(texts[key])}", " ", answer, flags=re.IGNORECASE)
    return [key for key in choices if key in by_text or _names_key(answer, key)]


def _names_key(answer: str, key: str) -> bool:
    name = re.escape(key)
    marked = rf"(?i:\({name}\)|^{name}[.):](?!\w)|\b(?:option|choice) {name}\b)"
    alone = rf"(?<![A-Za-z0-9'-])(?<!\w\.){name}(?![A-Za-z0-9'-]|\.\w)"
    if key in ("A", "a", "I", "i"):  # also words of their own, as in "A dog"
        alone += r"(?! (?!(?:or|and|is|because)\b)\w\w)"
    return re.search(f"{marked}|{alone}", answer, re.ASCII) is not None
