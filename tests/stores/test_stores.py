import os
import socket
import subprocess
import sys
from contextlib import closing

import pytest
from loopback import HANG, Loopback
from memory_rig import EMBEDDER, session

from harness.core.errors import EpisodeError, InputError
from harness.core.scenario import Memory, Query
from harness.stores import Stores, check_store

MANY_SMALL_STORES = """
import pathlib, numpy, psutil
from harness.stores import check_store, chroma

def use(count):
    for n in range(count):
        index = chroma.ChromaIndex(f"store-{n}", pathlib.Path())
        index.add(["a", "b"], numpy.eye(2, dtype="float32"))
        assert index.search(numpy.array([0, 1], "float32"), 1) == ["b"]
        index.close()
    return psutil.Process().memory_info().rss // 2**20

check_store("chroma")
before = use(8)
print(use(60) - before)
"""


def test_embedded_chroma_ignores_dot_env_leaves_nothing_and_does_not_grow(tmp_path):
    (tmp_path / ".env").write_text("MIGRATIONS=./db/migrations\nIS_PERSISTENT=true\n")
    command = [sys.executable, "-c", MANY_SMALL_STORES]
    variables = os.environ | {"TMPDIR": str(tmp_path)}
    grown = subprocess.check_output(command, cwd=tmp_path, env=variables, text=True)
    assert int(grown) < 56  # 150 MB if one database served them all
    assert [path.name for path in tmp_path.iterdir()] == [".env"]


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("chrome", "Did you mean 'chroma'"),
        ("exact?k=1", "unknown option.*it has none"),
        ("exact?name=x", "unknown option"),
        ("http://", "no usable"),
    ],
)
def test_a_bad_name_is_refused(spec, message):
    with pytest.raises(InputError, match=message):
        check_store(spec)


def test_an_unreachable_server_is_refused_without_its_password():
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with pytest.raises(InputError, match="chroma run") as caught:
            check_store(f"http://ann:hunter2hunter2@127.0.0.1:{deaf.getsockname()[1]}")
    assert "hunter2" not in str(caught.value)


def test_a_server_that_never_answers_is_given_up(monkeypatch):
    monkeypatch.setattr("harness.stores.chroma._SECONDS_TO_GREET", 0.2)
    with Loopback(HANG) as server, pytest.raises(InputError, match=r"none came in 0\.2 s"):
        check_store(server.root)


def test_a_users_own_chroma_sees_nothing_of_ours(tmp_path):
    import chromadb

    store = Stores("chroma", EMBEDDER, "one", tmp_path).open()
    store.add(session(0, "Hi!"))
    store.flush()
    with chromadb.EphemeralClient() as theirs:
        assert not [each for each in theirs.list_collections() if "harness" in each.name]
    assert store.search("Hi", 1)
    store.close()


def test_a_users_store_that_lacks_a_method_is_refused(tmp_path):
    path = tmp_path / "half.py"
    path.write_text("class Half:\n    add = search = close = print\n")
    with pytest.raises(InputError, match=r"no remove\(\) method"):
        check_store(str(path))


def test_a_users_store_that_needs_an_option_is_refused_without_it(tmp_path):
    path = tmp_path / "remote.py"
    path.write_text(
        "from harness.stores.index import ExactIndex\n"
        "class Remote(ExactIndex):\n"
        "    def __init__(self, name, scratch, port: int): ...\n"
    )
    check_store(f"{path}?port=1")
    with pytest.raises(InputError, match=r"Remote\(name, scratch, \*\*options\).*'port'"):
        check_store(str(path))


def test_a_users_store_that_returns_foreign_ids_is_an_error(tmp_path):
    path = tmp_path / "leaky.py"
    path.write_text(
        "from harness.stores.index import ExactIndex\n"
        "class Leaky(ExactIndex):\n"
        "    def search(self, vector, k): return ['theirs']\n"
    )
    store = Stores(str(path), EMBEDDER, "one", tmp_path).open()
    store.add(session(0, "Hi!"))
    with pytest.raises(EpisodeError, match="'theirs'"):
        store.search("Hi", 1)


@pytest.mark.parametrize("user", ["u3", "many", "nobody", None])
def test_a_user_gets_the_same_from_a_shared_store_as_from_one_alone(tmp_path, user):
    owners = [None, *["many"] * 12, *(f"u{n % 10}" for n in range(30))]
    memories = [
        Memory(id=str(n), text=f"Locker {n % 17} is on floor {n % 2}.", user=owner)
        for n, owner in enumerate(owners)
    ]
    with closing(Stores("exact", EMBEDDER, "shared", tmp_path)) as stores:
        shared, alone = stores.open(), stores.open()
        shared.add(memories)
        alone.add(memory for memory in memories if memory.open_to(user))
        for forgotten in ([], ["16"]):
            shared.forget(forgotten)
            alone.forget(forgotten)
            found = shared.search(Query("Where is locker 16?", user=user), 3)
            assert found == alone.search("Where is locker 16?", 3) != []
