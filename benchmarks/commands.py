"""The other commands and agents, on small and large inputs."""

import json
import shutil
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median

import numpy as np
from bench import KEEP, Bench, Row
from playwright.sync_api import sync_playwright

from harness.core.episode import Usage
from harness.core.text import estimate_tokens
from harness.reports.stats import anytime_interval
from harness.runs.folder import RunFolder
from harness.tasks import load_suite


def command_agent(bench: Bench) -> Iterator[Row]:
    for number in range(200):
        (task := bench.folder / "tasks" / f"t{number}" / "memory" / "project").mkdir(parents=True)
        (task / "note.md").write_text(f"The code is c{number}.")
        (task.parents[1] / "task.toml").write_text('prompt = "Say the code."')
        (task.parents[1] / "verify.sh").write_text("true")
    ours = bench.harness("run", "tasks", "--agent", "cmd:cat", "--workers", 1)
    bare = bench.time("sh", "-c", "for n in $(seq 400); do cat /dev/null; sh -c true; done")
    added = f"{(ours.seconds - bare.seconds) / 400 * 1000:.0f} ms added to each"
    yield "400 `cmd:` episodes, one at a time", str(ours), f"the bare commands: {bare}", added


def early_stop(bench: Bench) -> Iterator[Row]:
    """Simulated suites of 1,500 tasks, looked at as `--until-decided` does."""
    chance, looks = np.random.default_rng(0), [20]
    while looks[-1] < 1500:
        looks.append(min(1500, looks[-1] + max(20, looks[-1] // 10)))
    for helpful, harmful in ((300, 300), (375, 75), (525, 225)):
        suite = np.repeat([1, -1, 0], [helpful, harmful, 1500 - helpful - harmful])
        stops, wrong = [], 0
        for order in (chance.permutation(suite) for _ in range(500)):
            bounds = ((seen, *anytime_interval(order[:seen], 1500)) for seen in looks)
            seen, low, high = next((b for b in bounds if b[1] > 0 or b[2] < 0), (1500, 0, 0))
            stops.append(seen)
            wrong += high < 0 or (low > 0 and helpful == harmful)
        yield (
            f"`--until-decided`, {helpful} helpful and {harmful} harmful tasks, 500 simulated runs",
            f"{np.mean(stops):.0f} tasks on average",
            "all 1,500",
            f"a wrong sign in {wrong / 500:.1%}",
        )


def commands(bench: Bench) -> Iterator[Row]:
    timings: dict[str, list[str]] = {}
    with bench.server(delay=0) as url:
        model = f"openai:m?base_url={url}"
        for run, suite in (("small", bench.suite(5, 20, 10)), ("large", bench.suite(500, 20, 10))):
            api = f"from harness import run; run('{suite}', '{KEEP}', (), '{model}', cache=False)"
            timings.setdefault("harness.run()", []).append(
                str(bench.time(sys.executable, "-c", api))
            )
            for name, arguments in _commands(bench, run, suite, model):
                timings.setdefault(name, []).append(str(bench.harness(*arguments)))
    for name, (small, large) in timings.items():
        yield f"`{name}`", f"5,000 tasks: {large}", f"50 tasks: {small}", ""
    for arguments in (["list"], ["init", "workspace"], ["check", KEEP], ["check", "flat"]):
        yield (
            f"`{' '.join(arguments).replace(KEEP, 'FILE')}`",
            str(bench.harness(*arguments)),
            "",
            "",
        )


def _commands(
    bench: Bench, run: str, suite: Path, model: str
) -> Iterator[tuple[str, list[object]]]:
    options = [suite, "--agent", KEEP, "--model", model, "--no-cache", "--out", run]
    yield "run --dry-run", ["run", *options, "--dry-run"]
    yield "run", ["run", *options]
    yield "run, finished already", ["run", *options]
    answers = bench.folder / f"{run}.answers"
    rows = RunFolder(bench.folder / run).latest_episodes()
    answers.write_text(
        "".join(json.dumps(e.model_dump(include={"task", "arm", "answer"})) + "\n" for e in rows)
    )
    yield "report", ["report", run]
    yield "report --format html", ["report", run, "--format", "html"]
    yield "show", ["show", run, "s1/t1"]
    yield "explain", ["explain", run, "s1/t1"]
    yield "compare", ["compare", run, run]
    yield "rescore", ["rescore", run, "--judge", "match"]
    yield "import", ["import", suite, answers, "--out", f"{run}-imported"]
    yield "audit", ["audit", suite]
    yield "calibrate", ["calibrate", suite]


def page(bench: Bench) -> Iterator[Row]:
    with bench.server(delay=0) as url:
        options = ["--agent", KEEP, "--model", f"openai:m?base_url={url}", "--out", "run"]
        bench.harness("run", bench.suite(500, 20, 10), *options)
    html = bench.folder / "report.html"
    html.write_text(bench.harness("report", "run", "--format", "html").output)
    with sync_playwright() as playwright:
        tab = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        started = time.perf_counter()
        tab.goto(html.as_uri())
        tab.locator("#count", has_text="5,000").wait_for(state="attached")
        seconds = time.perf_counter() - started
    yield "Opening the HTML report of 10,000 episodes in Chromium", f"{seconds:.2f} s", "", ""


def judge(bench: Bench) -> Iterator[Row]:
    suite = f"locomo:{bench.data / 'locomo/locomo6.json'}"
    for kind in ("short", "long"):
        answers = bench.data / f"locomo/answers-{kind}.jsonl"
        ours = bench.harness("import", suite, answers, "--judge", "local", "--out", kind)
        count = len(answers.read_text().splitlines())
        yield (
            f"The `local` judge, {count} {kind} answers",
            str(ours),
            "",
            f"{count / ours.seconds:.0f} a second",
        )


def hybrid(bench: Bench) -> Iterator[Row]:
    suite = f"locomo:{bench.data / 'locomo/locomo6.json'}"
    options = ["--agent", "hybrid", "--retrieval-only", "--limit", 120, "--workers", 1]
    ours = bench.harness("run", suite, *options, "--out", "run")
    seconds = median(e.seconds for e in RunFolder(bench.folder / "run").latest_episodes())
    yield (
        "`hybrid`, 120 LoCoMo questions, one at a time",
        str(ours),
        "",
        f"{seconds:.2f} s a query (median)",
    )


def extraction(bench: Bench) -> Iterator[Row]:
    """What writing a history costs with the default model, from which large runs are estimated."""
    suite = f"longmemeval:{bench.data / 'longmemeval/longmemeval_sample.json'}"
    ours = bench.harness("run", suite, "--agent", "extracting", "--retrieval-only", "--out", "run")
    usage = sum(
        (ingest.usage for ingest in RunFolder(bench.folder / "run").latest_ingests()), Usage()
    )
    size = sum(
        estimate_tokens(m.text) for each in load_suite(suite).scenarios() for m in each.memories
    )
    cost = f"{usage.calls} calls, {usage.input + usage.output:,} model tokens"
    yield f"`extracting` on {size:,} tokens of LongMemEval", str(ours), "", cost


def agents(bench: Bench) -> Iterator[Row]:
    """Writing and recalling alone: real embedder and reranker, and a model that answers at once."""
    names = [
        "flat",
        "summarizing",
        "extracting",
        "linked",
        "hybrid",
        "mem0?infer=false",
        "langgraph",
    ]
    with bench.server(delay=0) as url:
        options = ["--retrieval-only", "--no-cache", "--model", f"openai:m?base_url={url}"]
        for number, agent in enumerate(names):
            small, large = (
                bench.harness(
                    "run",
                    bench.suite(1, n, 20),
                    "--agent",
                    agent,
                    *options,
                    "--out",
                    f"{number}-{n}",
                )
                for n in (200, 2000)
            )
            yield f"`{agent}`, 20 queries", f"2,000 memories: {large}", f"200: {small}", ""
