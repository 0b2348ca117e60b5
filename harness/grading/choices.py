"""Which choices of a multiple-choice question an answer names."""

import re
import unicodedata
from collections.abc import Mapping
from string import punctuation

from harness.grading.match import stands_alone
from harness.text import fold

_TRIMMINGS = punctuation + " 。、"


def chosen(choices: Mapping[str, str], answer: str) -> list[str]:
    """The keys that the answer names, by key or by text."""
    answer = " ".join(unicodedata.normalize("NFKC", answer).split())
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
