"""The report as files in its run folder."""

from pathlib import Path

from harness.errors import RunStopped
from harness.reports.document import Plot
from harness.reports.drawing import svg
from harness.reports.markdown import PLOTS
from harness.reports.outline import outline
from harness.reports.page import page
from harness.reports.summary import Report, load_report
from harness.runs.folder import write_atomically


def write_report(run_path: Path | str) -> Report:
    """Write report.md, report.json and the plots that the Markdown links."""
    folder, report = Path(run_path), load_report(run_path)
    _write_plots(report, folder / PLOTS)
    write_atomically(folder / "report.json", [report.json().encode()])
    write_atomically(folder / "report.md", [report.markdown().encode()])
    return report


def write_page(run_path: Path | str) -> Path:
    path = Path(run_path, "report.html")
    write_atomically(path, [page(load_report(run_path), [run_path]).encode()])
    return path


def _write_plots(report: Report, folder: Path) -> None:
    try:
        folder.mkdir(exist_ok=True)
    except OSError as error:
        raise RunStopped(f"cannot make {folder}: {error.strerror}") from error
    for section in outline(report):
        for block in section.blocks:
            if isinstance(block, Plot):
                write_atomically(folder / f"{block.name}.svg", [svg(block).encode()])
