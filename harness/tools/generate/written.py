"""Tasks that a model writes. Each is kept only if its evidence alone gives its answer."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain, islice, zip_longest
from typing import NamedTuple

from harness.core.console import Progress
from harness.core.errors import ModelError, RunStopped
from harness.core.scenario import Gold, Memory, Task, spell_date
from harness.core.secrets import HIDDEN
from harness.core.text import fold, mentions
from harness.grading.judge import Judge
from harness.grading.words import keywords, share_of, words
from harness.models.model import Model
from harness.tools.generate.drafts import Draft, copies, is_person, sentences_in, who_said

# It has no example, as small models ask the example's question of every message.
_WRITE = """\
Message from {who}: {passage}

Write one short quiz question about {who} that this message answers with a name, a place, a thing \
or a number. Use your own words, in the message's language. Then give the answer, in the message's \
words, on a line that starts with "Answer:".
Question:"""
_CHECK = """\
Message from {who}: {passage}

Question: {question}

Reply with only the one to five words of the message that answer it, and no sentence. If the \
message does not tell, reply "unknown".
Answer:"""

_QUESTION = re.compile(r"(?im)^[^\w¿]*(?:\d[.)] )?(?:question\W*?[:：][\s*]*)?([^\n?？]+[?？])")
_ANSWER = re.compile(r"answer\W*?[:：][\s*]*([^\n]+)", re.IGNORECASE)
_LEANS_ON_MESSAGE = re.compile(
    r"\b(?:(?:the|this) (?:message|text|passage|speaker|sender|author|conversation)|above)\b"
    r"|\byour?\b",
    re.IGNORECASE,
)
_SPECIFIC = re.compile(r"\d|(?<=[a-z] )\"?[A-Z][a-z]+|\b(?:I|[Ww]e) (?:just )?\w+ed\b")
_WRITE_TOKENS, _CHECK_TOKENS = 96, 32
_TRIES_A_TASK = 4
_PASSAGE = 500  # characters
_FEWEST_KEYWORDS = 5  # of a passage
_LONGEST_ANSWER = 8  # keywords
_GROUNDED = 0.75  # of an answer's words are in its evidence
_SAME_MATTER = 0.75  # of a question's keywords
_NOT_ANSWERED = "not answered by its evidence alone"


class Candidate(NamedTuple):
    memory: Memory
    passage: str
    question: str = ""
    answer: str = ""

    def within(self, template: str) -> str:
        return template.format(who=who_said(self.memory), **self._asdict())


class Writer:
    def __init__(self, model: Model, judge: Judge, total: int) -> None:
        self.turned_down: Counter[str] = Counter()
        self._model, self._judge = model, judge
        self._asked: set[str] = set()
        self._progress = Progress("Tasks written", total)

    def add(self, draft: Draft, wanted: int) -> None:
        passages = islice(_passages(draft), wanted * _TRIES_A_TASK)
        while some := list(islice(passages, wanted - len(draft.tasks))):
            written = [_with_reply(*pair) for pair in self._ask(some, _WRITE, _WRITE_TOKENS)]
            posed = [it for it in written if self._stands(self._question_fault(it))]
            for candidate, reply in self._ask(posed, _CHECK, _CHECK_TOKENS):
                # Small models often write only the question. Its evidence then gives the answer.
                answered = candidate._replace(answer=candidate.answer or _bare(reply))
                if self._stands(self._answer_fault(answered, reply)):
                    memory, passage, _, answer = answered
                    draft.ask("written", _dated(answered, draft), answer, memory, passage)
                    self._progress.advance()

    def _ask(self, some: list[Candidate], prompt: str, tokens: int) -> list[tuple[Candidate, str]]:
        try:
            replies = self._model.map([candidate.within(prompt) for candidate in some], tokens)
        except ModelError as error:
            raise RunStopped(f"{error}. No task file was written") from None
        return list(zip(some, replies, strict=True))

    def _stands(self, fault: str) -> bool:
        if fault:
            self.turned_down[fault] += 1
        return not fault

    def _question_fault(self, candidate: Candidate) -> str:
        if not (question := candidate.question):
            return "no question"
        if fold(question) in self._asked:
            return "asked already"
        self._asked.add(fold(question))
        if _LEANS_ON_MESSAGE.search(question):
            return "makes no sense away from its message"
        return "copies its evidence's words" if copies(question, candidate.passage) else ""

    def _answer_fault(self, candidate: Candidate, reply: str) -> str:
        memory, passage, question, answer = candidate
        given = keywords(answer)
        if fold(_bare(reply)) == "unknown":
            return _NOT_ANSWERED
        if not 0 < len(given) <= _LONGEST_ANSWER or fold(answer) in ("yes", "no", HIDDEN):
            return "no short, specific answer"
        if share_of(given, words(passage)) < _GROUNDED:
            return "the answer is not in its evidence"
        if share_of(given, words(f"{question} {memory.speaker}")) > 1 / 2:
            return "the answer is in the question"
        task = Task(id="", prompt=question, gold=Gold(answer=answer))
        if self._judge.cannot_grade(task):  # prose in a script that rules cannot read
            return "" if mentions(reply, answer) else _NOT_ANSWERED
        return "" if self._judge.grade(task, reply).passed else _NOT_ANSWERED


def _with_reply(candidate: Candidate, reply: str) -> Candidate:
    question, answer = _QUESTION.search(reply), _ANSWER.search(reply)
    return candidate._replace(
        question=question[1].strip() if question else "", answer=_bare(answer[1]) if answer else ""
    )


def _bare(answer: str) -> str:
    return " ".join(answer.split()).removeprefix("Answer:").strip('*"“”`. ')


def _passages(draft: Draft) -> Iterator[Candidate]:
    """Runs of sentences, one from each message in turn. People's, with names or numbers, lead."""
    speakers = {memory.speaker for memory in draft.logged}

    def is_specific(text: str) -> bool:
        return not speakers.issuperset(_SPECIFIC.findall(text))

    shuffled = draft.random.sample(draft.logged, len(draft.logged))
    later: list[list[Candidate]] = []
    for memory in sorted(shuffled, key=lambda it: (not is_person(it), not is_specific(it.text))):
        runs = [""]
        for sentence in sentences_in(memory):
            if runs[-1] and len(runs[-1]) + len(sentence) > _PASSAGE:
                runs.append("")
            runs[-1] = f"{runs[-1]} {sentence}".lstrip()
        runs = [run for run in runs if len(keywords(run)) >= _FEWEST_KEYWORDS]
        if runs and not memory.pinned:
            first = draft.random.choice(list(filter(is_specific, runs)) or runs)
            yield Candidate(memory, first)
            later.append([Candidate(memory, run) for run in runs if run != first])
    yield from filter(None, chain.from_iterable(zip_longest(*later)))


def _dated(candidate: Candidate, draft: Draft) -> str:
    """The question, tied to its day if another day's message may answer it otherwise."""
    evidence, _, question, answer = candidate
    wanted = set(keywords(question)) - set(keywords(evidence.speaker or ""))
    others = (
        sentence
        for memory, sentence, _ in draft.sentences
        if memory.time and evidence.time and memory.time.date() != evidence.time.date()
        if not mentions(memory.text, answer)
    )
    if evidence.time and any(share_of(wanted, words(it)) >= _SAME_MATTER for it in others):
        return f"({spell_date(evidence.time)}) {question}"
    return question
