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
    from harness.sampling import is_label_file

    report = rescore(run, judge, out, sample)
    second_judges = {arm.disagreement.judge for _, _, arm in report.arms if arm.disagreement}
    # Until a file has its first label, nothing else is written.
    if not is_label_file(judge) or Path(judge).name in second_judges:
        end_with(report, out or run)
