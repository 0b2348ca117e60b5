"""The report as files in its run folder."""

from pathlib import Path

from harness.reports.summary import Report, load_report
from harness.runs.folder import write_atomically


def write_report(run_path: Path | str) -> Report:
    folder, report = Path(run_path), load_report(run_path)
    write_atomically(folder / "report.json", [report.json().encode()])
    write_atomically(folder / "report.md", [report.markdown().encode()])
    return report
