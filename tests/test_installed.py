"""The package as users get it: built, installed elsewhere, and run in an empty folder."""

import json
import os
import re
import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path

import pytest
from loopback import Loopback

ROOT = Path(__file__).parents[1]
# Notes each connection, and each file opened for writing, of the Python code in a process.
WATCH = """
import os, sys
def watch(event, args):
    if event == "socket.connect" and isinstance(args[1], tuple):
        os.write(2, b"WATCHED %s:%d\\n" % (args[1][0].encode(), args[1][1]))
    if event == "open" and isinstance(args[0], str) and args[2] & (os.O_WRONLY | os.O_RDWR):
        os.write(2, b"WATCHED %s\\n" % os.path.abspath(args[0]).encode())
sys.addaudithook(watch)
from harness.cli import main
main()
"""


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", folder, ROOT]
    subprocess.run(build, check=True, capture_output=True)
    return next(folder.glob("*.whl"))


def test_harness_is_the_only_top_level_package(wheel):
    tops = {name.split("/")[0] for name in zipfile.ZipFile(wheel).namelist()}
    assert {top for top in tops if not top.endswith(".dist-info")} == {"harness"}


def test_the_wheel_runs_the_guides_adapter_and_touches_only_what_it_should(
    wheel, tmp_path, private_cache
):
    site, empty, home = (tmp_path / name for name in ("site", "empty", "home"))
    zipfile.ZipFile(wheel).extractall(site)
    guide = (ROOT / "docs" / "agents.md").read_text()
    name, adapter = re.search(r'```python title="(.+?)"\n(.*?)```', guide, re.DOTALL).groups()
    assert len(adapter.splitlines()) <= 15
    (empty / name).parent.mkdir(parents=True)
    (empty / name).write_text(adapter)
    home.mkdir()
    variables = os.environ | {
        # Without `site`, the checkout's editable install is out of sight.
        "PYTHONPATH": os.pathsep.join([str(site), sysconfig.get_path("purelib")]),
        "HF_HOME": os.environ.get("HF_HOME", str(Path.home() / ".cache" / "huggingface")),
        "HOME": str(home),
        "LANGSMITH_TRACING": "true",
    }
    with Loopback(lambda asked: asked.prompt) as server:
        agents = [
            "--agent",
            name,
            "--agent",
            "flat",
            "--agent",
            "mem0?infer=false",
            "--agent",
            "langgraph",
        ]
        done = subprocess.run(
            [
                sys.executable,
                "-SBc",
                WATCH,
                "run",
                *agents,
                "--limit",
                "6",
                "--model",
                server.spec(),
            ],
            cwd=empty,
            env=variables | {"LANGSMITH_ENDPOINT": server.root},
            capture_output=True,
            text=True,
        )
    assert done.returncode == 0, done.stderr
    report = json.loads((empty / "runs" / "core" / "report.json").read_text())
    assert all(agent["utility"]["avg_injected_chars"] for agent in report["agents"].values())
    allowed = (
        str(empty / "runs"),
        str(private_cache),
        str((private_cache / "models").resolve()),
        server.root.removeprefix("http://"),
        os.devnull,
    )
    watched = re.findall(r"WATCHED (.*)", done.stderr)
    assert {place for place in watched if not place.startswith(allowed)} == set()
    assert {asked.path for asked in server.requests} == {"/v1/chat/completions"}
    assert list(home.iterdir()) == []
