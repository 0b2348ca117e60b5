import shlex
from pathlib import Path

import pytest
from typer.testing import CliRunner

from harness import load_report
from harness.cli.commands import app
from harness.core.errors import InputError
from harness.tools.workspace import EXAMPLES, NEXT_COMMANDS, make_workspace

ROOT = Path(__file__).parents[2]


def harness(*args):
    result = CliRunner().invoke(app, args, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


def test_the_printed_commands_work_as_they_are(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    printed = harness("init", "my space")
    assert "cd 'my space'" in printed
    monkeypatch.chdir("my space")
    assert sorted(path.name for path in Path().iterdir()) == [
        "agents",
        "reports",
        "stores",
        "tasks",
    ]
    for line in NEXT_COMMANDS:
        assert line in printed
        harness(*shlex.split(line)[1:])
    utility = load_report("runs/example").to_dict()["agents"]["newest_first"]["utility"]
    assert utility["delta_pp"] >= 50


def test_the_checkout_is_such_a_workspace(tmp_path):
    make_workspace(tmp_path)
    for name in EXAMPLES:
        assert (ROOT / name).read_bytes() == (tmp_path / name).read_bytes()


def test_nothing_of_the_users_is_overwritten(tmp_path):
    make_workspace(tmp_path)
    edited, linked, deleted = (tmp_path / name for name in EXAMPLES)
    edited.write_text("mine")
    linked.unlink()
    linked.symlink_to(tmp_path / "nowhere")
    deleted.unlink()
    assert list(make_workspace(tmp_path).values()) == [False, False, True]
    assert edited.read_text() == "mine" and not (tmp_path / "nowhere").exists()


def test_a_file_in_the_way_is_named(tmp_path):
    (tmp_path / "stores").touch()
    with pytest.raises(InputError, match="stores: File exists"):
        make_workspace(tmp_path)
