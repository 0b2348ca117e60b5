"""What a team does with runs: checks them in, labels them, and follows them."""

import json
import subprocess
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from made_runs import pair, write_run
from scripted import KeepEverything, episodes, lockers, reader, run, save

import harness
from harness.core.errors import RunStopped
from harness.engine.prompt import read_prompt
from harness.runs.folder import RunFolder
from harness.tools.trend import trend

AGENT = """
class Notes:
    def __init__(self, env): self.kept = []
    def remember(self, memories): self.kept += memories
    def recall(self, query): return self.kept
"""
EXPERIMENT = """
suite = "lockers.jsonl"
agent = ["notes.py"]
Retrieval-Only = true
k = [1, 2]
limit = 3
"""


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (folder := Path("evals")).mkdir()
    save(folder / "lockers.jsonl", lockers())
    (folder / "notes.py").write_text(AGENT)
    (folder / "nightly.toml").write_text(EXPERIMENT)
    return folder


def test_an_experiment_means_the_same_from_any_folder(project, cli, monkeypatch):
    result = cli("run", "evals/nightly.toml")
    assert result.returncode == 0 and "evals/runs/nightly" in result.stderr
    first = harness.load_report(project / "runs/nightly")
    assert (list(first.agents), first.suite.selected) == (["notes.py?k=1", "notes.py?k=2"], 3)
    monkeypatch.chdir(project)
    assert harness.run("nightly.toml") == first


def test_flags_override_the_file_and_keep_their_own_paths(project):
    Path("mine.py").write_text(AGENT)
    report = harness.run(project / "nightly.toml", agents="mine.py", k=5, limit=2, out="here")
    assert (list(report.agents), report.suite.selected) == (["../mine.py"], 2)
    assert Path("here/report.md").exists() and Path("evals").is_dir()
    assert list(harness.run("evals/nightly.toml", "evals/notes.py", k=1).agents) == ["notes.py"]


def test_a_flag_turns_off_what_the_file_turns_on(project, cli):
    (project / "nightly.toml").write_text(f"{EXPERIMENT}overwrite = true\nuntil-decided = true\n")
    for _ in range(2):
        assert not cli(
            "run", "evals/nightly.toml", "--no-until-decided", "--no-overwrite"
        ).returncode
    assert [path.name for path in (project / "runs").iterdir()] == ["nightly"]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("repets = 2", "Did you mean 'repeats'"),
        ('repeats = "often"', "valid integer"),
        ('agents = "flat"', "given twice"),
        ("model = gpt", "not valid TOML"),
    ],
)
def test_a_mistake_in_an_experiment_is_named(project, line, cause):
    (project / "nightly.toml").write_text(f"{EXPERIMENT}{line}\n")
    with pytest.raises(harness.InputError, match=f"nightly.toml, line 7.*{cause}"):
        harness.run(project / "nightly.toml")


def test_an_own_prompt_is_used_and_held_equal(tmp_path):
    prompt, suite = tmp_path / "prompt.txt", lockers(1, 1)
    prompt.write_text('Reply as {"code": 1}.\r\n{notes}\r\nQuestion: {question}\r\n', "utf-8-sig")
    suite[0]["tasks"][0] |= {"time": "2023-06-01", "turns": ["Hello."]}
    report = run(tmp_path / "out", suite, prompt=prompt)
    assert episodes(tmp_path / "out", arm="memory-off")[0].prompt == (
        'Reply as {"code": 1}.\n(none)\nToday is 1 June 2023.\nEarlier message: Hello.\n'
        "Question: What opens locker L0x0?"
    )
    assert report.agents["Lookup"].utility.delta_pp == 100
    assert harness.explain(tmp_path / "out", "site0/q0", model=reader).passed
    with pytest.raises(harness.InputError, match="the reader's prompt"):
        run(tmp_path / "out", suite)
    prompt.write_text("{question}")
    with pytest.raises(harness.InputError, match=r"needs \{notes\} once"):
        run(tmp_path / "other", suite, prompt=prompt)


@given(st.text("{}a0:!. ", max_size=12))
def test_other_braces_in_a_prompt_stay_text(tmp_path_factory, text):
    path = tmp_path_factory.mktemp("prompt") / "prompt.txt"
    path.write_text(f"<{text}> {{notes}} {{question}}")
    filled = read_prompt(path).format(notes="N", question="Q", today="", turns="")
    assert filled == f"<{text}> N Q"


def test_overwrite_sets_the_old_run_aside(tmp_path):
    out = tmp_path / "out"
    reports = [run(out, limit=2)]
    (out / "mine.txt").write_text("kept")
    reports += [run(out, k=k, overwrite=True) for k in (1, 2)]
    assert [harness.load_report(tmp_path / name) for name in ("out.1", "out.2", "out")] == reports
    assert (out / "mine.txt").exists()
    with pytest.raises(harness.InputError):
        run(out, agents="no-such-agent", overwrite=True)
    assert not (tmp_path / "out.3").exists()


def test_a_run_keeps_its_label_date_and_commit(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    git = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
    commit = [*git, "commit", "--quiet", "--allow-empty", "--message=Start"]
    subprocess.run(["git", "init", "--quiet"], check=True)
    subprocess.run(commit, check=True)
    head = subprocess.check_output(["git", "rev-parse", "HEAD"], text=True).strip()
    run("out", limit=1, label="before")
    stamp = RunFolder("out").manifest().stamp
    assert (stamp.label, stamp.commit) == ("before", head) and stamp.date
    subprocess.run(commit, check=True)
    run("out")
    assert RunFolder("out").manifest().stamp == stamp


def test_a_trend_has_a_row_for_each_run_in_order(tmp_path, cli):
    run(tmp_path / "b", agents=KeepEverything, k=1, label="k | 1")
    run(tmp_path / "a", agents=KeepEverything, k=2)
    run(tmp_path / "c", lockers(2), agents=KeepEverything)
    rows = json.loads(cli("trend", "b", "a", "c", "--format", "json").stdout)["runs"]
    assert [row["agents"]["KeepEverything"]["value"] for row in rows] == [25, 50, 100]
    assert [row["notes"] for row in rows] == [[], [], ["another suite"]]
    assert r"k \| 1" in cli("trend", "b", "a").stdout
    assert "<svg" in (tmp_path / "a/plots/trend.svg").read_text()


def test_another_seed_is_another_sample_only_under_a_limit(tmp_path):
    settings = [{}, {"seed": 1}, {"seed": 1, "limit": 4}, {"seed": 2, "limit": 4}]
    folders = [tmp_path / str(number) for number in range(len(settings))]
    for folder, options in zip(folders, settings, strict=True):
        run(folder, **options)
    assert ["another sample" in row.notes for row in trend(*folders).runs] == [0, 0, 1, 1]


@pytest.mark.parametrize(
    ("before", "after", "note"),
    [
        ({"settings": {"judge": "match"}}, {"settings": {"judge": "stance"}}, "another judge"),
        ({"model_served": "small-1"}, {"model_served": "small-2"}, "another model"),
        ({"rules": 0}, {}, "another way of measuring"),
        ({"model_served": "small-1"}, {}, None),
    ],
)
def test_a_trend_notes_what_changes_the_meaning_of_a_figure(tmp_path, before, after, note):
    made = pair("a", True, False)
    folders = write_run(tmp_path / "a", made, **before), write_run(tmp_path / "b", made, **after)
    assert trend(*folders).runs[1].notes == [note] * bool(note)


def test_a_plot_that_cannot_be_written_is_named(tmp_path):
    folder = write_run(tmp_path / "run", pair("a", True, False))
    with pytest.raises(RunStopped, match=r"cannot .*manifest\.json"):
        trend(folder).draw(folder / "manifest.json" / "trend.svg")


def test_a_trend_shows_the_corrected_gain_that_the_verdict_has(tmp_path):
    run(tmp_path, lockers(8), agents=KeepEverything)
    (judge := tmp_path / "strict.py").write_text("def fails(task, answer): return False")
    report = harness.rescore(tmp_path, f"{judge}:fails", sample=8)
    [row] = trend(tmp_path).runs
    agent = report.agents["KeepEverything"]
    assert row.agents["KeepEverything"].value == agent.corrected.delta_pp != agent.passes.delta_pp
    assert row.notes[0].startswith("corrected by")


def test_episodes_come_as_a_tidy_frame(tmp_path):
    run(tmp_path, arms=["memory-on", "memory-off", "stale"], label="first")
    frame = harness.load_episodes(tmp_path)
    assert len(frame) == 36 and set(frame.label) == {"first"}
    rates = frame.groupby("arm").passed.mean()
    assert (rates["memory-on"], rates["memory-off"]) == (1, 0)
    assert frame[frame.arm == "stale"].passed.isna().all()
    assert frame.metric_recall_flat.mean() == 1


def test_the_version_is_printed(cli):
    assert cli("--version").stdout.startswith("harness 0.")
