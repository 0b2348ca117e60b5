"""The subcommands. Each imports its work when it runs, so that `--help` is quick."""

import gc
import json
import shlex
import sys
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Context, Exit, Option, Typer

from harness.cli.options import (
    AN_AGENT,
    EmbedderOption,
    FormatOption,
    GatewayOption,
    JudgeOption,
    MemoryAtOption,
    ModelOption,
    PassEnvOption,
    RunArgument,
    SeedOption,
    StoreOption,
)
from harness.cli.run import end_with, run
from harness.core.console import emit, say

app = Typer(
    help="Does memory help your agent, by how much, and why?",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"harness {version('counterfactual-memory-harness')}")
        raise Exit


@app.callback()
def _main(
    _: Annotated[
        bool, Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    pass


app.command()(run)


@app.command()
def check(
    context: Context,
    agent: Annotated[str, Argument(help=AN_AGENT)],
    model: ModelOption = None,
    store: StoreOption = None,
    embedder: EmbedderOption = None,
    timeout: Annotated[int, Option(min=1, help="Seconds for one call of the adapter.")] = 60,
    pass_env: PassEnvOption = None,
    memory_at: MemoryAtOption = None,
    gateway: GatewayOption = False,
) -> None:
    """Find out in seconds whether an adapter is sound. Exits 1 if it is not.

    --model is the model that the adapter may call.
    """
    from harness.core.options import Options
    from harness.tools.check import check_agent, describe_findings

    typed = {name: value for name, value in context.params.items() if value and name != "agent"}
    label, findings = check_agent(agent, Options(**typed))
    emit(describe_findings(label, findings))
    raise Exit(1 if any(finding.failed for finding in findings) else 0)


@app.command()
def install(
    systems: Annotated[list[str], Argument(help="Memory systems, such as graphiti or mempalace.")],
) -> None:
    """Build a memory system's pinned environment, in the cache."""
    from harness.agents.remote.environments import install

    for system in systems:
        print(f"{system} {'is' if install(system) else 'was already'} installed.")


@app.command("list")
def list_() -> None:
    """List the suites, agents, arms, stores and judges."""
    from harness.tools.workspace import catalogue

    for title, entries in catalogue().items():
        print(title)
        for name, description in entries.items():
            print(f"  {name:<20} {description[:1].upper()}{description[1:].rstrip('.')}")
        print()


@app.command()
def init(
    folder: Annotated[Path, Argument(metavar="[DIR]", help="Where to make it.")] = Path(),
) -> None:
    """Make a workspace with an example adapter, store and tasks."""
    from harness.tools.workspace import NEXT_COMMANDS, make_workspace

    for name, written in make_workspace(folder).items():
        print(f"Wrote {folder / name}" if written else f"Kept {folder / name}, which exists")
    enter = [] if folder.samefile(".") else [f"cd {shlex.quote(str(folder))}"]
    print("\n  ".join(["\nNext:", *enter, *NEXT_COMMANDS]))


@app.command()
def report(
    runs: Annotated[
        list[Path],
        Argument(metavar="RUN...", help="Run folders that differ only in agents and arms."),
    ],
    format: Annotated[
        Literal["md", "json", "html", "csv", "latex", "leaderboard"], Option(help="What to print.")
    ] = "md",
) -> None:
    """Print the report of a run."""
    gc.disable()  # reading makes no cycles, and looking for them takes a fifth of the time
    from harness.reports.formats import render

    sys.stdout.buffer.write(render(runs, format).encode())


@app.command()
def view(run: RunArgument) -> None:
    """Write the HTML report into the run folder and open it."""
    import webbrowser

    from harness.reports.formats import write_page

    path = write_page(run)
    print(path, flush=True)
    if not webbrowser.open(path.resolve().as_uri()):
        say("No browser was found. The file opens in any browser, without a network.")


@app.command()
def show(
    run: RunArgument,
    task: Annotated[str, Argument(help="A task's full id, such as ops/port.")],
    agent: Annotated[str | None, Option(help="Show only this agent.")] = None,
) -> None:
    """Show one task's arms side by side."""
    from harness.reports.show import show

    show(run, task, agent)


@app.command()
def compare(
    base: Annotated[Path, Argument(help="The run folder from before the change.")],
    new: Annotated[Path, Argument(help="The run folder from after it.")],
    max_drop: Annotated[
        float | None,
        Option(
            metavar="PP",
            help="Fail on a drop of more than this many points, in place of a significant one.",
        ),
    ] = None,
    format: FormatOption = "md",
) -> None:
    """Pair two runs task by task, and exit 1 on a regression."""
    from harness.tools.compare import compare

    result = compare(base, new, max_drop)
    sys.stdout.buffer.write((result.json() if format == "json" else result.markdown()).encode())
    raise Exit(0 if result.passed else 1)


@app.command()
def trend(
    runs: Annotated[list[Path], Argument(metavar="RUN...", help="Run folders, oldest first.")],
    plot: Annotated[
        Path | None, Option(help="The SVG file to draw. [default: plots/trend.svg in the last run]")
    ] = None,
    format: FormatOption = "md",
) -> None:
    """Show how a series of runs went, as a table and a plot."""
    from harness.tools.trend import trend

    result = trend(*runs)
    drawn = result.draw(plot or runs[-1] / "plots" / "trend.svg")
    sys.stdout.buffer.write(
        (result.json() if format == "json" else result.markdown(drawn)).encode()
    )


@app.command()
def explain(
    run: RunArgument,
    task: Annotated[str | None, Argument(help="Leave it out for a ledger of all memories.")] = None,
    agent: Annotated[str | None, Option(help="[default: the latest run's first]")] = None,
    limit: Annotated[int, Option(min=1, help="Tasks in the ledger.")] = 50,
    model: Annotated[str | None, Option(help="The run's reader, if its spec held a key.")] = None,
    judge: Annotated[str | None, Option(help="The run's judge, if its spec held a key.")] = None,
    format: FormatOption = "md",
) -> None:
    """Name the memories that caused an outcome."""
    from harness.tools.explain import explain

    result = explain(run, task, agent, limit, model, judge)
    emit(result.markdown() if format == "md" else result.model_dump_json(indent=2))


@app.command()
def rescore(
    run: RunArgument,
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
    from harness.tools.rescore import awaits_labels, rescore

    report = rescore(run, judge, out, sample)
    if not awaits_labels(report, judge):
        end_with(report, out or run)


@app.command("import")
def import_(
    suite: Annotated[str, Argument(help="The suite that was answered.")],
    answers: Annotated[
        Path,
        Argument(help='Lines of {"task": ..., "answer": ...}, or a LongMemEval or LoCoMo output.'),
    ],
    out: Annotated[Path, Option(help="The run folder to write.")],
    judge: JudgeOption = None,
    seed: SeedOption = 0,
    agent: Annotated[
        str | None, Option(help="Of answers that name none. [default: imported]")
    ] = None,
    arm: Annotated[str, Option(help="Of answers that name none.")] = "memory-on",
) -> None:
    """Grade answers that were produced elsewhere."""
    from harness.tools.importing import import_answers

    end_with(import_answers(suite, answers, out, judge, seed, agent, arm), out)


@app.command()
def export(
    run: RunArgument,
    format: Annotated[Literal["longmemeval", "locomo"], Option(help="Whose scorer will read it.")],
    agent: Annotated[str | None, Option(help="Needed if the run has several.")] = None,
    arm: Annotated[str | None, Option(help="[default: memory-on]")] = None,
    repeat: Annotated[int, Option(min=0, help="Which repeat, from 0.")] = 0,
) -> None:
    """Print a run's answers as a benchmark's own scorer reads them."""
    from harness.tools.exporting import export_answers

    print(export_answers(run, format, agent, arm, repeat), end="")


@app.command()
def generate(
    logs: Annotated[
        str,
        Argument(
            metavar="PATH",
            help="An export of ChatGPT, Claude, Claude Code, Codex or Slack, or other chats.",
        ),
    ],
    out: Annotated[Path, Option(help="A new .yaml, .jsonl or .json file.")] = Path("tasks.yaml"),
    count: Annotated[int, Option(help="Tasks in all.")] = 60,
    model: Annotated[
        str | None, Option(help="Writes the questions, and is sent parts of the logs for that.")
    ] = None,
    seed: Annotated[int, Option(help="Decides which facts are asked about.")] = 0,
    size: Annotated[
        int | None,
        Option(help="Characters of the newest messages to keep. [default: grows with --count]"),
    ] = None,
) -> None:
    """Make tasks from your own logs, with no key or with a model."""
    from harness.tools.generate import generate

    print(generate(logs, out, count, model, seed, size))


@app.command()
def audit(
    suite: Annotated[str, Argument(help="A name, a path or FORMAT:PATH.")],
    judge: JudgeOption = None,
    k: Annotated[int | None, Option(min=1, help="[default: the suite's]")] = None,
    seed: SeedOption = 0,
    format: FormatOption = "md",
) -> None:
    """What a suite gives away for free, and the smallest delta that it can detect."""
    from harness.tools.audit import audit

    result = audit(suite, judge, k, seed)
    emit(result.markdown() if format == "md" else result.model_dump_json(indent=2))
    raise Exit(1 if result.errors else 0)


@app.command()
def calibrate(
    suite: Annotated[str, Argument(help="The suite that the answers are for.")],
    judge: Annotated[
        list[str] | None, Option(help="Repeat to compare judges. [default: the suite's]")
    ] = None,
    right: Annotated[Path | None, Option(help="Right answers, as for `harness import`.")] = None,
    wrong: Annotated[Path | None, Option(help="Specific answers that are wrong.")] = None,
    vague: Annotated[Path | None, Option(help="Answers on topic that say too little.")] = None,
    limit: Annotated[int | None, Option(min=1, help="At most this many of each kind.")] = None,
    seed: int = 0,
    cache: Annotated[bool, Option(help="Turn off to measure the true speed.")] = True,
    format: FormatOption = "md",
) -> None:
    """How often a judge accepts wrong answers and rejects right ones."""
    from harness.tools.calibrate import calibrate

    files = {"right": right, "wrong": wrong, "vague": vague}
    result = calibrate(suite, judge, files, limit, seed, cache)
    emit(result.markdown() if format == "md" else result.model_dump_json(indent=2))
    raise Exit(1 if result.errors else 0)


@app.command()
def schema() -> None:
    """Print the JSON Schema of task files, for an editor or a validator."""
    from harness.tasks.own.schema import json_schema

    print(json.dumps(json_schema(), indent=2))
