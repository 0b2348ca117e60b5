import csv
import io
import json
import re
import shutil
import subprocess
from html import unescape
from xml.etree import ElementTree

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from made_runs import OFF, ON, episode, pair, pairs, write_run
from markdown_it import MarkdownIt

from harness.core.episode import Hit, Recall, Retrieval, ToolCall, Usage
from harness.core.errors import InputError
from harness.core.options import DEFAULT_AGENTS, DEFAULT_EMBEDDER, DEFAULT_MODEL
from harness.core.scenario import Gold, Task
from harness.reports import wording
from harness.reports.formats import render, write_report
from harness.reports.show import show
from harness.reports.tally import WEIGHTS
from harness.reports.wording import span

NASTY = "=1+1 <b>x</b> | *a* [l](u) `c` \\input{f} $5 & 10% _u_ \x1b[31m"
GITHUB = MarkdownIt("commonmark").enable(["table", "strikethrough"])


@pytest.fixture
def nasty_run(tmp_path):
    shared = {"agent": NASTY, "category": NASTY, "reason": NASTY, "answer_usage": Usage(1, 9, 9)}
    episodes = pair(NASTY, True, False, **shared) + pairs(
        [(False, True), (None, True)], agent=NASTY
    )
    return write_run(tmp_path / "run", episodes)


@given(st.text("\\`*_[]()<>|~#&!-+=:.@$; \n1a/w", min_size=1).filter(str.strip))
@example("1. item")
@example("---")
@example("&amp; &#35; @me k=1&b=2 <http://a.b> snake_case __bold__")
def test_escaped_text_renders_as_itself(text):
    escaped, plain = wording.markdown(text), " ".join(text.split())
    for source, tag in ((escaped, "p"), (f"| h |\n| - |\n| {escaped} |", "td")):
        (inner,) = re.findall(f"<{tag}>([^<]*)</{tag}>", GITHUB.render(source))
        assert unescape(inner).replace("\u2060", "") == plain


def test_markdown_holds_no_markup_from_users(nasty_run):
    text = render([nasty_run], "md")
    tags = set(re.findall(r"<(\w+)", GITHUB.render(text)))
    assert tags.isdisjoint({"b", "a", "em"})
    assert "\x1b" not in text


def test_the_plots_that_markdown_links_are_well_formed(nasty_run):
    links = re.findall(r"^!\[.*\]\((.*)\)$", write_report(nasty_run).markdown(), re.MULTILINE)
    assert links == ["plots/forest.svg", "plots/funnel.svg", "plots/cost.svg"]
    for link in links:
        assert "=1+1 <b>x</b>" in "".join(ElementTree.parse(nasty_run / link).getroot().itertext())


def test_csv_has_denominators_and_intervals_and_no_formula(nasty_run):
    rows = list(csv.DictReader(io.StringIO(render([nasty_run], "csv"))))
    assert not any(cell.startswith("=") for row in rows for cell in row.values())
    delta = rows[0]
    assert delta["agent"].startswith("'=1+1")
    assert (delta["arm"], delta["minus"], delta["n"], delta["value"]) == (ON, OFF, "2", "0")
    assert float(delta["ci95_low"]) < 0 < float(delta["ci95_high"])


def test_latex_rows_keep_their_columns_and_run_no_command(nasty_run):
    text = render([nasty_run], "latex").replace(r"\hspace{0pt}", "")
    assert r"\input" not in text and r"\textbackslash{}input\{f\} \$5 \& 10\%" in text
    tables = re.findall(r"\\begin\{longtable\}\{(\w+)\}.*?\\toprule(.*?)\\bottomrule", text, re.S)
    assert len(tables) > 3
    for columns, body in tables:
        rows = [line for line in body.splitlines() if line.endswith(r"\\")]
        assert {len(re.split(r"(?<!\\)&", row)) for row in rows} == {len(columns)}


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="there is no pdflatex on PATH")
def test_latex_compiles_and_fits_the_page(tmp_path):
    names = [NASTY, "记忆 é «a» --b", "cmd:python " + "long/" * 20]
    episodes = [each for name in names for each in pairs([(True, False)] * 3, agent=name)]
    tables = render([write_run(tmp_path / "run", episodes)], "latex")
    start = r"\documentclass{article}\usepackage{booktabs,longtable}\begin{document}"
    (tmp_path / "paper.tex").write_text(f"{start}\n{tables}\\end{{document}}", "utf-8")
    command = ["pdflatex", "-interaction=nonstopmode", "-draftmode", "paper.tex"]
    log = subprocess.run(command, cwd=tmp_path, capture_output=True, check=True).stdout
    overruns = map(float, re.findall(rb"Overfull .hbox .([\d.]+)pt", log))
    assert max(overruns, default=0) < 100  # the margin is wider


def test_the_leaderboard_entry(tmp_path, nasty_run):
    episodes = [
        each
        for axis in WEIGHTS
        for each in pair(axis, axis != "recall", False, tags={"axis": axis}, seconds=2)
    ]
    run = write_run(tmp_path / "cogmem", episodes)
    entry = json.loads(render([run], "leaderboard"))
    assert (entry["cogmem_score"], entry["runtime_seconds"]) == (75, 10)
    assert "model replies came from the cache" in entry["notes"]
    assert entry["axis_scores"] == dict.fromkeys(WEIGHTS, 1) | {"recall": 0}
    assert "| flat | memory-on | 100.0 | 0.0 | 100.0 | 100.0 | 100.0 | 75.0 | +75.0 |" in render(
        [run], "md"
    )
    rows = csv.DictReader(io.StringIO(render([run], "csv")))
    score = next(row for row in rows if row["measure"] == "cogmem")
    assert 0 < float(score["ci95_low"]) < 75 < float(score["ci95_high"]) <= 100
    with pytest.raises(InputError, match="five CogMem axes"):
        render([nasty_run], "leaderboard")


def test_the_fama_grid_subtracts_memory_off(tmp_path):
    episodes = []
    for period, fama in {"monthly": 0.4, "weekly": 0.7}.items():
        shared = {"category": "remembering", "tags": {"period": period}}
        metrics = {"fama": fama, "mpa": 0.8, "faa": 0.5, "fama_floor": 0.1}
        stale = {"retrieval": Retrieval(stale_recalled=True), "stale_used": False}
        episodes += [episode(period, ON, True, metrics=metrics, **stale, **shared)]
        episodes += [episode(period, OFF, False, metrics=metrics | {"fama": 0.1}, **shared)]
    text = render([write_run(tmp_path / "run", episodes)], "md")
    assert "| Agent | Task | Weekly | Monthly |" in text
    assert "| flat | remembering | 70.0 (+60.0) | 40.0 (+30.0) |" in text
    assert "weekly | 1 | 70.0 (+60.0) | 80.0 (0.0) | 50.0 (0.0) | 10.0 | 100.0 | 0.0 |" in text


def test_clonemem_by_type_and_dimension(tmp_path):
    shared = {"category": "causal", "tags": {"dimension": "emotion"}}
    found = Retrieval(metrics={"recall_all_any@10": 1, "recall_all_any@5": 0.5})
    episodes = [episode("a", ON, True, metrics={"choice_accuracy": 1}, retrieval=found, **shared)]
    episodes += [episode("a", OFF, False, metrics={"choice_accuracy": 0}, **shared)]
    text = render([write_run(tmp_path / "run", episodes)], "md")
    for group in ("causal", "emotion"):
        assert f"| flat | {group} | 1 | 100.0 (+100.0) |" in text
        assert f"| flat | {group} | 1 | 50.0 | 100.0 |" in text


def test_the_report_names_the_command_that_makes_it_again(tmp_path):
    run = write_run(
        tmp_path / "run", pair("a", True, False, agent="flat?k=3"), settings={"seed": 7}
    )
    assert json.loads(render([run], "json"))["commands"] == [
        "harness run ops.jsonl --agent 'flat?k=3' --model hf:reader --judge match --seed 7"
    ]


def test_the_command_leaves_out_defaults_but_not_what_the_suite_decides(tmp_path):
    episodes = [each for name in DEFAULT_AGENTS for each in pair("a", True, False, agent=name)]
    settings = {"model": DEFAULT_MODEL, "store": "chroma", "embedder": DEFAULT_EMBEDDER}
    run = write_run(tmp_path / "run", episodes, settings=settings, entry={"k": 10, "budget": 2000})
    assert "\nharness run ops.jsonl --k 10 --judge match\n" in render([run], "md")


def test_a_tiny_bound_keeps_its_sign_and_size():
    assert (span((-0.003, 0.003)), span((0.04, 5))) == ("-0.003 to +0.003", "+0.04 to +5.0")


def test_show_puts_arms_side_by_side_and_keeps_text_as_text(tmp_path, capsys):
    spec = Task(id="port", prompt="[bold]Which?", gold=Gold(answer="8443", evidence=("m1",)))
    hit = Hit(text="Now 8443. Unseen", sources=["m1"], cut_chars=6)
    events = [Recall(kind="recall", hits=[hit]), ToolCall(kind="tool", name="ls", args="-la")]
    episodes = [
        episode("ops/port", OFF, False, spec=spec, answer="[/red]\x1b[2J :smile:"),
        episode("ops/port", ON, True, spec=spec, answer="8443", events=events, prompt="Notes"),
    ]
    run = write_run(tmp_path / "run", episodes)
    show(run, "ops/port")
    printed = capsys.readouterr().out
    assert re.search("memory-on: passed.*memory-off: failed", printed)
    for text in ("[bold]Which?", r"[/red]\x1b[2J :smile:", "m1 · evidence", "(cut: Unseen)", "-la"):
        assert text in printed
    with pytest.raises(InputError, match="ops/port"):
        show(run, "port")


def test_the_commands(cli, nasty_run):
    assert json.loads(cli("report", nasty_run, "--format", "json").stdout)["format"] == 1
    missing = cli("report", "nowhere")
    assert (missing.returncode, "not a run folder" in missing.stderr) == (2, True)
    assert cli("view", nasty_run, BROWSER="true").stdout.strip() == str(nasty_run / "report.html")
    assert (nasty_run / "report.html").read_text() == render([nasty_run], "html")


@pytest.mark.parametrize(
    ("judge", "graded_by", "named"),
    [("local", "verify.sh", False), ("local", "local", True), ("match", "verify.sh", True)],
)
def test_the_command_names_no_judge_that_was_neither_chosen_nor_asked(
    tmp_path, judge, graded_by, named
):
    episodes = pair("a", True, False)
    for each in episodes:
        each.grade.judge = graded_by
    run = write_run(tmp_path / "run", episodes, settings={"judge": judge})
    [command] = json.loads(render([run], "json"))["commands"]
    assert (f"--judge {judge}" in command) == named
