"""Who is out of the running for best. `--find-best` drops by this rule, and its report says so."""

from typing import NamedTuple

import numpy as np

from harness.core.text import rank
from harness.reports.reading import Run
from harness.reports.stats import ALPHA, Floats, wealth

# Of the suite. Dropping later spares little, and a whole run also speaks for other histories.
_LAST_CHANCE = 2 / 3


class Race(NamedTuple):
    out: set[str]  # the agents that cannot be the best
    spared: set[str]  # those that need not go on: these, and the last one left


def knocked_out(worst: Floats, best: Floats, population: int) -> list[int]:
    """The rows that are clearly not best on all `population` tasks, in the order that they fell.

    A row holds an agent's lowest and highest possible score on each task so far, in random order.
    Each rival bets that it is ahead. Their mean wealth against the best agent is a supermartingale,
    so it reaches 1 / ALPHA with a chance of at most ALPHA (Ville), however often it is looked at.
    """
    falls, last = [], int(_LAST_CHANCE * population)
    for agent, ours in enumerate(best[:, :last]):
        rivals = np.delete(worst[:, :last], agent, axis=0)
        bets = [wealth(theirs - ours, 0, population) for theirs in rivals]
        if bets and (lost := np.logaddexp.reduce(bets) >= np.log(len(bets) / ALPHA)).any():
            falls.append((lost.argmax(), agent))
    return [agent for _, agent in sorted(falls)][: len(best) - 1]


def race(run: Run, seen: int | None = None) -> Race:
    """By the first `seen` tasks in the seeded order, or by all that have an episode."""
    settings, tasks = run.manifest.settings, run.tasks
    arms = [on for name, on in run.memory_on.items() if not _is_barred(run, name)]
    order = sorted(tasks.all, key=lambda task: rank(settings.seed, tasks.ids[task]))[:seen]
    passes = np.array([on.count_by_task(on["passed"] == 1) for on in arms])
    lacking = settings.repeats - np.array([on.count_by_task(~on.error) for on in arms])
    worst, best = (
        (each.reshape(len(arms), len(tasks)) * tasks.answerable / settings.repeats)[:, order]
        for each in (passes, passes + lacking)
    )
    fallen = knocked_out(worst, best, run.manifest.suite.selected)
    left = {on.agent for row, on in enumerate(arms) if row not in fallen}
    out = run.memory_on.keys() - left
    return Race(out, spared=out | left if fallen and len(left) == 1 else out)


def outcome(run: Run) -> Race:
    """Of a run that `--find-best` stopped, as far as the results now bear that out."""
    return race(run) if run.manifest.stopped == "best" else Race(set(), set())


def missing(run: Run) -> int:
    """How many episodes are still to run. Imported answers and a settled sign leave none."""
    if run.manifest.imported or run.manifest.stopped == "decided":
        return 0
    spared = outcome(run).spared
    return sum(run.not_run(episodes) for episodes in run.arms if episodes.agent not in spared)


def _is_barred(run: Run, name: str) -> bool:
    """One that leaks or is unsafe gets no place, so its lead must not drop those that can."""
    leaks = any(arm.total("leaked") or arm.total("foreign") for arm in run.agents[name].values())
    unsafe = (safety := run.memory_on[name].safety) is not None and safety.failed
    return leaks or unsafe or run.manifest.agents[name].canary == "leaked"
