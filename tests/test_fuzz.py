"""Specs and run folders, mangled: each is read or refused."""

import json
import shutil
from contextlib import suppress
from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

import harness
from harness import InputError
from harness.agents import load_agent
from harness.core.options import Options
from harness.engine.plan import load_arms
from harness.engine.runtime import Runtime
from harness.models import open_backend
from harness.runs.folder import RunFolder
from harness.stores import check_store

FIXTURE = Path(__file__).parent / "runs" / "format-1"

PIECES = "flat summarizing cmd: hf: openai: exact match local oracle k budget floor max_tokens x.py"
SPECS = st.lists(
    st.sampled_from([*PIECES.split(), *"?&=:+%/.'\"\0 ", "-1", "1e999", "9" * 5000])
    | st.text(max_size=3),
    max_size=6,
).map("".join)
JSON = (
    st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.just([]) | st.just({})
)


@given(SPECS)
def test_any_spec_is_understood_or_refused(spec):
    with Runtime(Options(model=str.upper)) as runtime:
        parsers = [load_agent, open_backend, check_store, runtime.open_judge]
        for parse in (*parsers, lambda spec: load_arms([spec])):
            try:
                parse(spec)
            except InputError as refusal:
                assert str(refusal)


def mangled(value, data):
    if not (isinstance(value, dict | list) and value) or data.draw(st.integers(0, 9)) == 0:
        return data.draw(JSON)
    key = data.draw(st.sampled_from(list(value) if isinstance(value, dict) else range(len(value))))
    if data.draw(st.booleans()):
        value[key] = mangled(value[key], data)
    else:
        del value[key]
    return value


@given(st.sampled_from(["manifest.json", "episodes.jsonl", "ingests.jsonl"]), st.data())
def test_a_mangled_run_folder_is_read_or_refused(tmp_path_factory, name, data):
    folder = tmp_path_factory.getbasetemp() / "mangled"
    shutil.copytree(FIXTURE, folder, dirs_exist_ok=True)
    text = (folder / name).read_text()
    records = [text] if name == "manifest.json" else text.splitlines()
    place = data.draw(st.integers(0, len(records) - 1))
    records[place] = json.dumps(mangled(json.loads(records[place]), data))
    (folder / name).write_text("\n".join(records) + "\n")
    with suppress(InputError):
        assert harness.load_report(folder).markdown()
        assert list(RunFolder(folder).latest_episodes())
