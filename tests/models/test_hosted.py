import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import wait
from contextlib import suppress

import pytest
from hosted_rig import connect, in_turn  # noqa: F401
from loopback import FATAL, FAULTS, HANG, Loopback, Response, completion, error

import harness
from harness.cache import Cache
from harness.core.errors import InputError, ModelError, RunStopped
from harness.models import open_backend
from harness.models.backend import Request
from harness.models.chat import chat_model_for
from harness.models.model import Calls, Model

# ruff: noqa: F811

KEY = "k3y-0123456789-abcdef"


@pytest.fixture(params=["plain", "langchain"])
def ask(request):
    """Both ways to an OpenAI-compatible server must treat every fault alike."""
    if request.param == "plain":
        return lambda model, prompt: model(prompt)
    return lambda model, prompt: chat_model_for(model).invoke(prompt).text


def test_a_reply_comes_with_its_tokens_and_without_its_reasoning(connect, ask):
    with Loopback(lambda asked: "<think>Lyon?</think> Paris") as server:
        model = connect(server.spec("org/name:8b"))
        assert ask(model, "the capital of France") == "Paris"
    assert (model.usage.input, model.usage.output, model.usage.unmetered) == (4, 2, 0)
    body = server.requests[0].body
    assert (body["model"], body["temperature"]) == ("org/name:8b", 0)


def test_missing_token_counts_are_unknown(connect, ask):
    with Loopback(completion("Paris", usage=None)) as server:
        model = connect(server.spec())
        assert ask(model, "capital") == "Paris"
    assert model.usage.unmetered == 1


@pytest.mark.parametrize(
    ("fault", "said", "attempts"),
    [
        ("rate_limit", "rate limit", 3),
        ("server_error", "HTTP 500", 3),
        ("overloaded", "overloaded", 3),
        ("disconnect", "broken", 3),
        ("not_json", "broken", 3),
        ("no_choices", "broken", 3),
        ("empty", "empty", 2),
        ("filtered", "filtered", 1),
        ("refused", "refused", 1),
        ("cut_off", "cut off.*limit of 64", 1),
        ("reasoning_only", "limit of 64", 1),
        ("unclosed_think", "reasoning but no answer.*limit of 64", 1),
        ("over_length", "too long", 1),
    ],
)
def test_a_lasting_fault_is_a_named_error_and_is_not_cached(connect, ask, fault, said, attempts):
    with Loopback(FAULTS[fault]) as server:
        model = connect(server.spec(retries=2, max_tokens=64))
        with pytest.raises(ModelError, match=said):
            ask(model, "capital")
        assert len(server.requests) == model.backend.setbacks == attempts
        server.script = "Paris"
        assert ask(model, "capital") == "Paris"


def test_an_unusable_reply_still_counts_as_spent(connect):
    with Loopback(completion("The answer is", "length", usage=(30, 12))) as server:
        model = connect(server.spec())
        with pytest.raises(ModelError):
            model("capital")
    assert model.backend.tokens_wasted == 42


def test_a_reply_that_trickles_for_ever_times_out(connect):
    def trickle():
        with listener.accept()[0] as caller, suppress(OSError):
            caller.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
            while True:
                caller.sendall(b" ")
                time.sleep(0.02)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=trickle, daemon=True).start()
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        with pytest.raises(ModelError, match="no reply came"):
            connect(f"openai:m?base_url={url}&timeout=0.2&retries=0")("capital")


def test_a_silent_server_times_out(connect, ask):
    with Loopback(HANG) as server, pytest.raises(ModelError, match=r"no reply came.*2 attempts"):
        ask(connect(server.spec(timeout=0.1, retries=1)), "capital")


@pytest.mark.parametrize(
    ("fault", "said"),
    [("wrong_key", "key"), ("unknown_model", "no such model"), ("no_quota", "quota")],
)
def test_a_fault_of_every_request_stops_all_later_calls(connect, ask, fault, said):
    with Loopback(FATAL[fault]) as server:
        model = connect(server.spec())
        for prompt in ("one", "two", "three"):
            with pytest.raises(RunStopped, match=said):
                ask(model, prompt)
    assert len(server.requests) == 1


def test_a_server_that_is_not_there_stops_the_run(connect, ask):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        model = connect(f"openai:m?base_url=http://127.0.0.1:{closed.getsockname()[1]}/v1")
        with pytest.raises(RunStopped, match="cannot connect"):
            ask(model, "capital")


def test_a_service_that_rejects_everything_stops_the_run(connect):
    with Loopback(error(400, "No such parameter.")) as server:
        backend = connect(server.spec(), workers=1).backend
        calls = [backend.submit(Request(str(number), 8)) for number in range(100)]
        assert isinstance(calls[0].exception(), ModelError)
        assert "No such parameter" in str(calls[-1].exception())
        assert isinstance(calls[-1].exception(), RunStopped)
    assert len(server.requests) == 20


def test_the_wait_that_the_service_asks_for_is_kept(connect, ask):
    times = []
    script = in_turn(error(429, "Slow down.", headers={"retry-after": "0.2"}), "Paris")
    with Loopback(lambda asked: times.append(time.monotonic()) or script(asked)) as server:
        assert ask(connect(server.spec()), "capital") == "Paris"
    assert times[1] - times[0] >= 0.2


def test_a_wait_of_hours_stops_the_run(connect):
    with (
        Loopback(error(429, "Tomorrow.", headers={"retry-after": "86400"})) as server,
        pytest.raises(RunStopped, match="86,400 s"),
    ):
        connect(server.spec())("capital")


def test_concurrency_falls_under_a_rate_limit_and_recovers(connect):
    with Loopback(delay=0.02) as server:
        server.script = lambda asked: FAULTS["rate_limit"] if server.at_once >= 4 else "ok"
        model = connect(server.spec(retries=30), workers=32)
        assert model.map([f"a{number}" for number in range(60)]) == ["ok"] * 60
        assert model.backend._retrier.at_once < 16
        server.script = "ok"
        model.map([f"b{number}" for number in range(150)])
        assert model.backend._retrier.at_once == 32


def test_under_every_kind_of_fault_a_call_ends_right_or_in_error(connect):
    with Loopback(lambda asked: f"re {asked.prompt}", fail=0.3, seed=1) as server:
        backend = connect(server.spec(timeout=0.3), workers=32).backend
        calls = {f"q{n}": backend.submit(Request(f"q{n}", 8)) for n in range(300)}
        wait(calls.values())
    assert set(server.injected) == set(FAULTS)
    failed = [call for call in calls.values() if call.exception()]
    assert all(isinstance(call.exception(), ModelError) for call in failed)
    assert all(c.result().text == f"re {asked}" for asked, c in calls.items() if c not in failed)
    assert 0 < len(failed) < 90


def test_an_echoed_key_is_hidden_in_replies_errors_and_the_cache(
    connect, ask, monkeypatch, tmp_path
):
    monkeypatch.setenv("MY_SERVER", KEY)

    def echo(asked):
        said = f"you sent {asked.headers['authorization'].split()[1]}"
        return {"reply": said, "error": error(400, said), "junk": Response(said.encode())}[
            asked.prompt
        ]

    with Loopback(echo) as server:
        cache = Cache(tmp_path / "calls.sqlite")
        model = connect(server.spec(api_key_env="MY_SERVER", retries=0), cache=cache)
        assert ask(model, "reply") == "you sent [hidden]"
        for prompt in ("error", "junk"):
            with pytest.raises(ModelError) as raised:
                ask(model, prompt)
            assert KEY[:10] not in str(raised.value)
    assert not any(KEY.encode() in path.read_bytes() for path in tmp_path.iterdir())


def test_a_placeholder_key_does_not_garble_answers(connect, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "anything")
    with Loopback("anything, or sk-0123456789") as server:
        assert connect(server.spec())("what") == "anything, or sk-0123456789"


def test_a_prompt_beyond_the_stated_window_is_not_sent(connect):
    with Loopback() as server:
        model = connect(server.spec(window=1000))
        assert 600 < model.backend.room(100) <= 900
        with pytest.raises(ModelError, match="too long"):
            model("word " * 1000)
    assert not server.requests


def test_closing_keeps_a_reply_on_its_way_and_gives_up_on_the_rest(connect):
    with Loopback(lambda asked: HANG if asked.prompt == "hang" else "Paris", delay=0.2) as server:
        backend = connect(server.spec(), workers=2).backend
        hung, slow, queued = (backend.submit(Request(text, 8)) for text in ("hang", "a", "b"))
        while len(server.requests) < 2:
            time.sleep(0.005)
        backend.close()
        assert slow.result(0).text == "Paris"
        assert isinstance(hung.exception(0), RunStopped)
        assert isinstance(queued.exception(0), RunStopped)


def test_a_wrong_key_ends_a_large_run_at_once(tmp_path):
    tasks = [{"id": f"t{n}", "prompt": f"What is {n}?", "answer": "x"} for n in range(500)]
    suite = [{"id": "s", "memories": [{"id": "m", "text": "x"}], "tasks": tasks}]
    started = time.monotonic()
    with Loopback(FATAL["wrong_key"]) as server, pytest.raises(InputError, match="key"):
        harness.run(suite, agents=["no-memory"], model=server.spec(), workers=64, out=tmp_path)
    assert len(server.requests) <= 64
    assert time.monotonic() - started < 20


def test_a_hung_call_does_not_keep_the_process_alive_and_langchain_stays_unloaded():
    with Loopback(HANG) as server:
        program = f"""
import sys, time
from harness.models import open_backend
from harness.models.backend import Request
backend = open_backend({server.spec()!r})
backend.identity(), backend.room(8), backend.submit(Request("capital", 8))
time.sleep(0.3)
backend.close()
sys.exit("langchain_core" in sys.modules)
"""
        assert subprocess.run([sys.executable, "-c", program], timeout=30).returncode == 0


def test_connections_are_reused_and_the_environments_proxy_is_used(monkeypatch):
    with Loopback("direct") as server, Loopback("by proxy") as proxy:
        direct = Model(Calls(open_backend(server.spec(), 1), Cache()))
        assert direct.map(["a", "b", "c"]) == ["direct"] * 3
        assert server.connections_made == 1
        monkeypatch.setenv("http_proxy", proxy.root)
        monkeypatch.setenv("no_proxy", "")
        assert Model(Calls(open_backend(server.spec(), 1), Cache()))("a") == "by proxy"
