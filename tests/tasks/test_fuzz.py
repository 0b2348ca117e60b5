"""Whatever a file holds, loading ends in scenarios that can be saved, or in InputError."""

import copy
import json

import benchmark_files as files
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from task_files import ops, scenarios, write

from harness.core.errors import InputError
from harness.core.text import digest
from harness.tasks.dates import parse_time

EXAMPLES = settings().max_examples // 2
QUESTIONS = "scenario,id,prompt,answer,evidence,time\na,q,Which?,8443,2,2026-04-15\n"
CHAT = [{"messages": [{"role": "system", "content": "x"}, {"role": "user", "content": ["8443"]}]}]
RICH = {"markers": "Zoë", "choices": {"A": "8443"}, "tags": {"a": "b"}, "max_steps": 3}

# The spec, the file to damage, and what that file holds when sound.
SAMPLES = [
    ("{}/a.jsonl", "a.jsonl", [ops(task=RICH)]),
    ("{}/a.json", "a.json", [ops(memories="chat.json", task={"evidence": 2})]),
    ("{}/a.yaml", "a.yaml", [ops()]),
    ("{}/q.csv?memories={}/chat.json", "q.csv", QUESTIONS),
    ("{}/q.csv?memories={}/chat.json", "chat.json", CHAT),
    ("{}/q.csv?memories={}/m.csv", "m.csv", 'id;text;pinned\n2;"a;b";no\n'),
    ("{}/q.csv?memories={}/notes", "notes/2.md", "---\ndate: 2026-01-01\nid: 2\n---\nA note."),
    ("locomo:{}/a.json", "a.json", files.locomo()),
    ("longmemeval:{}/a.json", "a.json", files.longmemeval()),
    ("clonemem:{}/a.json", "a.json", files.clonemem()),
    ("cogmem:{}/a.jsonl", "a.jsonl", files.cogmembench()),
    ("memora:{}", "p/evaluation_questions_p.json", files.memora_questions()),
    ("memora:{}", "p/conversations/session_1.json", files.memora_session(1, *"abcd")),
]
ODD = ["", " ", "..", "../x", "\x00", "\ud83d", "x" * 300, "9" * 5000, "9999-12-31", 10**30, -1]
junk = st.recursive(
    st.sampled_from([*ODD, None, True, 1.5]) | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=2), inner),
    max_leaves=3,
)
splices = st.binary(max_size=3) | st.sampled_from([bytes([c]) for c in b'[]{}",:;\n\r\\&*!|-# \0'])


def places(value):
    if isinstance(value, list | dict):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from places(value[key])


def serialized(name, value):
    if isinstance(value, str):
        return value
    if name.endswith(".yaml"):
        return yaml.safe_dump(value)
    return "\n".join(map(json.dumps, value)) if name.endswith(".jsonl") else json.dumps(value)


def damaged(name, value, data):
    if not isinstance(value, str) and data.draw(st.integers(0, 3)):
        value = copy.deepcopy(value)
        found = list(places(value))
        holder, key = found[data.draw(st.integers(0, len(found) - 1))]
        holder[key] = data.draw(junk)
        if not data.draw(st.integers(0, 4)):
            del holder[key]
        return serialized(name, value).encode()
    raw = serialized(name, value).encode()
    start = data.draw(st.integers(0, len(raw)))
    return raw[:start] + data.draw(splices) + raw[start + data.draw(st.integers(0, 4)) :]


@pytest.mark.parametrize(("spec", "name", "sound"), SAMPLES, ids=range(len(SAMPLES)))
def test_damaged_files(tmp_path, spec, name, sound):
    spec = spec.replace("{}", str(tmp_path))
    files.write_memora(tmp_path / "p")
    write(tmp_path / "q.csv", QUESTIONS)
    write(tmp_path / "chat.json", CHAT)
    path = write(tmp_path / name, serialized(name, sound))
    assert scenarios(spec)

    @settings(max_examples=EXAMPLES)
    @given(st.data())
    def load(data):
        path.write_bytes(damaged(name, sound, data))
        try:
            assert digest(scenarios(spec))
        except InputError as error:
            assert str(tmp_path) in str(error)

    load()


@settings(max_examples=EXAMPLES * 4)
@given(st.lists(st.sampled_from([*"0129-/.:+ ,TZ²٣", "2026", "May", "pm", "UTC", "nan", "h"])))
def test_any_date(pieces):
    try:
        assert parse_time("".join(pieces)).tzinfo is None
    except ValueError as error:
        assert "Write" in str(error)


@settings(max_examples=EXAMPLES * 2)
@given(
    st.lists(st.sampled_from([*"?&=%:~\0\n", "x" * 300, "core", "length", "a.json"]), min_size=1)
)
def test_any_spec(pieces):
    try:
        assert scenarios("absent" + "".join(pieces)) is None
    except InputError as error:
        assert "absent" in str(error)
