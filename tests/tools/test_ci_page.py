"""docs/ci.md, followed to the letter."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from scripted import lockers, save

PAGE = (Path(__file__).parents[2] / "docs" / "ci.md").read_text()
JOB, TEST = (re.search(rf"```{kind}\n(.*?)```", PAGE, re.DOTALL)[1] for kind in ("yaml", "python"))
KEEPS = "self.kept += memories"
CLIPS = "self.kept += [__import__('dataclasses').replace(m, text=m.text[:12]) for m in memories]"
ADAPTER = re.search(r"class Notes:.*?(?=\n\n\n)", TEST, re.DOTALL)[0]


def shell(script, folder, **variables):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"PATH": path} | variables
    command = ["bash", "-e", "-c", script]  # as GitHub runs a step
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)


@pytest.fixture
def pull_request(tmp_path):
    """Commits an adapter, and gives the exit code and the summary of the job on that commit."""
    repository = tmp_path / "repository"
    repository.mkdir()
    save(repository / "tasks.jsonl", lockers(3, 4))
    commit = "git add -A && git -c user.name=a -c user.email=a@example.org commit -qm change"
    shell(f"git init -q && {commit}", repository).check_returncode()

    def job(adapter):
        (repository / "my_memory.py").write_text(adapter)
        shell(commit, repository).check_returncode()
        workspace = tmp_path / shell("git rev-parse HEAD", repository).stdout.strip()
        workspace.mkdir()
        summary = workspace / "summary.md"
        for step in yaml.safe_load(JOB)["jobs"]["compare"]["steps"]:
            script = step.get("run", "")
            if "checkout" in step.get("uses", ""):
                folder, ref = step["with"]["path"], "HEAD~" if "ref" in step["with"] else "HEAD"
                script = f"git clone -q {repository} {folder}; git -C {folder} checkout -q {ref}"
            if script and not script.startswith("pip install"):
                done = shell(script, workspace, GITHUB_STEP_SUMMARY=str(summary))
                if done.returncode:
                    break
        return done.returncode, summary.read_text() if summary.exists() else done.stderr

    return job


def test_the_job_passes_a_new_adapter_and_fails_one_that_clips(pull_request):
    assert pull_request(ADAPTER) == (0, "The base has no my_memory.py, so nothing was compared.\n")
    status, summary = pull_request(ADAPTER.replace(KEEPS, CLIPS))
    assert (status, "Memory check: Regression" in summary) == (1, True)
    status, summary = pull_request(ADAPTER)
    assert (status, "No regression found" in summary) == (0, True)


def test_the_pytest_block_makes_its_baseline_and_then_guards_it(tmp_path):
    def pytest_says(source):
        (tmp_path / "test_memory.py").write_text(source)
        return shell("python -m pytest -q test_memory.py", tmp_path).stdout

    assert "1 skipped" in pytest_says(TEST)
    assert "1 passed" in pytest_says(TEST)
    assert "Memory check: Regression" in pytest_says(TEST.replace(KEEPS, CLIPS))
