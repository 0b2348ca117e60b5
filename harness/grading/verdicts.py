"""Reading a model's verdicts. Anything short of a clear one is None, and never a fail."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

from harness.grading.prompts import Point
from harness.grading.voter import Ballot

# Pairs, since a dict would hide a key that has two verdicts.
Fields = tuple[tuple[str, Any], ...]

_DECODER = json.JSONDecoder(object_pairs_hook=tuple, strict=False)
_OBJECT_START = re.compile(r'\{\s*"')
_ONLY_JSON = re.compile(r"\s*(?:```\w*\s*)?\{.*\}\s*(?:```\s*)?", re.DOTALL)
_LABELLED = re.compile(r"^[- ]*(\d{1,3}(?=[.):])|[\w ]{1,20}(?=:))[.):] *(.*)", re.MULTILINE)
_VERDICT_KEY = re.compile(
    r"(?:final.)?(?:verdict|label|result|grade|judge?ment|decision|(?:is.?)?correct|pass(?:ed)?)",
    re.IGNORECASE,
)
_BEFORE_A_REASON = re.compile(r"[,.;!\n—]| [-(]")
_SECOND_THOUGHTS = re.compile(r"\b(?:but|however|although|actually|wait)\b|^\W*(?:and|or)\b")
_SYNONYMS = dict.fromkeys(["true", "correct", "pass"], "yes") | dict.fromkeys(
    ["false", "incorrect", "not correct", "wrong", "fail"], "no"
)
_LONGEST_REASON = 300


def read_ballot(reply: str, points: Sequence[Point], graded: str = "") -> Ballot | None:
    """The votes in JSON or in plain words, if all that the reply says agrees.

    JSON amid prose does not count if `graded` holds it too: the judge may only be quoting.
    """
    try:
        objects = list(_objects(reply))
    except (ValueError, RecursionError):
        return None
    if not objects:
        ballots = list(_in_words(reply, points))
    else:
        quotable = "" if len(objects) == 1 and _ONLY_JSON.fullmatch(reply) else _bare(graded)
        ballots = [_in_fields(one, points) for text, one in objects if _bare(text) not in quotable]
    clear = [ballot for ballot in ballots if ballot]
    return clear[0] if len({tuple(ballot.votes) for ballot in clear}) == 1 else None


def _objects(text: str) -> Iterator[tuple[str, Fields]]:
    """The text and fields of each outermost JSON object."""
    end = 0
    while start := _OBJECT_START.search(text, end):
        fields, end = _DECODER.raw_decode(text, start.start())
        yield text[start.start() : end], fields


def _bare(text: str) -> str:
    return "".join(text.split())


def _in_words(reply: str, points: Sequence[Point]) -> Iterator[Ballot | None]:
    """Lines such as "1. yes" or "Verdict: no", and for one point an opening or closing word."""
    text = re.sub(r"[*#`]", "", reply).strip()
    yield _in_fields(tuple(_LABELLED.findall(text)), points)
    if len(points) == 1:
        for vote in (_vote(text, points[0]), _word(text.rpartition("\n")[2], points[0])):
            yield None if vote is None else Ballot([vote])


def _in_fields(fields: Fields, points: Sequence[Point]) -> Ballot | None:
    votes = []
    for number, point in enumerate(points, 1):
        verdicts = [value for key, value in fields if key == str(number)]
        if not verdicts and len(points) == 1:
            verdicts = [value for key, value in fields if _VERDICT_KEY.fullmatch(key)]
        found = {_vote(verdict, point) for verdict in verdicts}
        if len(found) != 1 or (vote := found.pop()) is None:
            return None
        votes.append(vote)
    reason = next((v for key, v in fields if key.startswith("reason") and isinstance(v, str)), "")
    # JSON can spell half of a character, which no file could hold.
    return Ballot(votes, reason.encode(errors="replace").decode()[:_LONGEST_REASON])


def _vote(verdict: object, point: Point) -> int | None:
    """A word, which a reason may follow if it does not take the word back."""
    if not isinstance(verdict, str | bool):
        return None
    word, *reason = _BEFORE_A_REASON.split(str(verdict).strip().lower(), maxsplit=1)
    vote = _word(word, point)
    if reason and (_SECOND_THOUGHTS.search(reason[0]) or _word(reason[0], point) == (not vote)):
        return None
    return vote


def _word(text: str, point: Point) -> int | None:
    word = text.lower().strip(" \n.!*\"'")
    word = _SYNONYMS.get(word, word)
    return point.options.index(word) if word in point.options else None
