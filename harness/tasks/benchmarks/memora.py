"""Memora: weeks or months of chats in which facts are added, changed and deleted."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from harness.errors import InputError
from harness.memory import Memory
from harness.scenario import Frozen, Repair, Scenario, Suite, Task
from harness.tasks.benchmarks.download import Source, fetch
from harness.tasks.benchmarks.memora_gold import Question, Session, build_gold
from harness.tasks.shapes import String, Text, Time, read_document

SOURCE = Source(
    "memora",
    "Apache-2.0",
    "https://github.com/geniesinc/Memora/archive/a6493188efc836d6511ed5e4163fe3ba87da30ff.zip",
    folder="data",
)

_QUESTION_FILES = "evaluation_questions_*.json"
_SPEAKERS = {"user_agent": "user", "ai_agent": "assistant"}
_MOST_DAYS = {"weekly": 7, "monthly": 31, "quarterly": 366}


class Turn(Frozen):
    speaker: String
    message: Text | None
    share_memory: bool | None = None


class SessionFile(Frozen):
    session_id: int
    date: Time
    conversation: list[Turn]
    operation: String | None = None
    operation_details: dict[str, Any] | None = None


class QuestionFile(Frozen):
    questions: dict[String, list[Question]] = Field(min_length=1)


def load(
    path: Path | None,
    *,
    period: Literal["weekly", "monthly", "quarterly"] | None = None,
    persona: str | None = None,
) -> Suite:
    """`path` is a persona, a period or the whole tree. The options pick from it."""
    root = path or fetch(SOURCE)
    files = sorted(root.rglob(_QUESTION_FILES)) if root.is_dir() else [root]
    files = [
        file
        for file in files
        if period in (None, _folders(file)[0]) and persona in (None, _folders(file)[1])
    ]
    if not files:
        wanted = "/".join([period or "*", persona or "*", _QUESTION_FILES])
        raise InputError(f"{root}: holds no Memora persona ({wanted})")
    # Named after what all the files share, so that each selection gets its own run folder.
    shared = [set(names) for names in zip(*map(_folders, files), strict=True)]
    periods, personas = shared[0] & set(_MOST_DAYS), shared[1]
    name = "-".join(["memora", *(min(names) for names in (periods, personas) if len(names) == 1)])
    return Suite(
        name=name,
        scenarios=lambda: map(_scenario, files),
        judge="local",
        k=50,  # as the makers' agents recall, with all 50 shown
        budget=None,
        recall_at=(10,),
        answer_tokens=256,
        licence=SOURCE.licence,
    )


def _folders(file: Path) -> tuple[str, str]:
    """The names of the period's and the persona's folders."""
    folder = file.parent.resolve()
    return folder.parent.name, folder.name


def _scenario(file: Path) -> Scenario:
    questions = read_document(file).read_as(QuestionFile).questions
    records = _session_files(file.parent / "conversations")
    period, persona = _folders(file)
    if period not in _MOST_DAYS:  # a persona copied out of its tree
        days = (records[-1].date - records[0].date).days
        period = next((name for name, most in _MOST_DAYS.items() if days < most), "quarterly")
    name = f"{period}-{persona}"
    memories: list[Memory] = []
    sessions: dict[int, Session] = {}
    repairs: list[Repair] = []
    for record in records:
        turns = list(_turns(record, name, repairs))
        memories += [memory for memory, _ in turns]
        if turns:
            shared = [memory for memory, shares in turns if shares]
            details = record.operation_details or {}
            sessions[record.session_id] = Session(
                record.session_id, record.operation, details, shared
            )
        else:
            repairs.append(Repair("empty session left out", f"{name}: {record.session_id}"))
    tasks = [
        Task(
            id=question.question_id,
            prompt=question.question,
            gold=build_gold(question, sessions, f"{name}/{question.question_id}", repairs),
            time=question.question_date,
            category=kind,
            tags={"period": period},
        )
        for kind, of_kind in questions.items()
        for question in of_kind
    ]
    return Scenario(id=name, memories=memories, tasks=tasks, repairs=repairs, origin=str(file))


def _session_files(folder: Path) -> list[SessionFile]:
    records: dict[int, SessionFile] = {}
    for file in sorted(folder.glob("session_*.json")):
        record = read_document(file).read_as(SessionFile)
        if records.setdefault(record.session_id, record) is not record:
            raise InputError(f"{file}: duplicate session id {record.session_id}")
    if not records:
        raise InputError(f"{folder}: holds no session_*.json")
    return [records[number] for number in sorted(records)]


def _turns(record: SessionFile, name: str, repairs: list[Repair]) -> Iterator[tuple[Memory, bool]]:
    """Each turn, and whether it is labelled as carrying a fact."""
    for number, turn in enumerate(record.conversation, 1):
        turn_id = f"{record.session_id}:{number}"
        if not turn.message or turn.message.isspace():
            repairs.append(Repair("empty turn left out", f"{name}: {turn_id}"))
            continue
        memory = Memory(
            id=turn_id,
            text=turn.message,
            time=record.date,
            speaker=_SPEAKERS.get(turn.speaker, turn.speaker),
            session=str(record.session_id),
        )
        yield memory, bool(turn.share_memory)
