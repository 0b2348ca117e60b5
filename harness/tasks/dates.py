"""Dates as people write them, and the keys that hold them. None comes from the clock."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import MAXYEAR, MINYEAR, UTC, date, datetime, timedelta, timezone
from functools import lru_cache
from itertools import pairwise
from typing import Any

from dateutil import parser

MONTH = (
    r"(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|(?:nov|dec)(?:ember)?)\.?"
)
_DAY = r"\d\d?(?:st|nd|rd|th)?"
# A whole date within a text. It needs re.IGNORECASE.
WRITTEN_DATE = (
    rf"(?:\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{{4}}|\d\d?/\d\d?/\d\d"
    rf"|{_DAY}[ -](?:of )?{MONTH}(?:,? \d\d|-(?:\d\d)?)\d\d|\b{MONTH} {_DAY},? \d{{4}})(?!\d)"
)

_FIX = "Write it as YYYY-MM-DD, with HH:MM if needed"
_LONGEST = 100
# Seconds, or thousandths, millionths or billionths of one, from 1973 on. Not 202603140900.
_UNIX_TIME = re.compile(r"(?!(?:19|20)\d{10}$)(\d{9,10})((?:\d{3}){0,3})(?:[.,](\d+))?")
_SERIAL = re.compile(r"[2-7]\d{4}([.,]\d+)?")  # a spreadsheet's count of days, from 1954 to 2119
_SERIAL_START = datetime(1899, 12, 30)
_SHORT_YEAR = re.compile(r"(\d\d?)([-/.])(\d\d?|[a-z]{3})\2(\d\d)(?= |$)", re.IGNORECASE)
_IN_FIGURES = re.compile(r"(\d\d?)([-/.])(\d\d?)\2(\d{4}|\d\d)(?!\d)")
_CHINESE = re.compile(r"(\d{4})\s*年\s*(\d\d?)\s*月\s*(\d\d?)\s*[日号]")
_YEAR_FIRST = re.compile(r"(?<![\d:.])\d{4}[-/. ](\d\d?)[-/. ]\d")
# Both parsers would take the minutes of 21.45 for a fraction, and give 21:00.
_DOT_AFTER_HOUR = re.compile(r"(?<![^ T])(\d\d?)\.(?=\d\d(?![\d.]))")
# dateutil refuses a weekday in brackets, and reads GMT+2 the POSIX way, as two hours behind.
_NOISE = re.compile(
    r"\((?:mon|tue|wed|thu|fri|sat|sun)\w*\)|(?:gmt|utc) ?(?=[+-]\d)", re.IGNORECASE
)
# What a date lacks comes from the default, so two defaults then give two results.
_DEFAULTS = datetime(2000, 1, 1), datetime(2004, 3, 20, 5)
# 2026-03-10, 2026_03_10, 2026/03/10 and 20260310, with an hour as in T09-30 or 0930.
_DATE_IN_NAME = re.compile(
    r"(?<!\d)((?:19|20)\d\d)([-_./]?)(\d\d)\2(\d\d)"
    r"(?:(?:T|(?<=\d{8}))(\d\d)[-_.:]?(\d\d)(?:[-_.:]?\d\d)?)?(?!\d)"
)

_WHEN = "(?:at|on|ts|time|date|datetime|timestamp)(?:utc|ms)?"
# Keys in their plain form: `create_time`, `createdAt` and `Date created` all say the same.
_GIVEN = re.compile(f"(?:message|session)?{_WHEN}")
_BEGUN = "creat(?:e|ed|ion)|sen[dt]|starttime|(?:start|insert|post|publish)ed"
_MADE = re.compile(f"(?:date|time)?(?:{_BEGUN})(?:{_WHEN})?")
_EDITED = re.compile(f"(?:date|time)?(?:last)?(?:updated?|modified|mod|edited)(?:{_WHEN})?")
# Under these keys, what is not a time is a mistake. Under the others it may mean something else.
_ALWAYS_TIMES = ("time", "timestamp", "date", "createdat", "created", "updatedat", "updated")
_HOUR_ALONE = re.compile(r"\d\d?:\d\d(?::[\d.]+)? ?(?:[ap]m|z|[+-][\d:]+)?", re.IGNORECASE)


class AmbiguousDate(ValueError):
    """Day and month could be either way round."""


class Inferred(str):
    """A time that we picked out, as from a file's name. Whatever it says, no file is refused."""


def read_time(value: object, day_first: bool | None = None) -> date:
    """A date, or with an hour a datetime, in its own zone. `day_first` settles 03/04/2026."""
    try:
        time = value if isinstance(value, date) else _parse(str(value).strip(), day_first)
        if isinstance(time, datetime) and time.tzinfo:
            time.astimezone(UTC)  # overflows at the calendar's ends
    except (parser.ParserError, ArithmeticError):
        raise ValueError(f"cannot read the date {str(value)[:_LONGEST]!r}. {_FIX}") from None
    return time


def parse_time(value: object, day_first: bool | None = None) -> datetime:
    """A naive time; one with a zone becomes UTC."""
    time = read_time(value, day_first)
    return naive(time.astimezone(UTC) if isinstance(time, datetime) and time.tzinfo else time)


def naive(time: date) -> datetime:
    """What the clock on the wall showed. A date starts at midnight."""
    if isinstance(time, datetime):
        return time.replace(tzinfo=None)
    return datetime(time.year, time.month, time.day)


def is_time(value: object) -> bool:
    try:
        read_time(value, day_first=False)
    except ValueError:
        return False
    return True


def day_first_in(cells: Iterable[object]) -> bool | None:
    """The order of a spreadsheet's dates, where some can be read only one way, and all agree."""
    orders = set()
    for found in filter(None, (_IN_FIGURES.match(str(cell)) for cell in cells)):
        if int(found[3]) > 12:
            orders.add(False)
        elif int(found[1]) > 12 and len(found[4]) == 4:  # 26/03/14 may start with its year
            orders.add(True)
    return orders.pop() if len(orders) == 1 else None


def date_in_path(path: str) -> str | None:
    """The last date in a note's path. One like 03-04-2026 could be two days, so it is none."""
    named = [it for it in re.findall(WRITTEN_DATE, path, re.I) if re.search("[A-Za-z]", it)]
    in_figures = [
        f"{year}-{month}-{day} {hour}:{minute}" if hour else f"{year}-{month}-{day}"
        for year, _, month, day, hour, minute in _DATE_IN_NAME.findall(path)
    ]
    return next(filter(is_time, reversed([*in_figures, *named])), None)


@lru_cache(maxsize=4096)
def _parse(text: str, day_first: bool | None) -> date:
    if len(text) > _LONGEST:
        raise parser.ParserError(text)
    if unix := _UNIX_TIME.fullmatch(text):
        return datetime.fromtimestamp(float(f"{unix[1]}.{unix[2]}{unix[3] or ''}"), UTC)
    if serial := _SERIAL.fullmatch(text):
        time = _SERIAL_START + timedelta(seconds=round(float(text.replace(",", ".")) * 86_400))
        return time if serial[1] and int(serial[1][1:]) else time.date()
    plain = " ".join(_NOISE.sub(" ", _CHINESE.sub(r"\1-\2-\3 ", text)).split())
    plain = _DOT_AFTER_HOUR.sub(r"\1:", plain)
    iso = plain.replace("/", "-", 2)
    if not iso[:9].isdigit():  # a ninth digit would be taken for the T before the hour
        with suppress(ValueError):  # far faster than dateutil
            return (datetime if len(iso) > len("YYYY-MM-DD") else date).fromisoformat(iso)
    return _parse_spelling(text, _with_century(plain, day_first), day_first)


def _with_century(plain: str, day_first: bool | None) -> str:
    """3/14/26 and 14-Mar-26, as spreadsheets show dates. 14/03/26 may start with its year."""
    if not (found := _SHORT_YEAR.match(plain)):
        return plain
    first, _, middle, year = found.groups()
    if day_first is None and len(first) == 2 and middle.isdigit() and int(middle) <= 12:
        return plain
    century = "20" if int(year) < 69 else "19"  # POSIX's rule
    return plain[: found.start(4)] + century + plain[found.start(4) :]


def _parse_spelling(text: str, plain: str, day_first: bool | None) -> date:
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
    if time.date() != other.date() or str(time.year) not in plain:
        raise ValueError(f"the date {text!r} needs a day, a month and a four-digit year. {_FIX}")
    if day_first is None and (swapped := read(_DEFAULTS[0], True)) != time:
        raise AmbiguousDate(
            f"the date {text!r} is ambiguous. Write {time:%Y-%m-%d} or {swapped:%Y-%m-%d}"
        )
    return time if time == other else time.date()


def said_at(fields: Mapping[str, Any]) -> Any:
    """The time of a message or a row. A later change to its record does not move it."""
    key = _key(fields, _GIVEN, _MADE, _EDITED)
    return key and with_whole_time(fields)[key]


def time_key(header: Mapping[str, Any]) -> str | None:
    """The key that dates a note. Its text is that of its last edit, so no earlier task sees it."""
    return _key(header, re.compile("time|timestamp"), _EDITED, _GIVEN, _MADE)


def is_stated(fields: Mapping[str, Any]) -> bool:
    """Whether one plain key alone dates a record, so that a fault in it is its author's."""
    dating = [key for key, value in fields.items() if value and names_a_time(key)]
    return len(dating) == 1 and dating[0] in _ALWAYS_TIMES


def inferred(time: object) -> Inferred | None:
    return Inferred(time) if time else None


def names_a_time(key: str) -> bool:
    return any(kind.fullmatch(key) for kind in (_GIVEN, _MADE, _EDITED))


def with_whole_time(fields: Mapping[str, Any]) -> Mapping[str, Any]:
    """The fields, with a `date` and a `time` of day joined as one."""
    day, hour = fields.get("date"), str(fields.get("time") or "")
    return {**fields, "time": f"{day} {hour}"} if day and _HOUR_ALONE.fullmatch(hour) else fields


def _key(fields: Mapping[str, Any], *kinds: re.Pattern[str]) -> str | None:
    found = (
        key
        for kind in kinds
        for key in sorted(filter(kind.fullmatch, fields), key=lambda key: "time" not in key)
        if fields[key] and (key in _ALWAYS_TIMES or is_time(fields[key]))
    )
    return next(found, None)


class Clock:
    """Times stay as they were written, since that is the day that their text speaks of.

    Only where zones would then put them out of order do they all move to one zone.
    """

    def __init__(self, times: Iterable[date | None]) -> None:
        moments = [time for time in times if isinstance(time, datetime)]
        offsets = Counter(offset for time in moments if (offset := time.utcoffset()))
        self.zone: timezone | None = None
        self.assumes_utc = bool(offsets) and not all(time.tzinfo for time in moments)
        if offsets:
            both = sorted({(_zoned(time), naive(time)) for time in moments})
            if any(a == b or x >= y for (a, x), (b, y) in pairwise(both)):
                self.zone = timezone(offsets.most_common(1)[0][0])

    def read(self, time: date | None) -> datetime | None:
        if self.zone and isinstance(time, datetime) and MINYEAR < time.year < MAXYEAR:
            return naive(_zoned(time).astimezone(self.zone))
        return naive(time) if time else None


def _zoned(time: datetime) -> datetime:
    return time if time.tzinfo else time.replace(tzinfo=UTC)
