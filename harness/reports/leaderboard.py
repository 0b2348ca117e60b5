"""Entries for CogMemBench's leaderboard."""

import json
import math
from typing import Any

from harness.errors import InputError
from harness.reports.cogmem import WEIGHTS
from harness.reports.reading import ON, Run
from harness.reports.results import Report
from harness.reports.tally import axis_rates


def leaderboard(report: Report, run: Run) -> str:
    """One agent's entry, or a list of them for several."""
    entries = [
        _entry(report, run, agent)
        for agent, name, arm in report.arms
        if name == ON and "cogmem" in arm.metrics
    ]
    if not entries:
        raise InputError(
            "a leaderboard entry needs memory-on grades on all five CogMem axes: harness run cogmem"
        )
    return json.dumps(entries if len(entries) > 1 else entries[0], indent=2) + "\n"


def _entry(report: Report, run: Run, agent: str) -> dict[str, Any]:
    arm = report.agents[agent].arms[ON]
    rates = axis_rates(arm.by_tag)
    ingesting = [ingest.seconds for ingest in run.ingests_of(agent, ON)]
    notes = [
        f"Agent {agent} on {arm.tasks} tasks of {report.suite.name}, judged by "
        f"{', '.join(report.judges)} on the content of the answer.",
        "Not comparable with scores from CogMemBench's keyword scorer.",
        *(notice.text for notice in report.warnings),
        report.caching,
    ]
    return {
        "model_name": f"{report.settings.model} + {agent}" if report.settings.model else agent,
        "model_size": "unknown",
        "cogmem_score": round(arm.metrics["cogmem"], 2),
        "axis_scores": {axis: round(rates[axis], 4) for axis in WEIGHTS},
        "runtime_seconds": round(math.fsum([*ingesting, *run.agents[agent][ON]["seconds"]]), 1),
        "notes": " ".join(notes),
    }
