"""CloneMem: years of one person's diaries, posts and emails, in English or Chinese."""

import re
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from statistics import fmean
from typing import Literal

from pydantic import AliasChoices, Field

from harness.core.errors import InputError
from harness.core.scenario import EvidenceSet, Frozen, Gold, Memory, Repair, Scenario, Suite, Task
from harness.core.text import UNSPACED
from harness.grading.voter import (
    BEST_CONSISTENCY,
    BEST_HELPFULNESS,
    Paper,
    Protocol,
    Scoring,
    statements_of,
)
from harness.tasks.downloads import Source, fetch
from harness.tasks.shapes import Document, Listed, String, Text, Time, read_document

SOURCE = Source(
    "clonemem",
    "Apache-2.0",
    "https://github.com/AvatarMemory/CloneMemBench/archive/"
    "753d8a97fd78f4ee25af398a0f0c8d981a6be304.zip",
    folder="data/releases",
)
TELLTALE = rb'"(person_name|event_date)":'

_TRACE_IDS = AliasChoices("digital_trace_ids", "related_media_id", "media_ids")


class Trace(Frozen):
    id: Text
    medium: String
    event_date: Time
    content: String


class CloneChoice(Frozen):
    id: Text
    text: Text


class CloneEvidence(Frozen):
    statement: String
    ids: Listed = Field([], validation_alias=_TRACE_IDS)


class CloneQuestion(Frozen):
    id: Text
    question: String
    question_type: String
    question_time: Time
    dimension: String | None = None
    answer: Text | None = None
    choices: list[CloneChoice] | None = None
    correct_choice_id: Text | None = None
    ids: Listed = Field([], validation_alias=_TRACE_IDS)
    evidence: list[CloneEvidence] | None = None


class Persona(Frozen):
    person_id: Text
    context: list[Trace]
    qa_items: list[CloneQuestion] = Field(validation_alias=AliasChoices("qa_items", "questions"))


def load(
    path: Path | None,
    *,
    answers: Literal["choice", "free"] = "choice",
    language: Literal["en", "zh"] | None = None,
) -> Suite:
    """A file or a folder of personas. Of the download, the English ones unless told otherwise."""
    root = path or fetch(SOURCE)
    wanted = language or (None if path else "en")

    def scenarios() -> Iterator[Scenario]:
        first_language: dict[str, str] = {}
        for file in sorted(root.rglob("*.json")) if root.is_dir() else [root]:
            for document in read_document(file).each():
                persona = document.read_as(Persona)
                spoken = _language(persona)
                if wanted in (None, spoken):
                    scenario = _scenario(persona, spoken, answers == "choice", document, file)
                    if first_language.setdefault(scenario.id, spoken) != spoken:
                        scenario = replace(scenario, id=f"{scenario.id}-{spoken}")
                    yield scenario

    return Suite(
        name="-".join(filter(None, ["clonemem", language, "free" if answers == "free" else None])),
        scenarios=scenarios,
        judge="match" if answers == "choice" else "local",
        k=20,
        budget=None,  # the paper's reader gets all 20 traces
        recall_at=(5, 10),
        answer_tokens=48 if answers == "choice" else 192,
        licence=SOURCE.licence,
    )


def _language(persona: Persona) -> str:
    text = "".join(question.question for question in persona.qa_items)
    return "zh" if len(re.findall(f"[{UNSPACED}]", text)) > len(text) / 4 else "en"


def _scenario(
    persona: Persona, language: str, by_choice: bool, document: Document, file: Path
) -> Scenario:
    memories, tasks, repairs = [], [], []
    for trace in persona.context:
        if trace.content.strip():
            time, speaker = trace.event_date, trace.medium
            memories.append(Memory(id=trace.id, text=trace.content, time=time, speaker=speaker))
        else:
            repairs.append(Repair("empty trace left out", f"{persona.person_id}: {trace.id}"))
    dates = {trace.id: trace.event_date for trace in persona.context if trace.content.strip()}
    for index, question in enumerate(persona.qa_items):
        where = f"{persona.person_id}/{question.id}"
        choices = {choice.id: choice.text for choice in question.choices or () if by_choice}
        try:
            gold = _gold(question, choices, _usable(question, dates, where, repairs))
        except ValueError as error:
            key = "qa_items" if "qa_items" in document.value else "questions"
            raise InputError(f"{document.locate((key, index))}: task {where!r} {error}") from None
        tags = {"dimension": question.dimension, "language": language}
        task = Task(
            id=question.id,
            prompt=question.question,
            gold=gold,
            choices=choices,
            time=question.question_time,
            at_midnight=True,  # a question sees no trace from later that day
            category=question.question_type,
            tags={key: value for key, value in tags.items() if value},
        )
        tasks.append(task)
    return Scenario(
        id=persona.person_id,
        memories=memories,
        tasks=tasks,
        cluster=persona.person_id,  # shared with the same life in the other language
        hide_later=True,
        repairs=repairs,
        origin=str(file),
    )


def _usable(
    question: CloneQuestion, dates: dict[str, datetime], where: str, repairs: list[Repair]
) -> list[str]:
    """The cited traces that an agent can have at the question's time."""
    # The benchmark scores recall on the evidence sets, and not on the question's own list.
    cited = [name for group in question.evidence or () for name in group.ids] or question.ids
    usable = []
    for name in dict.fromkeys(cited):
        if name not in dates:
            repairs.append(Repair("evidence that names no trace left out", f"{where}: {name}"))
        elif dates[name] > question.question_time:
            repairs.append(Repair("evidence from after the question left out", f"{where}: {name}"))
        else:
            usable.append(name)
    return usable


def _gold(question: CloneQuestion, choices: dict[str, str], evidence: list[str]) -> Gold:
    unanswerable = question.question_type == "unanswerable"
    answer, choice = question.answer, None
    if choices:
        typed = (question.correct_choice_id or "").strip().upper()
        keys = [key for key in choices if key.strip().upper() == typed]
        if len(keys) != 1 or len(choices) != len(question.choices or ()):
            raise ValueError("needs distinct choice ids, and one of them as correct_choice_id")
        answer, choice = choices[keys[0]], keys[0]
    elif not (answer or unanswerable):
        raise ValueError("has no answer")
    usable = set(evidence)
    sets = tuple(
        EvidenceSet(statement=group.statement, ids=tuple(n for n in group.ids if n in usable))
        for group in question.evidence or ()
    )
    return Gold(
        answer=None if unanswerable else answer,
        unanswerable=unanswerable,
        choice=choice,
        evidence=tuple(evidence),
        evidence_sets=sets,
        scoring="clonemem",
    )


def _rate_answer(paper: Paper) -> dict[str, float]:
    task, answer = paper.task, paper.answer
    if not paper.raters or task.gold.unanswerable or task.gold.choice is not None:
        return {}
    # Saying nothing is generic, and no hallucination.
    (level,) = paper.rate(lambda rater: rater.consistency(task, answer)) if answer.strip() else [1]
    return {
        "qa_consistency": level / BEST_CONSISTENCY,
        "perfect_rate": float(level == BEST_CONSISTENCY),
        "hallucination_rate": float(level == 0),
    }


def _rate_memory(paper: Paper) -> dict[str, float]:
    task, recalled = paper.task, paper.recalled
    if not paper.raters or task.gold.unanswerable or recalled is None:
        return {}
    level, *covered = (
        paper.rate(lambda rater: rater.memory(task, recalled))
        if recalled.strip()
        else [0] * (1 + len(statements_of(task.gold)))
    )
    metrics = {"memory_helpfulness": level / BEST_HELPFULNESS}
    return metrics | ({"memory_recall": fmean(covered)} if covered else {})


PROTOCOL = Protocol(
    scorings={"clonemem": Scoring(scorers=[_rate_answer, _rate_memory])},
    metrics=(
        "memory_recall",
        "memory_helpfulness",
        "qa_consistency",
        "perfect_rate",
        "hallucination_rate",
    ),
)
