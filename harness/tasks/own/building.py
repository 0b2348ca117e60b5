"""From a scenario as its author typed it to the one that runs."""

import re
from decimal import Decimal

from harness.errors import InputError
from harness.memory import Memory
from harness.scenario import Gold, Repair, Scenario, Task
from harness.tasks.mentions import Mentions
from harness.tasks.own.schema import OwnScenario, OwnTask
from harness.tasks.shapes import Document
from harness.text import fold, mentions

# What a spreadsheet makes of a whole number: 8,080 or 8 080, and 8080.0 or 8.08E+03.
_GROUPED = re.compile(r"[1-9]\d{0,2}(?:[,.'\s]\d{3})+")
_DECIMAL = re.compile(r"[1-9]\d{2,}\.0+|\d(?:\.\d+)?E\+\d\d")


def build_scenario(document: Document, origin: str, day_first: bool | None) -> Scenario:
    own = document.read_as(OwnScenario, day_first=day_first)
    memories = [Memory(**vars(memory)) for memory in own.memories]
    history = Mentions(memories)
    tasks = []
    repairs = list(document.repairs)
    for index, task in enumerate(own.tasks):
        if _respell_numbers(task, history):
            repairs.append(Repair("number matched as memory spells it", f"{own.id}/{task.id}"))
        try:
            tasks.append(_task(task, history))
        except ValueError as error:
            where = document.locate(("tasks", index, "answer"))
            raise InputError(f"{where}: task '{own.id}/{task.id}': {error}") from None
    return Scenario(
        id=own.id,
        memories=memories,
        tasks=tasks,
        cluster=own.cluster,
        hide_later=own.hide_later,
        repairs=repairs,
        origin=origin,
    )


def _respell_numbers(task: OwnTask, history: Mentions) -> bool:
    """Uses the plain digits of a formatted number, where only those are in the memories."""

    def plain(value: str) -> str:
        number = _plain_number(value)
        return (
            number if number and any(history.of(number)) and not any(history.of(value)) else value
        )

    typed = task.aliases, task.stale, task.rivals
    if (
        task.answer
        and len(task.answer) == 1
        and (alias := plain(task.answer[0])) not in task.answer
    ):
        task.aliases = [*task.aliases, alias]
    # Replaced and not added to, since FAMA counts each stale value as a check.
    task.stale, task.rivals = list(map(plain, task.stale)), list(map(plain, task.rivals))
    return (task.aliases, task.stale, task.rivals) != typed


def _plain_number(value: str) -> str | None:
    if _GROUPED.fullmatch(value):
        return re.sub(r"\D", "", value)
    return f"{Decimal(value).normalize():f}" if _DECIMAL.fullmatch(value) else None


def _task(own: OwnTask, history: Mentions) -> Task:
    if own.answer is None and own.aliases:
        raise ValueError("a task to abstain on has no aliases")
    choice = _choice(own)
    answers = [own.choices[choice]] if choice else own.answer or []
    stale_evidence = own.stale_evidence
    if stale_evidence is None:
        stale_evidence = _superseded(own, [*answers, *own.aliases], history)
    gold = Gold(
        answer=", ".join(answers) or None,
        parts=tuple(answers) if len(answers) > 1 else (),
        aliases=tuple(own.aliases),
        unanswerable=own.answer is None,
        choice=choice,
        stale=_distinct(own.stale),
        rivals=_distinct(own.rivals),
        markers=_distinct(own.markers),
        evidence=_distinct(own.evidence),
        stale_evidence=_distinct(stale_evidence),
    )
    return Task(
        id=own.id,
        prompt=own.prompt,
        gold=gold,
        earlier_turns=tuple(own.turns),
        choices=own.choices,
        time=own.time,
        category=own.category,
        tags=own.tags,
        timeout_sec=own.timeout_sec,
        max_steps=own.max_steps,
    )


def _choice(own: OwnTask) -> str | None:
    if not own.choices or own.answer is None:
        return None
    answer = fold(", ".join(own.answer))
    by_text = [key for key, text in own.choices.items() if fold(text) == answer]
    keys = by_text or [key for key in own.choices if fold(key) == answer]
    if len(keys) != 1:
        raise ValueError(f"the answer must be the key or text of one of {', '.join(own.choices)}")
    return keys[0]


def _superseded(own: OwnTask, answers: list[str], history: Mentions) -> list[str]:
    """Memories that give a stale value, other than those that also tell of the change."""
    return [
        memory.id
        for value in own.stale
        for memory in history.of(value)
        if memory.id not in own.evidence
        and not any(mentions(memory.text, answer) for answer in answers)
    ]


def _distinct(values: list[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(values))
