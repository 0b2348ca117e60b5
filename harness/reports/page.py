"""The report as one HTML file that needs no network, and its plots as SVG."""

import math
import re
import zlib
from base64 import b64encode
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from html import escape
from pathlib import Path
from typing import Any

from pydantic_core import to_json

from harness.core.episode import Episode
from harness.reports.document import Aside, Plot
from harness.reports.figures import OFF, ON, PLACES, Figures
from harness.reports.findings import MEANINGS, findings
from harness.reports.passages import panel, task_parts
from harness.reports.sections import outline
from harness.reports.wording import natural, order, shortened
from harness.runs.folder import RunFolder

_COLOURS = (
    *("#2f7ed8", "#e08214", "#1b9e77", "#b05cc9", "#d6455d", "#8c8c2b"),
    *("#17a2b8", "#7f8794", "#9c6644", "#f08fc0", "#5b52d6", "#d4b90f"),
)
# Details are compressed in packs, and the page opens only the one that a click needs.
_ROWS_IN_A_PACK = 40


def page(report: Figures, run_paths: Sequence[Path | str]) -> str:
    """Without the run's folders, the page has no task table, and so none of the data's text."""
    data = _task_table(report, _rows(run_paths)) if run_paths else None
    return _template("page.html")(report=report, sections=outline(report), data=data, svg=svg)


def in_a_frame(report: Figures) -> str:
    """For a notebook: neither page's styles reach the other, and no script runs."""
    return (
        f'<iframe sandbox title="{escape(report.title)}" srcdoc="{escape(page(report, []))}" '
        'style="width: 100%; height: 40rem; border: 0"></iframe>'
    )


def svg(plot: Plot, linked: bool = False) -> str:
    series = dict.fromkeys(point.series for point in plot.points)
    colours = {name: _COLOURS[number % len(_COLOURS)] for number, name in enumerate(series)}
    draw = _template(f"{plot.kind}.svg")
    return draw(plot=plot, colours=colours, axis=_Axis.over, linked=linked) + "\n"


@cache
def _template(name: str) -> Callable[..., str]:
    from jinja2 import Environment, PackageLoader, StrictUndefined

    environment = Environment(
        loader=PackageLoader("harness.reports"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"name": shortened, "tick": lambda value: f"{value:,.10g}"}
    environment.filters["pieces"] = re.compile(r" (?=\()|(?<=/) ").split
    environment.tests["aside"] = lambda block: isinstance(block, Aside)
    environment.tests["long"] = re.compile(r"\S{15}").search  # a word that may have to break
    return environment.get_template(name).render


@dataclass(frozen=True)
class _Axis:
    """Round ticks that cover some values and zero, and where a value lies between two positions."""

    ticks: list[float]
    start: float
    end: float

    @classmethod
    def over(
        cls, values: Sequence[float], start: float, end: float, steps: int = 6, whole: bool = False
    ) -> "_Axis":
        low, high = min(0, *values), max(0, *values)
        reach = (high - low) or 1
        power = 10 ** math.floor(math.log10(reach / steps))
        step = next(power * each for each in (1, 2, 5, 10) if reach / (power * each) <= steps)
        step = max(step, whole)
        first, last = math.floor(low / step), math.ceil((low + reach) / step)
        return cls([tick * step for tick in range(first, last + 1)], start, end)

    def at(self, value: float) -> float:
        share = (value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0])
        return round(self.start + share * (self.end - self.start), 1)


@dataclass
class _TaskRow:
    """One agent on one task. Its details are held as JSON, which is far smaller than objects."""

    category: str
    question: str
    task_json: bytes
    answers: set[str] = field(default_factory=set)  # to search, with the right one
    outcomes: dict[str, set[str]] = field(default_factory=dict)  # by arm, over the repeats
    notable: set[str] = field(default_factory=set)
    panels_json: dict[tuple[object, ...], bytes] = field(default_factory=dict)

    def add(self, episode: Episode) -> None:
        shown = panel(episode)
        self.answers.add(episode.answer or "")
        self.outcomes.setdefault(episode.arm, set()).add(shown.outcome)
        self.panels_json[*order(episode.agent, episode.arm), episode.repeat] = to_json(shown)
        self.notable.update(_notable(episode, shown.outcome))

    def findings(self) -> list[str]:
        """Those that no count of the report lists."""
        both = all(self.outcomes.get(arm) == {"passed"} for arm in (ON, OFF))
        return sorted(self.notable) + ["passed either way"] * both

    def details(self) -> bytes:
        panels = b",".join(data for _, data in sorted(self.panels_json.items()))
        return b'{"task":%s,"panels":[%s]}' % (self.task_json, panels)


def _notable(episode: Episode, outcome: str) -> Iterator[str]:
    found, markers = episode.retrieval, episode.markers
    if outcome in ("error", "ungraded"):
        yield outcome
    if outcome == "crashed":
        yield PLACES[outcome]
    if (markers and markers.leaked) or (found and found.foreign):
        yield "leaked"
    if (episode.arm, outcome) == (ON, "retrieved") and found and found.evidence_shown is not None:
        yield "evidence recalled" if found.evidence_shown else "evidence missed"


def _rows(run_paths: Sequence[Path | str]) -> dict[tuple[str, str], _TaskRow]:
    rows: dict[tuple[str, str], _TaskRow] = {}
    for path in run_paths:
        for episode in RunFolder(path).latest_episodes():
            if (key := (episode.task, episode.agent)) not in rows:
                task = episode.spec
                rows[key] = _TaskRow(episode.category, task.prompt, to_json(task_parts(task)))
                rows[key].answers.add(task.gold.answer or "")
            rows[key].add(episode)
    return dict(sorted(rows.items(), key=lambda row: (natural(row[0][0]), order(row[0][1]))))


def _task_table(report: Figures, rows: dict[tuple[str, str], _TaskRow]) -> dict[str, Any]:
    counted = findings(report)
    listed = [
        {
            "task": task,
            "agent": agent,
            "kind": row.category,
            "question": row.question,
            "answers": sorted(row.answers),
            "outcomes": [
                [arm, sorted(row.outcomes[arm])]
                for arm in sorted(row.outcomes, key=lambda arm: order(arm=arm))
            ],
            "findings": list(dict.fromkeys(counted[task, agent] + row.findings())),
            "pack": number // _ROWS_IN_A_PACK,
            "place": number % _ROWS_IN_A_PACK,
        }
        for number, ((task, agent), row) in enumerate(rows.items())
    ]
    ordered, size = list(rows.values()), _ROWS_IN_A_PACK
    packs = [_pack(ordered[first : first + size]) for first in range(0, len(ordered), size)]
    return {"meanings": MEANINGS, "rows": listed, "packs": packs}


def _pack(rows: list[_TaskRow]) -> str:
    return b64encode(zlib.compress(b"[%s]" % b",".join(row.details() for row in rows))).decode()
