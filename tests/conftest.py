import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

from harness.cache import cache_folder

EXAMPLES = int(os.environ.get("HARNESS_TEST_EXAMPLES", "50"))
settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=EXAMPLES, database=None
)
settings.load_profile("seeded")

SHARED_DATA = Path(__file__).parents[2] / "shared" / "data"
CONVERTED_MODELS = cache_folder() / "models"


@pytest.fixture(autouse=True)
def private_cache(tmp_path_factory, monkeypatch):
    """An empty cache for each test, except for converted models, which are slow to make."""
    folder = tmp_path_factory.mktemp("cache")
    CONVERTED_MODELS.mkdir(parents=True, exist_ok=True)
    (folder / "models").symlink_to(CONVERTED_MODELS)
    monkeypatch.setenv("HARNESS_CACHE", str(folder))
    return folder


@pytest.fixture(scope="session")
def shared_data():
    if not SHARED_DATA.is_dir():
        pytest.skip("the public datasets are not in ../shared/data")
    return SHARED_DATA


@pytest.fixture
def cli(tmp_path):
    """Runs `harness ARGS` as a user would, in the test's own folder."""

    def run(*args, **variables):
        return subprocess.run(
            [sys.executable, "-m", "harness", *map(str, args)],
            cwd=tmp_path,
            env=os.environ | variables,
            capture_output=True,
            text=True,
        )

    return run
