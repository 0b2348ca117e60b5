"""Whether the fact in a memory survives in the items that an agent made of it."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

from harness.core.episode import Hit
from harness.core.text import fold, folded_mentions
from harness.grading.dates import periods, year_in
from harness.grading.words import keywords, sentences

Told = bool | None  # None where it cannot be told
Value = tuple[str, ...]  # wordings, each enough alone

# In bytes. Stores split a long memory into passages, and any of them stands for it.
_LONG_MEMORY = 400
_PASSAGE = 200
_PHRASE = 3  # keywords, from which a value may have been put in other words
_MOST_ADDED = 3  # times a memory's keywords, in items that are still about that memory
_LONGEST_LABEL = 80

_CODE = re.compile(r"\b(?=[a-z]*\d)(?=\d*[a-z])(?!\d+[a-z]{1,2}\b)[a-z\d]+", re.ASCII)
_WORD_OR_AMOUNT = re.compile(r"[a-z]+|\W?\d[\d,]*(?:\.\d+)?[a-z%]{0,2}")
_LABEL_END = re.compile(r"[\])>:|\d-] ")  # of a date or a speaker
_SENTENCE_END = re.compile(r"[.!?。]['\")]? ?$")


def every(verdicts: Iterable[Told]) -> Told:
    found = set(verdicts)
    return False if False in found else None if None in found else True


def some(verdicts: Iterable[Told]) -> Told:
    found = set(verdicts)
    return True if True in found else None if None in found else False


class Wording:
    """A text, read no further than the questions put to it need."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.folded = fold(text)

    @staticmethod
    def shown_by(hits: Iterable[Hit]) -> "Wording":
        return _read("\n".join(hit.shown for hit in hits))

    @cached_property
    def sentences(self) -> list["Wording"]:
        return list(map(Wording, sentences(self.text)))

    @cached_property
    def words(self) -> set[str]:
        """Its keywords, with codes such as `b12` kept whole."""
        return {*_CODE.findall(self.folded), *keywords(_CODE.sub(" ", self.folded))}

    @cached_property
    def names(self) -> set[str]:
        """Its keywords that have a capital or a digit."""
        marked = (word for word in self.text.split() if not word.islower() or _has_digit(word))
        return Wording(" ".join(marked)).words

    def says(self, value: Value) -> bool:
        return any(folded_mentions(self.folded, wording) for wording in value)

    def restates(self, value: Value) -> Told:
        """`says`, also for a value whose words have changed their order, endings or spelling."""
        return self.says(value) or some(self._restates(Wording(wording)) for wording in value)

    def saying(self, value: Value) -> list["Wording"]:
        near = (each for way in map(fold, value) for each in self.sentences if way in each.folded)
        return [each for each in near if each.says(value)]

    def holds_together(self, words: set[str]) -> bool:
        """Whether one sentence has all these keywords. A long text has any of them somewhere."""
        return words <= self.words and any(words <= each.words for each in self.sentences)

    def _restates(self, value: "Wording") -> Told:
        year = year_in(value.text)
        days = {period for period in periods(value.text, year) if period.days == 1}
        if days and len(value.words) <= _PHRASE:
            return days <= set(periods(self.text, year))
        one_token = " " not in value.folded and not _WORD_OR_AMOUNT.fullmatch(value.folded)
        if one_token or not value.words:  # the pieces of `q-ruby` or `10.0.0.1:80` say nothing
            return False
        lost = value.words - self.words
        if not lost:
            return self.holds_together(value.words) or None
        reworded = len(value.words) >= _PHRASE and 2 * len(lost) <= len(value.words)
        return None if reworded and not lost & value.names else False


_read = lru_cache(maxsize=32)(Wording)  # many tasks look through the same dump


@dataclass(frozen=True)
class Fact:
    """What a task needs of one memory."""

    memory: Wording
    question: Wording
    values: Sequence[Value]  # those of the gold that it states
    others: Sequence[Wording]  # the rest of the evidence, to which it may lead by a shared name

    def survives_in(self, hits: Sequence[Hit]) -> Told:
        if any(self.memory.text in hit.shown for hit in hits):
            return True
        if not all(hit.text for hit in hits):  # logged by an agent that does not show the text
            return None
        if not (hits := [hit for hit in hits if hit.shown]):
            return False
        items = Wording.shown_by(hits)
        if self.memory.folded in items.folded:
            return True
        if not (stated := every(map(items.restates, self.values))):
            return False if all(map(self._excerpt, hits)) else stated
        if any(map(self._is_passage, hits)):
            return True
        if any(self._said_of_another(value, items) for value in self.values):
            return False
        # A value that the question offers as an option may be named without being the answer.
        if not all(map(self.question.says, self.values)):
            return True
        return self._gist_survives(hits, items)

    def is_raw(self, hit: Hit) -> bool:
        """Whether the item is the memory itself, or a passage of it."""
        return self.memory.folded in fold(hit.shown) or self._is_passage(hit)

    def _gist_survives(self, hits: Sequence[Hit], items: Wording) -> Told:
        """With no value to look for, only keeping every keyword, or a link, proves anything."""
        memory = self.memory
        brief = len(items.words) <= _MOST_ADDED * len(memory.words)
        if memory.words and (
            memory.words <= items.words if brief else items.holds_together(memory.words)
        ):
            return True
        onward = {name for other in self.others for name in other.names & memory.names}
        if links := onward - self.question.words:
            if not links & items.words:
                return False
            # A summary of both ends names them whether or not it kept the link between them.
            link = links | (memory.names & self.question.names)
            if link != links and items.holds_together(link):
                return True
        return False if all(map(self._is_clip, hits)) else None

    def _said_of_another(self, value: Value, items: Wording) -> bool:
        """The value is there, in the memory's own phrasing, but beside some other name."""
        origin = _read(" ".join(each.text for each in self.memory.saying(value)))
        subject, phrasing = origin.names & self.question.names, origin.words - origin.names
        misplaced = [
            not subject & each.words and each.names - origin.words and phrasing & each.words
            for each in (items.saying(value) if subject else [])
        ]
        return bool(misplaced) and all(misplaced)

    def _is_passage(self, hit: Hit) -> bool:
        whole = self.memory.folded
        if hit.cut_chars or len(whole.encode()) < _LONG_MEMORY or not (part := self._excerpt(hit)):
            return False
        size = len(part.encode())
        if whole.startswith(part):  # which is also what clipping leaves
            least = _PASSAGE if _SENTENCE_END.search(part) else _LONG_MEMORY
            return size >= least and self.memory.says((part,))  # and ends with a whole word
        return size >= _PASSAGE or whole.endswith(part)

    def _is_clip(self, hit: Hit) -> bool:
        """It drops words and adds none. Whole sentences or a long stretch may be a choice."""
        if part := self._excerpt(hit):
            before = self.memory.folded.partition(part)[0]
            whole_sentences = _SENTENCE_END.search(part) and _SENTENCE_END.search(before or ".")
            return bool(hit.cut_chars) or not (
                whole_sentences or len(part.encode()) >= _LONG_MEMORY
            )
        return not Wording(hit.shown).words

    def _excerpt(self, hit: Hit) -> str:
        """The stretch of the memory that is all the item holds, but for a label or an ellipsis."""
        text = fold(hit.shown).removesuffix("...").removeprefix("...")
        starts = [0, *(label.end() for label in _LABEL_END.finditer(text, 0, _LONGEST_LABEL))]
        parts = (text[start:].strip() for start in starts)
        return next((part for part in parts if part in self.memory.folded), "")


def _has_digit(text: str) -> bool:
    return any(map(str.isdigit, text))
