"""Where agents keep memories. Add an index here to build it in; see `index.Index`."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

from harness.digest import digest
from harness.errors import InputError
from harness.specs import find_plugin, split_options, typed_options
from harness.stores.index import Index
from harness.stores.store import Store

if TYPE_CHECKING:
    from harness.models.embedder import Embedder

__all__ = ["BUILT_IN", "DEFAULT_STORE", "Index", "Store", "Stores", "check_store"]

BUILT_IN = {
    "chroma": "harness.stores.chroma:ChromaIndex",
    "exact": "harness.stores.exact:ExactIndex",
}

DEFAULT_STORE = "chroma"

_URL_SCHEMES = ("http://", "https://")


class Stores:
    """Opens stores of the run's kind for one adapter instance, and drops them all at `close`."""

    def __init__(
        self,
        spec: str,
        embedder: "Embedder",
        namespace: str,
        scratch: Path,
        used: set[str] | None = None,
    ) -> None:
        self._used = set[str]() if used is None else used
        self._spec = spec
        self._embedder = embedder
        self._namespace = namespace
        self._scratch = scratch
        self._numbers = count()
        self._opened = ExitStack()

    def open(self) -> Store:
        """A new, empty store."""
        name = f"harness-{digest(self._namespace, next(self._numbers))}"
        store = Store(self._embedder, partial(self._open_index, name))
        self._opened.callback(store.close)
        return store

    def close(self) -> None:
        self._opened.close()

    def _open_index(self, name: str) -> Index:
        folder = self._scratch / name
        folder.mkdir(parents=True)
        self._used.add("store")
        return _index_maker(self._spec)(name, folder)


def check_store(spec: str) -> None:
    """Raise InputError for a store that is unknown, incomplete or out of reach."""
    _index_maker(spec)
    if spec.startswith(_URL_SCHEMES):
        from harness.stores.chroma_server import check_server

        check_server(spec)


def _index_maker(spec: str) -> Callable[[str, Path], Index]:
    if spec.startswith(_URL_SCHEMES):
        from harness.stores.chroma_server import ChromaServerIndex

        return partial(ChromaServerIndex, url=spec)
    name, options = split_options(spec)
    kind = find_plugin("store", name, BUILT_IN, "search")
    if missing := [
        need for need in ("add", "remove", "search", "close") if not hasattr(kind, need)
    ]:
        raise InputError(f"the store {name} has no {missing[0]}() method")
    return partial(kind, **typed_options(kind, options))
