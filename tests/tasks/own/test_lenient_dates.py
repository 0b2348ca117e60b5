"""What our own reading of a history finds is told, and refuses no file."""

from datetime import datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st
from task_files import ops, refusal, scenarios, write

from harness.core.scenario import Memory
from harness.core.text import mentions
from harness.tasks.mentions import Mentions

SAID = {"id": "m", "role": "user", "content": "Port 8443, ZX-9."}
TASK = {"id": "t", "prompt": "Which?", "answer": "8443", "time": "2026-03-01"}


def on_history(tmp_path, name, content, **task):
    write(tmp_path / name, content)
    own = {"id": "s", "memories": name.split("/")[0], "tasks": [TASK | task]}
    return write(tmp_path / "tasks.json", own)


def dated(when):
    return [
        ("chat.json", [SAID | {"create_time": when}]),
        ("chat.json", [SAID | {"metadata": {"date": when}}]),
        ("chat.json", [SAID | {"created_at": when, "updated_at": "2026-01-01"}]),
        ("m.csv", f'id,text,created_at\nm,"Port 8443, ZX-9.",{when}'),
        ("notes/m.md", f"---\nmodified: {when}\n---\nPort 8443, ZX-9."),
    ]


@pytest.mark.parametrize(
    ("name", "content"),
    [*dated("2026-05-01"), ("notes/2026-05-01.md", "---\nid: m\n---\nPort 8443, ZX-9.")],
)
def test_evidence_hidden_by_an_inferred_time_is_named_and_not_asked_for(tmp_path, name, content):
    [one] = scenarios(on_history(tmp_path, name, content, evidence="m", markers="ZX-9"))
    gold = one.tasks[0].gold
    assert (gold.missing, gold.evidence, gold.markers) == (True, (), ())
    assert [it.where for it in one.repairs if "hide_later" in it.kind] == ["s/t: m"]


@pytest.mark.parametrize(
    ("said", "asked"),
    [("2026-03-21 09:00", "2026-03-21 00:00"), ("2026-03-22T01:00+09:00", "2026-03-21")],
)
def test_midnight_and_zones_refuse_nothing(said, asked):
    [one] = scenarios([ops({"time": said}, {"time": asked, "evidence": ["m0", "m1"], "stale": []})])
    assert (one.tasks[0].gold.missing, one.tasks[0].gold.evidence) == (True, ("m0",))


def test_a_plain_contradiction_is_refused(tmp_path):
    path = on_history(tmp_path, "m.csv", "id,text,time\nm,8443,2026-05-01", evidence="m")
    assert "comes after the task" in refusal(path)
    assert "comes after the task" in refusal([ops(task={"time": "2026-03-20 00:00"})])


@pytest.mark.parametrize(("name", "content"), dated("03/02/2026"))
def test_an_ambiguous_inferred_time_is_left_out_until_it_is_settled(tmp_path, name, content):
    path = on_history(tmp_path, name, content)
    [one] = scenarios(path)
    assert one.memories[0].time is None
    assert [it.where for it in one.repairs if "?day_first=" in it.kind] == ["s: m (03/02/2026)"]
    assert scenarios(f"{path}?day_first=true")[0].memories[0].time == datetime(2026, 2, 3)


def test_a_task_folder_loads_with_an_odd_timestamp(tmp_path):
    write(tmp_path / "task.toml", 'prompt = "Which?"\nanswer = "8443"')
    write(tmp_path / "memory/project/a.md", "---\ntimestamp: soon\n---\nPort 8443.")
    [one] = scenarios(tmp_path)
    assert one.memories[0].time is None and "cannot be read" in one.repairs[0].kind


@pytest.mark.parametrize(
    ("typed", "time"),
    [("202603140900", datetime(2026, 3, 14, 9)), ("0001-01-01T00:00:00Z", datetime.min)],
)
def test_compact_and_zero_times_are_read(typed, time):
    assert scenarios([ops({"time": typed})])[0].memories[1].time == time


@pytest.mark.parametrize(
    "message",
    [
        {"role": None, "content": "Port 8443."},
        {"role": "", "content": "Port 8443.", "mapping": {"a": "b"}},
        {"role": "", "content": [{"text": "Port 8443.", "content": None}]},
        {"id": "m", "text": "Port 8443.", "_author": "system"},
        {"mapping": {}, "messages": [{"role": None, "content": "Port 8443."}]},
    ],
)
def test_other_fields_cost_a_message_nothing(tmp_path, message):
    [one] = scenarios(on_history(tmp_path, "chat.json", [message]))
    assert [memory.attributed for memory in one.memories] == ["Port 8443."]


TEXT = st.text("ab1 .,-_éß東京", max_size=8)


@given(st.lists(TEXT, max_size=6), TEXT)
def test_the_index_finds_what_a_scan_would(texts, value):
    memories = [Memory(id=str(n), text=text) for n, text in enumerate(texts)]
    assert list(Mentions(memories).of(value)) == [m for m in memories if mentions(m.text, value)]
