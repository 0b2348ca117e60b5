"""The `match` judge: values appear as whole words, or they do not."""

from collections.abc import Iterable, Sequence

from harness.errors import JudgeError
from harness.grading.abstention import abstains, without_abstention
from harness.grading.checks import Check
from harness.grading.voter import Ballot, Voter
from harness.grading.words import news, words
from harness.scenario import Gold, Task
from harness.text import fold, mentions

_KEYWORD_SHARE = 0.7


class MatchVoter(Voter):
    name = "match"

    def identity(self) -> dict[str, str]:
        return {}

    def check(self, task: Task, answer: str, checks: Sequence[Check]) -> Ballot:
        return Ballot([meets(task, answer, check) for check in checks])


def meets(task: Task, answer: str, check: Check) -> bool:
    gold = task.gold
    if check.criterion:
        if not check.criterion.values:
            raise JudgeError(f"match cannot decide {check.text!r}; use --judge local or a model")
        found = [mentions(answer, value) for value in check.criterion.values]
        return not any(found) if check.met_by_silence else all(found)
    if check.kind == "abstain":
        return abstains(answer)
    if check.kind in ("stale", "rival"):
        return not uses(gold, answer, check.text)
    if gold.scoring == "keywords":
        return _has_keywords(answer, check.text, task.prompt)
    wordings = [check.text, *gold.aliases] if check.kind == "answer" else [check.text]
    return any(stands_alone(answer, wording, gold.stale + gold.rivals) for wording in wordings)


def uses(gold: Gold, answer: str, wrong_value: str) -> bool:
    """Whether the answer holds a stale or rival value, outside the right answer's own words."""
    if gold.unanswerable:
        return mentions(without_abstention(answer), wrong_value)
    right = [gold.answer or "", *gold.aliases, *gold.parts]
    return stands_alone(answer, wrong_value, right)


def stands_alone(text: str, value: str, others: Iterable[str]) -> bool:
    """Whether `value` appears other than inside one of `others`, as "York" is in "New York"."""
    text = fold(text)
    for other in others:
        if fold(other) != fold(value) and mentions(other, value):
            text = text.replace(fold(other), " | ")
    return mentions(text, value)


def _has_keywords(answer: str, gold: str, question: str) -> bool:
    """CogMemBench's rule, without the words that an echo of the question would supply."""
    wanted = news(gold, question)
    return bool(wanted) and len(wanted & set(words(answer))) / len(wanted) >= _KEYWORD_SHARE
