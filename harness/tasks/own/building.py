"""From a scenario as its author typed it to the one that runs."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from datetime import date, datetime, time
from functools import cached_property, partial
from itertools import chain
from typing import Any

from harness.core.errors import InputError
from harness.core.scenario import Gold, Memory, Repair, Scenario, Task, Timeline
from harness.core.text import fold, mentions
from harness.tasks.checks import Mentions
from harness.tasks.dates import AmbiguousDate, Clock, parse_time, read_time
from harness.tasks.own.golds import Spellings, is_missing, respell
from harness.tasks.own.schema import OwnMemory, OwnScenario, OwnTask
from harness.tasks.shapes import Document

_RESPELLED = "number or date respelled"
_MISSING = "answer is in no memory that its task can see"
_HIDDEN = "evidence after its task is hidden. Correct a time, or set hide_later to false"
_HIDDEN_MARKER = "marker not traced, as it is dated after its task"
_UNREADABLE = "left undated, as its date cannot be read. Write it as YYYY-MM-DD"
_AMBIGUOUS = (
    "left undated, as its date is ambiguous. Write it as YYYY-MM-DD, "
    "or end a task file's name with ?day_first=true or ?day_first=false"
)
_UNTRACED = "marker not traced, as the agent has it without memory"
_UNDATED = "task has a time, but memories have none, so later facts may reach it"
_ASSUMED_UTC = "mixed time zones: times that have no zone were read as UTC"
_ONE_ZONE = "mixed time zones: all times were moved to one"


def build_scenario(
    document: Document,
    origin: str,
    day_first: bool | None,
    in_workdir: Callable[[str], bool] = lambda _: False,
) -> Scenario:
    own = document.read_as(OwnScenario, day_first=day_first)
    builder = _Builder(own, day_first, in_workdir)
    tasks = []
    for index, task in enumerate(own.tasks):
        try:
            tasks.append(builder.task(task))
        except ValueError as error:
            where = document.locate(("tasks", index, "answer"))
            raise InputError(f"{where}: task '{own.id}/{task.id}': {error}") from None
    repairs = [*document.repairs, *builder.repairs]
    return replace(builder.scenario, tasks=tasks, repairs=repairs, origin=origin)


class _Builder:
    """A history, against which each task is then read."""

    def __init__(
        self, own: OwnScenario, day_first: bool | None, in_workdir: Callable[[str], bool]
    ) -> None:
        self._own, self._day_first = own, day_first
        self.repairs: list[Repair] = []
        times = list(map(self._time_of, own.memories))
        self._asked = {id(task): self._time_of(task) for task in own.tasks}
        self._clock = clock = Clock([*times, *self._asked.values()])
        memories = [
            Memory(**dict[str, Any](vars(memory), time=clock.read(when)))
            for memory, when in zip(own.memories, times, strict=True)
        ]
        self.scenario = Scenario(
            id=own.id, memories=memories, tasks=[], cluster=own.cluster, hide_later=own.hide_later
        )
        self.repairs += _time_repairs(self.scenario, any(self._asked.values()), clock)
        self._history = Mentions(memories)
        self._spellings = Spellings(memories, day_first)
        self._timeline = Timeline(self.scenario)
        self._in_workdir = in_workdir

    def task(self, own: OwnTask) -> Task:
        notes = [(_RESPELLED, change) for change in respell(own, self._history, self._spellings)]
        task = _task(own, self._asked[id(own)], self._history, self._clock)
        untraced = {it: why for it in task.gold.markers if (why := self._why_untraced(task, it))}
        hidden = [name for name in task.gold.evidence if self._is_excused(name, task, own)]
        notes += [(why, marker) for marker, why in untraced.items()]
        notes += [(_HIDDEN, name) for name in hidden]
        can_see = partial(self._can_see, task)
        missing = bool(hidden)
        if not hidden and is_missing(task, can_see, self._timeline, self._history, self._spellings):
            missing = True
            notes.append((_MISSING, str(task.answer)))
        self.repairs += [Repair(kind, f"{self.scenario.full_id(task)}: {it}") for kind, it in notes]
        changes = {
            "markers": tuple(marker for marker in task.gold.markers if marker not in untraced),
            "evidence": tuple(name for name in task.gold.evidence if name not in hidden),
            "missing": missing,
        }
        return task.model_copy(update={"gold": task.gold.model_copy(update=changes)})

    def _time_of(self, item: OwnMemory | OwnTask) -> date | None:
        """Only an inferred time is still text."""
        try:
            return read_time(item.time, self._day_first) if item.time else None
        except ValueError as error:
            kind = _AMBIGUOUS if isinstance(error, AmbiguousDate) else _UNREADABLE
            self.repairs.append(Repair(kind, f"{self._own.id}: {item.id} ({item.time!s:.40})"))
            return None

    def _is_excused(self, evidence: str, task: Task, own: OwnTask) -> bool:
        """Whether only our reading of the times hides it. A plain contradiction is refused."""
        if (
            task.time is None
            or evidence not in self._history
            or self._timeline.pick([evidence], task)
        ):
            return False
        stated = parse_time(own.time) if isinstance(own.time, date) else None
        plainly = task.model_copy(update={"time": stated, "at_midnight": False})
        return bool(self._as_stated.pick([evidence], plainly))

    @cached_property
    def _as_stated(self) -> Timeline:
        """The history in UTC, with all that we dated ourselves at its start."""
        times = (datetime.min if isinstance(it.time, str) else it.time for it in self._own.memories)
        memories = [
            replace(memory, time=parse_time(when) if when else None)
            for memory, when in zip(self.scenario.memories, times, strict=True)
        ]
        return Timeline(replace(self.scenario, memories=memories))

    def _why_untraced(self, task: Task, marker: str) -> str | None:
        if self._at_hand(task, marker):
            return _UNTRACED
        hidden = task.time and not self._can_see(task, marker) and any(self._history.of(marker))
        return _HIDDEN_MARKER if hidden else None

    def _at_hand(self, task: Task, value: str) -> bool:
        """Whether an agent has `value` in every arm."""
        told = (*task.earlier_turns, task.question)
        return any(mentions(turn, value) for turn in told) or self._in_workdir(value)

    def _can_see(self, task: Task, value: str) -> bool:
        as_typed = (memory.id for memory in self._history.of(value, task.gold.evidence))
        holders = chain(as_typed, self._spellings.holders(value, task.gold.evidence))
        remembered = any(self._timeline.pick([id_], task) for id_ in holders)
        return remembered or self._at_hand(task, value)


def _time_repairs(own: Scenario, has_dated_task: bool, clock: Clock) -> Iterator[Repair]:
    undated = sum(not (memory.time or memory.pinned) for memory in own.memories)
    if undated and own.hide_later and has_dated_task:
        yield Repair(_UNDATED, f"{own.id}: {undated:,} of {len(own.memories):,} undated")
    if clock.assumes_utc:
        yield Repair(_ASSUMED_UTC, own.id)
    if clock.zone:
        yield Repair(_ONE_ZONE, f"{own.id}: {clock.zone}")


def _task(own: OwnTask, when: date | None, history: Mentions, clock: Clock) -> Task:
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
    asked = clock.read(when)
    return Task(
        id=own.id,
        prompt=own.prompt,
        gold=gold,
        earlier_turns=tuple(own.turns),
        choices=own.choices,
        time=asked,
        at_midnight=bool(asked and asked.time() == time.min and isinstance(when, datetime)),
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
