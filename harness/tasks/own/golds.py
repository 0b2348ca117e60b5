"""A task's values held against its history: spelled as the memories spell them, or in none."""

import re
from calendar import month_name
from collections.abc import Callable, Iterator

from Stemmer import Stemmer

from harness.scenario import Task
from harness.tasks.dates import MONTH, WRITTEN_DATE
from harness.tasks.mentions import Mentions
from harness.tasks.own.schema import OwnTask
from harness.tasks.own.values import Spellings, readings
from harness.text import UNSPACED, fold
from harness.timeline import Timeline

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


def respell(task: OwnTask, history: Mentions, spellings: Spellings) -> Iterator[str]:
    """Matches a value that no memory holds as typed to their spelling of it. Yields each change."""
    task.evidence = list(map(spellings.id_of, task.evidence))
    task.stale_evidence = task.stale_evidence and list(map(spellings.id_of, task.stale_evidence))
    answers = [] if task.choices else task.answer or []
    taken = {fold(it) for it in (*answers, *task.aliases, *task.stale, *task.rivals)}
    for values in (answers, task.stale, task.rivals):
        for index, typed in enumerate(values):
            in_words = _in_words(typed)
            if not (in_words or readings(typed, None)) or any(history.of(typed, task.evidence)):
                continue
            held = next((it for it in in_words if any(history.of(it, task.evidence))), None)
            plain, spelled = (held, held) if held else spellings.of(typed, task.evidence)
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


def is_missing(
    task: Task,
    holds: Callable[[str], bool],
    history: Timeline,
    words: Mentions,
    spellings: Spellings,
) -> bool:
    """Whether the answer is a value to be quoted, which `holds` finds nowhere.

    An answer that may be worked out, or put in other words, is never called missing.
    """
    gold = task.gold
    if not (gold.answer and history.memories) or gold.choice or any(map(holds, gold.aliases)):
        return False
    return not all(
        holds(value)
        or _may_be_derived(value, task, history, spellings)
        or _is_reworded(value, holds, words)
        for value in gold.parts or [gold.answer]
    )


def _may_be_derived(value: str, task: Task, history: Timeline, spellings: Spellings) -> bool:
    """A yes or no, a count or a sum; or a day that a dated memory calls "yesterday"."""
    if _YES_OR_COUNT.match(fold(value)):
        return True
    prompt, cited = fold(task.prompt), history.pick(task.gold.evidence, task)
    if _CALENDAR.search(value) and spellings.may_imply(value, cited):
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
