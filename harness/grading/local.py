"""The `local` judge: rules first, and a small entailment model where they cannot tell."""

import re
from collections.abc import Sequence

from harness.cache import Cache
from harness.grading import items
from harness.grading.abstention import abstains
from harness.grading.checks import Check, statements_of
from harness.grading.entailment import Entailment
from harness.grading.match import meets
from harness.grading.reference import Reference, wordings
from harness.grading.stance import affirmed, dumps, is_transcript
from harness.grading.voter import BEST_CONSISTENCY, Ballot, Rater
from harness.grading.words import news, share_of, words
from harness.scenario import Task

_LAST_LATIN_LETTER = "\u024f"
_WARNING_OFF = re.compile(
    r"\b(?:avoid\w*|dislikes?|skip\w*|without|steer\w* clear)\b", re.IGNORECASE
)


class LocalVoter(Rater):
    name = "local"

    def __init__(self, cache: Cache) -> None:
        self._entailment = Entailment(cache)

    def identity(self) -> dict[str, str]:
        return self._entailment.model.identity()

    def unreadable(self, text: str) -> str:
        # The vocabulary has Chinese characters, but the model and the rules know only English.
        return "".join(letter for letter in set(text) if letter > _LAST_LATIN_LETTER)

    def check(self, task: Task, answer: str, checks: Sequence[Check]) -> Ballot:
        answer = _without_echo(answer, task.prompt)
        if not answer.strip():
            return Ballot([check.met_by_silence for check in checks], "repeats the question")
        dumped = _dumped(task, answer)
        votes = [
            (check.met_by_silence or not dumped) and self._meets(task, answer, check)
            for check in checks
        ]
        return Ballot(votes, "pours out notes in place of an answer" if dumped else "")

    def consistency(self, task: Task, answer: str) -> Ballot:
        gold = task.gold.answer or ""
        if self.check(task, answer, [Check("answer", gold)]).votes[0]:
            return Ballot([BEST_CONSISTENCY])
        if abstains(answer):
            return Ballot([1])
        if self._entailment.chance([answer], gold, "contradiction") >= 0.5:
            return Ballot([0])
        return Ballot([2 if share_of(news(gold, task.prompt), words(answer)) >= 0.25 else 1])

    def memory(self, task: Task, recalled: str) -> Ballot:
        statements = statements_of(task.gold)
        covered = [items.states(recalled, text, self._entailment) for text in statements]
        found = covered or [items.states(recalled, task.gold.answer or "", self._entailment)]
        return Ballot([any(found) + all(found), *covered])

    def _meets(self, task: Task, answer: str, check: Check) -> bool:
        gold = task.gold
        now = bool(gold.stale)
        if check.criterion:
            return self._meets_criterion(task, answer, check, check.criterion.values)
        if check.kind == "answer":
            references = (Reference(task.prompt, text, self._entailment) for text in wordings(gold))
            return any(reference.given_by(answer, now) for reference in references)
        if check.kind == "part":
            others = [*gold.parts, *gold.stale, *gold.rivals]
            said = items.without(affirmed(answer, now, keep=check.text), check.text, others)
            return items.states(said, check.text, self._entailment)
        return meets(
            task,
            answer if check.kind == "abstain" else affirmed(answer, now, keep=check.text),
            check,
        )

    def _meets_criterion(
        self, task: Task, answer: str, check: Check, values: Sequence[str]
    ) -> bool:
        others = [
            value
            for other in task.gold.criteria
            if other != check.criterion
            for value in other.values
        ]
        if check.met_by_silence and not check.forgetting:  # to warn against is not to recommend
            answer = affirmed(_WARNING_OFF.sub("not", answer))
        found = (
            items.states(items.without(answer, value, others), value, self._entailment)
            for value in values or [items.subject_of(check.text)]
        )
        return not any(found) if check.met_by_silence else all(found)


def _without_echo(answer: str, question: str) -> str:
    asked = question.strip().rstrip("?")
    echo = re.compile(rf"\A\W*{re.escape(asked)}\s*(?:\?|\Z)", re.IGNORECASE)
    return echo.sub("", answer)


def _dumped(task: Task, answer: str) -> bool:
    gold = task.gold
    if gold.criteria:  # these may ask for a whole document, of any length
        return is_transcript(answer)
    return dumps(answer, task.prompt, " ".join([gold.answer or "", *gold.parts]))
