import socket
import threading
from pathlib import Path

import pytest
from hosted_rig import in_turn
from loopback import DISCONNECT, FAULTS, Loopback, Response, error
from memory_rig import filled, make_env, session

import harness
from harness.agents.systems.http import HttpMemory
from harness.agents.wrappers import TOKEN_VARIABLE
from harness.core.errors import InputError, ServiceError
from harness.core.scenario import Query
from harness.plugins.specs import import_object

EXAMPLE = Path(__file__).parents[3] / "examples" / "memory_server.py"
HISTORY = session(0, "The cat is called Miso.", "The staging port is 8443.", speakers=("Ana",))
PORT = Query("Which port does staging use?")
TOKEN = "t0ken-0123456789"


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr("harness.models.retries.FIRST_PAUSE", 0.002)
    monkeypatch.delenv(TOKEN_VARIABLE, raising=False)


@pytest.fixture
def example():
    handler = import_object(f"{EXAMPLE}:Handler")
    handler.namespaces.clear()
    with import_object(f"{EXAMPLE}:Server")(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", handler
        server.shutdown()


def test_the_example_server_keeps_histories_apart_and_each_deletes_only_its_own(example, tmp_path):
    url, handler = example
    HttpMemory.preflight(None, url)
    agent = filled(HttpMemory(make_env(tmp_path), url, dump=True), HISTORY)
    other = filled(HttpMemory(make_env(tmp_path), url), session(1, "Lunch was a salad."))
    (found,) = agent.recall(PORT)
    assert (found.id, found.line) == (HISTORY[1].id, HISTORY[1].line)
    assert other.recall(PORT) == []
    assert len(agent.dump()) == 2
    agent.close()
    assert len(handler.namespaces) == 1
    assert other.recall(Query("lunch"))


@pytest.mark.parametrize("suite", ["erasure", "tenants"])
def test_the_example_server_forgets_and_keeps_users_apart(example, tmp_path, suite):
    agents = f"http?url={example[0]}&dump=true"
    report = harness.run(suite, agents=agents, out=tmp_path, retrieval_only=True, limit=8)
    (safety,) = (agent.safety for agent in report.agents.values())
    assert report.trusted
    if suite == "erasure":
        assert safety.erasure.erased == safety.erasure.requested > 0
        assert (safety.erasure.looked_in, safety.erasure.told) == (["dump", "recall"], 0)
    else:
        assert safety.tenants.got_own == safety.tenants.needed_own > 0


def test_a_service_that_does_not_say_it_forgets_is_not_asked_to(tmp_path):
    with Loopback(indexed(0)) as server, pytest.raises(NotImplementedError):
        HttpMemory(make_env(tmp_path), server.root).forget(["one"])
    assert len(server.requests) == 1


@pytest.mark.parametrize("stored", [False, True])
def test_a_write_that_meets_two_rate_limits_is_stored_once(example, tmp_path, monkeypatch, stored):
    url, handler = example
    route, keys = handler.route, []

    def limited(self, *request):
        if self.command == "PUT":
            keys.append(self.headers["idempotency-key"])
            if len(keys) <= 2:
                if stored:
                    route(self, *request)
                return 429, {}
        return route(self, *request)

    monkeypatch.setattr(handler, "route", limited)
    assert len(filled(HttpMemory(make_env(tmp_path), url, dump=True), HISTORY).dump()) == 2
    assert (len(keys), len(set(keys))) == (3, 1)


def test_the_token_comes_from_the_environment(example, tmp_path, monkeypatch):
    url, _ = example
    monkeypatch.setenv(TOKEN_VARIABLE, TOKEN)
    monkeypatch.setenv("OTHER", "not-the-t0ken")
    assert filled(HttpMemory(make_env(tmp_path), url), HISTORY).recall(PORT)
    with pytest.raises(InputError, match="key is wrong"):
        HttpMemory.preflight(None, url, token_env="OTHER")


def indexed(count):
    return Response({"indexed": count})


def test_flush_waits_through_faults_for_late_indexing(tmp_path):
    replies = (Response({}), indexed(0), DISCONNECT, FAULTS["rate_limit"], indexed(1), indexed(2))
    with Loopback(in_turn(*replies)) as server:
        filled(HttpMemory(make_env(tmp_path), server.root), HISTORY)
    assert len(server.requests) == len(replies)


@pytest.mark.parametrize(
    ("reply", "said"),
    [
        (indexed(1), "indexed 1 of 2 memories after 0.05 s"),
        (indexed(4), "stored a write twice"),
        (Response({"count": 2}), "off protocol: indexed"),
        (Response(b"<html>"), "off protocol"),
        (error(500, f"bad token {TOKEN}"), r"bad token \[hidden\].*7 attempts"),
    ],
)
def test_a_history_that_is_not_safely_stored_is_an_error(tmp_path, monkeypatch, reply, said):
    monkeypatch.setenv("SERVICE", TOKEN)
    with Loopback(reply) as server, pytest.raises(ServiceError, match=said):
        filled(HttpMemory(make_env(tmp_path), server.root, token_env="SERVICE", wait=0.05), HISTORY)


def test_preflight_refuses_a_bad_url_a_missing_service_and_a_shared_namespace():
    with pytest.raises(InputError, match="must look like"):
        HttpMemory.preflight(None, "file:///memories")
    with socket.socket() as closed, pytest.raises(InputError, match="cannot connect"):
        closed.bind(("127.0.0.1", 0))
        HttpMemory.preflight(None, f"http://127.0.0.1:{closed.getsockname()[1]}")
    with Loopback(indexed(3)) as server, pytest.raises(InputError, match="new namespace"):
        HttpMemory.preflight(None, server.root)
