"""`format-1` is a stored run, never to be made again. Every release must open it whole."""

import json
import shutil
from pathlib import Path

import pytest

import harness
from harness import InputError
from harness.core.episode import Episode, Ingest
from harness.runs.folder import RunFolder

FIXTURE = Path(__file__).parent / "format-1"


def holds(whole, part):
    if isinstance(part, dict):
        return all(key in whole and holds(whole[key], value) for key, value in part.items())
    if isinstance(part, list):
        return len(whole) == len(part) and all(map(holds, whole, part))
    return whole == pytest.approx(part) if isinstance(part, float) else whole == part


def test_a_folder_of_format_1_opens_whole():
    folder = RunFolder(FIXTURE)
    assert holds(folder.manifest().model_dump(), json.loads(folder.manifest_path.read_text()))
    for journal, shape in ((folder.episodes, Episode), (folder.ingests, Ingest)):
        read = [record.model_dump(mode="json") for record in journal.read(shape)]
        assert read
        assert holds(read, [json.loads(line) for line in journal.lines()])
    utility = harness.load_report(FIXTURE).agents["Lookup"].utility
    assert (utility.pairs, utility.helpful) == (3, ["site0/q0", "site0/q1", "site1/q1"])


def test_it_can_be_graded_again(tmp_path):
    again = harness.rescore(FIXTURE, "match", out=tmp_path)
    assert again.agents["Lookup"].utility == harness.load_report(FIXTURE).agents["Lookup"].utility


def test_a_newer_format_is_refused(tmp_path):
    shutil.copytree(FIXTURE, tmp_path, dirs_exist_ok=True)
    (tmp_path / "manifest.json").write_text('{"format": 2}')
    with pytest.raises(InputError, match="needs a newer harness"):
        harness.load_report(tmp_path)
