"""What every suite must satisfy. Each fault here would otherwise become a wrong number."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import chain

from harness.core import limits
from harness.core.errors import InputError
from harness.core.scenario import Gold, Memory, Scenario, Suite, Task, Timeline
from harness.core.text import UNSPACED, fold, mentions
from harness.tasks.shapes import Locate, Steps, at

# A mention never starts or ends within one of these, so its memory has all of the value's.
_WORD = re.compile(f"[^\\W{UNSPACED}]+|[{UNSPACED}]")


class Mentions:
    """Indexes the history by word, on first use."""

    def __init__(self, memories: Sequence[Memory]) -> None:
        self._memories = memories
        self._by_id = {memory.id: memory for memory in memories}

    def __contains__(self, id_: str) -> bool:
        return id_ in self._by_id

    def of(self, value: str, likely: Iterable[str] = ()) -> Iterator[Memory]:
        """Those with a `likely` id come first as well, which spares most callers the index."""
        for memory in filter(None, map(self._by_id.get, likely)):
            if mentions(memory.attributed, value):
                yield memory
        holders = (self._index.get(word, ()) for word in _WORD.findall(fold(value)))
        for place in min(holders, key=len, default=range(len(self._memories))):
            if mentions(self._memories[place].attributed, value):
                yield self._memories[place]

    def has_stem(self, stem: str) -> bool:
        """Whether each word of `stem` starts a word of the history."""
        return all(
            (place := bisect_left(self._words, start)) < len(self._words)
            and self._words[place].startswith(start)
            for start in _WORD.findall(stem)
        )

    @cached_property
    def _words(self) -> list[str]:
        return sorted(self._index)

    @cached_property
    def _index(self) -> dict[str, list[int]]:
        index = defaultdict(list)
        for place, memory in enumerate(self._memories):
            for word in set(_WORD.findall(fold(memory.attributed))):
                index[word].append(place)
        return index


Fault = tuple[Steps, str]


def checked(suite: Suite, source: str) -> Suite:
    """The same suite, raising InputError as it reaches a faulty scenario."""

    def scenarios() -> Iterator[Scenario]:
        located = ((one, at(one.origin or source).locate) for one in suite.scenarios())
        return check_each(located, source)

    return replace(suite, scenarios=scenarios)


def check_each(located: Iterable[tuple[Scenario, Locate]], source: str) -> Iterator[Scenario]:
    """For a loader that can name the line of each memory and task."""
    scenario_ids: set[str] = set()
    task_ids: set[str] = set()
    for scenario, locate in located:
        limits.enforce(len(scenario.memories), limits.MEMORIES_IN_A_SCENARIO, "memories", source)
        limits.enforce(
            len(task_ids) + len(scenario.tasks), limits.TASKS_IN_A_SUITE, "tasks", source
        )
        if cause := _claim(scenario.id, scenario_ids, "scenario"):
            raise InputError(f"{locate(('id',))}: {cause}")
        for steps, cause in chain(_id_faults(scenario, task_ids), _task_faults(scenario)):
            raise InputError(f"{locate(steps)}: {cause}")
        yield scenario
    if not task_ids:
        raise InputError(f"{source}: the suite has no tasks")


def _claim(name: str, taken: set[str], kind: str) -> str | None:
    if name in taken:
        return f"duplicate {kind} id {name!r}"
    if len(name) > limits.ID_CHARACTERS:
        return f"a {kind} id is over the limit of {limits.ID_CHARACTERS:,} characters"
    if not name or not (name.isprintable() or min(name) >= " "):
        return f"the {kind} id {name!r} is empty or holds a control character"
    taken.add(name)
    return None


def _id_faults(scenario: Scenario, task_ids: set[str]) -> Iterator[Fault]:
    memory_ids: set[str] = set()
    for index, memory in enumerate(scenario.memories):
        if cause := _claim(memory.id, memory_ids, "memory"):
            yield ("memories", index, "id"), f"scenario {scenario.id!r}: {cause}"
        if memory.time and memory.time.tzinfo:
            yield ("memories", index), f"memory {memory.id!r}: give its time in UTC, without a zone"
    for index, task in enumerate(scenario.tasks):
        if cause := _claim(scenario.full_id(task), task_ids, "task"):
            yield ("tasks", index, "id"), cause


def _task_faults(scenario: Scenario) -> Iterator[Fault]:
    ids = {memory.id for memory in scenario.memories}
    sessions = {memory.session for memory in scenario.memories}
    history = Mentions(scenario.memories)
    timeline = Timeline(scenario) if scenario.hide_later else None
    for index, task in enumerate(scenario.tasks):
        for key, cause in chain(
            _question_faults(task),
            _answer_faults(task.gold),
            _evidence_faults(task.gold, ids, sessions),
            _hidden_evidence(task, timeline) if timeline else (),
            _marker_faults(task, history),
        ):
            yield ("tasks", index, key), f"task {scenario.full_id(task)!r}: {cause}"


def _question_faults(task: Task) -> Iterator[tuple[str, str]]:
    if not task.prompt.strip():
        yield "prompt", "the prompt is empty"
    if task.time and task.time.tzinfo:
        yield "time", "give its time in UTC, without a zone"
    if task.gold.choice is not None and task.gold.choice not in task.choices:
        yield "answer", f"the right choice {task.gold.choice!r} is not among the choices"


def _answer_faults(gold: Gold) -> Iterator[tuple[str, str]]:
    right = {fold(value) for value in (gold.answer or "", *gold.aliases, *gold.parts)}
    for key, values in (("stale", gold.stale), ("rivals", gold.rivals)):
        for value in values:
            if fold(value) in right:
                yield key, f"{value!r} is both the answer and in {key}, so no answer could pass"


def _evidence_faults(
    gold: Gold, ids: set[str], sessions: set[str | None]
) -> Iterator[tuple[str, str]]:
    evidence = [*gold.evidence, *(name for group in gold.evidence_sets for name in group.ids)]
    for key, names in (("evidence", evidence), ("stale_evidence", gold.stale_evidence)):
        for name in names:
            if name not in ids:
                yield key, f"{key} {name!r} names no memory"
    for name in gold.evidence_sessions:
        if name not in sessions:
            yield "evidence", f"evidence {name!r} names no session"
    for name in sorted(set(evidence).intersection(gold.stale_evidence)):
        yield "stale_evidence", f"memory {name!r} is both evidence and stale_evidence"


def _hidden_evidence(task: Task, timeline: Timeline) -> Iterator[tuple[str, str]]:
    fix = "Correct a time, or set hide_later to false"
    for name in task.gold.evidence:
        if not timeline.pick([name], task):
            zones = "".join(
                f" ({it.kind})" for it in timeline.scenario.repairs if "zone" in it.kind
            )
            cause = f"evidence {name!r} comes after the task{zones}, so it is hidden"
            yield "evidence", f"{cause}. {fix}"


def _marker_faults(task: Task, history: Mentions) -> Iterator[tuple[str, str]]:
    for marker in task.gold.markers:
        if any(mentions(turn, marker) for turn in (*task.earlier_turns, task.question)):
            yield "markers", f"the marker {marker!r} is in the prompt, so it cannot trace memory"
        if not any(history.of(marker)):
            yield "markers", f"the marker {marker!r} is in no memory"
