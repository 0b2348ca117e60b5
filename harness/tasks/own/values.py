"""The numbers, dates and hours of a history, whichever way they are spelled."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import date, time
from decimal import Decimal
from functools import cached_property
from itertools import chain

from harness.memory import Memory
from harness.tasks.dates import WRITTEN_DATE, naive, read_time

Value = Decimal | date | time

_HOUR = r"(\d\d?):(\d\d)(?::(\d\d))?(?: ?([ap])m\b)?"
_DIGITS = r"\d{1,3}(?:[ '’\xa0\u202f]\d{3})+(?:[.,]\d+)?(?!\d)|\d+(?:[.,]\d+)*"
_IN_TEXT = re.compile(
    rf"(?<![\d.,:])(?:{WRITTEN_DATE}|{_HOUR}|(?:(?<!\w)[-−])?(?:{_DIGITS})%?)", re.IGNORECASE
)
# A number with all that a cell's format may add: a sign, a currency, an exponent, a per cent.
_NUMBER = re.compile(
    rf"(?P<sign>[-−(])?[$€£¥₹]?\s?(?P<digits>{_DIGITS})(?P<power>E[+-]\d\d)?\s?(?P<unit>[%$€£¥₹])?\)?"
)
_KEPT_AS_TEXT = re.compile(r"""^'(?=\d)|^="(?=.*"$)|(?<=\d)"$""")  # '0417 and ="0417"
_AS_IT_IS = re.compile(r"^0\d+$|^\d\d?\.\d+0$|%|:")  # 0417, version 1.10, 15% and 9:30
# Plainly a cell's format, even with no memory to show it: 3/14/2026, 1250,5 and 1250.50.
_FORMATTED = re.compile(r"\d\d?([/.])\d\d?\1\d{4}|\d\d?/\d\d?/|[\d., ]{3,}(?:,\d\d?|\.\d?0)$")


class Spellings:
    def __init__(self, memories: Sequence[Memory], day_first: bool | None) -> None:
        self._memories = memories
        self._ids = {memory.id for memory in memories}
        self._day_first = day_first

    def of(self, typed: str, evidence: Sequence[str]) -> tuple[str | None, str | None]:
        """The value `typed` written plainly, and as the history writes it. None where unclear."""
        if (value := self._meant(typed, evidence)) is not None:
            by_id = self._index[value]
            spelled = next(by_id[id_] for id_ in chain(evidence, by_id) if id_ in by_id)
            return spelled if _AS_IT_IS.search(spelled) else _plain(value), spelled
        values = readings(typed, self._day_first)
        return _plain(values[0]) if len(values) == 1 and _FORMATTED.match(typed) else None, None

    def id_of(self, typed: str) -> str:
        """The memory that `typed` names, though a spreadsheet made 1.0 of the id 1, or 7 of 007."""
        if typed in self._ids:
            return typed
        found = {id_ for number in _numbers(typed) for id_ in self._numbered.get(number, ())}
        return found.pop() if len(found) == 1 else typed

    def holders(self, typed: str, evidence: Sequence[str]) -> Iterable[str]:
        """The ids of the memories that hold the value in any spelling."""
        value = self._meant(typed, evidence)
        return () if value is None else self._index[value]

    def may_imply(self, day: str, cited: Sequence[Memory]) -> bool:
        """A memory's own date may give the day, unless its text spells out another."""
        days = _days_implied(cited) if cited else self._all_days_implied
        return not days.isdisjoint([None, *readings(day, None)])

    @cached_property
    def _all_days_implied(self) -> set[date | None]:
        return _days_implied(self._memories)

    def _meant(self, typed: str, evidence: Sequence[str]) -> Value | None:
        """The only reading that the evidence holds, or else the only one that the history does."""
        held = [value for value in readings(typed, self._day_first) if value in self._index]
        cited = [value for value in held if not self._index[value].keys().isdisjoint(evidence)]
        return (cited or held)[0] if len(cited or held) == 1 else None

    @cached_property
    def _numbered(self) -> dict[Decimal, list[str]]:
        numbered: dict[Decimal, list[str]] = {}
        for id_ in self._ids:
            for number in set(_numbers(id_)):
                numbered.setdefault(number, []).append(id_)
        return numbered

    @cached_property
    def _index(self) -> dict[Value, dict[str, str]]:
        """Each value's spelling, by the id of each memory that holds it."""
        index: dict[Value, dict[str, str]] = {}
        for memory in self._memories:
            for found in _IN_TEXT.finditer(memory.text):
                for value in readings(found[0], self._day_first)[:1]:
                    index.setdefault(value, {}).setdefault(memory.id, found[0])
        return index


def _days_implied(memories: Sequence[Memory]) -> set[date | None]:
    """None stands for any day."""
    return {
        memory.time.date() if re.search(WRITTEN_DATE, memory.text, re.IGNORECASE) else None
        for memory in memories
        if memory.time
    }


def _plain(value: Value) -> str:
    return f"{value.normalize():f}" if isinstance(value, Decimal) else str(value)


def readings(typed: str, day_first: bool | None) -> list[Value]:
    """All that `typed` may stand for, the likeliest first. Nothing, if it is plain text."""
    typed = _KEPT_AS_TEXT.sub("", typed)
    return list(dict.fromkeys([*_numbers(typed), *_hours(typed), *_days(typed, day_first)]))


def _numbers(typed: str) -> Iterator[Decimal]:
    if not (found := _NUMBER.fullmatch(typed)):
        return
    digits = re.sub(r"[^\d.,]", "", found["digits"])
    for group, point in (",.", ".,"):
        if re.fullmatch(
            rf"(?:[1-9]\d*(?:[{group}]\d\d\d?)*[{group}]\d{{3}}|\d+)(?:[{point}]\d+)?", digits
        ):
            plain = digits.replace(group, "").replace(point, ".") + (found["power"] or "")
            number = Decimal("-" + plain if found["sign"] else plain)
            yield from (number / 100, number) if found["unit"] == "%" else (number,)


def _hours(typed: str) -> Iterator[time]:
    if found := re.fullmatch(_HOUR, typed, re.IGNORECASE):
        hour, minute, second = (int(part or 0) for part in found.groups()[:3])
        if found[4]:
            hour = hour % 12 + 12 * (found[4].lower() == "p")
        with suppress(ValueError):
            yield time(hour, minute, second)


def _days(typed: str, day_first: bool | None) -> Iterator[date]:
    if re.fullmatch(rf"(?:{WRITTEN_DATE})(?:[ T]0?0:00(?::00)?)?|\d{{5}}", typed, re.IGNORECASE):
        for order in (False, True) if day_first is None else (day_first,):
            with suppress(ValueError):
                yield naive(read_time(typed, order)).date()
