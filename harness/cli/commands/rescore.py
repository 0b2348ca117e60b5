from pathlib import Path
from typing import Annotated

from typer import Argument, Option


def command(
    run: Annotated[Path, Argument(help="A run folder.")],
    judge: Annotated[
        str, Option(help="A judge as for run or, with --sample, a CSV file for a person's labels.")
    ],
    sample: Annotated[
        int | None,
        Option(metavar="N", help="Grade only N random tasks, and correct the whole delta by them."),
    ] = None,
    out: Annotated[Path | None, Option(help="A new folder, to keep the old grades too.")] = None,
) -> None:
    """Grade a run again, without running any agent."""
    from harness.cli.ending import end_with
    from harness.regrading import rescore

    report = rescore(run, judge, out, sample)
    # With no label yet, all that was written is the file to label.
    if sample is None or any(arm.disagreement for _, _, arm in report.arms):
        end_with(report, out or run)
