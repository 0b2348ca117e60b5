"""Where agents keep memories. Add an index here to build it in; see `index.Index`."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

from harness.core.errors import InputError
from harness.core.text import digest
from harness.plugins.specs import find_plugin, require_buildable, split_options, typed_options
from harness.stores import chroma
from harness.stores.index import Index
from harness.stores.store import Store

if TYPE_CHECKING:
    from harness.models.embedder import Embedder

BUILT_IN = {
    "chroma": "harness.stores.chroma:ChromaIndex",
    "exact": "harness.stores.index:ExactIndex",
}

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
        self._used = set[str]() if used is None else used  # the services that the run has used
        self._spec = spec
        self._embedder = embedder
        self._namespace = namespace
        self._scratch = scratch
        self._numbers = count()
        self._opened = ExitStack()
        self.must_erase = False  # the history has a request to forget

    def open(self) -> Store:
        """A new, empty store."""
        store = Store(self._embedder, self._open_index)
        self._opened.callback(store.close)
        return store

    def close(self) -> None:
        self._opened.close()

    @contextmanager
    def _open_index(self) -> Iterator[Index]:
        name = f"harness-{digest(self._namespace, next(self._numbers))}"
        (folder := self._scratch / name).mkdir(parents=True)
        self._used.add("store")
        alone = self.must_erase and self._spec == "chroma"
        make = chroma.ChromaIndexAlone if alone else _index_maker(self._spec)
        with closing(make(name, folder)) as index:
            yield index
        shutil.rmtree(folder, ignore_errors=True)


def check_store(spec: str) -> None:
    """Raise InputError for a store that is unknown, incomplete or out of reach."""
    _index_maker(spec)
    if spec.startswith(_URL_SCHEMES):
        chroma.check_server(spec)
    elif spec == "chroma":
        chroma.import_before_threads_start()


def index_class(spec: str) -> type | None:
    """The code behind a store, unless that is a server."""
    if spec.startswith(_URL_SCHEMES):
        return None
    kind: type = find_plugin("store", split_options(spec)[0], BUILT_IN, "search")
    return kind


def _index_maker(spec: str) -> Callable[[str, Path], Index]:
    if (kind := index_class(spec)) is None:
        return partial(chroma.ChromaServerIndex, url=spec)
    name, options = split_options(spec)
    for method in ("add", "remove", "search", "close"):
        if not hasattr(kind, method):
            raise InputError(f"the store {name} has no {method}() method")
    typed = typed_options(kind, options, given := ["name", "scratch"])
    require_buildable(f"the store {name}", kind, typed, given)
    return partial(kind, **typed)
