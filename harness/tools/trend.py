"""A series of runs, one row each, so that a team can see where it is heading."""

from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from urllib.parse import quote

from harness.core.errors import InputError
from harness.reports.document import Datum, Plot, table
from harness.reports.figures import PASS_RATE, RECALL, AgentFigures, Interval, Serialized
from harness.reports.formats import write_plot
from harness.reports.markdown import document_markdown
from harness.reports.summary import load_report
from harness.reports.wording import NOTHING, signed, span
from harness.runs.folder import RunFolder
from harness.runs.manifest import Manifest

_GAIN, _PASSED, _RECALLED = "gain from memory", "pass rate", "evidence recall"


@dataclass(frozen=True)
class Point:
    """In points, or out of 100."""

    measure: str
    value: float
    ci95: Interval

    def __str__(self) -> str:
        if self.measure == _GAIN:
            return f"{signed(self.value)} ({span(self.ci95)})"
        return f"{self.value:.1f} ({self.ci95[0]:.1f} to {self.ci95[1]:.1f})"


@dataclass(frozen=True)
class Row:
    run: str
    label: str | None
    date: datetime | None
    commit: str
    agents: dict[str, Point]
    notes: list[str]  # why the row is not simply comparable with the one before


@dataclass(frozen=True)
class Trend(Serialized):
    measure: str
    runs: list[Row]

    def markdown(self, plot: Path | None = None) -> str:
        agents = dict.fromkeys(name for row in self.runs for name in row.agents)
        rows = (
            {
                "Run": f"{number}. {row.label or row.run}",
                "Date": f"{row.date:%Y-%m-%d %H:%M}" if row.date else NOTHING,
                "Commit": row.commit or NOTHING,
                # The space keeps an agent that is called Note out of that column.
                **{f"{name} ": str(row.agents.get(name, "none")) for name in agents},
                "Note": "; ".join(row.notes) or NOTHING,
            }
            for number, row in enumerate(self.runs, 1)
        )
        what = f"Each agent's {self.measure}, in points, with its 95% interval. Dates are in UTC."
        text = document_markdown("Trend", [what, table(rows, labels=3)])
        return text + (f"\n\n![Trend]({quote(plot.as_posix())})\n" if plot else "\n")

    def draw(self, path: Path) -> Path:
        points = [
            Datum(row.label or row.run, point.value, str(point), name, point.ci95, number)
            for number, row in enumerate(self.runs, 1)
            for name, point in row.agents.items()
        ]
        points.sort(key=lambda point: point.series)
        plot = Plot(
            "trend", "curve", f"{self.measure.capitalize()}, run by run", points, along="Run"
        )
        if path.suffix.lower() != ".svg":
            raise InputError(f"--plot {path}: the plot is SVG, so end its name with .svg")
        write_plot(path, plot)
        return path


def trend(*runs: Path | str) -> Trend:
    """The runs in the order given, by the best measure that all of them have."""
    manifests = [RunFolder(run).manifest() for run in runs]
    reports = [load_report(run) for run in runs]
    for measure in (_GAIN, _PASSED, _RECALLED):
        points = [
            {name: point for name, it in report.studied.items() if (point := _point(it, measure))}
            for report in reports
        ]
        if points and all(points):
            break
    else:
        raise InputError("these runs share no figure: each needs grades, or each evidence recall")
    rows, before = [], manifests[0]
    for run, manifest, report, agents in zip(runs, manifests, reports, points, strict=True):
        stamp, notes = manifest.stamp, [f"another {name}" for name in _changed(before, manifest)]
        judges = {it.corrected.judge for it in report.studied.values() if it.corrected}
        notes += [f"corrected by {judge}" for judge in sorted(judges) if measure == _GAIN]
        notes += [f"warning: {kind}" for kind in dict.fromkeys(n.kind for n in report.warnings)]
        rows.append(Row(str(run), stamp.label, stamp.date, stamp.short_commit, agents, notes))
        before = manifest
    return Trend(measure, rows)


def _point(agent: AgentFigures, measure: str) -> Point | None:
    if not agent.worked:
        return None
    if measure == _GAIN:
        gain = agent.corrected or agent.passes  # as in the report's verdict
        return Point(measure, gain.delta_pp, gain.ci95_pp) if gain else None
    if mean := agent.main.means.get(PASS_RATE if measure == _PASSED else RECALL):
        return Point(measure, 100 * mean.value, (100 * mean.ci95[0], 100 * mean.ci95[1]))
    return None


def _changed(before: Manifest, after: Manifest) -> list[str]:
    then, now = _held_equal(before), _held_equal(after)
    # A run that asked the service nothing does not know which model would have answered.
    served = {before.model_served, after.model_served} - {None}
    return [
        name for name in now if now[name] != then[name] or (name == "model" and len(served) > 1)
    ]


def _held_equal(manifest: Manifest) -> dict[str, object]:
    """A figure means something else once one of these changes."""
    settings = manifest.settings
    return {
        "suite": settings.data_hash,
        "sample": settings.limit and (settings.limit, settings.seed),
        "model": settings.model_identity,
        "writer model": settings.writer_identity,
        "prompt": settings.prompt_hash,
        "judge": (settings.judge, settings.judge_identity),
        "feedback": settings.feedback,
        "way of measuring": manifest.rules,
    }
