"""Fixtures for tests that call a loopback model. Import the ones you need."""

import pytest

from harness.cache import Cache
from harness.models import retries
from harness.models.hosted import HostedBackend
from harness.models.model import Calls, Model


@pytest.fixture
def connect(monkeypatch):
    """Opens a model on a spec, with short pauses between retries and no ambient settings."""
    monkeypatch.setattr(retries, "FIRST_PAUSE", 0.002)
    for name in ("OPENAI_API_KEY", "OPENAI_BASE_URL", "OPENAI_API_BASE", "ANTHROPIC_API_KEY"):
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
