import os
import shutil
import subprocess
import sys

import httpx
import huggingface_hub
import pytest

from harness.core.errors import InputError
from harness.models import snapshot
from harness.models.snapshot import find_snapshot


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "model").mkdir()
    (tmp_path / "model" / "config.json").write_text("{}")
    (tmp_path / "model" / "model.safetensors").write_text("1111")
    return tmp_path / "model"


def test_a_folders_revision_follows_its_contents_alone(folder, tmp_path):
    first = find_snapshot(str(folder)).revision
    (folder / "README.md").write_text("notes")
    copy = shutil.copytree(folder, tmp_path / "copy", copy_function=shutil.copy)
    assert find_snapshot(str(copy)).revision == first
    (folder / "model.safetensors").write_text("1112")
    assert find_snapshot(str(folder)).revision != first


def test_pickled_weights_are_refused(folder):
    (folder / "model.safetensors").rename(folder / "pytorch_model.bin")
    with pytest.raises(InputError, match=r"no model\.safetensors"):
        find_snapshot(str(folder))


def test_bad_folders_are_named(folder, tmp_path):
    with pytest.raises(InputError, match="no such folder"):
        find_snapshot(str(tmp_path / "missing"))
    with pytest.raises(InputError, match="has no revision"):
        find_snapshot(str(folder), "main")
    (folder / "config.json").unlink()
    with pytest.raises(InputError, match="is not a model"):
        find_snapshot(str(folder))


def test_an_unknown_name_is_bad_input(monkeypatch):
    def refuse(name, revision):
        raise httpx.ConnectError("404 Not Found\nmore")

    monkeypatch.setattr(huggingface_hub, "list_repo_files", refuse)
    with pytest.raises(InputError, match=r"unknown model 'nobody/nothing'.*\(404 Not Found\)"):
        find_snapshot("nobody/nothing")


def test_a_downloaded_model_needs_no_network(monkeypatch):
    found = find_snapshot("google/flan-t5-small")
    found.download()
    snapshot._on_hub.cache_clear()
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    assert find_snapshot("google/flan-t5-small") == found
    assert find_snapshot("google/flan-t5-small", found.revision) == found


def test_the_hubs_telemetry_is_off():
    script = """
from harness.models.snapshot import find_snapshot
find_snapshot("google/flan-t5-small")
from huggingface_hub.constants import HF_HUB_DISABLE_TELEMETRY
assert HF_HUB_DISABLE_TELEMETRY
"""
    ambient = os.environ | {"HF_HUB_DISABLE_TELEMETRY": "0"}
    subprocess.run([sys.executable, "-c", script], env=ambient, check=True)
