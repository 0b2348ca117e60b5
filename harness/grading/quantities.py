"""Numbers with their units: "twelve hundred dollars" is "$1,200", and "90 min" is "1.5 hours"."""

import re
from collections.abc import Callable
from decimal import Decimal
from functools import lru_cache
from typing import NamedTuple

from text_to_num import alpha2digit

from harness.core.text import encodable

_SCALES = {"dozen": 12, "hundred": 100, "k": 1e3, "thousand": 1e3, "million": 1e6, "billion": 1e9}
_SPAN = "(?:minute|hour|day|week|month|year)"
# What text2num would misread: "one" as a pronoun, and the hyphen of "two-hour".
_MISLEADING = re.compile(
    r"\b((?:the|this|that|no|which)(?: \w+)?) one\b(?! hundred| thousand)"
    rf"|(?<=[a-z])-(?={_SPAN})"
    r"|(?<![\w-])(first|second|third|two|three|four|five|six|seven|eight|nine|ten)-(?=[a-z])"
)
# Spellings that look like another value, or that the model misreads. It is left the rest.
_REWRITES: dict[str, str | Callable[[re.Match[str]], str]] = {
    rf"\ban? (?=dozen|{_SPAN} (?:ago|and))|(?:^|(?<=about )|(?<=for ))an? (?={_SPAN}\b)": "1 ",
    r"\bonce(?= a| per| every|\W*$)": "1 time",
    r"\b(\d+)x(?= ?(?:a |per |/))": r"\1 times",
    r"\btwice\b": "2 times",
    r"\bhalf a 2nd\b": "0.5 s",
    r"\bhalf an? ": "0.5 ",
    rf"\b(\d+) ({_SPAN})s? and a half": r"\1.5 \2s",
    r"(?<=\d) and a half": ".5",
    r"\b(\d{1,3}\.5) (1(?:000){1,3})\b": lambda found: f"{float(found[1]) * int(found[2]):.0f}",
    r"\b(\d\d?)h ?(\d\d?)m?\b": r"\1 h \2 min",
    r"\b(\d\d?):(\d\d):(\d\d)\b": r"\1 h \2 min \3 s",
    r"\bhalf past (\d+)": r"\1:30",
    r"\bquarter past (\d+)": r"\1:15",
    r"\bquarter to (\d\d?)\b": lambda found: f"{(int(found[1]) - 2) % 12 + 1}:45",
    r"\bpounds per square inch\b": "psi",
    r"\bnoon\b": "12 pm",
    r"(?<=\d)(?: o'clock)? in the morning|(?<![a-z])a\.m\b\.?": "am",
    r"(?<=\d)(?: o'clock)? (?:in the (?:afternoon|evening)|at night)|(?<![a-z])p\.m\b\.?": "pm",
    r"\b(\d\d?)[. ](\d\d)(?= ?[ap]m\b)": r"\1:\2",
    r"(?:° ?|degrees? )(?=[cf]\b|celsius|fahrenheit)([cf])\w*": r"°\1",
    r"\b(?:minus|negative) (?=\d)": "-",
    r"([$€£]\d{1,3}|\b\d{1,3}(?= \d00\b)) (\d{3})\b": r"\1\2",
    r"([$€£][\d.]+) ?m\b": r"\1 million",
    r"\b(\d+) (pound|dollar|euro)s? (?:and )?(\d\d)\b": r"\1.\3 \2s",
    r"\b\d(?:[ -]\d\b){3,}": lambda found: found[0][::2],  # a code, read out digit by digit
    r"\bbetween (\S+) and (?=[$€£]?\d+\b(?! [a-z]+ \d))": r"\1-",
}
_REWRITERS = [(re.compile(pattern), plain) for pattern, plain in _REWRITES.items()]
# By what they measure: each unit's spellings, and its size.
_UNITS = {
    "time": "ms,millisecond=.001 s,sec,second=1 min,minute=60 h,hr,hour=3600 day=86400 "
    "week=604800 month=2629800 yr,year=31557600",
    "length": "mm=.001 cm=.01 inch,inche=.0254 ft,foot,feet=.3048 meter,metre=1 "
    "km,kilometer,kilometre=1000 mi,mile=1609.344",
    "weight": "mcg=1e-6 mg,milligram=.001 g,gram=1 kg,kilo,kilogram=1000 oz,ounce=28.35 "
    "lb,pound,£,gbp=453.59237",  # a homonym
    "volume": "ml,milliliter,millilitre=1 l,liter,litre=1000 gallon=3785.41",
    "bytes": "kb=1e3 mb,mib,megabyte=1e6 gb,gib,gigabyte=1e9 tb,terabyte=1e12",
    "pressure": "psi=1",
    "celsius": "°c=1",
    "fahrenheit": "°f=1",
    "percent": "%,percent=1",
    "dollars": "$,usd,dollar,buck=1",
    "euros": "€,eur,euro=1",
    "rank": "st,nd,rd,th=1",
}
_SIZES = {
    spelling: (measure, Decimal(unit.partition("=")[2]))
    for measure, units in _UNITS.items()
    for unit in units.split()
    for spelling in unit.partition("=")[0].split(",")
}
_MONTH = _SIZES["month"][1]
_HALF_A_DAY = 720  # minutes

_NUMBER = r"\d{1,30}(?:\.\d+)?"
_ORDINAL_ENDING = re.compile(r"(?<=\d)(?:st|nd|rd|th)\b")
_DIGITS = re.compile(
    r"(?<![\w.])(\d{1,3}(?:,\d{3})+(?!\d)|[1-9]\d{0,20}|0)(\.\d+)?"
    rf"(?: ?({'|'.join(_SCALES)})\b)?(?!\d|\.\d)"
)
_QUANTITY = re.compile(
    rf"""(?:\b(?P<bound>than|over|under|least|most)\ )?
    (?P<sign>(?<![\w)])-)? (?P<currency>[$€£]\ ?)?
    (?<![a-z_\d./])(?<!\d:)(?<![a-z]-) v?(?P<number>{_NUMBER}) (?::(?P<minutes>\d\d))?
    (?:(?:\ ?-\ ?|\ to\ )[$€£]?(?P<until>{_NUMBER}))? (?![\d_]|[.:/-]\d)
    (?:[ -]?(?P<unit>[ap]m|{"|".join(map(re.escape, _SIZES))})s?)? (?![a-z])
    (?=\ ?(?P<noun>[a-z]*))
    (?=(?:(?:\ \w+)?(?:\ (?:an?|per|each|every)\ |/)(?P<per>hour|day|week|month|year)\b)?)""",
    re.VERBOSE,
)


class Quantity(NamedTuple):
    written: str
    until: str  # the upper end of a range
    measure: str  # empty for a bare number
    size: Decimal  # in the measure's base unit
    unit: Decimal
    bound: str
    noun: str  # the word after it
    per: str  # as in "three times a week"

    @property
    def is_bare(self) -> bool:
        return not (self.measure or self.noun)

    def gives(self, wanted: "Quantity") -> bool:
        if self.bound not in ("", wanted.bound) or self.until != wanted.until:
            return False
        if self.per and wanted.per not in ("", self.per):
            return False
        if self.noun == "times" and wanted.measure == "time":  # six times an hour is not six hours
            return False
        for digits, spelled in ((self, wanted), (wanted, self)):
            if ":" in digits.written and spelled.measure == "time":  # 48:30, in minutes or hours
                return spelled.size in (digits.size, 60 * digits.size)
        if self.measure and wanted.measure:
            # Months and years have no one length in days.
            by_calendar = self.measure == "time" and self.unit < _MONTH <= wanted.unit
            slack = wanted.size / 20 if by_calendar else 0
            return self.measure == wanted.measure and abs(self.size - wanted.size) <= slack
        if ":" in self.written and ":" in wanted.written:  # 3:30 may be 15:30
            return (self.size - wanted.size) % _HALF_A_DAY == 0
        # A zero counts at the start of a code, 0417, and at the end of a version, 3.10.
        is_a_sum = self.measure or wanted.measure or self.size >= 100
        if is_a_sum and "." in self.written + wanted.written:
            return self.size / self.unit == wanted.size / wanted.unit
        return self.written == wanted.written


@lru_cache(maxsize=1 << 12)
def in_digits(folded: str) -> str:
    """One spelling for each number: "twelve hundred", "1.2k" and "1,200.00" are all "1200"."""
    folded = encodable(folded)  # text2num refuses half a character
    text = alpha2digit(_DIGITS.sub(_plain, _MISLEADING.sub(r"\1\2 ", folded)), "en", 0)
    for pattern, plain in _REWRITERS:
        if pattern.search(text):  # far quicker than a `sub` that has a template to read
            text = pattern.sub(plain, text)
    return _DIGITS.sub(_plain, text)


def cardinal(folded: str) -> str:
    """`in_digits`, with "third" as "3"."""
    return _ORDINAL_ENDING.sub("", in_digits(folded))


def quantities(folded: str) -> list[Quantity]:
    text, end = in_digits(folded), 0
    every: list[Quantity] = []
    for found in _QUANTITY.finditer(text):
        this = _quantity(found)
        if every and text[end : found.start()].strip(" ,") in ("", "and"):
            last = every[-1]
            if last.measure == this.measure == "time" and last.unit > this.unit:  # 1 h 30 min
                this = this._replace(written="", size=every.pop().size + this.size)
        every.append(this)
        end = found.end()
    return every


def without_quantities(folded: str) -> str:
    return _QUANTITY.sub(" ", in_digits(folded))


def _quantity(found: re.Match[str]) -> Quantity:
    written = (found["sign"] or "") + found["number"]
    count, unit = Decimal(written), (found["currency"] or found["unit"] or "").strip()
    measure, size = _SIZES.get(unit, ("", Decimal(1)))
    has_half = unit in ("am", "pm") and abs(count) < 100
    if has_half or found["minutes"]:
        hour = count % 12 + 12 * (unit == "pm") if has_half else count
        # "9:30" may be in the morning, in the evening, or a duration.
        measure = "clock" if has_half or 12 < hour < 24 or written[0] == "0" else ""
        written = f"{count}:{found['minutes'] or '00'}".removesuffix(":00")
        count, size = 60 * hour + int(found["minutes"] or 0), Decimal(1)
    until, bound = found["until"] or "", found["bound"] or ""
    return Quantity(
        written, until, measure, count * size, size, bound, found["noun"], found["per"] or ""
    )


def _plain(found: re.Match[str]) -> str:
    whole, fraction, scale = found[1].replace(",", ""), found[2] or "", found[3]
    if scale:
        return f"{(Decimal(whole + fraction) * int(_SCALES[scale])).normalize():f}"
    return whole + (fraction if fraction.strip(".0") or len(fraction) == 2 else "")
