import pytest

from harness.cache import Cache
from harness.grading import load_judge


@pytest.fixture(scope="session")
def grade():
    return load_judge("match", None, Cache()).grade
