"""A task's values held against its history: spelled as the memories spell them, or in none."""

import re
from collections.abc import Callable, Iterator
from datetime import date

from harness.scenario import Task
from harness.tasks.mentions import Mentions
from harness.tasks.own.schema import OwnTask
from harness.tasks.own.values import Spellings, readings
from harness.text import fold

_LONGEST_VALUE = 3  # words. A longer answer is a sentence, which no memory need hold as it is
_NEVER_QUOTED = re.compile(r"(?:yes|no|true|false|none|both|neither|1?\d|20)(?:$|[,.;]? |\.$)")
_WORKED_OUT = re.compile(
    r"\b(?:how (?:many|long|old|often)|total|sum|altogether|in all|combined|average|difference"
    r"|more|less|left|remain\w*|plus|minus|times)\b"
)


def respell(task: OwnTask, history: Mentions, spellings: Spellings) -> Iterator[str]:
    """Gives a value that no memory holds as typed the memories' spelling, and says so."""
    answers = [] if task.choices else task.answer or []
    taken = {fold(it) for it in (*answers, *task.aliases, *task.stale, *task.rivals)}
    typed = list(answers)
    for values in (answers, task.stale, task.rivals):
        for index, value in enumerate(values):
            if any(history.of(value)):
                continue
            spelled = spellings.of(value, task.evidence) or spellings.plain_date(value)
            if spelled and fold(spelled) not in taken:
                taken.add(fold(spelled))
                values[index] = spelled
                yield f"{value} as {spelled}"
    if len(answers) == 1 and answers != typed:
        task.aliases = [*task.aliases, *typed]


def is_missing(task: Task, holds: Callable[[str], bool], dated: bool) -> bool:
    """Whether the answer is a value to be quoted, which `holds` finds nowhere.

    An answer that may be worked out, or put in other words, is never called missing.
    """
    gold = task.gold
    if gold.answer is None or gold.choice or any(map(holds, gold.aliases)):
        return False
    computed = len(gold.evidence) > 1 or bool(_WORKED_OUT.search(fold(task.prompt)))
    return any(
        not (holds(value) or _may_be_derived(value, computed, dated) or _is_reworded(value, holds))
        for value in gold.parts or [gold.answer]
    )


def _may_be_derived(value: str, computed: bool, dated: bool) -> bool:
    """A yes or no, a count or a sum; or a day that a dated memory calls "yesterday"."""
    is_day = not value.isdigit() and any(isinstance(it, date) for it in readings(value, None))
    has_digit = any(map(str.isdigit, value))
    return bool(_NEVER_QUOTED.match(fold(value))) or (has_digit and computed) or (is_day and dated)


def _is_reworded(value: str, holds: Callable[[str], bool]) -> bool:
    words = [word.strip(".,;:!?()\"'") for word in value.split()]
    if len(words) > _LONGEST_VALUE:
        return True
    # Numbers and names cannot be put otherwise. Any first word may have a capital.
    exact = [w for i, w in enumerate(words) if re.search(r"\d", w) or (i and w[:1].isupper())]
    return all(map(holds, exact)) if exact else len(words) > 1
