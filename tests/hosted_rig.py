"""Fixtures for tests that call a loopback model. Import the ones you need."""

import pytest

import harness
from harness.cache import Cache
from harness.models.hosted import HostedBackend
from harness.models.model import Calls, Model
from harness.runs.folder import RunFolder


@pytest.fixture
def connect(monkeypatch):
    """Opens a model on a spec, with short pauses between retries and no ambient settings."""
    monkeypatch.setattr("harness.models.retries.FIRST_PAUSE", 0.002)
    for name in ("OPENAI_API_KEY", "OPENAI_BASE_URL", "OPENAI_API_BASE", "ANTHROPIC_API_KEY"):
        monkeypatch.delenv(name, raising=False)
    for name in ("ANTHROPIC_API_URL", "ANTHROPIC_BASE_URL"):
        monkeypatch.delenv(name, raising=False)
    backends = []

    def open_model(spec, workers=None, cache=None):
        backends.append(HostedBackend(spec, workers))
        return Model(Calls(backends[-1], cache or Cache()))

    yield open_model
    for backend in backends:
        backend.close()


def in_turn(*replies):
    """A script that gives these replies in order, and then the last one for ever."""
    left = list(replies)
    return lambda asked: left.pop(0) if len(left) > 1 else left[0]


def asking(count=4, memories=("The port is 8443.",)):
    """A suite of `count` tasks on one history."""
    tasks = [{"id": f"t{n}", "prompt": f"Which port, {n}?", "answer": "8443"} for n in range(count)]
    notes = [{"id": f"m{n}", "text": text} for n, text in enumerate(memories)]
    return [{"id": "s", "memories": notes, "tasks": tasks}]


def episodes_of(out, model, suite=None, agent="no-memory", **options):
    """Runs a suite, and returns the folder's episodes."""
    harness.run(suite or asking(), agents=[agent], model=model, judge="match", out=out, **options)
    return list(RunFolder(out).latest_episodes())
