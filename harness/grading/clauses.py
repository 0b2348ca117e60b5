"""A sentence as clauses, each with how firmly its writer stands behind it."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from enum import IntEnum
from itertools import pairwise

from harness.grading import cues
from harness.grading.words import keywords

MASK = "ʘ"  # stands for each letter of a value, so that "No Doubt" holds no cue

_OPENERS = (cues.NEGATION, cues.DISPLACING, cues.COMPARING, cues.CHANGING, cues.TURNING)
_BOUNDARY = re.compile(
    r"[;()]|:(?!\d|/)|,(?!\d)| - |(?<=replaced )(?:by|with)|(?<=superseded )by|(?<=before )\w+ing|"
    + "|".join(cue.pattern for cue in _OPENERS)
)
_LEAD = re.compile(r"[^\w→]*(?:(?:and|but|so|then|though|although|however)\b\W*)?")
_SUBJECT = re.compile(r"\b(?:i|you|your|we|he|she|they|it|is|are)\b")
_POINTS_BACK = re.compile(r"(?:which|that|it|this)\b|(?!no\W*$)\w+(?: longer \w+)?\W*$")
_AUXILIARY = re.compile(r"(?:\b(?:is|are|was|were|has|does)|'s) $")
_FILLER = "use used one right correct true valid case longer anymore more apply active sorry afraid"
_EMPTY = (cues.NEGATION, cues.ENDED, cues.EARLIER, cues.CURRENT, cues.SETTLING, cues.WRONG)
_NO_CONTENT = re.compile("|".join(c.pattern for c in (*_EMPTY, cues.GUESSING, cues.ON_RECORD)))


class Firmness(IntEnum):
    DENIED = 0  # "not 8080", "I don't know whether it is 8080"
    ENDED = 1  # "it used to be 8080"
    EARLIER = 2  # "an older note says 8080"
    ASIDE = 3  # "it was 8080", "up from 8080"
    PLAIN = 4
    CURRENT = 5  # "now 8443"
    SETTLED = 6  # "the answer is 8443"


@dataclass(slots=True)
class Clause:
    text: str
    masked: str  # in lower case, and as long as `text`
    firmness: Firmness = Firmness.PLAIN
    declines: bool = False

    @property
    def words(self) -> str:
        """`masked`, less the punctuation and conjunction that open it."""
        return _LEAD.sub("", self.masked, count=1)

    def content(self, given: Collection[str]) -> list[str]:
        """Its keywords that are neither cues nor `given`."""
        found = keywords(_NO_CONTENT.sub(" ", self.text.lower()))
        return [word for word in found if word not in given and word not in _filler]


_filler = frozenset(keywords(_FILLER))


def clauses(sentence: str, masked: str, given: Collection[str]) -> list[Clause]:
    """`given` holds the question's keywords, which a clause may repeat without saying anything."""
    found: list[Clause] = []
    masked = cues.FROM_TO.sub(r"\1→ ", masked)
    masked = cues.PREFERRED.sub(lambda found: found[1] + "no".ljust(len(found[2])), masked)
    for clause in _split(sentence, masked):
        before = found[-1] if found else Clause("", "")
        clause.declines = _declines(clause, before)
        own = Firmness.DENIED if clause.declines else _own_firmness(clause, before, given)
        clause.firmness = _inherited(clause, before, given) if own is None else own
        if not clause.declines and _dismisses(clause, before, given):
            before.firmness = clause.firmness
        found.append(clause)
    return found


def _split(sentence: str, masked: str) -> Iterator[Clause]:
    start = 0
    cuts = [found.start() for found in _BOUNDARY.finditer(masked)]
    for _, end in pairwise([0, *cuts, len(masked)]):
        clause = Clause(sentence[start:end], masked[start:end])
        if clause.words or end == len(masked):  # a bare ", but" belongs to what follows
            yield clause
            start = end


def _declines(clause: Clause, before: Clause) -> bool:
    if cues.UNKNOWN.search(clause.masked):
        return True
    if not cues.NEGATION.match(clause.words):
        return False
    reach = " ".join(clause.words.split()[:6])
    attached = before.masked if clause.words == clause.masked else ""
    subject = " ".join(attached.split()[-3:])
    mine = not attached or cues.SPEAKER.search(attached)
    on_record = cues.ON_RECORD.search(subject) and not cues.PERSON.search(subject)
    return bool(
        cues.ON_RECORD.search(reach)
        or (mine and cues.IN_MIND.search(reach))
        or (on_record and MASK not in clause.masked)
    )


def _own_firmness(clause: Clause, before: Clause, given: Collection[str]) -> Firmness | None:
    words = clause.words
    if before.declines and words == clause.masked:  # "I don't know | if it is Oslo"
        return Firmness.DENIED
    # "You lived in Berlin", to "Where do I live?"
    did = any(
        keywords(verb)[0] in given
        for verb in re.findall(r"(?<=you )\w{2,}ed\b", words)
        if keywords(verb)
    )
    signs = {
        Firmness.DENIED: cues.NEGATION.match(words) or cues.WRONG.search(words),
        Firmness.ENDED: cues.DISPLACING.match(words) or cues.ENDED.search(words),
        Firmness.EARLIER: cues.EARLIER.search(words),
        Firmness.SETTLED: cues.SETTLING.search(words),
        Firmness.CURRENT: cues.CURRENT.search(words) or cues.CHANGING.match(words),
        Firmness.ASIDE: cues.COMPARING.match(words) or cues.PAST_TENSE.search(words) or did,
    }
    return next((firmness for firmness, sign in signs.items() if sign), None)


def _inherited(clause: Clause, before: Clause, given: Collection[str]) -> Firmness:
    """The firmness of a clause without a cue of its own."""
    opening, words = clause.masked.lstrip()[:1], clause.words
    if cues.GUESSING.search(words):  # a second guess is as firm as the first
        return max(before.firmness, Firmness.PLAIN)
    doubted = before.firmness is Firmness.DENIED and re.search(r"\b(?:whether|if)\b", before.masked)
    if cues.OR.match(words) or (doubted and opening == "," and not _SUBJECT.search(words)):
        return before.firmness
    if opening == "(":
        return Firmness.ASIDE
    if before.firmness not in (Firmness.DENIED, Firmness.ASIDE) and opening in ",:":
        in_the_past = before.firmness < Firmness.ASIDE and not _SUBJECT.search(words)
        if in_the_past or not before.content(given):  # "Previously, you lived in Berlin"
            return before.firmness
    listed = len(words.split()) == 1 and re.match(r"[, ]*(?:and )?\w", clause.masked)
    if listed and MASK in before.masked and "but" not in clause.masked:  # "not tea and jam"
        return before.firmness
    return Firmness.PLAIN


def _dismisses(clause: Clause, before: Clause, given: Collection[str]) -> bool:
    """Whether it only takes back what came before: "8080 is | not the port", "8080 | (old)"."""
    if clause.firmness > Firmness.EARLIER or MASK in clause.masked or clause.content(given):
        return False
    attached = _AUXILIARY.search(before.masked) or re.match(r"\w+n't", clause.masked)
    attached = attached or (clause.words.startswith("from") and cues.ON_RECORD.search(clause.words))
    return bool(attached or _POINTS_BACK.match(clause.words))
