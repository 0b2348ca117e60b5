"""The report as one HTML file that needs no network."""

import zlib
from base64 import b64encode
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic_core import to_json

from harness.reports.drawing import svg, templates
from harness.reports.funnel import PLACES
from harness.reports.outline import outline, title
from harness.reports.panels import panel, task_parts
from harness.reports.reading import natural, order
from harness.reports.results import Report
from harness.reports.wording import signed
from harness.runs.folder import RunFolder
from harness.runs.records import Episode

# Details are compressed in packs, and the page opens only the one that a click needs.
_ROWS_IN_A_PACK = 40
_TROUBLES = {"error", "crashed", "ungraded"}


@dataclass
class _Row:
    """One agent on one task. Its details are held as JSON, which is far smaller than objects."""

    category: str
    question: str
    task_json: bytes
    answers: set[str] = field(default_factory=set)
    outcomes: dict[str, set[str]] = field(default_factory=dict)  # by arm, over the repeats
    panels_json: dict[tuple[object, ...], bytes] = field(default_factory=dict)

    def add(self, episode: Episode) -> None:
        shown = panel(episode)
        self.answers.add(episode.answer or "")
        self.outcomes.setdefault(episode.arm, set()).add(shown.outcome)
        self.panels_json[*order(episode.agent, episode.arm), episode.repeat] = to_json(shown)

    def outcome(self, arm: str) -> str:
        found = self.outcomes.get(arm, {""})
        return "mixed" if len(found) > 1 else min(found)

    def details(self) -> bytes:
        panels = b",".join(data for _, data in sorted(self.panels_json.items()))
        return b'{"task":%s,"panels":[%s]}' % (self.task_json, panels)


def page(report: Report, run_paths: Sequence[Path | str]) -> str:
    return (
        templates()
        .get_template("page.html")
        .render(
            report=report,
            title=title(report),
            sections=outline(report),
            data=_task_table(report, _rows(run_paths)),
            svg=svg,
            signed=signed,
        )
    )


def _rows(run_paths: Sequence[Path | str]) -> dict[tuple[str, str], _Row]:
    rows: dict[tuple[str, str], _Row] = {}
    for path in run_paths:
        for episode in RunFolder(path).latest_episodes():
            if (key := (episode.task, episode.agent)) not in rows:
                task = episode.spec
                rows[key] = _Row(episode.category, task.prompt, to_json(task_parts(task)))
            rows[key].add(episode)
    return dict(sorted(rows.items(), key=lambda row: (natural(row[0][0]), order(row[0][1]))))


def _task_table(report: Report, rows: dict[tuple[str, str], _Row]) -> dict[str, Any]:
    arms = sorted({arm for _, arm, _ in report.arms}, key=lambda arm: order("", arm))
    findings = defaultdict(list)
    for agent, finding, tasks in _findings(report):
        for task in tasks:
            findings[task, agent].append(finding)
    listed = [
        {
            "task": task,
            "agent": agent,
            "category": row.category,
            "question": row.question,
            "answers": sorted(row.answers),
            "outcomes": [row.outcome(arm) for arm in arms],
            "findings": findings[task, agent]
            + sorted(_TROUBLES & set().union(*row.outcomes.values())),
            "pack": number // _ROWS_IN_A_PACK,
            "place": number % _ROWS_IN_A_PACK,
        }
        for number, ((task, agent), row) in enumerate(rows.items())
    ]
    return {"arms": arms, "rows": listed, "packs": list(_packs(list(rows.values())))}


def _findings(report: Report) -> Iterator[tuple[str, str, list[str]]]:
    for name, agent in report.agents.items():
        for utility in filter(None, [agent.utility, agent.abstention]):
            yield from ((name, kind, tasks) for kind, tasks in utility.changed.items())
        if agent.funnel:
            yield from ((name, PLACES[place], tasks) for place, tasks in agent.funnel.tasks.items())


def _packs(rows: list[_Row]) -> Iterator[str]:
    for first in range(0, len(rows), _ROWS_IN_A_PACK):
        details = b",".join(row.details() for row in rows[first : first + _ROWS_IN_A_PACK])
        yield b64encode(zlib.compress(b"[%s]" % details)).decode()
