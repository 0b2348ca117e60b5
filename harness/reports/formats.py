"""A report in the format that was asked for."""

import json
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from harness.core.console import say
from harness.core.errors import InputError, RunStopped
from harness.reports.document import Plot
from harness.reports.estimates import report_csv
from harness.reports.figures import ON
from harness.reports.latex import report_latex
from harness.reports.markdown import PLOTS
from harness.reports.page import page, svg
from harness.reports.reading import Run, read_run
from harness.reports.sections import outline
from harness.reports.summary import Report, load_report, summarize
from harness.reports.tally import WEIGHTS, axis_rates
from harness.runs.folder import write_atomically


def render(run_paths: Sequence[Path], format: str) -> str:
    run = read_run(run_paths)
    report = summarize(run)
    if format == "html":
        return page(report, run_paths)
    if format == "leaderboard":
        return _leaderboard(report, run)
    if format == "csv":
        for text in [*(notice.text for notice in report.warnings), report.caching]:
            say(text)  # a spreadsheet has no place for these
        return report_csv(report)
    return {"md": Report.markdown, "json": Report.json, "latex": report_latex}[format](report)


def write_report(run_path: Path | str) -> Report:
    """Write report.md, report.json and the plots that the Markdown links."""
    folder, report = Path(run_path), load_report(run_path)
    for block in (block for section in outline(report) for block in section.blocks):
        if isinstance(block, Plot):
            write_plot(folder / PLOTS / f"{block.name}.svg", block)
    write_atomically(folder / "report.json", [report.json().encode()])
    write_atomically(folder / "report.md", [report.markdown().encode()])
    return report


def write_plot(path: Path, plot: Plot) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise RunStopped(f"cannot make {path.parent}: {error.strerror}") from error
    write_atomically(path, [svg(plot).encode()])


def write_page(run_path: Path | str) -> Path:
    path = Path(run_path, "report.html")
    write_atomically(path, [page(load_report(run_path), [run_path]).encode()])
    return path


def _leaderboard(report: Report, run: Run) -> str:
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
    arm, episodes = report.agents[agent].arms[ON], run.agents[agent][ON]
    rates = axis_rates(arm.by_tag)
    ingesting = [ingest.seconds for ingest in run.ingests_of(episodes)]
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
        "runtime_seconds": round(math.fsum([*ingesting, *episodes["seconds"]]), 1),
        "notes": " ".join(notes),
    }
