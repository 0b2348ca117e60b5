"""LoCoMo: long conversations between two people, with five kinds of question."""

import re
import string
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean
from typing import Any, Literal

from pydantic import RootModel

from harness.core.errors import InputError
from harness.core.scenario import Frozen, Gold, Memory, Repair, Scenario, Suite, Task
from harness.grading.voter import Average, Paper, Protocol, Scoring
from harness.tasks.downloads import Source, fetch
from harness.tasks.porter import porter_stem
from harness.tasks.shapes import Document, String, Text, Time, read_document

SOURCE = Source(
    "locomo",
    "CC BY-NC 4.0",
    "https://raw.githubusercontent.com/snap-research/locomo/"
    "3eb6f2c585f5e1699204e3c3bdf7adc5c28cb376/data/locomo10.json",
)
TELLTALE = rb'"(qa|dia_id)":'

CLASSES = {1: "multi-hop", 2: "temporal", 3: "open-domain", 4: "single-hop", 5: "adversarial"}
_ALL = list(CLASSES.values())
_SCORING = {1: "locomo-list", 3: "locomo-open"}
_SESSION = re.compile(r"session_(\d{1,9})")
_TURN_ID = re.compile(r"D:?0*(\d+):0*(\d+)")
_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)
_DROPPED_WORDS = re.compile(r"\b(?:a|an|the|and)\b")
_OPEN_RULE = (
    'The reference answer is "{gold.answer}". Anything after a semicolon in it is reasoning, which '
    "a response need not give. Does the response commit to the same conclusion, in any words?"
)


class LocomoTurn(Frozen):
    dia_id: String
    speaker: String
    text: String
    blip_caption: String | None = None


class LocomoQuestion(Frozen):
    question: String
    category: Literal[1, 2, 3, 4, 5]
    answer: Text | None = None
    adversarial_answer: Text | None = None
    evidence: list[Text] = []


class LocomoSample(Frozen):
    sample_id: Text
    conversation: dict[str, Any]
    qa: list[LocomoQuestion] = []


def load(path: Path | None) -> Suite:
    file = path or fetch(SOURCE)
    return Suite(
        name="locomo",
        scenarios=lambda: (_scenario(sample, file) for sample in read_document(file).each()),
        licence=SOURCE.licence,
    )


def _scenario(document: Document, path: Path) -> Scenario:
    sample = document.read_as(LocomoSample)
    memories = list(_memories(document["conversation"]))
    sessions = {memory.id: memory.session or "" for memory in memories}
    tasks: list[Task] = []
    repairs: list[Repair] = []
    for index, question in enumerate(sample.qa):
        where = f"{sample.sample_id}/{index}"
        adversarial = question.category == 5
        if adversarial and question.answer is not None:
            repairs.append(Repair("answer to an adversarial question ignored", where))
        if not adversarial and not question.answer:
            raise InputError(f"{document.locate(('qa', index))}: task {where!r} has no answer")
        evidence = tuple(dict.fromkeys(_evidence(question, sessions, where, repairs)))
        trap = question.adversarial_answer if adversarial else None
        gold = Gold(
            answer=None if adversarial else question.answer,
            unanswerable=adversarial,
            rivals=(trap,) if trap else (),
            evidence=evidence,
            evidence_sessions=tuple(dict.fromkeys(sessions[turn] for turn in evidence)),
            scoring=_SCORING.get(question.category, "locomo"),
        )
        category = CLASSES[question.category]
        tasks.append(Task(id=str(index), prompt=question.question, gold=gold, category=category))
    return Scenario(
        id=sample.sample_id, memories=memories, tasks=tasks, repairs=repairs, origin=str(path)
    )


def _memories(conversation: Document) -> Iterator[Memory]:
    numbered = [
        (int(found[1]), key) for key in conversation.value if (found := _SESSION.fullmatch(key))
    ]
    if not numbered:
        raise InputError(f"{conversation.locate(())}: the conversation has no sessions")
    for _, session in sorted(numbered):
        date_key = f"{session}_date_time"
        if date_key not in conversation.value:
            raise InputError(f"{conversation.locate((session,))}: {date_key} is missing")
        time = conversation[date_key].read_as(RootModel[Time]).root
        for turn in conversation[session].read_as(RootModel[list[LocomoTurn]]).root:
            photo = f" [shares {turn.blip_caption}]" if turn.blip_caption else ""
            text = (turn.text + photo).strip()
            yield Memory(
                id=turn.dia_id, text=text, time=time, speaker=turn.speaker, session=session
            )


def _evidence(
    question: LocomoQuestion, turns: dict[str, str], where: str, repairs: list[Repair]
) -> Iterator[str]:
    """The cited turns. People typed the ids, so some are joined, padded or wrong."""
    for typed in question.evidence:
        if typed in turns:
            yield typed
            continue
        names = [f"D{session}:{turn}" for session, turn in _TURN_ID.findall(typed)] or [typed]
        if known := [name for name in names if name in turns]:
            repairs.append(Repair("evidence id respelled", f"{where}: {typed}"))
            yield from known
        for name in names:
            if name not in turns:
                repairs.append(Repair("evidence that names no turn left out", f"{where}: {name}"))


def abstains_officially(answer: str) -> bool:
    """The makers' scorer knows an abstention by these two phrases alone."""
    return any(phrase in answer.lower() for phrase in ("not mentioned", "no information available"))


def _official_f1(paper: Paper) -> dict[str, float]:
    gold = paper.task.gold
    if gold.unanswerable:
        return {"adversarial_f1": float(abstains_officially(paper.answer))}
    wanted, said = [gold.answer or ""], [paper.answer]
    if gold.scoring == "locomo-list":
        wanted, said = wanted[0].split(","), paper.answer.split(",")
    elif gold.scoring == "locomo-open":
        wanted = wanted[0].split(";")[:1]
    answers = list(map(_stems, said))
    return {"f1": fmean(max(_f1(one, each) for each in answers) for one in map(_stems, wanted))}


def _f1(gold: Counter[str], answer: Counter[str]) -> float:
    shared = (gold & answer).total()
    return 2 * shared / (gold.total() + answer.total()) if shared else 0.0


def _stems(text: str) -> Counter[str]:
    plain = _DROPPED_WORDS.sub(" ", text.lower().translate(_NO_PUNCTUATION))
    return Counter(map(porter_stem, plain.split()))


PROTOCOL = Protocol(
    scorings={
        "locomo": Scoring(scorers=[_official_f1], in_part=True),
        "locomo-list": Scoring(scorers=[_official_f1], in_part=True),
        "locomo-open": Scoring(
            rule=_OPEN_RULE, scorers=[_official_f1], in_part=True, reasons_follow=True
        ),
    },
    averages={
        "overall_f1": Average(
            "the makers' score over all five classes, in which an adversarial question is met "
            'only by the words "not mentioned" or "no information available"',
            _ALL,
            measures=("f1", "adversarial_f1"),
        ),
        "accuracy_without_adversarial": Average("the pass rate on four classes", _ALL[:-1]),
        "accuracy_with_adversarial": Average("the pass rate on all five", _ALL),
    },
    metrics=("f1", "adversarial_f1"),
)
