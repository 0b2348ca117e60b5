"""What is left to do of a run."""

from collections.abc import Collection, Iterable, Iterator
from itertools import product

from harness.agents.loading import Agent
from harness.engine.histories import Assignment
from harness.engine.preflight import Ready
from harness.engine.setup import Design
from harness.runs.records import Key
from harness.timeline import Timeline


def assignments(
    ready: Ready, done: Collection[Key], touching: Collection[str] | None = None
) -> Iterator[Assignment]:
    """Each agent, scenario and repeat with episodes to run, or those `touching` some tasks."""
    design, selected = ready.setup.design, set(ready.plan.selected)
    for scenario in ready.suite.scenarios():
        tasks = [task for task in scenario.tasks if scenario.full_id(task) in selected]
        ids = [scenario.full_id(task) for task in tasks]
        if not any(touching is None or id_ in touching for id_ in ids):
            continue
        ready.plan.confirm(scenario)
        timeline = Timeline(scenario)
        for agent, repeat in product(design.agents, range(design.options.repeats)):
            keys = set(_keys(design, agent, ids, repeat))
            if (finished := {key for key in keys if key in done}) != keys:
                yield Assignment(agent, timeline, repeat, tasks, finished)


def episodes_left(ready: Ready, done: Collection[Key]) -> int:
    design = ready.setup.design
    return sum(
        key not in done
        for agent, repeat in product(design.agents, range(design.options.repeats))
        for key in _keys(design, agent, ready.plan.selected, repeat)
    )


def _keys(design: Design, agent: Agent, task_ids: Iterable[str], repeat: int) -> Iterator[Key]:
    for setting, arm, task in product(design.settings(agent), design.arms, task_ids):
        yield Key(setting.label, arm.name, task + design.seed_tag, repeat)
