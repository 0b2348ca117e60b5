"""What a kind of judge must provide, and how the votes of several are combined."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from harness.errors import JudgeError, ModelError
from harness.grading.checks import Check
from harness.scenario import Task
from harness.usage import Usage

BEST_CONSISTENCY = 3  # 0 hallucinated, 1 generic, 2 partial, 3 fully grounded
BEST_HELPFULNESS = 2  # 0 conflicting or useless, 1 partial, 2 complete


@dataclass(frozen=True, slots=True)
class Ballot:
    """A vote on each point that was asked: 1 or 0 for yes or no, or a level on a scale."""

    votes: Sequence[int]
    reason: str = ""
    usage: Usage = field(default_factory=Usage)


class Voter(ABC):
    """One judge's opinion. All methods may be called from any thread."""

    name: str

    @abstractmethod
    def identity(self) -> dict[str, str]:
        """All that decides a vote."""

    @abstractmethod
    def check(self, task: Task, answer: str, checks: Sequence[Check]) -> Ballot:
        """Whether the answer meets each check."""

    def cannot_grade(self, task: Task) -> str:
        """Why this judge has no opinion on any answer to the task, if it has none."""
        return ""

    def unreadable(self, text: str) -> str:
        """The characters of `text` that this judge cannot read."""
        return ""


class Rater(Voter):
    """A voter that reads for meaning, and so can give CloneMem's ratings too."""

    @abstractmethod
    def consistency(self, task: Task, answer: str) -> Ballot:
        """One vote, up to BEST_CONSISTENCY."""

    @abstractmethod
    def memory(self, task: Task, recalled: str) -> Ballot:
        """A vote up to BEST_HELPFULNESS, then whether each evidence statement is covered."""


def majority(polls: Sequence[Callable[[], Ballot]]) -> Ballot:
    """The middle vote on each point. Failed polls are fine where they could not have moved it."""
    ballots, errors = [], []
    for poll in polls:
        try:
            ballots.append(poll())
        except (JudgeError, ModelError) as error:
            errors.append(error)
    if len(polls) == len(errors) == 1:
        raise errors[0]
    middle = (len(polls) - 1) // 2
    points = [sorted(votes) for votes in zip(*(ballot.votes for ballot in ballots), strict=True)]
    if len(errors) > middle or any(
        votes[middle - len(errors)] != votes[middle] for votes in points
    ):
        raise JudgeError(
            f"no majority, as {len(errors)} of {len(polls)} judges failed: {errors[0]}"
        )
    decided = [votes[middle] for votes in points]
    reasons = (ballot.reason for ballot in ballots if ballot.reason and [*ballot.votes] == decided)
    return Ballot(decided, next(reasons, ""), sum((ballot.usage for ballot in ballots), Usage()))
