"""Whether the fact in a memory survives in the items that an agent made of it."""

import re
from collections.abc import Iterable, Sequence
from functools import cached_property

import Stemmer

from harness.runs.records import Hit
from harness.text import UNSPACED, fold, folded_mentions

Told = bool | None  # None where it cannot be told
Value = tuple[str, ...]  # wordings, each enough alone

# In bytes. Stores split a long memory into passages, and any of them stands for it.
_LONG_MEMORY = 400
_PASSAGE = 200
_PASSAGE_CUT_ANYWHERE = 500
_PHRASE = 3  # words, from which a value can be put in others

_WORD = re.compile(rf"[{UNSPACED}]|\d+(?:[.,:]\d+)+|[^\W{UNSPACED}]+")
_THOUSANDS = re.compile(r"(?<=\d),(?=\d{3}\b)")
_LABEL_END = re.compile(r"[\])>:|\d-] ")  # of a date or a speaker
_LONGEST_LABEL = 80
_SENTENCE_END = re.compile(r"[.!?。]['\")]? ?$")
_FILLER = frozenset(
    re.findall(
        r"\w+",
        "a an the and or of to in on at for with by from as that this it its i me my we us our you "
        "your he his she her they their s is are am m re was were be been has have ve had do does "
        "did what which who when where how",
    )
)
_SMALL_NUMBERS = re.findall(r"\w+", "zero one two three four five six seven eight nine ten")
_SPELLINGS = {word: str(n) for n, word in enumerate(_SMALL_NUMBERS)} | {"t": "not"}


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

    @cached_property
    def words(self) -> set[str]:
        """Stems, without the words that any rewrite may drop."""
        found = set(_WORD.findall(_THOUSANDS.sub("", self.folded))) - _FILLER
        plain = [_SPELLINGS.get(word, word) for word in found]
        return set(Stemmer.Stemmer("english", 0).stemWords(plain))  # one is not safe to share

    @cached_property
    def names(self) -> set[str]:
        """Its words that have a capital or a digit."""
        marked = (word for word in _WORD.findall(self.text) if not word.islower() or _digits(word))
        return Wording(" ".join(marked)).words

    def says(self, value: Value) -> bool:
        return any(folded_mentions(self.folded, wording) for wording in value)

    def restates(self, value: Value) -> Told:
        """`says`, also for a value whose words have changed their order or their endings."""
        return self.says(value) or some(self._restates(Wording(wording)) for wording in value)

    def _restates(self, value: "Wording") -> Told:
        lost = value.words - self.words
        if value.words and not lost and not _is_code(value.folded):
            return True
        reworded = len(value.words) >= _PHRASE and 2 * len(lost) <= len(value.words)
        return (
            None if reworded and not (_digits("".join(lost)) or _is_code(value.folded)) else False
        )


class Fact:
    """What a task needs of one memory.

    `values` are those of the gold that it states. One that states none may lead to another
    memory, by names that they share: `others` is their text.
    """

    def __init__(
        self, memory: Wording, question: Wording, values: Sequence[Value], others: Sequence[Wording]
    ) -> None:
        self._memory = memory
        self._question = question
        self._others = others
        self.values = values

    def survives_in(self, hits: Sequence[Hit]) -> Told:
        if any(self._memory.text in hit.shown for hit in hits):
            return True
        if not all(hit.text for hit in hits):  # logged by an agent that does not show the text
            return None
        if not (hits := [hit for hit in hits if hit.shown]):
            return False
        items = Wording("\n".join(hit.shown for hit in hits))
        if self._memory.folded in items.folded:
            return True
        if (stated := every(map(items.restates, self.values))) is not True:
            return False if all(map(self._excerpt, hits)) else stated
        # A value that the question offers as an option may be named without being the answer.
        if not all(map(self._question.says, self.values)):
            return True
        if self._memory.words <= items.words and items.words:
            return True
        if any(map(self._is_passage, hits)):
            return True
        if links := self._links():
            asked = self._memory.names & self._question.names
            if not links & items.words:
                return False
            if asked and links | asked <= items.words:
                return True
        return False if all(map(self._is_clip, hits)) else None

    def states(self, value: Value) -> bool:
        return self._memory.says(value)

    def is_raw(self, hit: Hit) -> bool:
        """Whether the item is the memory itself, or a passage of it."""
        return self._memory.folded in fold(hit.shown) or self._is_passage(hit)

    def _links(self) -> set[str]:
        shared = {name for other in self._others for name in other.names & self._memory.names}
        return set() if self.values else shared - self._question.words

    def _is_passage(self, hit: Hit) -> bool:
        whole = self._memory.folded
        if hit.cut_chars or len(whole.encode()) < _LONG_MEMORY or not (part := self._excerpt(hit)):
            return False
        size = len(part.encode())
        if whole.startswith(part):  # which is also what clipping leaves
            return size >= (_PASSAGE if _SENTENCE_END.search(part) else _PASSAGE_CUT_ANYWHERE)
        return size >= _PASSAGE or whole.endswith(part)

    def _is_clip(self, hit: Hit) -> bool:
        """It drops words and adds none. Whole sentences may have been picked with care."""
        if part := self._excerpt(hit):
            before = self._memory.folded.partition(part)[0]
            whole_sentences = _SENTENCE_END.search(part) and _SENTENCE_END.search(before or ".")
            return bool(hit.cut_chars) or not whole_sentences
        return not Wording(hit.shown).words

    def _excerpt(self, hit: Hit) -> str:
        """The stretch of the memory that is all the item holds, but for a label or an ellipsis."""
        text = fold(hit.shown).removesuffix("...").removeprefix("...")
        starts = [0, *(label.end() for label in _LABEL_END.finditer(text, 0, _LONGEST_LABEL))]
        parts = (text[start:].strip() for start in starts)
        return next((part for part in parts if part in self._memory.folded), "")


def _digits(text: str) -> bool:
    return any(map(str.isdigit, text))


def _is_code(value: str) -> bool:
    """Like `q-ruby`, `-5` or a word of Chinese: its pieces say nothing apart."""
    return " " not in value and not _WORD.fullmatch(value)
