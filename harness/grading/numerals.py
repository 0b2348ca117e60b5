"""One spelling for each number: "twenty-five", "25.00" and "25th" are all "25"."""

import re
from decimal import Decimal

_SMALL = """zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen
    fifteen sixteen seventeen eighteen nineteen"""
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_ORDINALS = "first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth"
_VALUES = (
    {word: value for value, word in enumerate(_SMALL.split())}
    | {word: 10 * value for value, word in enumerate(_TENS.split(), 2)}
    | {word: value for value, word in enumerate(_ORDINALS.split(), 1)}
    | {"twice": 2}
)
_SCALES = {"dozen": 12, "hundred": 100, "k": 1000, "thousand": 1000, "million": 10**6}

_SPELLED = re.compile(rf"\b(?:({_TENS.replace(' ', '|')})[- ])?({'|'.join(_VALUES)})\b")
_DIGITS = re.compile(
    r"(?<![\w.])(\d{1,3}(?:,\d{3})+(?!\d)|[1-9]\d{0,20}|0|a(?= [dhtm]))(\.\d+)?"
    rf"(?:st|nd|rd|th| ?({'|'.join(_SCALES)}))?(?!\w|\.\d)"
)


def in_digits(folded: str) -> str:
    spelled = _SPELLED.sub(lambda m: str(_VALUES.get(m[1], 0) + _VALUES[m[2]]), folded)
    return _DIGITS.sub(_plain, spelled)


def _plain(found: re.Match[str]) -> str:
    whole, fraction, scale = found.groups("")
    if whole == "a":
        return str(_SCALES.get(scale, "a"))
    if len(whole) == 1 and not scale and fraction.strip(".0") and not _is_price(found):
        return whole + fraction  # version 3.10 is not 3.1
    value = Decimal(whole.replace(",", "") + fraction) * _SCALES.get(scale, 1)
    return f"{value.normalize():f}"


def _is_price(found: re.Match[str]) -> bool:
    return found.string.endswith(("$", "€", "£"), 0, found.start())
