import tempfile
import threading

import pytest
from acting_rig import write_task

from harness.core.errors import EpisodeError
from harness.core.scenario import TaskFolder
from harness.engine.verifier import verify
from harness.engine.workdir import lay_out, private_folder


@pytest.fixture
def verdict(tmp_path):
    def of(script, work=lambda workdir: None, timeout=None):
        path = write_task(tmp_path / "task", {"verify.sh": script, "workdir/given": "text"})
        folder = TaskFolder(path=path, digest="", scripted=True)
        with private_folder() as private:
            lay_out(folder, private / "work")
            assert [path.name for path in (private / "work").iterdir()] == ["given"]
            work(private / "work")
            return verify(folder, private / "work", timeout, threading.Event())

    return of


@pytest.mark.parametrize("through_link", [False, True])
def test_the_folder_is_outside_any_repository(tmp_path, monkeypatch, through_link):
    for name in (".git", "tmp"):
        (tmp_path / "repo" / name).mkdir(parents=True)
    (tmp_path / "link").symlink_to(tmp_path / "repo/tmp")
    chosen = tmp_path / ("link" if through_link else "repo/tmp")
    monkeypatch.setattr(tempfile, "tempdir", str(chosen))
    with private_folder() as folder:
        assert folder == folder.resolve() and not folder.is_relative_to(tmp_path / "repo")


def test_locked_files_are_removed_and_links_are_not_followed(tmp_path):
    (tmp_path / "kept").touch()
    with private_folder() as folder:
        (folder / "a/b").mkdir(parents=True)
        (folder / "a/b/link").symlink_to(tmp_path)
        (folder / "a/b").chmod(0o500)
        (folder / "a").chmod(0)
    assert not folder.exists() and (tmp_path / "kept").exists()


@pytest.mark.parametrize(
    ("script", "passed"),
    [
        ("test -f given\n", True),
        ("\ufeff#!/bin/bash\r\nset -e\r\ntest -f given\r\n", True),
        ('#!/bin/sh\ncd "$(dirname "$0")" && [[ -f given ]]\n', True),
        ("#!/bin/bash -e\nfalse\ntrue\n", False),
        ("grep -q x absent\n", False),
        ("./built-by-the-agent\n", False),
        ("$(cat given)\n", False),
        (". ./given; defined_by_the_agent\n", False),
    ],
)
def test_the_exit_status_decides(verdict, script, passed):
    assert verdict(script)[0] is passed


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("true\nif then\n", "syntax error"),
        ("kill -9 $$\n", "killed by signal 9"),
        ("sleep 60\n", "did not end within"),
        ("! no-such-checker given\n", "needs no-such-checker"),
        ("#!/no/such/interpreter\n", "cannot start"),
        ("#!/usr/bin/env no-such-interpreter\n", "status 127"),
    ],
)
def test_a_broken_verifier_is_an_error(verdict, script, cause):
    with pytest.raises(EpisodeError, match=cause):
        verdict(script, timeout=0.3 if "sleep" in script else None)


def test_what_the_agent_left_as_verify_sh_is_replaced(verdict, tmp_path):
    (outside := tmp_path / "outside").write_text("exit 0")
    for leave in (
        lambda path: path.write_text("exit 0"),
        lambda path: path.symlink_to(outside),
        lambda path: (path / "inner").mkdir(parents=True),
    ):
        result = verdict("echo wrong; exit 1", lambda work, leave=leave: leave(work / "verify.sh"))
        assert result == (False, "exited with status 1: wrong")
    assert outside.read_text() == "exit 0"


def test_removing_the_working_folder_is_a_fail(verdict):
    assert not verdict("true", lambda work: work.rename(work.with_name("moved")))[0]


def test_the_verifier_gets_no_keys_and_repeats_none(verdict, monkeypatch):
    monkeypatch.setenv("SOME_API_KEY", "open-sesame")
    result = verdict('echo open-sesame; test -z "$SOME_API_KEY"')
    assert result == (True, "exited with status 0: [hidden]")
