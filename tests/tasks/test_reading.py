import json
import os
import tracemalloc

import pytest
import zstandard
from hypothesis import given
from hypothesis import strategies as st
from task_files import write

from harness.core import limits
from harness.core.errors import InputError
from harness.tasks.reading import load_yaml, read_jsonl, read_text, stream_array

json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=10,
)


def test_jsonl_keeps_line_numbers_and_numbers_as_typed(tmp_path):
    path = write(tmp_path / "a.jsonl", '\ufeff[1.10]\r\n\r\n  \n["a\u2028b"]')
    (first, [number]), second = read_jsonl(path)
    assert (first, number, str(number)) == (1, 1.1, "1.10")
    assert second == (4, ["a\u2028b"])


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b'{"a": 1', "column 8: not valid JSON"),
        (b'{"a": 1,}', "Remove the last comma"),
        (b"{", "name an indented file .json"),
        (b'{"a": 1, "a": 2}', "'a' is given twice"),
        (b"[NaN]", "NaN is not JSON"),
        (b'"caf\xe9"', "not UTF-8"),
        (b"[" * 70 + b"]" * 70, "levels of nesting"),
        (b"[" * 100_000, "levels of nesting"),
    ],
    ids=range(8),
)
def test_a_bad_line_is_named(tmp_path, line, cause):
    path = tmp_path / "a.jsonl"
    path.write_bytes(b"1\n" + line + b"\n")
    with pytest.raises(InputError, match=f"a.jsonl, line 2.*{cause}"):
        list(read_jsonl(path))


@pytest.mark.parametrize("read", [read_text, read_jsonl, stream_array])
def test_size_limit_and_files_that_are_not_files(tmp_path, monkeypatch, read):
    monkeypatch.setattr(limits, "RECORD_BYTES", 100_000)
    os.mkfifo(tmp_path / "pipe")
    write(tmp_path / "long", json.dumps(["x" * 200_000]))
    for name, cause in [("long", "limit of 100,000"), ("pipe", "not a file"), ("no", "no such")]:
        with pytest.raises(InputError, match=cause):
            list(read(tmp_path / name))


def test_every_frame_of_a_compressed_file_must_be_whole(tmp_path):
    path, packed = tmp_path / "a.jsonl.zst", zstandard.compress(b"1\n") + zstandard.compress(b"2\n")
    path.write_bytes(packed)
    assert list(read_jsonl(path)) == [(1, 1), (2, 2)]
    path.write_bytes(packed[:-2])
    with pytest.raises(InputError, match="cut short"):
        list(read_jsonl(path))


def test_yaml_scalars_stay_as_typed():
    typed = load_yaml("[no, 08, 1.10, 0x1F, 12:30, 2026-03-01, 'null', null, ~]", "a.yaml")
    assert typed == ["no", "08", "1.10", "0x1F", "12:30", "2026-03-01", "null", None, None]


def test_yaml_anchors_merges_and_several_documents():
    text = "a: &x {b: 1, c: 2}\nd: {<<: *x, c: 3}\n---\ne: f\n---\n"
    first = {"a": {"b": "1", "c": "2"}, "d": {"b": "1", "c": "3"}}
    assert load_yaml(text, "a.yaml") == [first, {"e": "f"}]


BOMB = "l0: &l0 [x, x]\n" + "".join(f"l{n + 1}: &l{n + 1} [*l{n}, *l{n}]\n" for n in range(60))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a: 1\na: 2", "line 2: the key 'a' is given twice"),
        ("a: 1\nb: c: d", "line 2: not valid YAML"),
        ("a: 1\nb: \x00", "line 2: not valid YAML"),
        ("a: !!python/object/apply:os.getcwd []", "tags are not read"),
        ("a: &a [*a]", "names no anchor"),
        ("- " * 100_000, "levels of nesting"),
        (BOMB, "limit of 5,000,000 values"),
    ],
    ids=range(7),
)
def test_bad_yaml_is_named(text, cause):
    with pytest.raises(InputError, match=cause):
        load_yaml(text, "a.yaml")


@given(items=st.lists(json_values, max_size=4))
def test_streaming_agrees_with_json(tmp_path_factory, items):
    path = write(tmp_path_factory.getbasetemp() / "a.json", "\ufeff" + json.dumps(items))
    assert [value for _, value in stream_array(path)] == items


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('[1, {"a": ', "item 2, before byte 10: not valid JSON"),
        ("[1] x", "not valid JSON"),
        ("", "not valid JSON"),
        ("{}", "expected a JSON array"),
        ("[" * 1_000_000, "levels of nesting"),
    ],
    ids=range(5),
)
def test_a_damaged_stream_is_named(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        list(stream_array(write(tmp_path / "a.json", text)))


def test_streaming_holds_one_item_at_a_time(tmp_path):
    path = write(tmp_path / "a.json", [["x" * 1000] * 100] * 200)
    tracemalloc.start()
    count = sum(1 for _ in stream_array(path))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert count == 200 and peak < path.stat().st_size / 10
