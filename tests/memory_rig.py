"""An `Env` on the real embedder and stores, for tests of stores and built-in agents."""

from datetime import datetime, timedelta
from uuid import uuid4

import pytest

from harness.agents.env import Env
from harness.cache import Cache
from harness.memory import Memory
from harness.models import DEFAULT_EMBEDDER, open_backend
from harness.models.embedder import Embedder
from harness.models.model import Calls, Model
from harness.stores import Stores

CACHE = Cache()
EMBEDDER = Embedder(DEFAULT_EMBEDDER, CACHE)
START = datetime(2024, 3, 1, 9)


def no_model(prompt):
    raise AssertionError("the model was called")


@pytest.fixture
def make_env(tmp_path):
    """`model` is a spec, a function, or a backend."""
    made = []

    def make(model=no_model, k=3, store="exact", embedder=EMBEDDER):
        backend = model if hasattr(model, "submit") else open_backend(model)
        namespace = uuid4().hex
        made.append(
            Env(
                model=Model(Calls(backend, Cache())),
                embedder=embedder,
                stores=Stores(store, embedder, namespace, tmp_path),
                cache=CACHE,
                k=k,
                seed=0,
                scratch=tmp_path,
                namespace=namespace,
            )
        )
        return made[-1]

    yield make
    for env in made:
        env.stores.close()
        env.model.backend.close()


def session(day, *texts, speakers=(None,), **fields):
    """Memories with the ids `DAY.0`, `DAY.1` and so on."""
    return [
        Memory(
            id=f"{day}.{n}",
            text=text,
            time=START + timedelta(day),
            session=f"s{day}",
            speaker=speakers[n % len(speakers)],
            **fields,
        )
        for n, text in enumerate(texts)
    ]


def filled(agent, *sessions):
    for memories in sessions:
        agent.remember(memories)
    agent.flush()
    return agent


def ids(memories):
    return [memory.id for memory in memories]
