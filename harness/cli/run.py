"""`harness run`, and how every command that makes a report ends."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Context, Exit, Option

from harness.cli.options import (
    AN_AGENT,
    GATEWAY,
    EmbedderOption,
    MemoryAtOption,
    ModelOption,
    PassEnvOption,
    StoreOption,
    WriterModelOption,
)
from harness.core.console import emit

if TYPE_CHECKING:
    from harness.reports.summary import Report


def run(
    context: Context,
    suite: Annotated[
        str, Argument(help="A name from `harness list`, a path, FORMAT:PATH or EXPERIMENT.toml.")
    ] = "core",
    agents: Annotated[
        list[str] | None,
        Option(
            "--agent",
            help=f"{AN_AGENT} [default: flat, summarizing, no-memory]",
        ),
    ] = None,
    arms: Annotated[
        list[str] | None,
        Option("--arm", help="A name, or NAME?VARIABLE=value. [default: memory-on, memory-off]"),
    ] = None,
    model: ModelOption = None,
    judge: Annotated[
        str | None, Option(help="local, match, a model or FILE.py:FUNCTION. [default: the suite's]")
    ] = None,
    store: StoreOption = None,
    embedder: EmbedderOption = None,
    k: Annotated[list[int] | None, Option(help="Items to recall. Repeat it for a sweep.")] = None,
    budget: Annotated[
        list[int] | None, Option(help="Tokens of memory in a prompt. Repeat it for a sweep.")
    ] = None,
    limit: Annotated[int | None, Option(help="Run a seeded sample of this many tasks.")] = None,
    repeats: Annotated[int | None, Option(help="Run every episode this many times.")] = None,
    seed: Annotated[
        list[int] | None,
        Option(help="Decides generated suites, samples and draws. Repeat it for a sweep."),
    ] = None,
    sample: Annotated[int | None, Option(help="Tasks for evidence-removed. [default: 20]")] = None,
    workers: Annotated[int | None, Option(help="Model calls, or acting agents, at once.")] = None,
    retrieval_only: Annotated[
        bool | None, Option(help="Measure recall, with no reader or judge.")
    ] = None,
    shadow: Annotated[str | None, Option(help="A second agent to query beside each one.")] = None,
    cache: Annotated[bool | None, Option(help="Reuse other runs' work. [default: cache]")] = None,
    out: Annotated[Path | None, Option(help="The run folder. [default: runs/SUITE]")] = None,
    timeout: Annotated[
        float | None, Option(help="Seconds for one call of an adapter. [default: 300]")
    ] = None,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Count the calls and tokens, and run nothing.")
    ] = False,
    max_tokens: Annotated[int | None, Option(help="Stop before spending more than this.")] = None,
    until_decided: Annotated[
        bool | None, Option(help="Stop once the sign of each delta is settled.")
    ] = None,
    find_best: Annotated[
        bool | None, Option(help="Drop each agent once it is clearly not the best.")
    ] = None,
    prices: Annotated[
        tuple[float, float] | None,
        Option(metavar="IN OUT", help="Prices of a million input and output tokens."),
    ] = None,
    pass_env: PassEnvOption = None,
    memory_at: MemoryAtOption = None,
    memory_limit: Annotated[
        int | None,
        Option(metavar="BYTES", help="Keep only the newest memories that fit that file."),
    ] = None,
    ray: Annotated[str | None, Option(metavar="ADDRESS", help="Run on a Ray cluster.")] = None,
    prompt: Annotated[
        Path | None, Option(help="A file with your reader's prompt, with {notes} and {question}.")
    ] = None,
    label: Annotated[str | None, Option(help="A name for this run, for `harness trend`.")] = None,
    overwrite: Annotated[
        bool | None, Option(help="Start afresh, and set the folder's old run aside.")
    ] = None,
    writer_model: WriterModelOption = None,
    writer_prices: Annotated[
        tuple[float, float] | None, Option(metavar="IN OUT", help="--prices, of the writer model.")
    ] = None,
    feedback: Annotated[
        Literal["none", "verdict", "full"] | None,
        Option(help="What a stream tells the agent after each task. [default: full]"),
    ] = None,
    gateway: Annotated[bool | None, Option(help=GATEWAY)] = None,
) -> None:
    """Run a suite with memory on and off, and report the difference. Run it again to resume."""
    from harness.engine import runner
    from harness.engine.estimate import estimate_run
    from harness.engine.experiment import options_from

    # What was not typed is left to an experiment file, or else to the defaults of `Options`.
    typed = {
        name: value
        for name, value in context.params.items()
        if value not in (None, (), []) and name != "dry_run"
    }
    here = Path.cwd()
    with options_from(typed) as options:
        if dry_run:
            emit(f"This would run {estimate_run(options)}.")
            return
        report = runner.run(options)
        folder = options.folder(report.suite.name)
    end_with(report, folder.relative_to(here) if folder.is_relative_to(here) else folder)


def end_with(report: "Report", folder: Path) -> None:
    from harness.reports.terminal import print_ending

    print_ending(report, folder)
    raise Exit(0 if report.trusted else 1)
