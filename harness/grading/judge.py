"""From an answer to a grade: pass or fail, and the metrics of the task's benchmark."""

from collections.abc import Iterable, Sequence
from functools import partial
from statistics import fmean

from harness.cache import Cache
from harness.errors import InputError, Ungradable
from harness.grading.checks import checks_of, fama_floor, fama_metrics, statements_of
from harness.grading.choices import chosen
from harness.grading.f1 import OfficialF1
from harness.grading.match import MatchVoter, uses
from harness.grading.voter import (
    BEST_CONSISTENCY,
    BEST_HELPFULNESS,
    Ballot,
    Rater,
    Voter,
    majority,
)
from harness.runs.records import Grade
from harness.scenario import Task

# Raise this with any change to the rules, so that old and new grades are never mixed.
RULES_VERSION = "2"

_FAILURES_NAMED = 3
_UNREADABLE_SHARE = 0.3  # of the letters; below it are stray names, above it another language


class Judge:
    """One voter, or the majority of several. Blocking and safe in threads."""

    def __init__(self, voters: Sequence[Voter], cache: Cache) -> None:
        self.name = "+".join(voter.name for voter in voters)
        self._voters = voters
        self._raters = [voter for voter in voters if isinstance(voter, Rater)]
        self._f1 = OfficialF1(cache)

    def identity(self) -> dict[str, str]:
        return {"rules": RULES_VERSION} | {
            f"{seat} {key}": value
            for seat, voter in enumerate(self._voters, 1)
            for key, value in voter.identity().items()
        }

    def preflight(self, sample_text: str) -> None:
        """Replaced by `require_gradable`."""

    def cannot_grade(self, task: Task) -> str:
        """Why no answer to the task gets a grade, if none does."""
        if task.gold.choice is not None or self._seated(task):
            return ""
        return _objection(self._voters[0], task)

    def require_gradable(self, tasks: Iterable[Task]) -> None:
        """Refuse work that could not end in a single grade."""
        reason = ""
        for task in tasks:
            if task.scripted or not (reason := self.cannot_grade(task)):
                return
        if reason:
            raise InputError(f"the judge {self.name} can grade none of these tasks: {reason}")

    def _seated(self, task: Task) -> Sequence[Voter]:
        """The voters that can grade the task. Of an even number, the last sits out."""
        able = [voter for voter in self._voters if not _objection(voter, task)]
        return able if len(able) % 2 else able[:-1]

    def grade(self, task: Task, answer: str, recalled: str | None = None) -> Grade:
        """`recalled` feeds the memory ratings alone, and never the verdict on the answer."""
        gold = task.gold
        if reason := self.cannot_grade(task):
            raise Ungradable(reason)
        grade = (self._checked if gold.choice is None else self._chosen)(task, answer)
        if (f1 := self._f1(gold, answer)) is not None:
            grade.metrics["f1"] = f1
        if gold.scoring == "clonemem" and self._raters and not gold.unanswerable:
            if gold.choice is None:
                self._rate_answer(grade, task, answer)
            if recalled is not None:
                self._rate_memory(grade, task, recalled)
        return grade

    def _chosen(self, task: Task, answer: str) -> Grade:
        keys = chosen(task.choices, answer)
        passed = keys == [task.gold.choice]
        stale = [uses(task.gold, answer, value) for value in task.gold.stale]
        return Grade(
            passed=passed,
            judge=self.name,
            reason=f"chose {' and '.join(keys) or 'nothing'}",
            metrics={"choice_accuracy": float(passed)},
            stale_used=any(stale) if stale else None,
        )

    def _checked(self, task: Task, answer: str) -> Grade:
        checks = checks_of(task.gold)
        voters = [MatchVoter()] if task.gold.scoring == "keywords" else self._seated(task)
        if answer.strip():
            ballot = majority([partial(voter.check, task, answer, checks) for voter in voters])
        else:
            ballot = Ballot([check.met_by_silence for check in checks], "is empty")
        met = [bool(vote) for vote in ballot.votes]
        failed = [check for check, ok in zip(checks, met, strict=True) if not ok]
        grade = Grade(
            passed=not failed,
            judge=self.name,
            reason=ballot.reason or "; ".join(c.failure for c in failed[:_FAILURES_NAMED]),
            usage=ballot.usage,
        )
        if any(check.forgetting for check in checks):
            grade.stale_used = any(check.forgetting for check in failed)
        if (floor := fama_floor(task)) is not None:
            grade.metrics |= fama_metrics(checks, met) | {"fama_floor": floor}
        return grade

    def _rate_answer(self, grade: Grade, task: Task, answer: str) -> None:
        ballot = Ballot([1])  # saying nothing is generic, and no hallucination
        if answer.strip():
            ballot = majority([partial(rater.consistency, task, answer) for rater in self._raters])
        (level,) = ballot.votes
        grade.usage += ballot.usage
        grade.metrics |= {
            "qa_consistency": level / BEST_CONSISTENCY,
            "perfect_rate": float(level == BEST_CONSISTENCY),
            "hallucination_rate": float(level == 0),
        }

    def _rate_memory(self, grade: Grade, task: Task, recalled: str) -> None:
        ballot = Ballot([0] * (1 + len(statements_of(task.gold))))
        if recalled.strip():
            ballot = majority([partial(rater.memory, task, recalled) for rater in self._raters])
        level, *covered = ballot.votes
        grade.usage += ballot.usage
        grade.metrics["memory_helpfulness"] = level / BEST_HELPFULNESS
        if covered:
            grade.metrics["memory_recall"] = fmean(covered)


def _objection(voter: Voter, task: Task) -> str:
    for text in (task.question, task.gold.answer or ""):
        letters = "".join(filter(str.isalpha, text))
        lacking = set() if letters.isascii() else set(voter.unreadable(letters))
        if sum(letter in lacking for letter in letters) > _UNREADABLE_SHARE * len(letters):
            return (
                f"{voter.name} cannot read the task's script. Use --judge match, "
                "or a multilingual model such as --judge openai:gpt-4o-mini"
            )
    return voter.cannot_grade(task)
