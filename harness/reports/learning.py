"""What an agent learned along its streams."""

from collections.abc import Iterator
from math import ceil

import numpy as np

from harness.core.stream import AFTER_CHANGE, ENCOUNTER
from harness.reports.figures import (
    OFF,
    ON,
    PASS_RATE,
    Difference,
    Learning,
    Mean,
    Position,
    Reached,
    Stretch,
)
from harness.reports.pairing import difference, paired
from harness.reports.reading import Episodes
from harness.reports.stats import Floats, Indices, open_interval
from harness.reports.tally import mean_of

_MOST_POINTS = 20  # of the curve. Longer streams have several positions in each


def learning(arms: dict[str, Episodes]) -> Learning | None:
    if not arms.keys() >= {ON, OFF} or np.isnan(arms[ON]["position"]).all():
        return None
    on, off = arms[ON], arms[OFF]
    tasks, passes = on.tasks, (on.measure(PASS_RATE), off.measure(PASS_RATE))
    position, distance = on.by_task(on["position"]), on.by_task(on["distance"])
    pairs = paired(tasks.to_answer, *passes, position)

    def gain(among: Indices) -> Difference | None:
        return difference(*passes, among, tasks)

    def stretches(values: Floats, starts: list[int]) -> Iterator[Stretch]:
        stretch_of = np.searchsorted(starts, values[known := paired(pairs, values)], "right")
        for number in np.unique(stretch_of):
            among = known[stretch_of == number]
            if found := gain(among):
                yield Stretch(int(values[among].min()), int(values[among].max()), found)

    last = int(position[pairs].max(initial=1))
    each = list(stretches(position, list(range(1, last + 1))))
    # Where no lesson is known to come back, any task but the first may need one.
    later = paired(pairs, distance)
    could_learn = gain(later if len(later) else pairs[position[pairs] > 1])
    changed = np.intersect1d(pairs, tasks.groups[ENCOUNTER].get(AFTER_CHANGE, pairs[:0]))
    return Learning(
        by_position=[Position(position=it.first, **vars(it.gain)) for it in each],
        curve=list(stretches(position, list(range(1, last + 1, ceil(last / _MOST_POINTS))))),
        by_distance=list(stretches(distance, [2**power for power in range(last.bit_length())])),
        later=could_learn,
        headroom_share=_headroom_share(could_learn),
        repeated_mistakes={
            arm.arm: found for arm in (on, off) if (found := _repeated_mistakes(arm))
        },
        after_change=gain(changed),
        old_rule_used=_share(on.measure("stale_used"), changed, on),
        steps_saved=_saved("steps", on, off, pairs),
        tokens_saved=_saved("tokens", on, off, pairs),
        funnel=_funnel(on),
    )


def _headroom_share(gain: Difference | None) -> float | None:
    """Of the tasks that failed without memory, net of those that memory lost."""
    room = 100 - gain.baseline_pp if gain else 0
    return gain.delta_pp / room if gain and room else None


def _repeated_mistakes(arm: Episodes) -> Mean | None:
    again = np.where(arm["failed_before"] == 1, 1 - arm["passed"], np.nan)
    return _share(arm.by_task(again), arm.tasks.all, arm)


def _share(values: Floats, among: Indices, arm: Episodes) -> Mean | None:
    known = paired(among, values)
    return mean_of(values, known, arm) if len(known) else None


def _saved(field: str, on: Episodes, off: Episodes, among: Indices) -> Mean | None:
    """For a task. Nothing where it is not counted in either arm, or not for every pair."""
    ours, theirs = on.by_task(on[field])[among], off.by_task(off[field])[among]
    if np.isnan(saved := theirs - ours).any() or not (ours + theirs).any():
        return None
    interval = open_interval(saved, on.tasks.clusters[among])
    return Mean(len(among), float(saved.mean()), interval, share=False)


def _funnel(on: Episodes) -> dict[str, Reached]:
    """Of the graded episodes whose lesson had come up before."""
    needed = ~np.isnan(on["distance"] + on["passed"])
    met = needed & (on["met"] == 1)
    kept = np.where(on["evidence_shown"] == 1, 1, on["evidence_kept"])
    stages = {
        "kept": kept[met],
        "recalled": on["evidence_shown"][met],
        "applied": np.where(on["evidence_shown"] == 0, 0, on["passed"])[met],  # else it guessed
    }
    funnel = {"needed": Reached(int(needed.sum())), "met": Reached(int(met.sum()))}
    for stage, values in stages.items():
        funnel[stage] = Reached(int((values == 1).sum()), int(np.isnan(values).sum()))
    return funnel
