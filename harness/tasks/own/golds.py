"""A task's values held against its history: spelled as the memories spell them, or in none."""

import re
from calendar import month_name
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from datetime import date, time
from decimal import Decimal
from functools import cached_property
from itertools import chain

from Stemmer import Stemmer

from harness.core.scenario import Memory, Task, Timeline
from harness.core.text import UNSPACED, fold
from harness.tasks.dates import MONTH, WRITTEN_DATE, naive, read_time
from harness.tasks.mentions import Mentions
from harness.tasks.own.schema import OwnTask

Value = Decimal | date | time

_HOUR = r"(\d\d?):(\d\d)(?::(\d\d))?(?: ?([ap])m\b)?"
_DIGITS = r"\d{1,3}(?:[ '’\xa0\u202f]\d{3})+(?:[.,]\d+)?(?!\d)|\d+(?:[.,]\d+)*"
_IN_TEXT = re.compile(
    r"(?=[-−\d]|\b[a-z]{3,9}\.? \d)"  # which rules out most places at once
    rf"(?<![\d.,:])(?:{WRITTEN_DATE}|{_HOUR}|(?:(?<!\w)[-−])?(?:{_DIGITS})%?)",
    re.IGNORECASE,
)
# A number with all that a cell's format may add: a sign, a currency, an exponent, a per cent.
_NUMBER = re.compile(
    rf"(?P<sign>[-−(])?[$€£¥₹]?\s?(?P<digits>{_DIGITS})(?P<power>E[+-]\d\d)?\s?(?P<unit>[%$€£¥₹])?\)?"
)
_HOUR_ALONE = re.compile(_HOUR, re.IGNORECASE)
_DAY_ALONE = re.compile(rf"(?:{WRITTEN_DATE})(?:[ T]0?0:00(?::00)?)?|\d{{5}}", re.IGNORECASE)
_KEPT_AS_TEXT = re.compile(r"""^'(?=\d)|^="(?=.*"$)|(?<=\d)"$""")  # '0417 and ="0417"
_AS_IT_IS = re.compile(r"^0\d+$|^\d\d?\.\d+0$|%|:")  # 0417, version 1.10, 15% and 9:30
# Plainly a cell's format, even with no memory to show it: 3/14/2026, 1250,5 and 1250.50.
_FORMATTED = re.compile(r"\d\d?([/.])\d\d?\1\d{4}|\d\d?/\d\d?/|[\d., ]{3,}(?:,\d\d?|\.\d?0)$")

_LONGEST_VALUE = 3  # words. A longer answer is a sentence, which no memory need hold as it is
_YES_OR_COUNT = re.compile(
    r"(?:yes|no|true|false|none|both|neither|once|twice|1?\d|20|zero|one|two|three|four|five|six"
    r"|seven|eight|nine|ten|eleven|twelve)(?:$|[,.;]? |\.$)"
)
_CALENDAR = re.compile(
    rf"{WRITTEN_DATE}|\b(?:(?:19|20)\d\d|(?:mon|tues|wednes|thurs|fri|satur|sun)day|{MONTH})\b",
    re.IGNORECASE,
)
_PART_OF_A_DATE = re.compile(
    rf"(?:(?P<day>\d\d?)-)?(?P<month>{MONTH})(?(day)|-(?P<year>\d\d))", re.IGNORECASE
)
_WORKED_OUT = re.compile(
    r"\b(?:how (?:long|old|often|many (?:day|week|month|year|hour|minute)s)|total|sum|altogether"
    r"|in all|combined|average|difference|more|less|left|remain\w*|plus|minus|times)\b"
)


def respell(task: OwnTask, history: "Spellings") -> Iterator[str]:
    """Matches a value that no memory holds as typed to their spelling of it. Yields each change."""
    task.evidence = list(map(history.id_of, task.evidence))
    task.stale_evidence = task.stale_evidence and list(map(history.id_of, task.stale_evidence))
    answers = [] if task.choices else task.answer or []
    taken = {fold(it) for it in (*answers, *task.aliases, *task.stale, *task.rivals)}
    for values in (answers, task.stale, task.rivals):
        for index, typed in enumerate(values):
            in_words = _in_words(typed)
            if not (in_words or _readings(typed, None)) or any(history.of(typed, task.evidence)):
                continue
            held = next((it for it in in_words if any(history.of(it, task.evidence))), None)
            plain, spelled = (held, held) if held else history.forms(typed, task.evidence)
            forms = [it for it in (spelled, plain) if it and fold(it) not in taken]
            if values is answers and len(answers) == 1:
                # As a clean file has it, with the other spellings as aliases.
                forms = list(dict.fromkeys([plain if plain in forms else typed, typed, *forms]))
                task.aliases = [*task.aliases, *forms[1:]]
            elif not spelled or spelled not in forms:
                continue
            taken.update(map(fold, forms))
            if forms[0] != typed:
                values[index] = forms[0]
                yield f"{typed} as {forms[0]}"


def is_missing(
    task: Task, holds: Callable[[str], bool], timeline: Timeline, history: "Spellings"
) -> bool:
    """Whether the answer is a value to be quoted, which `holds` finds nowhere.

    An answer that may be worked out, or put in other words, is never called missing.
    """
    gold = task.gold
    if not (gold.answer and history.memories) or gold.choice or any(map(holds, gold.aliases)):
        return False
    return not all(
        holds(value)
        or _may_be_derived(value, task, timeline, history)
        or _is_reworded(value, holds, history)
        for value in gold.parts or [gold.answer]
    )


def _may_be_derived(value: str, task: Task, timeline: Timeline, history: "Spellings") -> bool:
    """A yes or no, a count or a sum; or a day that a dated memory calls "yesterday"."""
    if _YES_OR_COUNT.match(fold(value)):
        return True
    prompt, cited = fold(task.prompt), timeline.pick(task.gold.evidence, task)
    if _CALENDAR.search(value) and history.may_imply(value, cited):
        return True
    counts = not cited and len(history.memories) > 1 and re.search("how (?:many|much)", prompt)
    computed = len(cited) > 1 or counts or _WORKED_OUT.search(prompt)
    return bool(computed and re.search(r"\d", value))


def _is_reworded(value: str, holds: Callable[[str], bool], history: Mentions) -> bool:
    words = [word.strip(".,;:!?()\"'") for word in value.split()]
    if len(words) > _LONGEST_VALUE or re.search(f"[{UNSPACED}]", value):
        return True
    # Numbers and names cannot be put otherwise. Any first word may have a capital.
    exact = [w for i, w in enumerate(words) if re.search(r"\d", w) or (i and w[:1].isupper())]
    if exact:
        return all(map(holds, exact))
    stem = Stemmer("english").stemWord(fold(words[0])).removesuffix("i")  # "city" becomes "citi"
    return len(words) > 1 or history.has_stem(stem)


class Spellings(Mentions):
    """Also finds a number, an hour or a day however the history spells it."""

    def __init__(self, memories: Sequence[Memory], day_first: bool | None) -> None:
        super().__init__(memories)
        self._day_first = day_first

    def forms(self, typed: str, evidence: Sequence[str]) -> tuple[str | None, str | None]:
        """The value `typed` written plainly, and as the history writes it. None where unclear."""
        if (value := self._meant(typed, evidence)) is not None:
            by_id = self._values[value]
            spelled = next(by_id[id_] for id_ in chain(evidence, by_id) if id_ in by_id)
            return spelled if _AS_IT_IS.search(spelled) else _plain(value), spelled
        values = _readings(typed, self._day_first)
        return _plain(values[0]) if len(values) == 1 and _FORMATTED.match(typed) else None, None

    def id_of(self, typed: str) -> str:
        """The memory that `typed` names, though a spreadsheet made 1.0 of the id 1, or 7 of 007."""
        if typed in self.by_id:
            return typed
        found = {id_ for number in _numbers(typed) for id_ in self._numbered.get(number, ())}
        return found.pop() if len(found) == 1 else typed

    def holders(self, typed: str, evidence: Sequence[str]) -> Iterator[str]:
        """The ids of the memories that hold the value, as typed or in any spelling."""
        yield from (memory.id for memory in self.of(typed, evidence))
        if (value := self._meant(typed, evidence)) is not None:
            yield from self._values[value]

    def may_imply(self, day: str, cited: Sequence[Memory]) -> bool:
        """A memory's own date may give the day, unless its text spells out another."""
        days = _days_implied(cited) if cited else self._all_days_implied
        return not days.isdisjoint([None, *_readings(day, None)])

    @cached_property
    def _all_days_implied(self) -> set[date | None]:
        return _days_implied(self.memories)

    def _meant(self, typed: str, evidence: Sequence[str]) -> Value | None:
        """The only reading that the evidence holds, or else the only one that the history does."""
        held = [value for value in _readings(typed, self._day_first) if value in self._values]
        cited = [value for value in held if not self._values[value].keys().isdisjoint(evidence)]
        return (cited or held)[0] if len(cited or held) == 1 else None

    @cached_property
    def _numbered(self) -> dict[Decimal, list[str]]:
        numbered: dict[Decimal, list[str]] = {}
        for id_ in self.by_id:
            for number in set(_numbers(id_)):
                numbered.setdefault(number, []).append(id_)
        return numbered

    @cached_property
    def _values(self) -> dict[Value, dict[str, str]]:
        """Each value's spelling, by the id of each memory that holds it."""
        index: dict[Value, dict[str, str]] = {}
        for memory in self.memories:
            for found in _IN_TEXT.finditer(memory.text):
                for value in _readings(found[0], self._day_first)[:1]:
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


def _readings(typed: str, day_first: bool | None) -> list[Value]:
    """All that `typed` may stand for, the likeliest first. Nothing, if it is plain text."""
    typed = _KEPT_AS_TEXT.sub("", typed)
    values: list[Value] = list(_numbers(typed))
    if found := _HOUR_ALONE.fullmatch(typed):
        hour, minute, second = (int(part or 0) for part in found.groups()[:3])
        if found[4]:
            hour = hour % 12 + 12 * (found[4].lower() == "p")
        with suppress(ValueError):
            values.append(time(hour, minute, second))
    if _DAY_ALONE.fullmatch(typed):
        for order in (False, True) if day_first is None else (day_first,):
            with suppress(ValueError):
                values.append(naive(read_time(typed, order)).date())
    return list(dict.fromkeys(values))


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


def _in_words(typed: str) -> list[str]:
    """What was typed where a spreadsheet shows part of a date, as 14-Mar or Mar-26."""
    if not (found := _PART_OF_A_DATE.fullmatch(typed)):
        return []
    short = found["month"].title()
    months = [*(name for name in month_name if name.startswith(short)), short]
    if found["year"]:
        return [f"{month} {century}{found['year']}" for month in months for century in (20, 19)]
    days = [f"{int(found['day'])}{ending}" for ending in ("", "st", "nd", "rd", "th")]
    return [it for month in months for day in days for it in (f"{month} {day}", f"{day} {month}")]
