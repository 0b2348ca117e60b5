"""Any LangGraph store as a memory."""

from collections.abc import Mapping
from contextlib import AbstractContextManager, ExitStack
from typing import TYPE_CHECKING

from harness.agents.contract import Env
from harness.agents.wrappers import Factory, memory_from, metadata_of
from harness.core.errors import AdapterError
from harness.core.scenario import Memory, Query
from harness.models.backend import Backend
from harness.stores.index import service_faults

if TYPE_CHECKING:
    from langgraph.store.base import BaseStore, SearchItem


class LangGraphStore:
    """Raw memories in a LangGraph store: InMemoryStore, or any with ?store=file.py:factory."""

    def __init__(self, env: Env, store: str | None = None) -> None:
        self._k = env.k
        # Stores match namespaces by prefix, which is safe as all of ours are equally long.
        self._namespace = ("harness", env.namespace)
        self._keys: dict[str, None] = {}
        self._exits = ExitStack()
        self._store = self._open(env, store) if store else _in_memory(env)

    @classmethod
    def preflight(cls, backend: Backend, store: str | None = None, **_: object) -> None:
        if store:
            Factory(store)

    def remember(self, memories: list[Memory]) -> None:
        self._write({m.id: {"content": m.attributed, **metadata_of([m])} for m in memories})

    def recall(self, query: Query) -> list[Memory]:
        found = self._search(query.text, self._k)
        return [memory_from(item.value["content"], item.value, item.score) for item in found]

    def dump(self) -> list[Memory]:
        from langgraph.store.base import GetOp, Item

        with service_faults("the store"):
            found = self._store.batch([GetOp(self._namespace, key) for key in self._keys])
        values = [item.value for item in found if isinstance(item, Item)]
        return [memory_from(value["content"], value) for value in values]

    def close(self) -> None:
        with self._exits:
            self._write(dict.fromkeys(self._keys))

    @service_faults("the store")
    def _search(self, text: str, limit: int) -> "list[SearchItem]":
        return self._store.search(self._namespace, query=text, limit=limit)

    @service_faults("the store")
    def _write(self, values: Mapping[str, dict[str, str] | None]) -> None:
        """None deletes."""
        from langgraph.store.base import PutOp

        self._keys |= dict.fromkeys(values)
        puts = [PutOp(self._namespace, key, value, ["content"]) for key, value in values.items()]
        texts = [value["content"] for value in values.values() if value]
        # InMemoryStore fails on a batch that holds one text twice.
        for batch in [puts] if len(set(texts)) == len(texts) else [[put] for put in puts]:
            self._store.batch(batch)

    @service_faults("the store")
    def _open(self, env: Env, reference: str) -> "BaseStore":
        from langgraph.store.base import BaseStore

        store = Factory(reference)(env)
        if isinstance(store, AbstractContextManager):
            store = self._exits.enter_context(store)
        if not isinstance(store, BaseStore):
            raise AdapterError(f"{reference} returned {type(store).__name__}, not a BaseStore")
        if not getattr(store, "index_config", True):
            raise AdapterError(
                f"the store from {reference} has no index, so it would ignore every query. "
                'Give it index={"dims": env.embedder.dimensions, "embed": embeddings}'
            )
        return store


def _in_memory(env: Env) -> "BaseStore":
    from langgraph.store.memory import InMemoryStore

    from harness.models.chat import RunEmbeddings

    embeddings = RunEmbeddings(env.embedder)
    return InMemoryStore(index={"dims": env.embedder.dimensions, "embed": embeddings})
