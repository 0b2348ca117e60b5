"""Specs, and each provider's real client against replies in that provider's own format."""

import json
from contextlib import suppress

import pytest
from hosted_rig import connect  # noqa: F401
from hypothesis import given
from hypothesis import strategies as st
from loopback import HANG, Loopback, Response

from harness.core.errors import InputError, ModelError, RunStopped
from harness.models.chat import chat_model_for
from harness.models.providers import Provider

# ruff: noqa: F811


def anthropic(reason, text="Paris", thinking=None):
    content = [{"type": "thinking", "thinking": thinking, "signature": "s"}] if thinking else []
    content += [{"type": "text", "text": text}] if text else []
    usage = {"input_tokens": 3, "output_tokens": 1}
    head = {"id": "m", "type": "message", "role": "assistant", "model": "m"}
    return Response(head | {"content": content, "stop_reason": reason, "usage": usage})


def gemini(reason, text="Paris", thinking=None):
    parts = [{"text": thinking, "thought": True}] if thinking else []
    parts += [{"text": text}] if text else []
    usage = {"promptTokenCount": 3, "candidatesTokenCount": 1, "totalTokenCount": 4}
    candidate = {"content": {"role": "model", "parts": parts}, "finishReason": reason}
    return Response({"candidates": [candidate], "usageMetadata": usage})


def ollama(reason, text="Paris"):
    message = {"role": "assistant", "content": text}
    counts = {"prompt_eval_count": 3, "eval_count": 1}
    body = {"model": "m", "message": message, "done": True, "done_reason": reason} | counts
    return Response(json.dumps(body).encode() + b"\n")


def refusal(status, message, **fields):
    return Response({"error": {"code": status, "message": message, **fields}}, status)


@pytest.fixture
def reach(connect, monkeypatch):
    def open_model(provider, server, options=""):
        if provider != "ollama":
            pytest.importorskip(f"langchain_{provider}")
        monkeypatch.setenv("GOOGLE_API_KEY", "key-0123456789")
        return connect(f"{provider}:m?base_url={server.root}&retries=1{options}")

    return open_model


@pytest.mark.parametrize(
    ("provider", "reply"),
    [
        ("anthropic", anthropic("end_turn", thinking="Lyon?")),
        ("google_genai", gemini("STOP", thinking="Lyon?")),
        ("ollama", ollama("stop")),
    ],
)
def test_an_answer_is_read_with_its_tokens(reach, provider, reply):
    with Loopback(reply) as server:
        model = reach(provider, server, "&max_tokens=77")
        assert model("capital") == "Paris"
    assert (model.usage.input, model.usage.output) == (3, 1)
    assert ": 77" in json.dumps(server.requests[0].body)
    assert model.backend.identity()["endpoint"] == server.root


DAILY = [{"violations": [{"quotaId": "RequestsPerDayPerProjectPerModel"}]}]


@pytest.mark.parametrize(
    ("provider", "reply", "raised", "said", "attempts"),
    [
        ("anthropic", anthropic("max_tokens"), ModelError, "cut off", 1),
        ("anthropic", anthropic("model_context_window_exceeded"), ModelError, "cut off", 1),
        ("anthropic", anthropic("max_tokens", "", "Hmm"), ModelError, "reasoning but no", 1),
        ("anthropic", anthropic("refusal"), ModelError, "refused", 1),
        ("anthropic", anthropic("pause_turn"), ModelError, "ended early", 2),
        ("anthropic", anthropic("end_turn", ""), ModelError, "empty", 2),
        ("anthropic", refusal(529, "Overloaded"), ModelError, "overloaded", 2),
        ("anthropic", refusal(400, "prompt is too long: 9 > 8"), ModelError, "window=", 1),
        ("anthropic", refusal(400, "Your credit balance is too low"), RunStopped, "used up", 1),
        ("anthropic", refusal(404, "model: m", type="not_found_error"), RunStopped, "no such", 1),
        ("google_genai", gemini("MAX_TOKENS"), ModelError, "cut off", 1),
        ("google_genai", gemini("MAX_TOKENS", "", "Hmm"), ModelError, "reasoning but no", 1),
        ("google_genai", gemini("SAFETY"), ModelError, "filtered", 1),
        ("google_genai", gemini("OTHER"), ModelError, "ended early", 2),
        (
            "google_genai",
            Response({"promptFeedback": {"blockReason": "SAFETY"}}),
            ModelError,
            "filtered",
            1,
        ),
        ("google_genai", refusal(429, "You exceeded your current quota"), ModelError, "rate", 2),
        ("google_genai", refusal(429, "Quota", details=DAILY), RunStopped, "used up", 1),
        (
            "google_genai",
            refusal(400, "Bad", details=[{"reason": "API_KEY_INVALID"}]),
            RunStopped,
            "key was refused",
            1,
        ),
        ("ollama", ollama("length"), ModelError, "cut off", 1),
        ("ollama", ollama("stop", "<think>Hmm"), ModelError, "reasoning but no", 1),
        ("ollama", Response({"error": "model 'm' not found"}, 404), RunStopped, "no such", 1),
        ("ollama", Response({"error": "busy"}, 503), ModelError, "overloaded", 2),
    ],
)
def test_a_fault_is_known_for_what_it_is(reach, provider, reply, raised, said, attempts):
    with Loopback(reply) as server, pytest.raises(raised, match=said):
        reach(provider, server)("capital")
    assert len(server.requests) == attempts


@pytest.mark.parametrize("provider", ["anthropic", "google_genai", "ollama"])
def test_every_client_times_out(reach, provider):
    with Loopback(HANG) as server, pytest.raises(ModelError, match="no reply came"):
        reach(provider, server, "&timeout=0.1")("capital")


def test_an_option_that_the_client_lacks_stops_the_run(reach):
    with Loopback() as server, pytest.warns(UserWarning), pytest.raises(RunStopped, match="seed"):
        reach("anthropic", server, "&seed=1")("capital")


def test_a_cut_off_reply_from_openais_responses_api_is_an_error(connect):
    said = {"type": "output_text", "text": "The answer is", "annotations": []}
    message = {"type": "message", "id": "m", "role": "assistant", "content": [said]}
    cut = {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}
    reply = Response({"id": "r", "object": "response", "output": [message]} | cut)
    with Loopback(reply) as server, pytest.raises(ModelError, match="cut off"):
        chat_model_for(connect(server.spec("codex"))).invoke("capital")
    assert server.requests[0].path == "/v1/responses"


def test_ollama_is_told_the_window_that_prompts_are_fitted_to(reach):
    with Loopback(ollama("stop")) as server:
        model = reach("ollama", server)
        model("capital")
    assert model.backend.room(64) < server.requests[0].body["options"]["num_ctx"]


@pytest.mark.parametrize(
    ("spec", "said"),
    [
        ("opnai:m", "Supported model providers"),
        ("baseten:m", "pip install langchain-baseten"),
        ("openai:m", "OPENAI_API_KEY"),
        ("anthropic:m", "ANTHROPIC_API_KEY"),
        ("openai:m?api_key_env=NOT_SET", "NOT_SET"),
        ("openai:m?api_key=abc", "api_key_env"),
        ("openai:?timeout=1", "name a model"),
        ("openai:m?temprature=1", "temperature"),
        ("openai:m?timeout=0", "timeout=0"),
        ("openai:m?retries=many", "retries=many"),
        ("openai:m?base_url=localhost:8000", "must look like"),
        ("huggingface:gpt2", "hf:gpt2"),
    ],
)
def test_a_bad_spec_is_refused_before_any_call(connect, spec, said):
    with pytest.raises(InputError, match=said):
        connect(spec).backend.identity()


def test_the_base_url_may_come_from_the_environment_with_no_key(connect, monkeypatch):
    with Loopback("Paris") as server:
        monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/")
        assert connect("openai:m")("capital") == "Paris"
    assert server.requests[0].path == "/v1/chat/completions"


def test_identity_holds_what_shapes_a_reply_and_no_secret(connect):
    def identity(options="", url="http://127.0.0.1:1/v1"):
        return connect(f"openai:m?base_url={url}{options}").backend.identity()

    assert identity("&timeout=5&retries=0&temperature=0") == identity()
    others = ["&temperature=1", "&temperature=default", "&max_tokens=9", "&seed=0", ""]
    found = [*map(identity, others), identity(url="http://127.0.0.1:2/v1")]
    assert len({str(each) for each in found}) == 6
    assert "s3cret" not in str(identity(url="http://me:s3cret@127.0.0.1:1/v1?code=s3cret-01234"))


def test_a_temperature_that_langchain_would_drop_is_refused_or_left_out(connect, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "unused")
    assert "temperature" not in connect("openai:gpt-5").backend.identity()
    assert connect("openai:gpt-4o-mini").backend.identity()["temperature"] == "0.0"
    with pytest.raises(InputError, match="takes no temperature"):
        connect("openai:gpt-5?temperature=0").backend.identity()


NAMES = st.sampled_from(["base_url", "timeout", "temperature", "window", "api_key_env", "x"])
VALUES = st.text() | st.sampled_from(["nan", "inf", "-1", "http://[", "http://a:b", "%00"])


@given(st.text(), st.dictionaries(NAMES, VALUES))
def test_any_spec_parses_or_is_refused(name, options):
    with suppress(InputError):
        provider = Provider(f"openai:{name}?" + "&".join(f"{k}={v}" for k, v in options.items()))
        assert provider.model
        assert provider.options.timeout > 0


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("option", ["", "&temperature=default"])
@pytest.mark.parametrize("name", ["gemini-2.0-flash", "gemini-2.5-flash", "gemini-3.6-flash"])
def test_geminis_temperature_is_recorded_only_if_it_is_sent(connect, monkeypatch, name, option):
    pytest.importorskip("langchain_google_genai")
    monkeypatch.setenv("GOOGLE_API_KEY", "key-0123456789")
    with Loopback(gemini("STOP")) as server:
        model = connect(f"google_genai:{name}?base_url={server.root}{option}")
        recorded = model.backend.identity().get("temperature")
        assert not server.requests
        model("capital")
    sent = server.requests[0].body["generationConfig"].get("temperature")
    assert recorded == (None if sent is None else str(sent))
    assert (sent == 0) == (name == "gemini-2.0-flash" and not option)


@pytest.mark.parametrize("option", ["temperature", "top_p"])
def test_a_setting_that_geminis_client_would_drop_is_refused(connect, monkeypatch, option):
    pytest.importorskip("langchain_google_genai")
    monkeypatch.setenv("GOOGLE_API_KEY", "key-0123456789")
    with Loopback() as server, pytest.raises(InputError, match=f"takes no {option}"):
        connect(
            f"google_genai:gemini-3.6-flash?base_url={server.root}&{option}=1"
        ).backend.identity()


def test_two_deployments_whose_paths_look_like_keys_stay_apart(connect):
    urls = [f"http://127.0.0.1:1/{name * 12}/v1" for name in ("a1", "b2")]
    one, other = (connect(f"openai:m?base_url={url}").backend.identity() for url in urls)
    assert one != other
    assert "a1a1" not in str(one)


@pytest.mark.parametrize(("name", "sampling"), [("gpt-4o-mini", {"temperature": 0}), ("gpt-5", {})])
def test_openai_itself_gets_what_its_model_takes(connect, monkeypatch, name, sampling):
    with Loopback("Paris") as server:
        monkeypatch.setattr("harness.models.providers._OPENAI_URL", server.url)
        monkeypatch.setenv("OPENAI_API_KEY", "unused")
        monkeypatch.setenv("OPENAI_ORG_ID", "ours")
        model = connect(f"openai:{name}?max_tokens=9")
        assert model("capital") == "Paris"
    [asked] = server.requests
    del asked.body["messages"]
    assert asked.body == {"model": name, "max_completion_tokens": 9} | sampling
    assert asked.headers["openai-organization"] == "ours"
    assert connect("openai:gpt-4o-mini").backend.room(9) > 50_000
