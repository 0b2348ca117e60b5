"""From an answer to a grade, by the vote of built-in judges, models and a user's own graders."""

import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from statistics import fmean

from harness.core.episode import Episode, Grade, notes
from harness.core.errors import EpisodeError, InputError, Ungradable
from harness.core.scenario import Task
from harness.core.secrets import redact
from harness.grading.choices import chosen
from harness.grading.grader import Grader
from harness.grading.match import uses
from harness.grading.voter import (
    Ballot,
    Examiner,
    Paper,
    Point,
    Protocols,
    Rater,
    Scoring,
    Voter,
    checks_of,
    fama_floor,
    fama_metrics,
    majority,
)
from harness.models.reasoning import answer_in

# Raise this with any change to the rules, so that old and new grades are never mixed.
RULES_VERSION = "3"

_FAILURES_NAMED = 3
_UNREADABLE_SHARE = 0.3  # of the letters; below it are stray names, above it another language

# Reports give these names a meaning of their own.
RESERVED = re.compile(
    r"pass_rate|fama(_floor)?|mpa|faa|cogmem|choice_accuracy|history_fitted"
    r"|cited_flat|recalled_at_(least|most)"
    r"|stale_(used|recalled)|(recall|shadow)_(flat|all|any|session|ran_out|recall|top1).*"
)

Member = Voter | Grader


class Judge:
    """One member, or the majority of several. Blocking and safe in threads."""

    def __init__(self, members: Sequence[Member], protocol_of: Protocols) -> None:
        self.name = "+".join(member.name for member in members)
        self.members = members
        self._protocol_of = protocol_of

    def identity(self) -> dict[str, str]:
        return {"rules": RULES_VERSION} | {
            f"{seat} {key}": value
            for seat, member in enumerate(self.members, 1)
            for key, value in member.identity().items()
        }

    def cannot_grade(self, task: Task) -> str:
        """Why no answer to the task gets a grade, if none does."""
        return "" if self._seated(task) else self._objection(self.members[0], task)

    def require_gradable(self, tasks: Iterable[Task]) -> None:
        """Refuse work that could not end in a single grade."""
        reason = ""
        for task in tasks:
            if task.scripted or not (reason := self.cannot_grade(task)):
                return
        if reason:
            raise InputError(f"the judge {self.name} can grade none of these tasks: {reason}")

    def grade_episode(self, episode: Episode) -> None:
        """Grade an answer from the trajectory alone."""
        is_scored = episode.recalls and self._scoring_of(episode.spec).scorers
        recalled = notes(episode.hits) if is_scored else None
        if episode.status in ("limit", "crashed"):  # a fail, to which the judge only adds metrics
            episode.grade = Grade(passed=False, judge=self.name)
            with suppress(EpisodeError):
                episode.grade = self.grade(episode.spec, episode.answer or "", recalled)
            episode.grade.passed = False
        else:
            episode.grade = self.grade(episode.spec, episode.answer or "", recalled)
            episode.status, episode.reason = "answered", None

    def grade(self, task: Task, answer: str, recalled: str | None = None) -> Grade:
        """`recalled` feeds a benchmark's scorers alone, and never the verdict on the answer."""
        if not (seated := self._seated(task)):
            raise Ungradable(self.cannot_grade(task))
        answer = answer_in(answer) or ""  # an older run folder may hold reasoning
        voters = [member for member in seated if isinstance(member, Voter)]
        if voters == seated:
            grade = self._by_checks(task, answer, voters)
        else:
            grade = self._by_verdicts(task, answer, seated)
        if scorers := self._scoring_of(task).scorers:
            raters = [v for v in voters if isinstance(v, Rater) and not _unable(v, task)]
            paper = Paper(task, answer, recalled, raters)
            for scorer in scorers:
                try:
                    grade.metrics |= scorer(paper)
                except EpisodeError as error:
                    grade.reason += f" (a side metric is missing: {redact(str(error))})"
            grade.usage += paper.usage
        return grade

    def _seated(self, task: Task) -> list[Member]:
        """The members that can grade the task. Of an even number, the last sits out."""
        able = [member for member in self.members if not self._objection(member, task)]
        if self._scoring_of(task).examine and any(isinstance(one, Examiner) for one in able):
            able = [member for member in able if isinstance(member, Examiner | Grader)]
        return able if len(able) % 2 else able[:-1]

    def _by_verdicts(self, task: Task, answer: str, members: Sequence[Member]) -> Grade:
        """A grader knows no checks, so a panel with one votes on the answer as a whole."""
        grades: list[Grade] = []

        def poll(member: Member) -> Ballot:
            if isinstance(member, Grader):
                grade = self._by_grader(task, answer, member)
            else:
                grade = self._by_checks(task, answer, [member])
            grades.append(grade)
            return Ballot([grade.passed], grade.reason, grade.usage)

        ballot = majority([partial(poll, member) for member in members])
        names = dict.fromkeys(name for grade in grades for name in grade.metrics)
        stale = [grade.stale_used for grade in grades if grade.stale_used is not None]
        return Grade(
            passed=bool(ballot.votes[0]),
            judge=self.name,
            reason=ballot.reason,
            metrics={n: fmean(g.metrics[n] for g in grades if n in g.metrics) for n in names},
            stale_used=fmean(stale) > 0.5 if stale else None,
            usage=ballot.usage,
        )

    def _by_grader(self, task: Task, answer: str, grader: Grader) -> Grade:
        """Its metrics give way to those that reports or the benchmark name alike."""
        grade, taken = grader.grade(task, answer), self._protocol_of(task.gold.scoring).metrics
        grade.metrics = {
            f"own_{name}" if name in taken or RESERVED.fullmatch(name) else name: value
            for name, value in grade.metrics.items()
        }
        return grade

    def _by_checks(self, task: Task, answer: str, voters: Sequence[Voter]) -> Grade:
        if task.gold.choice is not None:
            return self._chosen(task, answer)
        scoring = self._scoring_of(task)
        if scoring.examine and (examiners := [v for v in voters if isinstance(v, Examiner)]):

            def poll(material: Mapping[str, str], points: Sequence[Point]) -> Ballot:
                return majority([partial(one.poll, material, points) for one in examiners])

            return scoring.examine(task, answer, poll).model_copy(update={"judge": self.name})
        voters = [scoring.voter] if scoring.voter else voters
        checks = [replace(check, scoring=scoring) for check in checks_of(task.gold)]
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

    def _chosen(self, task: Task, answer: str) -> Grade:
        keys = chosen(task.choices, answer)
        passed = keys == [task.gold.choice]
        picked = "\n".join(task.choices[key] for key in keys)
        stale = [uses(task.gold, picked, value) for value in task.gold.stale]
        return Grade(
            passed=passed,
            judge=self.name,
            reason=f"chose {' and '.join(keys) or 'nothing'}",
            metrics={"choice_accuracy": float(passed)},
            stale_used=any(stale) if stale else None,
        )

    def _objection(self, member: Member, task: Task) -> str:
        """Choices, and a benchmark that has its own voter, are decided by rule whoever is judge."""
        by_rule = task.gold.choice is not None or self._scoring_of(task).voter
        return "" if by_rule or isinstance(member, Grader) else _unable(member, task)

    def _scoring_of(self, task: Task) -> Scoring:
        return self._protocol_of(task.gold.scoring).scoring_of(task)


def _unable(voter: Voter, task: Task) -> str:
    for text in (task.question, task.gold.answer or ""):
        letters = "" if text.isascii() else "".join(filter(str.isalpha, text))
        lacking = set() if letters.isascii() else set(voter.unreadable(letters))
        if sum(letter in lacking for letter in letters) > _UNREADABLE_SHARE * len(letters):
            return (
                f"{voter.name} cannot read the task's script. "
                "Use a multilingual model, such as --judge openai:gpt-4o-mini"
            )
    return voter.cannot_grade(task)
