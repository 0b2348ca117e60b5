"""Porter's stemmer, in the variant on which published F1 scores rest: NLTK's.

No other library has that variant, and NLTK takes over a second to import. A test compares the two.
"""

import re
from functools import lru_cache

_UNCHANGED = ("sky", "news", "inning", "outing", "canning", "howe", "proceed", "exceed", "succeed")
_IRREGULAR = {"skies": "sky", "dying": "die", "lying": "lie", "tying": "tie"}
_IRREGULAR |= {f"{word}s": word for word in ("inning", "outing", "canning")}
# Steps 2 to 4: the measure that a stem must pass, and each suffix with what takes its place.
_STEPS = (
    (0, "alli>al"),
    (
        0,
        "ational>ate tional>tion enci>ence anci>ance izer>ize bli>ble entli>ent eli>e ousli>ous "
        "ization>ize ation>ate ator>ate alism>al iveness>ive fulness>ful ousness>ous aliti>al "
        "iviti>ive biliti>ble fulli>ful (?<=l)ogi>og",
    ),
    (0, "icate>ic ative alize>al iciti>ic ical>ic ful ness"),
    (1, "al ance ence er ic able ible ant ement ment ent (?<=[st])ion ou ism ate iti ous ive ize"),
)


@lru_cache(maxsize=2**16)
def porter_stem(word: str) -> str:
    """The stem of a word in lower case."""
    if len(word) <= 2 or word in _UNCHANGED or word in _IRREGULAR:
        return _IRREGULAR.get(word, word)
    word = _uninflected(word)
    if word.endswith("y") and len(word) > 2 and _shape(word)[-2] == "c":
        word = word[:-1] + "i"
    for measure, rules in _STEPS:
        for suffix, _, replacement in (rule.partition(">") for rule in rules.split()):
            if found := re.search(f"{suffix}$", word):
                stem = word[: found.start()]
                word = stem + replacement if _measure(stem) > measure else word
                break
    if word.endswith("e") and _measure(word[:-1]) and not _is_short(word[:-1]):
        word = word[:-1]
    return word[:-1] if word.endswith("ll") and _measure(word) > 1 else word


def _uninflected(word: str) -> str:
    if word.endswith("sses") or (word.endswith("ies") and len(word) != 4):
        word = word[:-2]
    elif not word.endswith("ss"):
        word = word.removesuffix("s")
    if word.endswith("ied"):
        return word[:-1] if len(word) == 4 else word[:-2]
    if word.endswith("eed"):
        return word[:-1] if _measure(word[:-3]) else word
    stem = re.sub("(?:ed|ing)$", "", word)
    if stem == word or "v" not in _shape(stem):
        return word
    if stem.endswith(stem[-1] * 2) and _shape(stem).endswith("c"):
        return stem if stem[-1] in "lsz" else stem[:-1]
    return stem + "e" if stem.endswith(("at", "bl", "iz")) or _is_short(stem) else stem


def _shape(word: str) -> str:
    """A v for each vowel and a c for each consonant. After a consonant, y is a vowel."""
    shape = ""
    for letter in word:
        shape += "v" if letter in "aeiou" or (letter == "y" and shape.endswith("c")) else "c"
    return shape


def _measure(stem: str) -> int:
    return _shape(stem).count("vc")


def _is_short(stem: str) -> bool:
    ends_short = _shape(stem).endswith("cvc") and stem[-1] not in "wxy"
    return _shape(stem) == "vc" or (ends_short and _measure(stem) == 1)
