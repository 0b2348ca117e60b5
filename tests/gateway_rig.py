"""Instances with a gateway, and a scripted model's replies in the other two protocols."""

import openai
import pytest
from loopback import Loopback, Response

from harness.core.options import Options
from harness.engine.runtime import Runtime

HELLO = [{"role": "user", "content": "Hello"}]


@pytest.fixture
def upstream():
    with Loopback("Hi there") as server:
        yield server


@pytest.fixture
def instances(tmp_path, monkeypatch):
    """`instances(model)` starts a run, and gives a function that makes an `Env` in it."""
    monkeypatch.setattr("harness.models.retries.FIRST_PAUSE", 0.002)
    for name in ("OPENAI_API_KEY", "OPENAI_BASE_URL", "ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL"):
        monkeypatch.delenv(name, raising=False)
    runtimes = []

    def start(model, **options):
        runtime = Runtime(Options(model=model, store="exact", **options), tmp_path)
        runtimes.append(runtime)
        return lambda seed=0, capped=True: runtime.env(3, seed, 0, None, capped)

    yield start
    for runtime in runtimes:
        runtime.close()


def client_of(env, **settings):
    return openai.OpenAI(base_url=env.gateway.url, api_key=env.gateway.key, **settings)


def ask(env, messages=HELLO, **fields):
    return client_of(env).chat.completions.create(model="gpt-4o", messages=messages, **fields)


def response(*output, status="completed", **more):
    """A reply of OpenAI's Responses. Text stands for a message."""
    items = [
        {
            "type": "message",
            "id": "msg_1",
            "role": "assistant",
            "status": "completed",
            "content": [{"type": "output_text", "text": item, "annotations": []}],
        }
        if isinstance(item, str)
        else item
        for item in output
    ]
    usage = {"input_tokens": 10, "output_tokens": 5, "total_tokens": 15}
    body = {"id": "resp_1", "object": "response", "created_at": 0, "model": "scripted-1"}
    return Response(body | {"status": status, "output": items, "usage": usage} | more)


def message(*content, stop_reason="end_turn"):
    """A reply of Anthropic's Messages. Text stands for a block of it."""
    blocks = [{"type": "text", "text": b} if isinstance(b, str) else b for b in content]
    usage = {"input_tokens": 10, "cache_read_input_tokens": 90, "output_tokens": 5}
    body = {"id": "msg_1", "type": "message", "role": "assistant", "model": "scripted-1"}
    return Response(body | {"content": blocks, "stop_reason": stop_reason, "usage": usage})
