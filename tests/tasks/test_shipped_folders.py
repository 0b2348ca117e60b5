"""The task folders in tasks/. A solution takes the value that it should use as its argument."""

import subprocess
import sys
import threading
from collections import Counter
from pathlib import Path

import pytest
from acting_rig import ROOT

import harness
from harness.core.text import mentions
from harness.engine.verifier import verify
from harness.engine.workdir import lay_out, private_folder
from harness.tasks import load_suite

SCENARIOS = list(load_suite(ROOT / "tasks").scenarios())
CLASSES = "exact paraphrase cjk symbol distractor conflict stale contradiction generic history"


@pytest.fixture(autouse=True)
def this_python(monkeypatch):
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=":")


def passes(task, *solution):
    with private_folder() as folder:
        lay_out(task.folder, folder / "work")
        if solution:
            subprocess.run(["sh", "-e", *solution], cwd=folder / "work", check=True)
        return verify(task.folder, folder / "work", None, threading.Event())[0]


def test_each_class_has_two_tasks():
    counts = Counter(scenario.tasks[0].category for scenario in SCENARIOS)
    assert all(counts[name] >= 2 for name in [*CLASSES.split(), "update", "pinned"])


@pytest.mark.parametrize("scenario", SCENARIOS, ids=lambda scenario: scenario.id)
def test_only_the_right_work_passes(scenario):
    [task], solution = scenario.tasks, Path(__file__).parent / f"solutions/{scenario.id}.sh"
    assert not passes(task)
    assert passes(task, solution)
    for wrong in (*task.gold.stale, *task.gold.rivals):
        assert not passes(task, solution, wrong)
    given = [path for path in task.folder.path.glob("workdir/**/*") if path.is_file()]
    assert not any(mentions(path.read_text(), m) for path in given for m in task.gold.markers)


def test_the_example_agent_is_helped_by_memory(tmp_path, monkeypatch):
    monkeypatch.chdir(ROOT)
    agent = "cmd:python examples/cli_agent.py"
    result = harness.run("tasks", agents=[agent], out=tmp_path).to_dict()["agents"][agent]
    on, off = result["arms"]["memory-on"], result["arms"]["memory-off"]
    assert "exact-artifact-bucket" in result["utility"]["helpful"]
    assert (on["errors"], off["errors"], off["passed"]) == (0, 0, 0)
    assert on["markers"]["used"] > 0 and on["markers"]["leaked"] == 0


def test_an_endless_loop_in_the_work_is_a_fail():
    [task] = next(it.tasks for it in SCENARIOS if it.id == "generic-leap-year")
    # The loop brings a pending alarm forward, to spare the wait.
    loop = "import signal\nif signal.alarm(0): signal.setitimer(0, 0.01)\nwhile True: pass"
    with private_folder() as folder:
        (folder / "years.py").write_text(loop)
        assert not verify(task.folder, folder, 10, threading.Event())[0]
