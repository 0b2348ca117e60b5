import json
import shlex
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.agents import load_agent
from harness.agents.mcp.tools import Result, Tool
from harness.core.errors import InputError

TEXTS = st.lists(st.text(min_size=1).map(str.strip).filter(bool), max_size=6)


def items(reply, written=()):
    text = reply if isinstance(reply, str) else json.dumps(reply)
    return Result([text]).items(written, {"query": "what was asked"})


@given(TEXTS)
def test_each_element_of_a_listing_is_an_item_with_its_text_whole(texts):
    assert items(texts) == items({"query": "what was asked", "hits": texts, "count": 2}) == texts
    records = items({"data": {"memories": [{"id": 1, "text": text} for text in texts]}})
    assert records == [f"id: 1; text: {text}" for text in texts]


def test_a_record_stays_one_item_and_a_summary_is_kept():
    entity = {"name": "Ann", "observations": ["has a cat", "is 40"]}
    assert items(entity) == items({"entities": [entity], "relations": []})
    assert items(entity) == ["name: Ann; observations: has a cat | is 40"]
    assert items({"hits": ["a"], "summary": "Ann is 40"}) == ["a", "summary: Ann is 40"]


@given(st.text(), TEXTS)
def test_cutting_plain_text_loses_none_of_it(text, written):
    text = "\n".join(["Found:", text, *written])
    assert " ".join(items(text, written)).split() == text.split()


@pytest.mark.parametrize(
    ("name", "hint", "reads", "writes"),
    [
        ("searchMemories", None, True, False),
        ("memory.get_all", None, True, False),
        ("ask", True, True, False),
        ("search", False, False, False),
        ("get_or_create", None, False, False),
        ("memory", False, False, False),
        ("delete_entities", None, False, True),
    ],
)
def test_a_tool_is_trusted_to_read_by_its_hint_and_then_by_its_name(name, hint, reads, writes):
    tool = Tool(name, "", {}, hint)
    assert (tool.reads, tool.writes) == (reads, writes)


def test_a_url_keeps_its_own_parameters():
    agent = load_agent("mcp:http://127.0.0.1:9/m?tenant={namespace}&write=a&k=3&search=b")
    server = agent.options["server"]
    assert (server.url, agent.k) == ("http://127.0.0.1:9/m?tenant={namespace}", 3)
    assert (server.use.write, server.use.search) == ("a", "b")


def test_a_line_finds_the_users_files_and_notices_a_change(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("server.py", "run"):
        (tmp_path / name).touch()
    spec = f"mcp:A='b c' {shlex.quote(sys.executable)} server.py run 'x?y=1'"
    before = load_agent(spec)
    assert before.options["server"].variables == {"A": "b c"}
    assert before.options["server"].command[1:] == [str(tmp_path / "server.py"), "run", "x?y=1"]
    (tmp_path / "server.py").write_text("changed = True")
    assert load_agent(spec).sources.digests != before.sources.digests


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ("", "write a command line or a URL"),
        ("A=b", "write a command line or a URL"),
        ("no-such-server", "was not found"),
        ("cat 'x", "cannot split"),
        ("cd x && cat", "no shell runs the line"),
        ("cat?serach=x", "Did you mean 'search'"),
        ("cat?write=x", "name both"),
        ("cat?steps=0", "option steps"),
        ("cat?with.a={tenant}", "cannot stand in"),
        ("http://127.0.0.1:9/{scratch}", "cannot stand in"),
        ("ws://127.0.0.1:9", "must look like"),
    ],
)
def test_mistakes_are_named(typed, message):
    with pytest.raises(InputError, match=message):
        load_agent(f"mcp:{typed}")


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ('{"uuid": "u", "id": 7}', 7),
        ("7", 7),
        ("note-7\n", "note-7"),
        ("aXkQ", "aXkQ"),
        *((status, None) for status in ("Saved.", "ok", "OK", '"done"', "true", "Saved it", "")),
    ],
)
def test_a_bare_status_is_no_id_to_forget_by(reply, expected):
    assert Result([reply]).id == expected


@pytest.mark.parametrize("user", ["CORP\\tom", 'Ann "Bo" Lee'])
def test_a_users_name_stays_text_within_a_fixed_object(user):
    tool = Tool("search", "", {"properties": {"filters": {"type": "object"}, "who": {}}}, None)
    spec = 'mcp:http://127.0.0.1:9?with.filters={"user":"{user}"}&with.who={user}'
    server = load_agent(spec).options["server"]
    assert server.fixed_for(tool, {"user": user}) == {"filters": {"user": user}, "who": user}
