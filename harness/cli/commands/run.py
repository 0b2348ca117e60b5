from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option


def command(
    context: typer.Context,
    suite: Annotated[
        str, Argument(help="core, cogmem, evolving, a path, or FORMAT:PATH.")
    ] = "core",
    agents: Annotated[
        list[str] | None,
        Option(
            "--agent",
            help="A name, file.py:Class or cmd:COMMAND. [default: flat, summarizing, no-memory]",
        ),
    ] = None,
    arms: Annotated[
        list[str] | None,
        Option("--arm", help="A name, or NAME?VARIABLE=value. [default: memory-on, memory-off]"),
    ] = None,
    model: Annotated[
        str | None, Option(help="hf:NAME or provider:name. [default: hf:google/flan-t5-base]")
    ] = None,
    judge: Annotated[
        str | None, Option(help="local, match, a model or FILE.py:FUNCTION. [default: the suite's]")
    ] = None,
    store: Annotated[str | None, Option(help="chroma, exact, a Chroma URL or your own.")] = None,
    embedder: Annotated[str | None, Option(help="A sentence-transformers model.")] = None,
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
        bool, Option("--retrieval-only", help="Measure recall, with no reader or judge.")
    ] = False,
    shadow: Annotated[str | None, Option(help="A second agent to query beside each one.")] = None,
    no_cache: Annotated[bool, Option("--no-cache", help="Reuse nothing from other runs.")] = False,
    out: Annotated[Path | None, Option(help="The run folder. [default: runs/SUITE]")] = None,
    timeout: Annotated[
        float | None, Option(help="Seconds for one call of an adapter. [default: 300]")
    ] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Print the cost, and run nothing.")] = False,
    max_tokens: Annotated[int | None, Option(help="Stop before spending more than this.")] = None,
    until_decided: Annotated[
        bool, Option("--until-decided", help="Stop once the sign of each delta is settled.")
    ] = False,
    prices: Annotated[
        tuple[float, float] | None,
        Option(metavar="IN OUT", help="Prices of a million input and output tokens."),
    ] = None,
    pass_env: Annotated[
        list[str] | None, Option(help="An environment variable that cmd: agents may read.")
    ] = None,
    memory_at: Annotated[
        str | None, Option(help="Where a cmd: agent looks for memory, such as AGENTS.md.")
    ] = None,
    memory_limit: Annotated[
        int | None,
        Option(metavar="BYTES", help="Keep only the newest memories that fit that file."),
    ] = None,
    ray: Annotated[str | None, Option(metavar="ADDRESS", help="Run on a Ray cluster.")] = None,
) -> None:
    """Run a suite with memory on and off, and report the difference. Run it again to resume."""
    from harness.cli.ending import end_with
    from harness.console import emit
    from harness.engine.estimate import estimate_run
    from harness.engine.preflight import prepared
    from harness.engine.runner import execute
    from harness.options import Options

    # What was not typed keeps the default that `Options` gives it.
    typed = {name: value for name, value in context.params.items() if value not in (None, (), [])}
    del typed["no_cache"], typed["dry_run"]
    with prepared(Options(**typed, cache=not no_cache)) as sweep:
        if dry_run:
            emit(f"This would run {estimate_run(sweep)}.")
            return
        report = execute(sweep)
    end_with(report, out or Path("runs", sweep[0].out.name))
