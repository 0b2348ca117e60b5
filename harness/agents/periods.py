"""The days that a question names. A judge reads dates by other rules, so as to steer no agent."""

import re
from calendar import monthrange
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import date

from harness.core.scenario import Query

_MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec".split()  # noqa: SIM905
_MONTH = (
    "jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    "|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?"
)
_DAY = r"(?P<day>\d{1,2})(?:st|nd|rd|th)?"
_YEAR = r"(?P<year>(?:19|20)\d\d)"
# Fuller forms first. A month or year alone needs a preposition: "may" and "2000" are often neither.
_FORMS = [
    re.compile(form, re.ASCII | re.IGNORECASE)
    for form in (
        rf"\b{_YEAR}-(?P<month>\d\d)-(?P<day>\d\d)(?!\d)",
        rf"(?:{_YEAR}年)?(?P<month>\d{{1,2}})月(?:(?P<day>\d{{1,2}})[日号])?",
        rf"\b{_DAY} (?:of )?(?P<month>{_MONTH})\b(?:,? ?{_YEAR}\b)?",
        rf"\b(?P<month>{_MONTH})\.? {_DAY}\b(?:,? ?{_YEAR}\b)?",
        rf"\b(?P<month>{_MONTH}),? (?:of )?{_YEAR}\b",
        rf"\b(?:in|of|during|early|late|mid)[ -](?P<month>{_MONTH})\b",
        rf"\b(?:in|of|during) {_YEAR}\b",
        rf"{_YEAR}年",
    )
]
_RELATIVE = re.compile(r"\b(?:(today|yesterday)|(this|last|past) (week|month|year))\b", re.I)
_DAYS_IN = {"week": 7, "month": 31, "year": 366}


def named_periods(query: Query, years: Sequence[int]) -> Iterator[range]:
    """Ranges of day ordinals. A date without a year stands for that date in each of `years`."""
    text = query.text
    for form in _FORMS:
        for found in form.finditer(text):
            parts = found.groupdict()
            for year in [int(parts["year"])] if parts.get("year") else years:
                with suppress(ValueError):  # shaped like a date, but not one
                    yield _period(year, parts.get("month"), parts.get("day"))
        text = form.sub(" ", text)
    if query.time:
        yield from _relative_periods(text, query.time.toordinal())


def _period(year: int, month: str | None, day: str | None) -> range:
    if month is None:
        first, last = date(year, 1, 1), date(year, 12, 31)
    else:
        number = int(month) if month.isdigit() else _MONTHS.index(month[:3].lower()) + 1
        first = date(year, number, int(day or 1))
        last = first if day else first.replace(day=monthrange(year, number)[1])
    return range(first.toordinal(), last.toordinal() + 1)


def _relative_periods(text: str, today: int) -> Iterator[range]:
    for day, which, unit in _RELATIVE.findall(text.lower()):
        # "Last week" may mean the seven days past or the calendar week before: both are covered.
        back = int(day == "yesterday") if day else _DAYS_IN[unit] * (2 if which == "last" else 1)
        yield range(today - back, today + 1)
