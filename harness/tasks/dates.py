"""Dates as people write them. Nothing is guessed, and nothing comes from the clock."""

import re
from datetime import UTC, date, datetime, timedelta
from functools import lru_cache

from dateutil import parser

_FIX = "Write it as YYYY-MM-DD, with HH:MM if needed"
_LONGEST = 100
_UNIX_TIME = re.compile(r"(\d{10}(?:\.\d+)?)|(\d{13})")
_CHINESE = re.compile(r"(\d{4})\s*年\s*(\d\d?)\s*月\s*(\d\d?)\s*[日号]")
_YEAR_FIRST = re.compile(r"(?<![\d:.])\d{4}[-/. ](\d\d?)[-/. ]\d")
# dateutil refuses a weekday in brackets, and reads GMT+2 the POSIX way, as two hours behind.
_NOISE = re.compile(
    r"\((?:mon|tue|wed|thu|fri|sat|sun)\w*\)|(?:gmt|utc) ?(?=[+-]\d)", re.IGNORECASE
)
# What a date lacks comes from the default, so two defaults then give two results.
_DEFAULTS = datetime(2000, 1, 1), datetime(2004, 3, 20)


class AmbiguousDate(ValueError):
    """Day and month could be either way round."""


def parse_time(value: object, day_first: bool | None = None) -> datetime:
    """A naive time; one with a zone becomes UTC. `day_first` settles dates like 03/04/2026."""
    try:
        if isinstance(value, datetime):
            time = value
        elif isinstance(value, date):
            time = datetime(value.year, value.month, value.day)
        else:
            time = _parse(str(value).strip(), day_first)
        return time.astimezone(UTC).replace(tzinfo=None) if time.tzinfo else time
    except (parser.ParserError, ArithmeticError):
        raise ValueError(f"cannot read the date {str(value)[:_LONGEST]!r}. {_FIX}") from None


@lru_cache(maxsize=4096)
def _parse(text: str, day_first: bool | None) -> datetime:
    if len(text) > _LONGEST:
        raise parser.ParserError(text)
    if unix := _UNIX_TIME.fullmatch(text):
        return datetime.fromtimestamp(float(unix[1] or int(unix[2]) / 1000), UTC)
    plain = " ".join(_NOISE.sub(" ", _CHINESE.sub(r"\1-\2-\3 ", text)).split())
    try:
        return datetime.fromisoformat(plain.replace("/", "-", 2))  # far faster than dateutil
    except ValueError:
        return _parse_spelling(text, plain, day_first)


def _parse_spelling(text: str, plain: str, day_first: bool | None) -> datetime:
    if year_first := _YEAR_FIRST.search(plain):
        if int(year_first[1]) > 12:  # dateutil would take it for the day
            raise parser.ParserError(text)
        day_first = False

    def zone(name: str | None, offset: int | None) -> int | None:
        if (offset is None and name) or (offset and abs(timedelta(seconds=offset)).days):
            raise ValueError(f"the time zone in {text!r} is unclear. Write it like +01:00")
        return offset

    def read(default: datetime, day_first: bool | None) -> datetime:
        return parser.parse(plain, default=default, dayfirst=bool(day_first), tzinfos=zone)

    time, other = (read(default, day_first) for default in _DEFAULTS)
    if time != other or str(time.year) not in plain:
        raise ValueError(f"the date {text!r} needs a day, a month and a four-digit year. {_FIX}")
    if day_first is None and (swapped := read(_DEFAULTS[0], True)) != time:
        raise AmbiguousDate(
            f"the date {text!r} is ambiguous. Write {time:%Y-%m-%d} or {swapped:%Y-%m-%d}"
        )
    return time
