"""What a report leads with, in every format and on the terminal's last screen."""

import io
import os
import pty
import re
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest
from made_runs import OFF, ON, episode, pair, pairs
from rich.console import Console
from scripted import save

from harness.core.episode import Markers, Retrieval
from harness.reports.terminal import print_screen

HELPED, HURT, BOTH, NEITHER = (True, False), (False, True), (True, True), (False, False)


def helped(agent, most, tasks=100, **fields):
    missed = Retrieval(fired=True, evidence_kept=True, evidence_recalled=False)
    return [
        each
        for n in range(tasks)
        for each in (
            episode(f"h{n % 20}/{n}", ON, n < most, agent=agent, retrieval=missed, **fields),
            episode(f"h{n % 20}/{n}", OFF, False, agent=agent),
        )
    ]


@pytest.mark.parametrize(
    ("episodes", "finding", "reason"),
    [
        (helped("a", 80), "Memory helped a.", "unlikely to be chance"),
        (pairs([HURT] * 30), "Memory hurt flat.", "-100.0 points"),
        (pairs([HELPED] * 4 + [HURT] * 2 + [BOTH] * 30), "It is not clear", "more histories"),
        (pairs([BOTH, NEITHER] * 20), "It is not clear", "No task told them apart"),
        (pairs([HELPED] * 20 + [(None, True)] * 30), "It is not clear", "reversed by the errors"),
        (
            [it for n in range(80) for it in pair(f"h{n // 40}/{n}", n < 50, False)],
            "It is not clear",
            "For these histories alone it is clear",
        ),
        (helped("a", 80, markers=Markers(leaked=1)), "No verdict on a.", "leaked"),
        (helped("a", 50) + helped("b", 90), "b is best. Memory helped both", "90.0% of tasks"),
        (helped("a", 80) + helped("b", 83), "Too close to call: b and a", "more histories"),
        (helped("a", 80) + helped("b", 0, status="crashed"), "Only a can be ranked", "not work"),
    ],
)
def test_the_finding_and_its_reason(report_of, episodes, finding, reason):
    said = report_of(episodes).conclusion
    assert said.finding.startswith(finding)
    assert reason in " ".join(said.reasons)


def test_without_a_pair_each_arm_is_named(report_of):
    [reason] = report_of(
        [episode("a", OFF, False), episode("a", "oracle", True)]
    ).conclusion.reasons
    assert "In memory-off it passed 0.0%" in reason and "In oracle it passed 100.0%" in reason


def test_abstaining_alone_is_not_called_passing_every_task(report_of):
    abstained = [episode("a", arm, True, unanswerable=True) for arm in (ON, OFF)]
    assert "passed every task" not in report_of(abstained).markdown()


def test_one_history_cannot_tell_how_many_more_are_needed(report_of):
    said = report_of(pairs([HELPED] * 4 + [HURT] * 2 + [BOTH] * 30, cluster="one")).conclusion
    assert said.more_histories is None and f"{said.more_tasks} more tasks" in said.reasons[-1]


def test_an_abbreviation_is_spelled_out_in_each_section_that_uses_it(report_of):
    metrics = {"fama": 0.5, "mpa": 1, "faa": 0, "f1": 1}
    text = report_of(pairs([HELPED] * 3, metrics=metrics, tags={"period": "weekly"})).markdown()
    sections = [each for each in text.lower().split("\n## ") if "fama" in each]
    assert len(sections) > 2
    assert all("forgetting-aware memory accuracy" in each for each in sections)


def screen_of(report):
    out = io.StringIO()
    print_screen(report, Path("runs/ops"), Console(file=out, width=80, height=24))
    return out.getvalue().splitlines()


@pytest.mark.parametrize("agents", [1, 3, 10, 40])
def test_the_last_screen_holds_the_verdict_and_loses_no_warning(report_of, agents):
    names = [f"cmd:python {'very/' * 9}{n}/{'long/' * 9}[red].py" for n in range(agents)]
    episodes = [each for n, name in enumerate(names) for each in helped(name, 19 - n % 19, 20)]
    for n, name in enumerate(names):
        episodes += [episode("x/1", ON, False, agent=name, status="crashed", reason=f"fault{n}!")]
    episodes += [episode("x/1", OFF, None, agent=names[0])]
    lines = screen_of(report_of(episodes))
    last = " ".join(lines[-22:])
    assert max(map(len, lines)) <= 80
    assert ("Too close to call" if agents > 1 else "Memory helped") in last
    for words in ("Largest loss", "Try next", "Errors", "Crashes", "harness view"):
        assert words in last
    assert all(f"fault{n}!" in " ".join(lines) for n in range(agents))
    rows = [line[9:38] for line in lines if line.startswith("tied")]
    assert len(set(rows)) == len(rows) >= (agents > 1) * min(agents, 8)


SLOW = """
import time

class Slow:
    def __init__(self, env):
        self.kept = []

    def remember(self, memories):
        time.sleep(0.6)
        self.kept += memories

    def recall(self, query):
        return self.kept
"""


def test_a_terminal_sees_one_history_being_written_and_then_one_screen(tmp_path):
    memories = [{"id": f"m{n}", "text": f"Port {n}443.", "session": f"s{n}"} for n in range(4)]
    task = {"id": "port", "prompt": "Which port?", "answer": "1443", "evidence": ["m1"]}
    save(tmp_path / "ops.jsonl", [{"id": "ops", "memories": memories, "tasks": [task]}])
    (tmp_path / "slow.py").write_text(SLOW)
    command = "-m harness run ops.jsonl --agent slow.py --retrieval-only"
    theirs, ours = pty.openpty()
    with subprocess.Popen(
        [sys.executable, *command.split()],
        cwd=tmp_path,
        env=os.environ | {"TERM": "xterm"},
        stdout=ours,
        stderr=ours,
    ):
        os.close(ours)
        shown = b""
        with suppress(OSError), os.fdopen(theirs, "rb", buffering=0) as terminal:
            while piece := terminal.read(1000):
                shown += piece
    progress, _, screen = shown.decode().rpartition("\x1b[K")
    assert re.search(r"Memories written to slow.*?: [123] of 4", progress) and "\n" not in progress
    assert "recalled 100.0% of the evidence" in screen and "## " not in screen
