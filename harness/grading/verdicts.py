"""Reading a model's verdicts. Anything short of a clear one is None, and never a fail."""

import json
import re
from collections.abc import Sequence

from harness.grading.prompts import Point
from harness.grading.voter import Ballot

_CODE_BLOCK = re.compile(r"```(?:json)?(.*)```", re.DOTALL | re.IGNORECASE)
_SYNONYMS = {"true": "yes", "correct": "yes", "false": "no", "incorrect": "no", "not correct": "no"}
_LONGEST_REASON = 300


def read_ballot(reply: str, points: Sequence[Point]) -> Ballot | None:
    """The votes in a JSON object, or in a bare word where there is one point."""
    if len(points) == 1 and (vote := _vote(reply, points[0])) is not None:
        return Ballot([vote])
    block = _CODE_BLOCK.fullmatch(reply.strip())
    try:
        # As pairs, since a dict would hide a number that has two verdicts.
        pairs = json.loads(block[1] if block else reply, object_pairs_hook=tuple)
    except (ValueError, RecursionError):
        return None
    if not isinstance(pairs, tuple) or len(fields := dict(pairs)) != len(pairs):
        return None
    found = [_vote(fields.get(str(number)), point) for number, point in enumerate(points, 1)]
    votes = [vote for vote in found if vote is not None]
    reason = fields.get("reason")
    if len(votes) < len(points):
        return None
    # JSON can spell half of a character, which no file could hold.
    text = reason.encode(errors="replace").decode() if isinstance(reason, str) else ""
    return Ballot(votes, text[:_LONGEST_REASON])


def _vote(verdict: object, point: Point) -> int | None:
    if not isinstance(verdict, str | bool):
        return None
    word = str(verdict).lower().strip(" \n.!*\"'")
    word = _SYNONYMS.get(word, word)
    return point.options.index(word) if word in point.options else None
