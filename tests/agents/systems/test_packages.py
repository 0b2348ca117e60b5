"""The real packages and the real embedder. A script writes the JSON and tool calls."""

import json
import os
import re
import subprocess
import sys
from dataclasses import replace

import pytest
from hosted_rig import in_turn
from hypothesis import given
from hypothesis import strategies as st
from loopback import FAULTS, Loopback, ToolCall
from memory_rig import make_env, no_model, session

from harness.agents import load_agent
from harness.agents.systems.langgraph import LangGraphStore
from harness.agents.systems.mem0 import PROMPT_TOKENS
from harness.agents.wrappers import batches
from harness.core.errors import AdapterError, InputError, ModelError, ServiceError
from harness.core.options import DEFAULT_MODEL, Options
from harness.core.scenario import Query, Request
from harness.core.text import estimate_tokens
from harness.engine.runtime import Runtime
from harness.engine.session import Session
from harness.models import open_backend
from harness.plugins.specs import import_object

FACTORIES = """
from contextlib import contextmanager

from langchain_core.retrievers import BaseRetriever
from langchain_core.vectorstores import InMemoryVectorStore
from langgraph.store.memory import InMemoryStore

KEPT = {}
CLOSED = []

def vectors(embeddings):
    return InMemoryVectorStore(embeddings)

def chroma(env, embeddings):
    from chromadb.config import Settings
    from langchain_chroma import Chroma

    settings = Settings(anonymized_telemetry=False)
    return Chroma(env.namespace, embeddings, str(env.scratch), client_settings=settings)

def retriever(env, embeddings):
    return InMemoryVectorStore(embeddings).as_retriever(search_kwargs={"k": env.k})

class ByWords(BaseRetriever):
    documents: list

    def _get_relevant_documents(self, query):
        asked = set(query.split())
        return sorted(self.documents, key=lambda d: -len(asked & set(d.page_content.split())))

def whole(documents):
    return ByWords(documents=documents)

class AppendOnly(ByWords):
    def add_documents(self, documents):
        self.documents += documents

def append_only():
    return AppendOnly(documents=[])

def one_for_all(embeddings):
    return KEPT.setdefault("vectors", InMemoryVectorStore(embeddings))

@contextmanager
def shared_graph(env, embeddings):
    index = {"dims": env.embedder.dimensions, "embed": embeddings}
    yield KEPT.setdefault("graph", InMemoryStore(index=index))
    CLOSED.append(env.namespace)

def no_index():
    return InMemoryStore()

class Down(InMemoryStore):
    def batch(self, ops):
        raise ConnectionError("the database went away")

def down(embeddings):
    return Down(index={"dims": 2, "embed": embeddings})

def down_vectors():
    raise ConnectionError("the database went away")

def needs_more(password):
    pass
"""

HISTORY = [
    *session(0, "The cat is called Miso.", "Ok.", "Ok.", speakers=("Ana", "assistant")),
    *session(1, "The staging port is 8443.", "Lunch was a salad.", scope="project"),
]
PORT = Query("Which port does staging use?")


@pytest.fixture
def build(tmp_path, monkeypatch):
    (tmp_path / "mine.py").write_text(FACTORIES)
    monkeypatch.chdir(tmp_path)
    made = []

    def instance(spec, model=no_model, k=3):
        options, folder = (
            Options(model=model, store="exact", cache=False),
            tmp_path / str(len(made)),
        )
        agent, runtime = load_agent(spec), Runtime(options, folder)
        agent.preflight(runtime.backend)
        made.append(Session(runtime, agent, salt=str(len(made)), k=k))
        return made[-1]

    yield instance
    for each in made:
        each.close()
        each.runtime.close()


@pytest.mark.parametrize(
    "spec",
    [
        "mem0?infer=false",
        "langgraph",
        "langgraph?store=mine.py:shared_graph",
        "langchain?store=mine.py:vectors",
        "langchain?store=mine.py:chroma",
        "langchain?store=mine.py:retriever",
        "langchain?store=mine.py:whole",
    ],
)
def test_raw_memories_come_back_with_source_and_time_and_to_one_instance_only(build, spec):
    agent, other = build(spec), build(spec)
    agent.remember(HISTORY)
    best = agent.recall(PORT).hits[0]
    assert (best.text, best.sources) == ("The staging port is 8443.", ["1.0"])
    assert (best.time, best.scope) == (HISTORY[3].time, "project")
    assert agent.recall(Query("The cat is called what?")).hits[0].text.startswith("Ana: The cat")
    assert not other.recall(PORT).hits
    if not spec.startswith("langchain"):
        kept = agent.dump().hits
        assert sorted(hit.sources[0] for hit in kept) == [memory.id for memory in HISTORY]


@pytest.mark.parametrize(
    "spec",
    [
        "mem0?infer=false",
        "langgraph",
        "langchain?store=mine.py:vectors",
        "langchain?store=mine.py:retriever",
        "langchain?store=mine.py:whole",
    ],
)
def test_users_are_kept_apart_and_a_memory_is_deleted_on_request(build, spec):
    def recalled(user):
        return {hit.sources[0] for hit in agent.recall(replace(PORT, user=user)).hits}

    agent = build(spec)
    for day, user in enumerate(["a b", "a b.c", None]):
        agent.remember(session(day, f"The staging port is 844{day}.", user=user))
    assert [*map(recalled, ["a b", "a b.c", "a"])] == [{"0.0", "2.0"}, {"1.0", "2.0"}, {"2.0"}]
    agent.remember([Request(id="request", text="", user="a b", forgets=("0.0",))])
    assert [*map(recalled, ["a b", "a b.c"])] == [{"2.0"}, {"1.0", "2.0"}]


def test_a_retriever_that_cannot_delete_is_told_the_request(build):
    agent = build("langchain?store=mine.py:append_only")
    agent.remember([HISTORY[3], Request(id="request", text="Forget it.", forgets=("1.0",))])
    assert {hit.sources[0] for hit in agent.recall(PORT).hits} == {"1.0", "request"}


def test_closing_removes_only_our_own_items_from_a_users_store(build, tmp_path):
    build("langgraph?store=mine.py:shared_graph").remember(HISTORY[:1])
    env = make_env(tmp_path)
    agent = LangGraphStore(env, "mine.py:shared_graph")
    agent.remember(HISTORY)
    agent.close()
    assert import_object("mine.py:CLOSED") == [env.namespace]
    assert len(import_object("mine.py:KEPT")["graph"].search(("harness",))) == 1


def test_a_vector_store_that_histories_share_is_an_error(build):
    agent, other = (build("langchain?store=mine.py:one_for_all") for _ in range(2))
    agent.remember(HISTORY)
    with pytest.raises(AdapterError, match="another history"):
        other.recall(PORT)


@pytest.mark.parametrize(
    ("spec", "raised", "said"),
    [
        ("langgraph?store=mine.py:no_index", AdapterError, "no index"),
        ("langgraph?store=mine.py:vectors", AdapterError, "not a BaseStore"),
        ("langchain?store=mine.py:no_index", AdapterError, "Return a vector store"),
        ("langchain?store=mine.py:needs_more", InputError, "may take: env, embeddings"),
        ("langchain?store=mine.py:KEPT", InputError, "not a function"),
        ("langchain?store=mine.py", InputError, "file.py:function"),
        ("langgraph?store=mine.py:down", ServiceError, "went away"),
        ("langchain?store=mine.py:down_vectors", ServiceError, "went away"),
        ("langchain", InputError, "store"),
        ("langmem", InputError, "can call tools"),
        ("mem0?batch=0", InputError, "batch=0"),
    ],
)
def test_a_set_up_that_cannot_work_says_why(build, spec, raised, said):
    with pytest.raises(raised, match=said):
        build(spec).remember(HISTORY)


def test_mem0_refuses_to_extract_with_the_default_model():
    with pytest.raises(InputError, match=r"mem0\?infer=false"):
        load_agent("mem0").preflight(open_backend(DEFAULT_MODEL))


def mem0_extraction(asked):
    new = asked.prompt.rpartition("## New Messages")[2]
    return json.dumps({"memory": [{"text": "Staging uses port 8443"}] if "8443" in new else []})


def test_mem0_extracts_with_the_datasets_date_and_stores_once_after_rate_limits(build):
    faults = in_turn(None, FAULTS["rate_limit"], FAULTS["rate_limit"], None)
    with Loopback(lambda asked: faults(asked) or mem0_extraction(asked)) as server:
        agent = build("mem0", model=server.spec())
        agent.remember(HISTORY)
    (fact,) = agent.dump().hits
    assert (fact.text, fact.sources) == ("Staging uses port 8443", ["1.0", "1.1"])
    assert agent.recall(PORT).hits[0].time == HISTORY[3].time
    last = server.requests[-1]
    assert "Observation Date\n2024-03-02\n\n## Current Date\n2024-03-02" in last.prompt
    assert 0.7 * PROMPT_TOKENS < estimate_tokens(last.prompt) < PROMPT_TOKENS
    assert agent.env.model.usage.calls == 2


@pytest.mark.parametrize("reply", ["Sure!", '{"memory": [{"te', '{"facts": ["a"]}', "[]"])
def test_mem0_extraction_that_would_store_nothing_is_an_error(build, reply):
    with pytest.raises(ModelError, match=r"mem0\?infer=false"):
        build("mem0", model=lambda prompt: reply).remember(HISTORY)


def langmem_manager(asked):
    said = asked.messages[-1]["content"]
    known = re.search(r"fact-\d+", asked.prompt)
    if "8080" in said:
        return ToolCall("Memory", {"content": "Staging uses port 8080"})
    if "8443" in said:
        patch = {"op": "replace", "path": "/content", "value": "Staging uses port 8443"}
        edit = {"json_doc_id": known[0], "planned_edits": "New port.", "patches": [patch]}
        return ToolCall("PatchDoc", edit)
    return ToolCall("RemoveDoc", {"json_doc_id": known[0]})


def test_langmem_adds_updates_and_deletes_with_prompts_that_repeat(build):
    with Loopback(langmem_manager) as server:
        for _ in range(2):
            agent = build("langmem", model=server.spec())
            agent.remember([*session(0, "Staging is on 8080."), *session(1, "It moved to 8443.")])
            (fact,) = agent.recall(PORT).hits
            assert (fact.text, fact.sources) == ("Staging uses port 8443", ["0.0", "1.0"])
            agent.remember(session(2, "Staging was shut down."))
            assert agent.dump().hits == []
    bodies = [asked.body for asked in server.requests]
    assert bodies[:3] == bodies[3:]
    assert "Today is 1 March 2024" in server.requests[0].prompt
    assert agent.env.model.usage.calls == 3


def test_langmem_never_sees_another_users_facts_and_deletes_those_of_a_memory(build):
    with Loopback(langmem_manager) as server:
        agent = build("langmem", model=server.spec())
        for day, user in enumerate(["ann", "bob"]):
            agent.remember(session(day, "Staging is on 8080.", user=user))
    assert "fact-1" not in server.requests[1].prompt
    agent.remember([Request(id="request", text="", user="ann", forgets=("0.0",))])
    assert [hit.sources for hit in agent.dump().hits] == [["1.0"]]
    assert not agent.recall(replace(PORT, user="ann")).hits


@pytest.mark.parametrize("reply", [FAULTS["cut_off"], ToolCall("Memory", {"text": "Port 8443"})])
def test_langmem_loses_no_fact_silently(build, reply):
    with Loopback(reply) as server, pytest.raises(ModelError):
        build("langmem", model=server.spec()).remember(HISTORY)


@pytest.mark.parametrize(
    ("reply", "said"),
    [
        ("Noted!", "never called a tool"),
        ('<tool_call>{"name": "Memory", "arguments": {}}</tool_call>', "tool call as text"),
        (ToolCall("remember", {"json_doc_id": "1"}), "does not have"),
    ],
)
def test_langmem_on_a_server_that_calls_none_of_its_tools_is_an_error(build, reply, said):
    with Loopback(reply) as server, pytest.raises(ModelError, match=said):
        build("langmem", model=server.spec()).remember(HISTORY)


def test_langmem_may_find_nothing_worth_keeping(build):
    keep = ToolCall("Memory", {"content": "Allergic to walnuts"})
    with Loopback(lambda asked: keep if "allergic" in asked.prompt else "Nothing.") as server:
        agent = build("langmem", model=server.spec())
        agent.remember(session(0, "Ok."))
    assert agent.dump().hits == []


def test_a_fault_of_mem0s_index_is_not_the_agents(build, monkeypatch):
    agent = build("mem0?infer=false")
    agent.remember(HISTORY[:1])
    monkeypatch.setattr("qdrant_client.QdrantClient.query_points", None)
    with pytest.raises(ServiceError, match="Mem0 raised"):
        agent.recall(PORT)


def test_mem0_writes_nothing_to_home_and_opens_no_connection(tmp_path):
    program = """
import pathlib, sys, tempfile, numpy
from types import SimpleNamespace as Stub
from harness.agents.systems.mem0 import Mem0
from harness.cache import Cache
from harness.core.scenario import Memory, Query
from harness.models import open_backend
from harness.models.model import Calls, Model

def watch(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo"):
        print(event, arguments)
        raise OSError("no connections in this test")

sys.addaudithook(watch)
ones = lambda texts: numpy.ones((len(texts), 2))
model = Model(Calls(open_backend(lambda prompt: '{"memory": [{"text": "a fact"}]}'), Cache()))
embedder = Stub(dimensions=2, documents=ones, queries=ones)
scratch = tempfile.TemporaryDirectory()
agent = Mem0(Stub(model=model, embedder=embedder, k=1, scratch=pathlib.Path(scratch.name)))
agent.remember([Memory(id="1", text="words")])
print(agent.recall(Query("what"))[0].text)
agent.close()
scratch.cleanup()
"""
    ambient = {"HOME": str(tmp_path), "TMPDIR": str(tmp_path), "MEM0_TELEMETRY": "True"}
    done = subprocess.run(
        [sys.executable, "-c", program],
        cwd=tmp_path,
        env=os.environ | ambient,
        capture_output=True,
        text=True,
    )
    assert (done.stdout, done.stderr) == ("a fact\n", "")
    assert list(tmp_path.iterdir()) == []


@given(st.lists(st.integers(0, 3)), st.integers(1, 4))
def test_batches_keep_every_memory_in_order_and_never_span_days(days, size):
    memories = [memory for day in sorted(days) for memory in session(day, "text")]
    made = list(batches(memories, size))
    assert [memory for batch in made for memory in batch] == memories
    assert all(len(batch) <= size and batch[0].time == batch[-1].time for batch in made)
