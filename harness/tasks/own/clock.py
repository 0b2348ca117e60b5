"""Which field of a note, message or row dates it, and one clock for the times of a scenario."""

import re
from collections import Counter
from collections.abc import Container, Iterable, Mapping
from datetime import MAXYEAR, MINYEAR, UTC, date, datetime, timezone
from itertools import pairwise
from typing import Any

from harness.tasks.dates import Inferred, is_time, naive

_WHEN = "(?:at|on|ts|time|date|datetime|timestamp)(?:utc|ms)?"
# Keys in their plain form: `create_time`, `createdAt` and `Date created` all say the same.
_GIVEN = re.compile(f"(?:message|session)?{_WHEN}")
_BEGUN = "creat(?:e|ed|ion)|sen[dt]|starttime|(?:start|insert|post|publish)ed"
_MADE = re.compile(f"(?:date|time)?(?:{_BEGUN})(?:{_WHEN})?")
_EDITED = re.compile(f"(?:date|time)?(?:last)?(?:updated?|modified|mod|edited)(?:{_WHEN})?")
# Under these keys, what is not a time is a mistake. Under the others it may mean something else.
_ALWAYS_TIMES = ("time", "timestamp", "date", "createdat", "created", "updatedat", "updated")
_HOUR_ALONE = re.compile(r"\d\d?:\d\d(?::[\d.]+)? ?(?:[ap]m|z|[+-][\d:]+)?", re.IGNORECASE)


def said_at(fields: Mapping[str, Any]) -> Any:
    """The time of a message or a row. A later change to its record does not move it."""
    key = _key(fields, _GIVEN, _MADE, _EDITED)
    return key and with_whole_time(fields)[key]


def time_key(header: Mapping[str, Any]) -> str | None:
    """The key that dates a note. Its text is that of its last edit, so no earlier task sees it."""
    return _key(header, re.compile("time|timestamp"), _EDITED, _GIVEN, _MADE)


def is_stated(fields: Mapping[str, Any], keys: Container[str] = _ALWAYS_TIMES) -> bool:
    """Whether one plain key alone dates a record, so that a fault in it is its author's."""
    dating = [key for key, value in fields.items() if value and names_a_time(key)]
    return len(dating) == 1 and dating[0] in keys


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
