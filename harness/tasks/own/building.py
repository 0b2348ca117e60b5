"""From a scenario as its author typed it to the one that runs."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from datetime import date, datetime, time
from functools import cached_property, partial
from typing import Any

from harness.core.errors import InputError
from harness.core.scenario import Forget, Gold, Memory, Repair, Scenario, Task, Timeline
from harness.core.text import fold, mentions
from harness.tasks.checks import is_in_prompt
from harness.tasks.dates import AmbiguousDate, Clock, parse_time, read_time
from harness.tasks.mentions import Mentions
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
_NOBODY_ASKS = "task has no user, so it may recall only memories that have none"
_SHARED_TURN = "memory has no user although its session has, so every user may recall it"
_UNCHECKED = "request to forget comes after every task, so it is never made"
_ASSUMED_UTC = "mixed time zones: times that have no zone were read as UTC"
_ONE_ZONE = "mixed time zones: all times were moved to one"


def build_scenario(
    document: Document,
    origin: str,
    day_first: bool | None,
    in_workdir: Callable[[str], bool] = lambda _: False,
) -> Scenario:
    own = document.read_as(OwnScenario, day_first=day_first)
    builder = _ScenarioBuilder(own, day_first, in_workdir)
    tasks = []
    for index, (task, asked) in enumerate(zip(own.tasks, builder.asked, strict=True)):
        try:
            tasks.append(builder.task(task, asked))
        except ValueError as error:
            where = document.locate(("tasks", index, "answer"))
            name = "/".join(filter(None, [own.id, task.id]))
            raise InputError(f"{where}: task '{name}': {error}") from None
    scenario = replace(builder.scenario, tasks=tasks, origin=origin)
    return replace(scenario, repairs=[*document.repairs, *builder.repairs, *_doubts(scenario)])


def _doubts(scenario: Scenario) -> Iterator[Repair]:
    """Uses of `user` and `forget` that are valid, but likely to be slips."""
    if sessions := {memory.session for memory in scenario.memories if memory.user}:
        for task in scenario.tasks:
            if task.user is None:
                yield Repair(_NOBODY_ASKS, scenario.full_id(task))
        for memory in scenario.memories:
            if memory.user is None and memory.session and memory.session in sessions:
                yield Repair(_SHARED_TURN, f"{scenario.id}: {memory.id}")
    if scenario.forget:
        timeline = Timeline(scenario)
        for place, request in timeline.requests.items():
            if place >= timeline.stops[-1]:
                yield Repair(_UNCHECKED, f"{scenario.id}: {', '.join(request.forgets)}")


class _ScenarioBuilder:
    """A history, against which each task is then read."""

    def __init__(
        self, own: OwnScenario, day_first: bool | None, in_workdir: Callable[[str], bool]
    ) -> None:
        self._own, self._day_first, self._in_workdir = own, day_first, in_workdir
        self.repairs: list[Repair] = []
        times, self.asked = (list(map(self._time_of, items)) for items in (own.memories, own.tasks))
        requested = [read_time(it.time, day_first) if it.time else None for it in own.forget]
        self._clock = clock = Clock([*times, *self.asked, *requested])
        memories = [
            Memory(**dict[str, Any](vars(memory), time=clock.read(when)))
            for memory, when in zip(own.memories, times, strict=True)
        ]
        undated = sum(not (memory.time or memory.pinned) for memory in memories)
        if undated and own.hide_later and any(self.asked):
            share = f"{undated:,} of {len(memories):,} undated"
            self.repairs.append(Repair(_UNDATED, f"{own.id}: {share}"))
        if clock.assumes_utc:
            self.repairs.append(Repair(_ASSUMED_UTC, own.id))
        if clock.zone:
            self.repairs.append(Repair(_ONE_ZONE, f"{own.id}: {clock.zone}"))
        self.scenario = Scenario(
            id=own.id,
            memories=memories,
            tasks=[],
            cluster=own.cluster,
            hide_later=own.hide_later,
            stream=own.stream,
            forget=[
                Forget(ids=_distinct(it.ids), text=it.text or "", time=clock.read(when))
                for it, when in zip(own.forget, requested, strict=True)
            ],
        )
        self._history = Spellings(memories, day_first)
        self._timeline = Timeline(self.scenario)

    def task(self, own: OwnTask, asked: date | None) -> Task:
        notes = [(_RESPELLED, change) for change in respell(own, self._history)]
        task = _task(own, asked, self._history, self._clock)
        gold, can_see = task.gold, partial(self._can_see, task)
        untraced = {it: why for it in gold.markers if (why := self._why_untraced(task, it))}
        hidden = [name for name in gold.evidence if task.time and self._is_excused(name, task, own)]
        notes += [(why, marker) for marker, why in untraced.items()]
        notes += [(_HIDDEN, name) for name in hidden]
        excused = hidden or self._own.stream  # whose answers are learned on the way
        if missing := not excused and is_missing(task, can_see, self._timeline, self._history):
            notes.append((_MISSING, str(task.answer)))
        if not notes:
            return task
        self.repairs += [Repair(kind, f"{self.scenario.full_id(task)}: {it}") for kind, it in notes]
        changes = {
            "markers": tuple(marker for marker in gold.markers if marker not in untraced),
            "evidence": tuple(name for name in gold.evidence if name not in hidden),
            "missing": missing or bool(hidden),
        }
        return task.model_copy(update={"gold": gold.model_copy(update=changes)})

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
        if evidence not in self._history.by_id or self._timeline.pick([evidence], task):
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
        holders = self._history.holders(marker, task.gold.evidence)
        hidden = task.time and not any(self._timeline.pick([id_], task) for id_ in holders)
        return _HIDDEN_MARKER if hidden and any(self._history.of(marker)) else None

    def _at_hand(self, task: Task, value: str) -> bool:
        """Whether an agent has `value` in every arm."""
        return is_in_prompt(task, value) or self._in_workdir(value)

    def _can_see(self, task: Task, value: str) -> bool:
        holders = self._history.holders(value, task.gold.evidence)
        permitted = any(self._timeline.permitted([id_], task) for id_ in holders)
        return permitted or self._at_hand(task, value)


def _task(own: OwnTask, when: date | None, history: Mentions, clock: Clock) -> Task:
    if own.answer is None and own.aliases:
        raise ValueError("a task to abstain on has no aliases")
    choice = _choice(own)
    answers = [own.choices[choice]] if choice else own.answer or []
    # By default, the memories that give a stale value, but for those that also tell of the change.
    superseded = (
        memory.id
        for value in own.stale
        for memory in history.of(value)
        if memory.id not in own.evidence
        and not any(mentions(memory.text, right) for right in (*answers, *own.aliases))
    )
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
        stale_evidence=_distinct(superseded if own.stale_evidence is None else own.stale_evidence),
    )
    asked = clock.read(when)
    at_midnight = bool(asked and asked.time() == time.min and isinstance(when, datetime))
    made = {"gold": gold, "earlier_turns": own.turns, "time": asked, "at_midnight": at_midnight}
    return Task.model_validate(vars(own) | made)  # its other fields have the same names in both


def _choice(own: OwnTask) -> str | None:
    if not own.choices or own.answer is None:
        return None
    answer = fold(", ".join(own.answer))
    by_text = [key for key, text in own.choices.items() if fold(text) == answer]
    keys = by_text or [key for key in own.choices if fold(key) == answer]
    if len(keys) != 1:
        raise ValueError(f"the answer must be the key or text of one of {', '.join(own.choices)}")
    return keys[0]


def _distinct(values: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(values))
