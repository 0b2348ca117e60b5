import os
import subprocess
import sys
import threading
import time

import psutil
import pytest
from acting_rig import alive

from harness import processes
from harness.core.errors import EpisodeError, RunStopped
from harness.processes import dismiss_supervisors, run_command, shell

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="only Linux lets us adopt orphans")

# A child, one that ignores SIGTERM, and a daemon with a new session, parent and environment.
FORKS = """
sleep 60 & echo $! >> pids
(trap '' TERM; sleep 60) & echo $! >> pids
(env -i setsid /bin/sh -c 'echo $$ >> pids; exec /bin/sleep 60' &)
until [ $(wc -l < pids) = 3 ]; do sleep 0.01; done; touch ready
"""


def run(script, folder, timeout=20, stopping=None, **options):
    stopping = stopping or threading.Event()
    variables = {"PATH": os.environ["PATH"]}
    command = [shell(), "-c", script]
    return run_command(command, folder, variables, timeout=timeout, stopping=stopping, **options)


def forked(folder):
    pids = (folder / "pids").read_text().split()
    assert len(pids) == 3
    return pids


def test_streams_and_status_come_back(tmp_path):
    ended = run("cat; echo oops >&2; exit 3", tmp_path, given="héllo" * 100_000)
    assert (ended.status, ended.output, ended.errors) == (3, "héllo" * 100_000, "oops\n")


def test_a_slow_start_of_the_supervisor_is_not_the_commands_time(tmp_path, monkeypatch):
    (slow := tmp_path / "python").write_text(f'#!/bin/sh\nsleep 1.2\nexec {sys.executable} "$@"')
    slow.chmod(0o755)
    monkeypatch.setattr(sys, "executable", str(slow))
    dismiss_supervisors()
    assert run("true", tmp_path, timeout=1).status == 0


@linux_only
@pytest.mark.parametrize(("ending", "timeout", "status"), [("sleep 60", 1, None), ("true", 20, 0)])
def test_nothing_outlives_a_command(tmp_path, ending, timeout, status):
    assert run(FORKS + ending, tmp_path, timeout).status == status
    assert alive(forked(tmp_path)) == []


@linux_only
def test_stopping_the_run_ends_everything(tmp_path):
    stopping = threading.Event()
    with pytest.raises(RunStopped):
        run(
            FORKS + "sleep 60",
            tmp_path,
            stopping=stopping,
            watch=lambda: (tmp_path / "ready").exists() and stopping.set(),
        )
    assert alive(forked(tmp_path)) == []


@linux_only
def test_killing_the_harness_ends_everything(tmp_path):
    code = (
        "import os, sys, threading; from harness.processes import run_command\n"
        "run_command(['/bin/sh', '-c', sys.argv[1]], os.getcwd(), os.environ,"
        " timeout=60, stopping=threading.Event())"
    )
    with subprocess.Popen([sys.executable, "-c", code, FORKS + "sleep 60"], cwd=tmp_path) as parent:
        while not (tmp_path / "ready").exists() and parent.poll() is None:
            time.sleep(0.02)
        family = [child.pid for child in psutil.Process(parent.pid).children(recursive=True)]
        parent.kill()
    assert alive([*forked(tmp_path), *family], patience=10) == []


def test_a_flood_keeps_both_ends_and_says_what_is_missing(tmp_path, monkeypatch):
    monkeypatch.setattr(processes, "KEPT_BYTES", 1000)
    output = run("echo first; yes abcdefg | head -n 100000; echo last", tmp_path).output
    start, note, end = output.replace("]", "[").split("[")
    assert set(start.split()) == {"first", "abcdefg"} and set(end.split()) == {"abcdefg", "last"}
    assert note == "about 798,011 bytes left out"


def test_a_command_that_cannot_start_is_an_error(tmp_path):
    with pytest.raises(EpisodeError, match=r"cannot start .*: No such file"):
        run_command([str(tmp_path / "no")], tmp_path, {}, timeout=5, stopping=threading.Event())


def test_one_helper_serves_many_commands_until_it_is_dismissed(tmp_path):
    helpers = {run("echo $PPID", tmp_path).output for _ in range(3)}
    assert len(helpers) == 1
    dismiss_supervisors()
    assert alive(helpers) == []
