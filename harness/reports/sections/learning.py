"""Whether an agent got better along its streams."""

from collections.abc import Iterator

from harness.reports.document import Bullets, Datum, Plot, Section, section, table
from harness.reports.figures import OFF, ON, Figures, Learning, Reached, Stretch
from harness.reports.wording import (
    amount,
    count,
    percent,
    percent_with_interval,
    signed,
    span,
    with_interval,
)


def learning(report: Figures) -> Section | None:
    learners = {name: each.learning for name, each in report.studied.items() if each.learning}
    curve = [
        Datum(_name(point), gain.delta_pp, with_interval(gain), name, gain.ci95_pp, point.last)
        for name, each in learners.items()
        for point in each.curve
        if (gain := point.gain)
    ]
    return section(
        "Learning",
        "Each arm went through the tasks in order, and only memory was carried over. Gains are "
        "in points over memory-off. Brackets hold 95% intervals.",
        Plot("learning", "curve", "Gain along the stream, in points", curve),
        Bullets((name, " ".join(_findings(each))) for name, each in learners.items()),
        table(
            {"Lessons": name} | {stage.title(): _reached(n) for stage, n in each.funnel.items()}
            for name, each in learners.items()
            if each.funnel["needed"].count
        ),
        table(
            (
                {"Agent": name, "Tasks since the lesson": _name(stretch)}
                | {"Pairs": amount(stretch.gain.pairs), "Gain": with_interval(stretch.gain)}
                for name, each in learners.items()
                for stretch in each.by_distance
            ),
            labels=2,
        ),
    )


def _findings(found: Learning) -> Iterator[str]:
    if later := found.later:
        share = found.headroom_share
        room = "" if share is None else f", which is {share:.0%} of what memory-off left to gain"
        tasks = count(later.pairs, "task that builds", "tasks that build")
        yield f"On {tasks} on an earlier one it gained {with_interval(later)}{room}."
    if on := found.repeated_mistakes.get(ON):
        off = found.repeated_mistakes.get(OFF)
        without = f", against {percent(off.value)} without memory" if off else ""
        chances = count(on.n, "chance")
        yield f"It made a mistake again in {percent_with_interval(on)} of {chances}{without}."
    if changed := found.after_change:
        old = found.old_rule_used
        kept_to = f", and kept to the old rule in {percent_with_interval(old)}" if old else ""
        tasks = count(changed.pairs, "task")
        yield f"On {tasks} after a change of rule it gained {with_interval(changed)}{kept_to}."
    for noun, saved in (("Tool calls", found.steps_saved), ("Tokens", found.tokens_saved)):
        if saved:
            yield f"{noun} saved in answering a task: {signed(saved.value)} ({span(saved.ci95)})."


def _name(stretch: Stretch) -> str:
    return " to ".join(map(amount, dict.fromkeys([stretch.first, stretch.last])))


def _reached(stage: Reached) -> str:
    if stage.unknown and not stage.count:
        return "unknown"
    return amount(stage.count) + (f", and {stage.unknown:,} unknown" if stage.unknown else "")
