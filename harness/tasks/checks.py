"""What every suite must satisfy. Each fault here would otherwise become a wrong number."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import datetime, time

from harness.core import limits
from harness.core.errors import InputError
from harness.core.scenario import Forget, Scenario, Suite, Task, Timeline
from harness.core.stream import taught
from harness.core.text import fold, mentions
from harness.tasks.mentions import Mentions
from harness.tasks.shapes import Locate, Steps, at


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
        tasks = len(task_ids) + len(scenario.tasks)
        limits.enforce(len(scenario.memories), limits.MEMORIES_IN_A_SCENARIO, "memories", source)
        limits.enforce(tasks, limits.TASKS_IN_A_SUITE, "tasks", source)
        for steps, cause in _faults(scenario, scenario_ids, task_ids):
            raise InputError(f"{locate(steps)}: {cause}")
        yield scenario
    if not task_ids:
        raise InputError(f"{source}: the suite has no tasks")


def _faults(
    scenario: Scenario, scenario_ids: set[str], task_ids: set[str]
) -> Iterator[tuple[Steps, str]]:
    if cause := _claim(scenario.id, scenario_ids, "scenario"):
        yield ("id",), cause
    memory_ids: set[str] = set()
    for index, memory in enumerate(scenario.memories):
        if cause := _claim(memory.id, memory_ids, "memory"):
            yield ("memories", index, "id"), f"scenario {scenario.id!r}: {cause}"
        if memory.time and memory.time.tzinfo:
            yield ("memories", index), f"memory {memory.id!r}: give its time in UTC, without a zone"
    for index, task in enumerate(scenario.tasks):
        if cause := _claim(scenario.full_id(task), task_ids, "task"):
            yield ("tasks", index, "id"), cause
    yield from _stream_faults(scenario)
    if scenario.stream:
        yield from _arrival_faults(scenario)
    history = Mentions(scenario.memories)
    said = Mentions(taught(scenario).memories) if scenario.stream else history
    for index, request in enumerate(scenario.forget):
        for key, cause in _request_faults(request, history):
            yield ("forget", index, key), f"the request to forget {cause}"
    hides = scenario.hide_later and any(task.time for task in scenario.tasks)
    withholds = scenario.forget or any(memory.user for memory in scenario.memories)
    timeline = Timeline(scenario) if hides or withholds else None
    for index, task in enumerate(scenario.tasks):
        for key, cause in _task_faults(task, history, said, timeline):
            yield ("tasks", index, key), f"task {scenario.full_id(task)!r}: {cause}"


def _stream_faults(scenario: Scenario) -> Iterator[tuple[Steps, str]]:
    if scenario.stream and scenario.forget:
        yield ("forget",), "a stream cannot have requests to forget"
    lessons, latest = set[str](), datetime.min
    for index, task in enumerate(scenario.tasks):
        name = f"task {scenario.full_id(task)!r}"
        for key in ("feedback", "lesson", "new_rule"):
            if getattr(task, key) and not scenario.stream:
                yield ("tasks", index, key), f"{name}: {key} needs its scenario to be a stream"
        if task.new_rule and fold(task.lesson or "") not in lessons:
            yield ("tasks", index, "new_rule"), f"{name}: new_rule needs an earlier task's lesson"
        if scenario.stream and task.time and not task.time.tzinfo:
            if task.time < latest and task.time != datetime.combine(latest, time.min):
                yield ("tasks", index, "time"), f"{name}: it is dated before the task above it"
            latest = max(latest, task.time)
        lessons |= {fold(task.lesson)} if task.lesson else set()


def _arrival_faults(stream: Scenario) -> Iterator[tuple[Steps, str]]:
    """A memory comes before the task that its session names."""
    places = {task.id: place for place, task in enumerate(stream.tasks)}
    comes = {memory.id: places.get(memory.session or "", 0) for memory in stream.memories}
    for index, each in enumerate(stream.tasks):
        for name in (name for name in each.gold.evidence if comes.get(name, 0) > index):
            later = stream.tasks[comes[name]].id
            cause = f"evidence {name!r} comes only with the later task {later!r}, its session"
            yield ("tasks", index, "evidence"), f"task {stream.full_id(each)!r}: {cause}"


def _claim(name: str, taken: set[str], kind: str) -> str | None:
    if name in taken:
        return f"duplicate {kind} id {name!r}"
    if len(name) > limits.ID_CHARACTERS:
        return f"a {kind} id is over the limit of {limits.ID_CHARACTERS:,} characters"
    if not name or not (name.isprintable() or min(name) >= " "):
        return f"the {kind} id {name!r} is empty or holds a control character"
    taken.add(name)
    return None


def _request_faults(request: Forget, history: Mentions) -> Iterator[tuple[str, str]]:
    if not request.ids:
        yield "ids", "names no memory"
    if request.time and request.time.tzinfo:
        yield "time", "needs its time in UTC, without a zone"
    for name in request.ids:
        if (memory := history.by_id.get(name)) is None:
            yield "ids", f"{name!r} names no memory"
        elif request.time and memory.time and request.time.date() < memory.time.date():
            yield "time", f"{name!r} is dated before that memory"


def _task_faults(
    task: Task, history: Mentions, said: Mentions, timeline: Timeline | None
) -> Iterator[tuple[str, str]]:
    """The key at fault, and the cause. `said` is the history with a stream's feedback."""
    gold = task.gold
    if not task.prompt.strip():
        yield "prompt", "the prompt is empty"
    if task.time and task.time.tzinfo:
        yield "time", "give its time in UTC, without a zone"
    if gold.choice is not None and gold.choice not in task.choices:
        yield "answer", f"the right choice {gold.choice!r} is not among the choices"

    right = {fold(value) for value in (gold.answer or "", *gold.aliases, *gold.parts)}
    for key, values in (("stale", gold.stale), ("rivals", gold.rivals)):
        for value in values:
            if fold(value) in right:
                yield key, f"{value!r} is both the answer and in {key}, so no answer could pass"

    evidence = [*gold.evidence, *(name for group in gold.evidence_sets for name in group.ids)]
    for key, names in (("evidence", evidence), ("stale_evidence", gold.stale_evidence)):
        for name in names:
            if name not in history.by_id:
                yield key, f"{key} {name!r} names no memory"
    for name in gold.evidence_sessions:
        if name not in history.sessions:
            yield "evidence", f"evidence {name!r} names no session"
    for name in sorted(set(evidence).intersection(gold.stale_evidence)):
        yield "stale_evidence", f"memory {name!r} is both evidence and stale_evidence"
    for name in gold.evidence:
        if timeline and not timeline.pick([name], task):
            repairs = timeline.scenario.repairs
            zones = "".join(f" ({repair.kind})" for repair in repairs if "zone" in repair.kind)
            cause = f"evidence {name!r} comes after the task{zones}, so it is hidden"
            yield "evidence", f"{cause}. Correct a time, or set hide_later to false"
        elif timeline and not gold.unanswerable and not timeline.permitted([name], task):
            memory = history.by_id[name]
            if memory.open_to(task.user):
                why, fix = "has been forgotten by then", "Give the task a time before the request"
            else:
                why, fix = f"belongs to {memory.user!r}", "Give the task that user"
            yield "evidence", f"evidence {name!r} {why}. {fix}, or the answer null"

    for marker in gold.markers:
        if is_in_prompt(task, marker):
            yield "markers", f"the marker {marker!r} is in the prompt, so it cannot trace memory"
        if not any(said.of(marker)):
            yield "markers", f"the marker {marker!r} is in no memory"


def is_in_prompt(task: Task, value: str) -> bool:
    return any(mentions(turn, value) for turn in (*task.earlier_turns, task.question))
