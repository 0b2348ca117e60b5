"""Where an agent's failures with memory were lost."""

import numpy as np

from harness.reports.figures import PASS_RATE, PLACES, Funnel
from harness.reports.reading import Episodes
from harness.reports.stats import Bools


def funnel(on: Episodes, oracle: Episodes | None) -> Funnel | None:
    failed = on["passed"] == 0
    imported = np.isnan(on["hits"]).all() and not oracle and not on.crashed.any()
    if imported or not failed.any():
        return None
    rules = _rules(on, oracle)
    found = np.select(list(rules.values()), list(rules), "unknown")[failed]
    lost = {place: on.task[failed][found == place] for place in PLACES}
    return Funnel(
        failures=len(found),
        places={place: len(tasks) for place, tasks in lost.items()},
        tasks={place: on.tasks.named(tasks) for place, tasks in lost.items()},
        hints=_hints(on, set(found), oracle),
    )


def _rules(on: Episodes, oracle: Episodes | None) -> dict[str, Bools]:
    """A failure goes to the first place whose rule holds. What is unknown is neither 0 nor 1."""
    kept, recalled, shown = (on[f"evidence_{step}"] for step in ("kept", "recalled", "shown"))
    ceiling = oracle.measure(PASS_RATE)[on.task] if oracle else np.ones(len(on))
    stale_won = (on["stale_used"] == 1) & np.where(
        shown == 1, on["stale_shown"] != 0, on["stale_shown"] == 1
    )
    return {
        "crashed": on.crashed,
        "did_not_abstain": ~on.tasks.answerable[on.task],
        # Before the rest, since mending memory would not have saved these.
        "lesson_not_met": on["met"] == 0,
        "gold_missing": on["gold_missing"] == 1,
        "failed_with_oracle": ceiling < 0.5,
        "lost_when_written": (kept == 0) & (recalled != 1),
        "not_recalled": (kept == 1) & (recalled == 0),
        "lost_or_not_recalled": recalled == 0,
        "cut_by_budget": (recalled == 1) & (shown == 0),
        "beaten_by_stale": stale_won,
        "unused": shown == 1,
    }


def _hints(on: Episodes, places: set[str], oracle: Episodes | None) -> list[str]:
    unknown = "unknown" in places
    hints = {
        "What was lost when written shows only if the adapter has a dump() method, and the "
        "fact can be followed in what that returns.": ("lost_or_not_recalled" in places),
        "Check the golds that are in no memory: no reader could have copied them.": (
            "gold_missing" in places
        ),
        "Source ids on what the adapter recalls would tell where the unknown ones were lost.": (
            unknown and on.unmeasured["no source ids"]
        ),
        "A failure is unknown when its task lists no evidence, or when a rewrite cites the "
        "evidence and may or may not have kept what matters.": (
            unknown and not on.unmeasured["no source ids"]
        ),
        "Add --arm oracle to tell the reader's failures from memory's.": (
            "unused" in places and not oracle
        ),
    }
    return [hint for hint, applies in hints.items() if applies]
