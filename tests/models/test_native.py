import subprocess
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from harness.models.native import REFUSAL, NotConvertible, converted
from harness.models.snapshot import Snapshot


@pytest.fixture
def model(tmp_path, monkeypatch):
    monkeypatch.setenv("HARNESS_CACHE", str(tmp_path))
    return Snapshot("someone/model", "1", tmp_path, on_hub=False)


@pytest.fixture
def converter(monkeypatch):
    """Stands in for the converting process, which the tests of real models run."""
    script = SimpleNamespace(runs=0, writes="model.bin", returncode=0, stderr="")

    def run(command, **_):
        script.runs += 1
        (command[-1] / script.writes).write_text("contents")
        return script

    monkeypatch.setattr(subprocess, "run", run)
    return script


def test_a_model_is_converted_once_and_again_when_damaged(model, converter):
    with ThreadPoolExecutor(4) as pool:
        [folder] = set(pool.map(lambda _: converted(model, "generator"), range(4)))
    assert converter.runs == 1
    (folder / "model.bin").write_text("c0ntents")
    assert (converted(model, "generator") / "model.bin").read_text() == "contents"


def test_a_conversion_that_dies_leaves_nothing_to_load(model, converter, tmp_path):
    converter.returncode = -9
    with pytest.raises(RuntimeError, match="code -9"):
        converted(model, "generator")
    assert not list(tmp_path.rglob("model.bin"))
    converter.returncode = 0
    assert (converted(model, "generator") / "model.bin").exists()


def test_a_refusal_is_remembered(model, converter):
    converter.writes = REFUSAL
    for _ in range(2):
        with pytest.raises(NotConvertible, match="contents"):
            converted(model, "generator")
    assert converter.runs == 1
