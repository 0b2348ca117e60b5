"""The `stance` judge: `match`, for answers that name a wrong value in order to reject it."""

import re
from collections.abc import Sequence

from harness.grading.checks import Check
from harness.grading.match import MatchVoter
from harness.grading.stance import is_transcript
from harness.grading.voter import Ballot
from harness.grading.words import sentences
from harness.scenario import Task
from harness.text import fold

_OLD = r"old|older|oldest|earlier|previous|prior|former|outdated|obsolete|stale"
_TURN = r"\b(?:but|so|now|new|newer|newest|latest|recent|current|currently|most|then)\b"
# A cue, and what follows it until the sentence turns: "not 8080", "an older note says 8080".
_REJECTED = (
    rf"(?:\b(?:{_OLD}|previously|formerly|originally|used to|not|no longer|instead of|ignor\w+"
    r"|than|versus|vs|only one|a single|(?:replac|supersed|overrid)(?:e[sd]?|ing)(?! by| with))"
    rf"|n't)\b(?:(?!{_TURN})[^;)]){{0,200}}"
    r"|\b(?:chang|mov|updat|switch|went)\w* from [^;)]{1,80}?(?: to |[;)]|$)"
    r"|\bwas [^;)]{1,80}?(?=\bnow\b)|\(was [^)]{1,80}"
)
# A subject, and then the cue: "8080 is outdated".
_DISMISSED = (
    r"(?:^|(?<=[,;:(])|(?<=\bbut )|(?<=\bwhile ))(?:(?! but | while )[^,;:]){1,120}?"
    r"(?= (?:is|are|was|were|has been|appears?|comes?)(?: (?:an?|the|in|from|now|only|just))*"
    rf" (?:{_OLD}|wrong|unrelated|superseded|replaced|no longer|consistent|out of date)\b"
    r"| (?:only|just) (?:\w+ )?(?:once|twice)\b)"
)
_ASIDES = re.compile(_REJECTED), re.compile(_DISMISSED)


class StanceVoter(MatchVoter):
    name = "stance"

    def check(self, task: Task, answer: str, checks: Sequence[Check]) -> Ballot:
        literal = super().check(task, answer, checks)
        if all(literal.votes) or is_transcript(answer):
            return literal
        meant = super().check(task, _without_asides(answer), checks)
        return meant if all(meant.votes) else literal


def _without_asides(answer: str) -> str:
    kept = []
    for sentence in map(fold, sentences(answer)):
        letters = list(sentence)
        for aside in (found for pattern in _ASIDES for found in pattern.finditer(sentence)):
            letters[aside.start() : aside.end()] = "|" * len(aside[0])
        kept.append("".join(letters))
    return "\n".join(kept)
