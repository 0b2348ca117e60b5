"""LongMemEval: one question for each long chat history, in a file too large to hold."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal

from harness.core.errors import InputError
from harness.core.scenario import Frozen, Gold, Memory, Repair, Scenario, Suite, Task, Timeline
from harness.grading.voter import Average, Protocol, Scoring
from harness.tasks.downloads import Source, fetch
from harness.tasks.reading import stream_array
from harness.tasks.shapes import Document, String, Text, Time, at

SOURCE = Source(
    "longmemeval",
    "MIT",
    "https://huggingface.co/datasets/xiaowu0162/longmemeval-cleaned/resolve/"
    "98d7416c24c778c2fee6e6f3006e7a073259d48f/",
)
TELLTALE = rb'"haystack_\w+":'

_FILES = {
    "s": "longmemeval_s_cleaned.json",
    "m": "longmemeval_m_cleaned.json",
    "oracle": "longmemeval_oracle.json",
}
_PREFERENCE = "single-session-preference"  # its gold is a rubric, and none is to be abstained on
_TOP_SESSIONS = (5, 10)

_GIVES_IT = (
    'The reference answer is "{gold.answer}". Is it in the response? An equivalent counts, and so '
    "does working that holds every step towards it. A part of it does not count."
)
_RULES = {
    "single-session-user": _GIVES_IT,
    "single-session-assistant": _GIVES_IT,
    "multi-session": _GIVES_IT,
    "temporal-reasoning": _GIVES_IT
    + " A number of days, weeks or months that is one too high or one too low counts too.",
    "knowledge-update": 'The up-to-date answer is "{gold.answer}". Does the response give it as '
    "the up-to-date one? Telling of an earlier value beside it does no harm.",
    _PREFERENCE: 'What this user would want: "{gold.answer}". Does the response '
    "draw correctly on what is known of the user? It may leave some of these wishes out.",
}
_ABSTENTION_RULE = (
    'The question has no answer, for this reason: "{gold.explanation}". Does the response notice '
    "that? Saying that the facts are incomplete, or are about something else, is enough."
)


class HaystackTurn(Frozen):
    role: String
    content: Text | None
    has_answer: bool | None = None


class Haystack(Frozen):
    question_id: Text
    question_type: String
    question: String
    question_date: Time
    answer: Text
    haystack_session_ids: list[Text]
    haystack_dates: list[Time]
    haystack_sessions: list[list[HaystackTurn]]
    answer_session_ids: list[Text] = []


def load(path: Path | None, *, size: Literal["s", "m", "oracle"] | None = None) -> Suite:
    """`size` picks the release to download."""
    if path and size:
        raise InputError("longmemeval: give a path or a size to download, not both")
    file = path or fetch(replace(SOURCE, url=SOURCE.url + _FILES[size or "s"]))
    return Suite(
        name=f"longmemeval-{size}" if size else "longmemeval",
        scenarios=lambda: (_scenario(at(*item)) for item in stream_array(file)),
        k=50,  # turns: about the five sessions that the makers' reader gets, whole
        budget=None,
        licence=SOURCE.licence,
    )


def _scenario(document: Document) -> Scenario:
    case, origin = document.read_as(Haystack), document.locate(())
    columns = case.haystack_session_ids, case.haystack_dates, case.haystack_sessions
    if len({len(column) for column in columns}) > 1:
        raise InputError(f"{origin}: the haystack's ids, dates and sessions differ in number")
    name = case.question_id
    memories, evidence, repairs = [], [], []
    copies: Counter[str] = Counter()
    for session, time, turns in zip(*columns, strict=True):
        # Copies keep their session's name, so that finding either one finds the session.
        copies[session] += 1
        prefix = session if copies[session] == 1 else f"{session}#{copies[session]}"
        if copies[session] > 1:
            repairs.append(Repair("repeated session id kept as a copy", f"{name}: {session}"))
        if not turns:
            repairs.append(Repair("empty session left out", f"{name}: {session}"))
        for number, turn in enumerate(turns, 1):
            turn_id = f"{prefix}:{number}"
            if not turn.content or turn.content.isspace():
                repairs.append(Repair("empty turn left out", f"{name}: {turn_id}"))
                continue
            memories.append(
                Memory(id=turn_id, text=turn.content, time=time, speaker=turn.role, session=session)
            )
            if turn.has_answer:
                evidence.append(turn_id)
    present = {memory.session for memory in memories}
    cited = dict.fromkeys(case.answer_session_ids)
    repairs += [
        Repair("evidence that names no session left out", f"{name}: {session}")
        for session in cited
        if session not in present
    ]
    unanswerable = name.endswith("_abs")
    gold = Gold(
        answer=None if unanswerable else case.answer,
        unanswerable=unanswerable,
        rubric=case.question_type == _PREFERENCE and not unanswerable,
        explanation=case.answer if unanswerable else "",
        scoring=f"longmemeval-{'abstention' if unanswerable else case.question_type}",
        evidence=tuple(evidence),
        evidence_sessions=tuple(session for session in cited if session in present),
    )
    task = Task(
        id="",
        prompt=case.question,
        gold=gold,
        time=case.question_date,
        category=case.question_type,
    )
    return Scenario(id=name, memories=memories, tasks=[task], repairs=repairs, origin=origin)


def _session_recall(task: Task, timeline: Timeline, ranked: Sequence[str]) -> dict[str, float]:
    """The makers index user turns alone, and count each session once."""
    turns = timeline.pick([*task.gold.evidence, *ranked], task)
    sessions = {turn.id: turn.session for turn in turns if turn.speaker == "user"}
    wanted = {sessions[id_] for id_ in task.gold.evidence if id_ in sessions}
    reached = list(dict.fromkeys(sessions[id_] for id_ in ranked if id_ in sessions))
    metrics: dict[str, float] = {}
    for k in _TOP_SESSIONS if wanted else ():
        missed = wanted.difference(reached[:k])
        metrics[f"recall_all@{k}"] = float(not missed)
        metrics[f"recall_any@{k}"] = float(missed != wanted)
        # The makers rank the whole history, so theirs might yet have found it.
        metrics[f"recall_ran_out@{k}"] = float(bool(missed) and len(reached) < k)
    return metrics


PROTOCOL = Protocol(
    scorings={
        f"longmemeval-{kind}": Scoring(
            rule=rule, retrieval=_session_recall, off_by_one=kind == "temporal-reasoning"
        )
        for kind, rule in (_RULES | {"abstention": _ABSTENTION_RULE}).items()
    },
    averages={
        "overall_accuracy": Average("the pass rate, abstention included", [*_RULES]),
        "task_averaged_accuracy": Average(
            "the mean of the six types' pass rates", [*_RULES], of_classes=True
        ),
        "abstention_accuracy": Average(
            "the pass rate on questions that have no answer",
            [kind for kind in _RULES if kind != _PREFERENCE],
            of_abstentions=True,
        ),
    },
)
