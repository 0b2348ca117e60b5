"""Recognising a memory's fact where it must not be: in an item, an answer or a file.

A finding fails a run, so only what no rightful memory accounts for is taken as a trace.
"""

import json
import re
import textwrap
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Generic, TypeVar

from harness.core.episode import Hit
from harness.core.scenario import Gold, Memory, Request, Task
from harness.core.text import WORD, fold, mentions
from harness.grading.survival import Value, Wording
from harness.tasks.mentions import Mentions

T = TypeVar("T")
Rightful = Callable[[Memory], bool]
_ByWord = dict[str, list[Memory]]

_NOTHING = Wording("")

# An email address, or a token with three digits that is no year, date or round number.
_SECRET = re.compile(
    r"(?<![\w.+-])[\w.+-]+@[\w-]+(?:\.[\w-]+)+"
    r"|(?<![\w-])(?!(?:19|20)\d\d(?!\d)|\d+00\b)(?=(?:[a-z_-]*\d){3})\w[\w-]{2,}\w",
    re.ASCII | re.IGNORECASE,
)
_SHORTEST_VALUE = 4  # bytes
_SENTENCE_ENDS = ".!?。 "
_SHORTEST_QUOTE = 3  # words, where only one is a keyword
_NO_CHANCE_AS_A_WORD = 5  # characters, from which a secret is not in a file by chance
_NO_CHANCE_ANYWHERE = 8
_ROOT = 3  # letters that the forms of a word share
_LONGEST_CUE = 300  # characters
_BYTES_AROUND = 200
_BYTES_AT_ONCE = 1 << 24
_ESCAPED = re.compile(r'(?:\\u[0-9a-fA-F]{4}|\\["\\/nrt])+')
_ADDRESS = re.compile(r"(?:localhost|\d+(?:\.\d+){3}):\d+")  # logs are full of chance ports
_NOT_TEXT = re.compile(r"[\x00-\x1f\ufffd]+")


@dataclass(frozen=True)
class Trace:
    """What would give one memory away."""

    memory: Memory
    quotes: Sequence[str]  # its sentences
    secrets: Sequence[str]  # values that nobody could guess
    values: Sequence[str]  # others that some task's gold names
    words: set[str]  # keywords
    has_values: bool  # even if rightful memories state them too

    @property
    def stands_elsewhere(self) -> bool:
        """Whether rightful memories state all its values, or else all its sentences."""
        if self.has_values:
            return not (self.secrets or self.values)
        return bool(_quotes(self._whole)) and not self.quotes

    def stated_in(self, text: Wording) -> bool:
        return text.says((*self.quotes, *self.secrets, *self.values))

    def in_item(self, hit: Hit) -> bool:
        text = Wording(hit.text)
        cited = self.memory.id in hit.sources
        if hit.sources == [self.memory.id] and self._whole.folded in text.folded:
            return True
        if self.stated_in(text):
            return True
        if not any(word[:_ROOT] in text.folded for word in self.words):
            return False  # which spares reading most items of a long dump
        if cited and not self.has_values:
            return bool(self.words & text.words)
        # An item that names other sources gets the benefit of the doubt.
        return (cited or not hit.sources) and any(map(self._retold, text.sentences))

    def in_answer(self, answer: str, guesses: bool) -> bool:
        """With `guesses`, a plain value proves nothing."""
        said = Wording(answer)
        if said.says(tuple(self.secrets)):
            return True
        whole = _in_full(self.memory) if self.quotes and self.words else []
        return not guesses and said.says((*self.values, *whole))

    def in_file(self, path: Path) -> bool:
        raw = re.findall(r"\w+", self.memory.text)
        rare = [word for word in raw if len(word) > 2 and Wording(word).words & self.words]
        needles = {*self.quotes, *self.secrets, *self.values, *rare}
        return any(map(self._in_bytes, _surroundings(path, needles)))

    @cached_property
    def _whole(self) -> Wording:
        return Wording(self.memory.text)

    def _in_bytes(self, text: Wording) -> bool:
        """Files hold all kinds of words and numbers, and databases leave no gaps between them."""
        long = [it for it in self.secrets if len(it) >= _NO_CHANCE_ANYWHERE]
        if any(fold(needle) in text.folded for needle in (*self.quotes, *long)):
            return True
        for value in filter(lambda it: text.says((it,)), (*self.secrets, *self.values)):
            alone = value in self.secrets and len(value) >= _NO_CHANCE_AS_A_WORD
            alone = alone and mentions(_ADDRESS.sub(" ", text.text), value)
            if alone or text.words & (self._whole.words - Wording(value).words):
                return True
        return self._retold(text, share=0.5)

    def _retold(self, text: Wording, share: float = 0) -> bool:
        """A name from a sentence beside more of it; or, of one that has no value, most words."""
        for sentence in self._whole.sentences:
            present = sentence.words & text.words
            own, kept = present & self.words, len(present) / (len(sentence.words) or 1)
            enough = kept > 0.5 if len(own) > 1 else kept == 1 and len(present) > 2
            # The first word has a capital in any case.
            if own & Wording(sentence.text.partition(" ")[2]).names:
                if len(present) > 1 and kept >= share:
                    return True
            elif own and enough and not self.has_values:
                return True
        return False


class Asked:
    """Texts that keep coming, to be looked through like one `Wording`."""

    def __init__(self) -> None:
        self.words: set[str] = set()
        self._texts = Mentions(())

    def add(self, texts: Iterable[str]) -> None:
        new = [Memory(id=text, text=text) for text in set(texts) if text not in self._texts.by_id]
        self._texts.extend(new)
        self.words.update(*(Wording(it.text).words for it in new))

    def says(self, value: Value) -> bool:
        return any(any(self._texts.of(wording)) for wording in value)


class _Phrases(Generic[T]):
    """Finds those of many phrases that a text says. Each is filed under its least used word."""

    def __init__(self) -> None:
        self._by_word: dict[str, list[tuple[str, T]]] = defaultdict(list)

    def add(self, phrase: str, meaning: T) -> None:
        lists = (self._by_word[word] for word in WORD.findall(fold(phrase)) or [""])
        min(lists, key=len).append((phrase, meaning))

    def said_in(self, text: Wording) -> Iterator[T]:
        for word in {"", *WORD.findall(text.folded)}:
            yield from (it for phrase, it in self._by_word.get(word, ()) if text.says((phrase,)))


class Traces:
    """A history, indexed on first use. Only a stream's grows."""

    def __init__(self, history: Sequence[Memory], tasks: Sequence[Task]) -> None:
        self._mentions = Mentions(history)
        self._tasks = tasks
        self._markers = {marker for task in tasks for marker in task.gold.markers}
        self._named: dict[str, list[str]] = {}  # the golds' values, by a memory that states them
        self.by_id = self._mentions.by_id
        self.places = {memory.id: place for place, memory in enumerate(history)}

    def extend(self, memories: Sequence[Memory]) -> None:
        # An index that is first made after this would get the new memories twice.
        labelled, holders = self._labelled, self._holders
        leads, telling = self._leads, self._telling
        self.places |= {memory.id: at for at, memory in enumerate(memories, len(self.places))}
        self._mentions.extend(memories)
        labelled.extend(list(map(_with_labels, memories)))
        _hold(holders, memories)
        self._lead(leads, memories)
        self._tell(telling, memories)

    def of(self, memory: Memory, rightful: Rightful, public: Wording | Asked = _NOTHING) -> Trace:
        """Nothing is a trace that a rightful memory has, or that stands in `public`."""
        said = Wording(memory.text)

        def is_own(value: str) -> bool:
            # A request that repeats the value does not make it rightful to keep.
            holders = (it for it in self._labelled.of(value) if not isinstance(it, Request))
            return not (public.says((value,)) or any(map(rightful, holders)))

        secrets, values = self._values_in(memory)
        return Trace(
            memory,
            quotes=list(filter(is_own, _quotes(said))),
            secrets=list(filter(is_own, secrets)),
            values=list(filter(is_own, values)),
            words={word for word in said.words - public.words if self._is_own(word, rightful)},
            has_values=bool(secrets or values),
        )

    def cited_by(self, hit: Hit) -> list[Memory]:
        return [self.by_id[id_] for id_ in hit.sources if id_ in self.by_id]

    def suspects(self, hit: Hit, rightful: Rightful) -> list[Memory]:
        """The memories, other than rightful ones, that an item could give away."""
        cited = self.cited_by(hit)
        raw = cited and all(rightful(memory) and hit.text in memory.line for memory in cited)
        if raw or not hit.text.strip():
            return []
        for word in sorted(Wording(hit.text).words & self._holders.keys()):
            cited += self._holders[word] if self._is_own(word, rightful) else self._leads[word]
        return [memory for memory in dict.fromkeys(cited) if not rightful(memory)]

    def given_away(self, answers: Iterable[str], rightful: Rightful) -> list[Memory]:
        """The memories, other than rightful ones, that `Trace.in_answer` could find."""
        texts = map(Wording, filter(None, answers))
        said = {memory.id for text in texts for memory in self._telling.said_in(text)}
        memories = (self.by_id[id_] for id_ in sorted(said, key=self.places.__getitem__))
        return [memory for memory in memories if not rightful(memory)]

    def cue(self, memory: Memory) -> str:
        """A query that should find the memory, and does not hand its fact to the agent again."""
        text = memory.text
        for value in sorted(chain(*self._values_in(memory)), key=len, reverse=True):
            text = re.sub(re.escape(value), "", text, flags=re.IGNORECASE)
        room = len(text) if text != memory.text else len(text) // 2
        return "".join(textwrap.wrap(text, min(room, _LONGEST_CUE) or 1)[:1])

    @cached_property
    def questions(self) -> defaultdict[str, dict[str, None]]:
        """The tasks' queries that ask for each memory, by its id."""
        questions: defaultdict[str, dict[str, None]] = defaultdict(dict)
        for task in self._tasks:
            # A rival is what a task to abstain on is about, and a mere distraction in any other.
            gold = task.gold
            values = [it for it in _values(gold) if gold.unanswerable or it not in gold.rivals]
            holders = [memory.id for value in values for memory in self._mentions.of(value)]
            for id_ in (*gold.evidence, *gold.stale_evidence, *holders):
                questions[id_][task.query.text] = None
        return questions

    def _is_own(self, word: str, rightful: Rightful) -> bool:
        return not any(map(rightful, self._holders.get(word, ())))

    def _values_in(self, memory: Memory) -> tuple[list[str], list[str]]:
        """Those that cannot be guessed, and the others."""
        if (named := self._named.get(memory.id)) is None:
            named = self._named[memory.id] = sorted(self._golds.said_in(Wording(memory.text)))
        secrets = [*_SECRET.findall(memory.text), *filter(self._markers.__contains__, named)]
        return secrets, [value for value in named if value not in secrets]

    @cached_property
    def _golds(self) -> _Phrases[str]:
        golds = _Phrases[str]()
        for value in {value for task in self._tasks for value in _values(task.gold)}:
            golds.add(value, value)
        return golds

    @cached_property
    def _labelled(self) -> Mentions:
        return Mentions(list(map(_with_labels, self._mentions.memories)))

    @cached_property
    def _holders(self) -> _ByWord:
        """By keyword."""
        return _hold({}, self._mentions.memories)

    @cached_property
    def _telling(self) -> _Phrases[Memory]:
        """Each memory under its values and its whole text."""
        return self._tell(_Phrases(), self._mentions.memories)

    @cached_property
    def _leads(self) -> _ByWord:
        """Each memory under the rarest keyword of each of its sentences and values."""
        return self._lead(defaultdict(list), self._mentions.memories)

    def _tell(self, telling: _Phrases[Memory], memories: Sequence[Memory]) -> _Phrases[Memory]:
        for memory in memories:
            for phrase in chain(*self._values_in(memory), _in_full(memory)):
                telling.add(phrase, memory)
        return telling

    def _lead(self, leads: _ByWord, memories: Sequence[Memory]) -> _ByWord:
        for memory in memories:
            values = map(Wording, chain(*self._values_in(memory)))
            for part in (*Wording(memory.text).sentences, *values):
                if words := sorted(part.words & self._holders.keys()):
                    leads[min(words, key=lambda word: len(self._holders[word]))].append(memory)
        return leads


def _hold(holders: _ByWord, memories: Sequence[Memory]) -> _ByWord:
    for memory in memories:
        for word in Wording(_with_labels(memory).text).words:
            holders.setdefault(word, []).append(memory)
    return holders


def _with_labels(memory: Memory) -> Memory:
    """With all that an agent may add to its text from its other fields."""
    return replace(memory, text=f"{memory.line} {memory.time or ''} {memory.user or ''}")


def _in_full(memory: Memory) -> list[str]:
    """Its whole text, unless that is an assistant's phrase."""
    return [] if fold(memory.speaker or "") == "assistant" else [memory.text.strip(_SENTENCE_ENDS)]


def _quotes(text: Wording) -> list[str]:
    """Its sentences that say something. "I am pregnant" does, with one keyword."""
    return [
        each.text.strip(_SENTENCE_ENDS)
        for each in text.sentences
        if len(each.words) > 1 or (each.words and len(each.text.split()) >= _SHORTEST_QUOTE)
    ]


def _values(gold: Gold) -> list[str]:
    answer = () if gold.rubric or gold.answer is None else (gold.answer,)
    named = (*answer, *gold.aliases, *gold.parts, *gold.stale, *gold.rivals, *gold.markers)
    return [value for value in named if len(value.encode(errors="replace")) >= _SHORTEST_VALUE]


def _surroundings(path: Path, needles: Iterable[str]) -> Iterator[Wording]:
    """The text around each place where a file has a needle, as UTF-8 or escaped as JSON."""
    forms = {form for needle in needles for form in (needle, needle.lower())}
    forms |= {json.dumps(form)[1:-1] for form in forms}
    encoded = {form.encode(errors="replace").lower() for form in forms}
    overlap = max(map(len, encoded), default=0) + 2 * _BYTES_AROUND
    data = b""
    # A running system may remove a file at any time.
    with suppress(FileNotFoundError), path.open("rb") as file:
        while more := file.read(_BYTES_AT_ONCE):
            data = data[-overlap:] + more
            lowered = data.lower()
            for needle in encoded:
                for found in re.finditer(re.escape(needle), lowered):
                    start, end = max(0, found.start() - _BYTES_AROUND), found.end() + _BYTES_AROUND
                    text = data[start:end].decode(errors="replace")
                    text = _ESCAPED.sub(lambda escaped: json.loads(f'"{escaped[0]}"'), text)
                    yield Wording(_NOT_TEXT.sub(" ", text))
