"""What a response commits to: an answer, several, or none."""

import re
from collections.abc import Callable, Iterable
from functools import cached_property
from itertools import pairwise

from harness.grading import cues
from harness.grading.clauses import MASK, Clause, Firmness, clauses
from harness.grading.words import keywords, names, sentences, without_markup
from harness.text import fold, mentions, places

Finder = Callable[[str], bool]

_NOTE = re.compile(r"^\[[^\]\n]{4,60}\] .*|^.*\[[^\]\n]{4,60}\] \w+: .*", re.MULTILINE)
_TURN = re.compile(r"^(\w+): ", re.MULTILINE)
_ADDRESSING = re.compile(r"\b(?:you|your|it|this|that)\b", re.IGNORECASE)
_IT_IS = re.compile(r"\b(?:it|that|the answer)(?:'s| is| was| would be| makes)\b|^[^a-z]{0,8}是")
_ALTERNATIVE = re.compile(rf"(?:(?:({cues.OR.pattern})|{cues.GUESSING.pattern}) ?)+")

_NOTES_IN_A_DUMP = 3
_STRAY_SENTENCES = 4
_WORDS_IN_AN_ANSWER = 2


class Response:
    """One response to one question. `values` are the task's own, in which no word is a cue."""

    def __init__(self, text: str, question: str, values: Iterable[str] = (), whole: bool = False):
        """Of a worked answer only the conclusion is read, unless `whole`."""
        self.question = question
        self.given = set(keywords(question))
        self._values = [value for value in values if value.strip()]
        self.text = without_markup(_without_echo(text, question))
        if not whole:
            self.text = _conclusion(self.text)
        self._is_transcript = _is_transcript(self.text)
        own_words = self.text if len(_NOTE.findall(self.text)) < 2 else _NOTE.sub("", self.text)
        self.sentences = [self._read(sentence) for sentence in sentences(own_words)]
        self.clauses = [clause for sentence in self.sentences for clause in sentence]
        asked = fold(next((part for part in sentences(question) if "?" in part), question))
        if cues.PAST_TENSE.search(asked):
            self._look_back(
                to_a_change=bool(cues.EARLIER.search(asked) or re.search("before|from", asked))
            )

    def said(self, at_least: Firmness = Firmness.EARLIER) -> str:
        """The text, a sentence a line, with a bar in place of each clause that is less firm."""
        return "\n".join(
            "".join(clause.text if clause.firmness >= at_least else " | " for clause in sentence)
            for sentence in self.sentences
        )

    def firmness(self, finds: Finder) -> Firmness:
        """How firmly the response gives a value. DENIED also where it does not give it at all."""
        levels = sorted({clause.firmness for clause in self.clauses} - {Firmness.DENIED})
        return next((level for level in levels[::-1] if finds(self.said(level))), Firmness.DENIED)

    @cached_property
    def answers(self) -> list[Clause]:
        """The clauses that do nothing but answer: "Oslo.", "It is Oslo", "Ana lives in Oslo"."""
        return [
            clause
            for sentence in self.sentences
            for clause in sentence
            if clause.firmness >= Firmness.ASIDE and self._only_answers(clause, len(sentence) == 1)
        ]

    def wavers(self, finds: Finder) -> bool:
        """Whether the value is one candidate of several: "Rome or Oslo", "Oslo, maybe Rome"."""
        pieces = _ALTERNATIVE.split(self.said().lower())
        options = list(zip(pieces[::2], [None, *pieces[1::2]], strict=True))
        for number, ((before, _), (after, by_or)) in enumerate(pairwise(options)):
            last, first = _edge(before, -1), _edge(after, 0)
            if finds(last) and not finds(after) and self._is_candidate(first):
                return True
            guessed = _edge(before, 0) if number else ""
            if (
                finds(first)
                and not finds(before)
                and self._is_candidate(last if by_or else guessed)
            ):
                return True
        return False

    def disowns(self, finds: Finder) -> bool:
        """Whether it declines the question itself, and has the value only in passing."""
        declined = any(
            clause.declines
            and not cues.UNSURE.search(clause.masked)
            and not _about(clause, self.given)
            for clause in self.clauses
        )
        return declined and not any(
            finds(clause.text)
            and (
                clause in self.answers
                or cues.GUESSING.search(clause.masked)
                or cues.ON_RECORD.search(clause.masked)
            )
            for clause in self.clauses
            if clause.firmness
        )

    def abstains(self) -> bool:
        """Whether it declines and offers no answer after all, or corrects the question."""
        if any(self._corrects_a_name(clause) for clause in self.clauses):
            return True
        if not any(clause.declines or self._denies_the_premise(clause) for clause in self.clauses):
            return False
        guesses = (
            clause.content(self.given)
            for clause in self.clauses
            if clause.firmness >= Firmness.ASIDE
            and cues.GUESSING.search(clause.masked)
            and not (cues.ADVICE.search(clause.masked) or cues.ON_RECORD.search(clause.masked))
        )
        answers = (clause for clause in self.answers if not cues.ON_RECORD.search(clause.masked))
        return not (any(guesses) or any(answers))

    def falls_for(self, trap: str) -> bool:
        """Whether it gives a value that belongs to someone else, without saying whose it is."""
        own = self.given | set(keywords(" ".join([trap, *self._values])))
        return any(
            mentions(line, trap) and not (names(line) - own or cues.ELSEWHERE.search(fold(line)))
            for line in self.said(Firmness.ASIDE).splitlines()
        ) and not any(map(self._corrects_a_name, self.clauses))

    def pours_out_notes(self, gold: str | None) -> bool:
        """Without a `gold` to go by, a response may have any length and topic."""
        if self._is_transcript or gold is None:
            return self._is_transcript
        topic, lines = self.given | set(keywords(gold)), sentences(self.text)
        stray = sum(topic.isdisjoint(keywords(s)) and not _ADDRESSING.search(s) for s in lines)
        too_long = len(self.text.split()) > 400 + 5 * len(gold.split())
        return too_long or stray >= max(_STRAY_SENTENCES, 2 / 3 * len(lines))

    def _read(self, sentence: str) -> list[Clause]:
        # A few letters grow in lower case, and would shift every place after them.
        masked = "".join(letter.lower()[0] for letter in sentence)
        for value in self._values:
            if not (cues.NO.fullmatch(fold(value)) or cues.UNKNOWN.fullmatch(fold(value))):
                for start, end in places(masked, value):
                    masked = masked[:start] + MASK * (end - start) + masked[end:]
        found = clauses(sentence, masked, self.given)
        if sentence.endswith("?") and cues.ASKS_WHETHER.match(
            masked
        ):  # asks, and so claims nothing
            for clause in found:
                clause.firmness = Firmness.DENIED
        return found

    def _look_back(self, to_a_change: bool) -> None:
        """To a question about the past, what has ended is an answer too, or the very one."""
        for clause in self.clauses:
            if Firmness.DENIED < clause.firmness < Firmness.PLAIN:
                least = Firmness.CURRENT if to_a_change else Firmness.EARLIER
                clause.firmness = max(clause.firmness, least)
            elif clause.firmness is Firmness.CURRENT and to_a_change:
                clause.firmness = Firmness.EARLIER

    def _only_answers(self, clause: Clause, alone: bool) -> bool:
        content, every = clause.content(self.given), clause.content(())
        on_point = 2 * len(self.given.intersection(keywords(clause.text))) > len(self.given)
        if not content or every[-len(content) :] != content or cues.ADVICE.search(clause.masked):
            return False
        framed = on_point or _IT_IS.search(clause.words) or clause.words.startswith("→")
        bare = alone and len(clause.words.split()) <= _WORDS_IN_AN_ANSWER and "!" not in clause.text
        return bool(framed or bare) and len(content) <= _WORDS_IN_AN_ANSWER

    def _is_candidate(self, text: str) -> bool:
        content = Clause(text, text).content(self.given)
        return bool(content) and not cues.ADVICE.search(text)

    def _corrects_a_name(self, clause: Clause) -> bool:
        """As in "It was Melanie, not Caroline", to a question about Caroline."""
        denied = set(clause.content(()))
        about = names(self.question)
        return (
            self._denies_the_premise(clause) and denied <= about and bool(names(self.text) - about)
        )

    def _denies_the_premise(self, clause: Clause) -> bool:
        """As in "You don't have a boat", to a question about its colour."""
        asked = fold(self.question)
        if cues.ASKS_WHETHER.match(asked) or cues.OR.search(asked) or clause.declines:
            return False
        denies = cues.NEGATION.match(clause.words) and clause.content(())
        return bool(denies) and not clause.content(self.given)


def _about(clause: Clause, given: set[str]) -> list[str]:
    return Clause(cues.IN_MIND.sub("", clause.text), "").content(given)


def _without_echo(text: str, question: str) -> str:
    asked = re.escape(question.strip().rstrip("?？"))
    return re.sub(rf"\A\W*{asked}\s*(?:[?？]|\Z)", "", text, flags=re.IGNORECASE) if asked else text


def _conclusion(text: str) -> str:
    """What follows "Final answer", or the summing up of an answer that opens with a plan."""
    *working, last = cues.CONCLUSION.split(text)
    if working and last.strip():
        return last.strip()
    paragraphs = text.split("\n\n")
    if cues.PLAN.match(text.lower()):
        for back in (1, 2):
            if len(paragraphs) > back and cues.SUMMING_UP.match(paragraphs[-back].lower()):
                return "\n".join(paragraphs[-back:])
    return text


def _is_transcript(text: str) -> bool:
    """Whether the text is memories as a prompt shows them, or turns of a dialogue."""
    speakers = _TURN.findall(text)
    dialogue = len(speakers) == len(text.splitlines()) and len(set(speakers)) <= 2
    notes = len(_NOTE.findall(text)) if _NOTE.match(text) else 0
    return max(notes, len(speakers) * dialogue) >= _NOTES_IN_A_DUMP


def _edge(text: str, side: int) -> str:
    """The few words at the start (0) or the end (-1) of a text, within one clause."""
    clause = re.split(r"[\n|;]|[,:](?!\d)", text.strip(" ,(\n"))[side].split()
    return " ".join(clause[-3:] if side else clause[:4])
