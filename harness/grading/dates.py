"""The stretches of time that a text names, such as "the Friday before 15 July 2023"."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import date, timedelta
from typing import NamedTuple

from dateutil.relativedelta import relativedelta

from harness.core.text import fold
from harness.grading.quantities import cardinal

_MONTH_NAMES = """january february march april may june july august september october november
    december"""
_MONTHS = _MONTH_NAMES.split()
WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_SEASON_STARTS = {"spring": 3, "summer": 6, "fall": 9, "autumn": 9, "winter": 12}
_THIRDS = {"early": 0, "beginning": 0, "start": 0, "mid": 1, "middle": 1, "late": 2, "end": 2}
_DAYS_IN = {"day": 1, "week": 7, "weekend": 7, "month": 30, "year": 365}
_A_FEW = 5
_LEAP_YEAR = 2000
_DAY = timedelta(days=1)

_MONTH = rf"(?:{'|'.join(_MONTHS)}|sept|{'|'.join(month[:3] for month in _MONTHS)})\b"
_YEAR = r"(?:19|20)\d\d\b"
_UNIT = "|".join([*WEEKDAYS, "weekend", "week", "day", "month", "year"])
_FEW = r"few|couple(?:\ of)?|several|some"
_DATE = re.compile(
    rf"""\b(?P<hedge>(?:some\ ?time|around|about|towards?|near)\ (?:(?:in|during|the)\ )*)?
    (?:(?:(?:(?P<count>\d{{1,3}}|last|{_FEW})\ )?(?P<unit>{_UNIT})s?\ )?
       (?P<relation>before|prior\ to|after|(?(unit)of|(?!)))\ (?:the\ )?)?
    (?:(?P<third>{"|".join(_THIRDS)})(?:-|\ of\ |\ in\ |\ ))?
    (?:(?P<iso>{_YEAR}[-/年]\d\d?[-/月]\d\d?)(?!\d)
      | (?P<numeric>\d\d?[-/.]\d\d?[-/.]{_YEAR}|\d\d?/\d\d?\b(?!/))
      | (?:(?:(?P<since>\d\d?)(?:\ (?P<since_month>{_MONTH}))?\ ?(?:-|to|and|through)\ ?)?
           (?P<day>\d\d?)[ -]?(?:of\ )?)?
        (?P<month>{_MONTH})
        (?(day)|(?:\.?\ (?:the\ )?(?P<day_after>\d\d?)\b(?:\ ?-\ ?(?P<until>\d\d?)\b)?)?)
        (?:(?:\ ?[,.-]\ ?|\ of\ |\ )(?P<year>{_YEAR}))?
      | (?:(?P<season>{"|".join(_SEASON_STARTS)})\ (?:of\ )?)?(?P<whole_year>{_YEAR})
    )""",
    re.VERBOSE,
)


class Period(NamedTuple):
    first: date
    last: date
    loose: bool = False  # as in "around early June"

    @property
    def days(self) -> int:
        return (self.last - self.first).days + 1

    def falls_in(self, other: "Period") -> bool:
        """Whether this lies mostly inside `other`, and is no vaguer."""
        shared = (min(self.last, other.last) - max(self.first, other.first)).days + 1
        too_loose = self.loose and not other.loose and other.days < 2 * self.days
        return shared >= 0.6 * self.days and not too_loose


def year_in(text: str) -> int:
    """The year to assume for dates that have none."""
    found = re.search(rf"\b{_YEAR}", text)
    return int(found[0]) if found else _LEAP_YEAR


def periods(text: str, year: int) -> Iterator[Period]:
    for found in _DATE.finditer(cardinal(fold(text))):
        if found["numeric"]:  # which of the two is the month is not written down
            one, other, its_year, *_ = *map(int, re.split(r"\D", found["numeric"])), year
            for month, day in {(one, other), (other, one)}:
                with suppress(ValueError):
                    yield Period(date(its_year, month, day), date(its_year, month, day))
        elif _is_date(found):
            with suppress(ValueError, OverflowError):  # such as 31 June
                period = _relative(found, _third(found, _named(found, year)))
                guessed = found["hedge"] and (found["third"] or found["relation"])
                yield period._replace(loose=bool(guessed or (found["season"] and found["third"])))


def without_dates(text: str) -> str:
    return _DATE.sub(lambda found: "" if _is_date(found) else found[0], cardinal(fold(text)))


def _is_date(found: re.Match[str]) -> bool:
    """A short name alone is a word or a person, as in "Jan may come"; "in May" is a date."""
    if len(found[0]) > 4 or found[0] in ("june", "july") or found["whole_year"]:
        return True
    before, after = found.string[: found.start()], found.string[found.end() :]
    return before.endswith("in ") or not after.strip(".!")


def _named(found: re.Match[str], year: int) -> Period:
    if found["iso"]:
        only = date(*map(int, re.split(r"\D", found["iso"])))
        return Period(only, only)
    if found["whole_year"]:
        start = date(int(found["whole_year"]), _SEASON_STARTS.get(found["season"], 1), 1)
        return _months(start, 3 if found["season"] else 12)
    month = date(int(found["year"] or year), _month(found["month"]), 1)
    if not (day := found["day"] or found["day_after"]):
        return _months(month, 1)
    start = month.replace(month=_month(found["since_month"] or found["month"]))
    first = start.replace(day=int(found["since"] or day))
    last = month.replace(day=int(found["until"] or day))
    return Period(min(first, last), last)


def _third(found: re.Match[str], whole: Period) -> Period:
    if not found["third"] or whole.days < 28:
        return whole
    first = whole.first + _THIRDS[found["third"]] * (whole.days // 3) * _DAY
    return Period(first, min(whole.last, first + whole.days // 3 * _DAY))


def _relative(found: re.Match[str], anchor: Period) -> Period:
    unit, relation, count = found["unit"], found["relation"], max(1, _count(found))
    if not relation:
        return anchor
    if relation == "of":
        return _within(anchor, unit, _count(found))
    sign = 1 if relation == "after" else -1
    edge = anchor.last if sign > 0 else anchor.first
    if not unit or re.fullmatch(_FEW, found["count"] or ""):
        # A bare "before 3 May" is shortly before: it would be true of any day, and tell nothing.
        reach = _A_FEW * _DAYS_IN.get(unit, max(7, anchor.days)) * _DAY
        ends = edge + sign * _DAY, edge + sign * reach
        return Period(min(ends), max(ends))
    if unit == "year":
        return _months(date(edge.year + sign * count, 1, 1), 12)
    if unit == "month":
        return _months(edge.replace(day=1) + relativedelta(months=sign * count), 1)
    if unit == "day":
        return Period(edge + sign * count * _DAY, edge + sign * count * _DAY)
    if unit == "week":  # that calendar week, and the seven days that the count reaches
        day = edge + sign * 7 * count * _DAY
        week = _week_of(day)
        near = day - sign * 6 * _DAY
        return Period(min(week.first, near), max(week.last, near))
    weekday = WEEKDAYS.index(unit) if unit != "weekend" else 5 if sign > 0 else 6
    day = edge + sign * ((sign * (weekday - edge.weekday()) - 1) % 7 + 1 + 7 * (count - 1)) * _DAY
    return _weekend_of(day) if unit == "weekend" else Period(day, day)


def _count(found: re.Match[str]) -> int:
    count = found["count"] or ""
    return int(count) if count.isdecimal() else -(count == "last")


def _within(anchor: Period, unit: str, nth: int) -> Period:
    """As in "the week of 3 May" and "the second weekend of May"."""
    if unit not in ("week", "weekend"):
        return anchor
    if anchor.days >= 28 and nth:
        first = anchor.first + 7 * (nth - 1) * _DAY if nth > 0 else anchor.last - 6 * _DAY
        week = Period(first, first + 6 * _DAY)
        return week if unit == "week" else _weekend_of(first + (5 - first.weekday()) % 7 * _DAY)
    if anchor.days > 1:
        return anchor
    return _week_of(anchor.first) if unit == "week" else _weekend_of(anchor.first)


def _week_of(day: date) -> Period:
    monday = day - day.weekday() * _DAY
    return Period(monday, monday + 6 * _DAY)


def _weekend_of(day: date) -> Period:
    sunday = _week_of(day).last
    return Period(sunday - _DAY, sunday)


def _months(first: date, count: int) -> Period:
    return Period(first, first + relativedelta(months=count, days=-1))


def _month(name: str) -> int:
    return next(number for number, month in enumerate(_MONTHS, 1) if month.startswith(name))
