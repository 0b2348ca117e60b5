"""Numbers with their units: "twelve hundred dollars" is "$1,200", and "90 min" is "1.5 hours"."""

import re
from collections.abc import Iterator
from decimal import Decimal
from functools import lru_cache
from typing import NamedTuple

from text_to_num import alpha2digit

_SCALES = {"dozen": 12, "hundred": 100, "k": 1000, "thousand": 1000, "million": 10**6}
_SCALES |= {"billion": 10**9}
_REWRITES = [
    (re.compile(pattern), plain)
    for pattern, plain in {
        r"\b((?:the|this|that|no|which)(?: \w+)? )one\b(?! hundred| thousand)": r"\1",  # a pronoun
        r"\ban? (?=dozen|(?:hour|day|week|month|year)\b(?: ago| and|\W*$))": "1 ",
        r"\bonce(?= a| per| every|\W*$)": "1 time",
        r"\btwice\b": "2 times",
        r"\bhalf (?:1|an) hour": "30 minutes",
        r"\bhalf past (\w+)": r"\1:30",
        r"\b(\d\d?)h ?(\d\d?)m?\b": r"\1 h \2 min",
        r"\b(\w+) (hour|day|week|month|year)s? and a half": r"\1 and a half \2s",
        r"\bnoon\b": "12 pm",
        r"(?<![a-z])([ap])\.m\b\.?": r"\1m",
        r"\b(\d\d?)\.(\d\d)(?= ?[ap]m\b)": r"\1:\2",
        r"\bper cent\b": "%",
        r"\b(?:minus|negative) (?=\w)": "-",
        r"([$€£]\d{1,3}) (\d{3})\b": r"\1\2",
        r"\bbetween (\S+) and (?=[$€£]?\d+\b(?! [a-z]+ \d))": r"\1-",
    }.items()
]
# By what they measure: each unit's spellings, and its size.
_UNITS = {
    "time": "s,sec,second=1 min,minute=60 h,hr,hour=3600 day=86400 week=604800 month=2629800 "
    "yr,year=31557600",
    "length": "mm=.001 cm=.01 meter,metre=1 km,kilometer,kilometre=1000 mi,mile=1609.344",
    "weight": "g,gram=1 kg,kilo,kilogram=1000 lb=453.59237 oz,ounce=28.35",
    "bytes": "kb=1e3 mb=1e6 gb,gigabyte=1e9 tb,terabyte=1e12",
    "percent": "%,percent=1",
    "dollars": "$,usd,dollar,buck=1",
    "euros": "€,eur,euro=1",
    "pounds": "£,gbp=1",
    "rank": "st,nd,rd,th=1",
}
_SIZES = {
    spelling: (measure, Decimal(unit.partition("=")[2]))
    for measure, units in _UNITS.items()
    for unit in units.split()
    for spelling in unit.partition("=")[0].split(",")
}
_MONTH = _SIZES["month"][1]

_DIGITS = re.compile(
    r"(?<![\w.])(\d{1,3}(?:,\d{3})+(?!\d)|[1-9]\d{0,20}|0)(\.\d+)?"
    rf"( and a half)?(?: ?({'|'.join(_SCALES)})\b)?(?!\d|\.\d)"
)
_QUANTITY = re.compile(
    r"(?P<bound>\b(?:than|over|under|least|most|nearly|almost) )?(?P<sign>(?<![\w)])-)?"
    r"(?P<currency>[$€£] ?)?(?<![a-z_\d./])(?<!\d:)(?<![a-z]-)v?(?P<number>\d{1,30}(?:\.\d+)?)(?::(?P<minutes>\d\d))?"
    r"(?:(?: ?- ?| to )[$€£]?(?P<until>\d{1,30}(?:\.\d+)?))?(?![\d_]|[.:/-]\d)"
    rf"(?:[ -]?(?P<unit>[ap]m|{'|'.join(map(re.escape, _SIZES))})s?)?(?![a-z])(?= ?(?P<noun>[a-z]*))"
)


class Quantity(NamedTuple):
    written: str  # the number, or both ends of a range
    measure: str  # empty for a bare number
    size: Decimal  # in the measure's base unit
    unit: Decimal
    bound: str
    noun: str  # the word after it

    def gives(self, wanted: "Quantity") -> bool:
        if self.bound not in ("", wanted.bound):
            return False
        if not (self.measure and wanted.measure):
            amount = self.measure or wanted.measure or len(self.written.partition(".")[0]) > 2
            # As a bare number, 3.10 may be a version, and 0417 is a code.
            loosely = amount and "." in self.written + wanted.written
            return self.written == wanted.written or bool(loosely and self._count == wanted._count)
        # Months and years have no one length in days.
        slack = (
            wanted.size / 20 if self.unit < _MONTH <= wanted.unit and self.measure == "time" else 0
        )
        same_form = self.written.count("~") == wanted.written.count("~")
        return (
            self.measure == wanted.measure and same_form and abs(self.size - wanted.size) <= slack
        )

    @property
    def _count(self) -> Decimal:
        return self.size / self.unit


@lru_cache(maxsize=1 << 12)
def in_digits(folded: str) -> str:
    """One spelling for each number: "twelve hundred", "1.2k" and "1,200.00" are all "1200"."""
    for pattern, plain in _REWRITES:
        folded = pattern.sub(plain, folded)
    return _DIGITS.sub(_plain, alpha2digit(_DIGITS.sub(_plain, folded), "en", 0))


def cardinal(folded: str) -> str:
    """`in_digits`, with "third" as "3"."""
    return re.sub(r"(?<=\d)(?:st|nd|rd|th)\b", "", in_digits(folded))


def quantities(folded: str) -> list[Quantity]:
    found: list[Quantity] = []
    for joined, quantity in _each(in_digits(folded)):
        last = found[-1] if found else quantity
        if joined and last.measure == quantity.measure == "time" and last.unit > quantity.unit:
            found[-1] = quantity._replace(written="", size=last.size + quantity.size)  # 1 h 30 min
        else:
            found.append(quantity)
    return found


def _each(text: str) -> Iterator[tuple[bool, Quantity]]:
    end = 0
    for found in _QUANTITY.finditer(text):
        number = (found["sign"] or "") + found["number"]
        unit = (found["currency"] or found["unit"] or "").strip()
        measure, size = _SIZES.get(unit, ("", Decimal(1)))
        count, written = Decimal(number), number
        if found["until"]:
            count, written = count * 10**9 + Decimal(found["until"]), f"{number}~{found['until']}"
        elif unit in ("am", "pm") or found["minutes"]:
            count_as_written = count
            hour = count % 12 + 12 * (unit == "pm") if unit in ("am", "pm") else count
            count, size = 60 * hour + int(found["minutes"] or 0), Decimal(1)
            measure = "clock" if unit in ("am", "pm") or hour > 12 or number[0] == "0" else ""
            written = f"{count_as_written}:{found['minutes'] or '00'}".removesuffix(":00")
        joined = text[end : found.start()].strip(" ,") in ("", "and")
        bound = (found["bound"] or "").strip()
        yield joined, Quantity(written, measure, count * size, size, bound, found["noun"])
        end = found.end()


def _plain(found: re.Match[str]) -> str:
    whole, fraction, half, scale = found.groups("")
    whole = whole.replace(",", "")
    if not (scale or half):
        return whole + (fraction if fraction.strip(".0") or len(fraction) == 2 else "")
    value = (Decimal(whole + fraction) + Decimal(".5") * bool(half)) * _SCALES.get(scale, 1)
    return f"{value.normalize():f}"
