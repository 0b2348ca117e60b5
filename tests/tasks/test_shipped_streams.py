"""The streams in streams/, and the generated suite `learning`."""

import subprocess
import sys
import threading
import tomllib
from pathlib import Path

import pytest
from acting_rig import ROOT

from harness.core.stream import AFTER_CHANGE, AGAIN, CHANGE, ENCOUNTER, FIRST, taught
from harness.core.text import mentions
from harness.engine.verifier import verify
from harness.engine.workdir import lay_out, private_folder
from harness.tasks import load_suite

FOLDERS = list(load_suite(ROOT / "streams").scenarios())
GENERATED = [stream for seed in range(3) for stream in load_suite("learning", seed).scenarios()]
SOLUTIONS = tomllib.loads(
    Path(__file__).with_name("solutions").joinpath("streams.toml").read_text()
)


def passes(task, solution):
    with private_folder() as folder:
        lay_out(task.folder, folder / "work")
        subprocess.run(["sh", "-ec", solution], cwd=folder / "work", check=True)
        return verify(task.folder, folder / "work", None, threading.Event())[0]


@pytest.mark.parametrize("stream", FOLDERS, ids=lambda stream: stream.id)
def test_only_the_right_work_passes(stream, monkeypatch):
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=":")
    for task in stream.tasks:
        assert passes(task, SOLUTIONS[stream.id][task.id]) and not passes(task, "true"), task.id


def test_each_stream_can_show_help_and_harm():
    for stream in [*FOLDERS, *GENERATED]:
        tasks = taught(stream).tasks
        assert {task.tags[ENCOUNTER] for task in tasks} >= {FIRST, AGAIN, CHANGE, AFTER_CHANGE}
        assert {task.category for task in tasks} >= {"unrelated", "lesson does not apply"}
        assert len({task.prompt for task in tasks}) == len(tasks)


def test_a_lesson_is_in_earlier_feedback_just_when_it_is_evidence():
    for stream in map(taught, [*FOLDERS, *GENERATED]):
        for place, task in enumerate(stream.tasks):
            earlier = " ".join(each.feedback for each in stream.tasks[:place])
            for marker in task.gold.markers:
                assert mentions(earlier, marker) == bool(task.gold.evidence)
