"""Every store, a user's own included, behaves the same."""

import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import httpx
import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from memory_rig import EMBEDDER, ids, session

from harness.core.errors import InputError
from harness.core.scenario import Memory
from harness.models.threads import Waits
from harness.stores import Stores, check_store

OWN_STORE = """
class Plain:
    def __init__(self, name, scratch):
        self.vectors = {}

    def add(self, ids, vectors):
        self.vectors.update(zip(ids, vectors))

    def remove(self, ids):
        for id in ids:
            del self.vectors[id]

    def search(self, vector, k):
        return sorted(self.vectors, key=lambda id: -self.vectors[id] @ vector)[:k]

    def close(self):
        self.vectors.clear()
"""
TEXTS = ["Staging uses port 8443.", "My cat is called Miso.", "The flight leaves at noon.", "Hi!"]


class Numbers:
    """Embeds the text "7" as row 7 of a seeded table, for tests of size."""

    waits = Waits()

    def __init__(self, rows, dimensions=16):
        table = np.random.default_rng(0).normal(size=(rows, dimensions)).astype(np.float32)
        self.table = table / np.linalg.norm(table, axis=1, keepdims=True)

    def split(self, text):
        return [text]

    def documents(self, texts):
        return self.table[list(map(int, texts))]

    queries = documents


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    folder = tmp_path_factory.mktemp("chroma")
    command = [Path(sys.executable).with_name("chroma"), "run", "--host", "127.0.0.1"]
    process = subprocess.Popen(
        [*command, "--port", str(port), "--path", folder], cwd=folder, stdout=subprocess.DEVNULL
    )
    url = f"http://127.0.0.1:{port}"
    try:
        while process.poll() is None:
            try:
                check_store(url)
                break
            except InputError:
                time.sleep(0.1)
        yield url
    finally:
        process.kill()
        process.wait()


@pytest.fixture(params=["chroma", "exact", "server", "own"])
def spec(request, tmp_path, monkeypatch):
    if request.param == "own":
        monkeypatch.chdir(tmp_path)
        Path("stores").mkdir()
        Path("stores/own.py").write_text(OWN_STORE)
    return request.getfixturevalue("server") if request.param == "server" else request.param


@pytest.fixture
def stores(spec, tmp_path):
    check_store(spec)
    with closing(Stores(spec, EMBEDDER, "one", tmp_path)) as stores:
        yield stores


def test_hits_are_whole_memories_scored_by_cosine(stores):
    store, memories = stores.open(), session(0, *TEXTS, speakers=["Ann"], scope="project")
    assert store.search("pets", 3) == []
    store.add(memories)
    hits = store.search("What is the name of my pet?", 99)
    question = EMBEDDER.queries(["What is the name of my pet?"])[0]
    cosines = EMBEDDER.documents([memory.attributed for memory in memories]) @ question
    assert replace(hits[0], score=None) == memories[1]
    assert [hit.score for hit in hits] == pytest.approx(sorted(cosines, reverse=True), abs=1e-5)


def test_the_end_of_a_long_memory_is_found_once_and_kept_whole(stores):
    long = "The weather was mild that day. " * 150 + "The safe opens with 4417."
    store, memories = stores.open(), session(0, long, TEXTS[1], speakers=["Ann"])
    store.add(memories)
    first, second = store.search("What opens the safe?", 5)
    assert (first.id, second.id) == ("0.0", "0.1")
    assert first.text.endswith("4417.") and len(first.text) < len(long) / 2
    assert all(not hit.text.startswith("Ann") for hit in store.search("Ann: the weather", 5))
    assert store.memories() == memories


def test_a_long_query_is_read_to_its_end(stores):
    store = stores.open()
    store.add(session(0, *TEXTS))
    query = "Please answer with great care. " * 60 + "\n\nWhich port does staging use?"
    assert ids(store.search(query, 1)) == ["0.0"]


def test_of_equals_the_later_comes_first(stores):
    store = stores.open()
    spellings = [f"{' ' * n}port" for n in range(29)]  # distinct texts, one vector
    store.add(session(0, *spellings, *["My cat"] * 30))
    assert ids(store.search("my cat", 2)) == ["0.58", "0.57"]
    assert ids(store.search("port", 2)) == ["0.28", "0.27"]


def test_memories_without_an_id_are_all_kept(stores):
    store = stores.open()
    store.add(Memory(text=text) for text in TEXTS)
    assert len(store.search("anything", 9)) == len(TEXTS)


@settings(max_examples=12, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.tuples(st.sampled_from("abcd"), st.sampled_from([*TEXTS, None]), st.booleans())))
def test_any_writes_leave_what_a_dict_would_hold(stores, steps):
    store, expected = stores.open(), {}
    for id_, text, flush in steps:
        expected.pop(id_, None)
        if text:
            expected[id_] = text
            store.add([Memory(id=id_, text=text)])
        else:
            store.remove([id_])
        if flush:
            store.flush()
    assert {hit.id: hit.text for hit in store.search("port", 9)} == expected
    assert ids(store.memories()) == list(expected)


def test_stores_in_32_threads_see_only_their_own(spec, tmp_path):
    embedder = Numbers(40)

    def use(number):
        stores = Stores(spec, embedder, f"u{number}", tmp_path)
        first, second = stores.open(), stores.open()
        first.add(Memory(id=f"{number}/{n}", text=str(number + n)) for n in range(3))
        found = sorted(ids(first.search("0", 9))), second.search("0", 9)
        stores.close()
        return found

    with ThreadPoolExecutor(32) as pool:
        found = list(pool.map(use, range(32)))
    assert found == [([f"{number}/{n}" for n in range(3)], []) for number in range(32)]


def test_more_than_one_batch_agrees_with_exact_search(spec, tmp_path):
    size = 5500 if spec == "chroma" else 600
    embedder = Numbers(size + 20, dimensions=8)
    store = Stores(spec, embedder, "one", tmp_path).open()
    store.add(Memory(id=str(n), text=str(n)) for n in range(size))
    for query in range(size - 5, size + 20):
        exact = np.argsort(-embedder.table[:size] @ embedder.table[query])[:10]
        assert ids(store.search(str(query), 10)) == list(map(str, exact))
    store.close()


def test_a_server_is_left_as_it_was_found(server, tmp_path):
    collections = f"{server}/api/v2/tenants/default_tenant/databases/default_database/collections"
    httpx.post(collections, json={"name": "the-users-own"}).raise_for_status()
    stores = Stores(server, EMBEDDER, "one", tmp_path)
    store = stores.open()
    store.add(session(0, *TEXTS))
    store.flush()
    spaces = [it["configuration_json"]["hnsw"]["space"] for it in httpx.get(collections).json()]
    assert sorted(spaces) == ["cosine", "l2"]
    stores.close()
    assert [it["name"] for it in httpx.get(collections).json()] == ["the-users-own"]


def test_a_wrong_path_on_a_server_is_refused(server):
    with pytest.raises(InputError, match="HTTP 404"):
        check_store(f"{server}/elsewhere")
