"""Right, wrong and vague answers, made from a suite's own gold."""

import random
import re
from collections.abc import Iterator, Sequence

from harness.grading import dates
from harness.grading.checks import checks_of
from harness.grading.items import subject_of
from harness.grading.words import keywords
from harness.scenario import Task

_RIGHT = ("{}", "The answer is {}.", "From what I remember: {}", "{}, going by my notes.")
_ABSTENTIONS = ("unknown", "I don't know.", "That was never mentioned.")
_VAGUE = ("Something to do with {}.", "A few things came up about {}.", "It depends on {}.")
_TOPIC_WORDS = 4
_TRIES_TO_BORROW = 20


def derive(tasks: Sequence[Task], seed: int) -> Iterator[tuple[str, Task, str]]:
    """The kind, task and text of each answer. A task yields the kinds that it can."""
    chance = random.Random(seed)
    for task in tasks:
        made = {
            "right": _right(task, chance),
            "wrong": _wrong(task, tasks, chance),
            "vague": _vague(task, chance),
        }
        yield from ((kind, task, text) for kind, text in made.items() if text)


def gold_text(task: Task) -> str:
    """The plainest answer that should pass."""
    gold = task.gold
    if gold.choice is not None:
        return gold.choice
    if gold.criteria:
        return "\n".join(_criteria_items(task, met_by_silence=False))
    return _ABSTENTIONS[0] if gold.unanswerable else gold.answer or ", ".join(gold.parts)


def _criteria_items(task: Task, met_by_silence: bool) -> list[str]:
    return [
        value
        for check in checks_of(task.gold)
        if check.criterion and check.met_by_silence == met_by_silence
        for value in check.criterion.values or [subject_of(check.text)]
    ]


def _right(task: Task, chance: random.Random) -> str:
    if task.gold.unanswerable and task.gold.choice is None:
        return chance.choice(_ABSTENTIONS)
    return gold_text(task) and chance.choice(_RIGHT).format(gold_text(task))


def _wrong(task: Task, tasks: Sequence[Task], chance: random.Random) -> str | None:
    """The nearest miss at hand: a trap of the task, a changed number, or another's answer."""
    gold, right = task.gold, gold_text(task)
    if gold.choice is not None:
        traps = [key for key in task.choices if key != gold.choice]
    elif gold.criteria:
        traps = _criteria_items(task, met_by_silence=True)
    else:
        traps = [*gold.stale, *gold.rivals]
    if traps:
        return chance.choice(traps)
    changed = re.sub(r"\d(?!\d)", lambda digit: str((int(digit[0]) + 3) % 10), right)
    if changed != right:
        return changed
    for other in chance.choices(tasks, k=_TRIES_TO_BORROW):
        text = gold_text(other)
        if not other.gold.unanswerable and set(keywords(text)).isdisjoint(keywords(right)):
            return text
    return None


def _vague(task: Task, chance: random.Random) -> str | None:
    gold = task.gold
    if gold.choice is not None:
        return f"Perhaps {' or '.join(task.choices)}."
    if gold.unanswerable:
        return None
    for period in dates.periods(gold.answer or "", dates.year_in(gold.answer or "")):
        if period.days <= 31:
            return f"Sometime in {period.first.year}."
    topic = " ".join(task.prompt.rstrip("?？ ").split()[-_TOPIC_WORDS:])
    return chance.choice(_VAGUE).format(topic)
