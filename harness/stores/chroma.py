"""Chroma, embedded or as a server, through its public client."""

import threading
import weakref
from collections.abc import Callable
from contextlib import ExitStack, chdir, nullcontext
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from harness.cache import cache_folder
from harness.core.errors import InputError, ServiceError
from harness.core.secrets import keys_in, redact
from harness.models.faults import diagnose
from harness.models.threads import Daemons
from harness.stores.index import Vectors

_HNSW = {
    "space": "cosine",
    # Chroma's default search is too shallow to agree with exact search on a long history.
    "ef_construction": 200,
    "ef_search": 400,
}
_NEVER = 10**9  # vectors between two saves of an index that nobody will open again
_VECTORS_IN_A_CALL = 1000  # Chroma limits their number, and a server a request's bytes too
_WORTH_A_WRITE = 32  # vectors
_SECONDS_TO_ANSWER = 120
_SECONDS_TO_GREET = 5

# A database holds on to 2.5 MB for each deleted collection until it ends, and starting one costs
# more than filling a small store. So each serves a few collections and ends with the last of them.
_COLLECTIONS_IN_A_DATABASE = 8
_VACANCIES: list["_Database"] = []
_TAKING_A_VACANCY = threading.Lock()


class ChromaIndex:
    """One collection of a Chroma that is embedded in this process."""

    _gathered: dict[str, Vectors]  # not written yet
    _worth_a_write: int

    def __init__(self, name: str, scratch: Path) -> None:
        self._database = self._database_for(scratch)
        self._client = self._database.client
        self._create(name, _HNSW | {"sync_threshold": _NEVER})

    def add(self, ids: list[str], vectors: Vectors) -> None:
        """Each write is a transaction of some milliseconds, so later small ones are gathered."""
        self._gathered.update(zip(ids, vectors, strict=True))
        if len(self._gathered) >= self._worth_a_write:
            ids, vectors = list(self._gathered), np.array(list(self._gathered.values()))
            for part in _parts(ids):
                self._call(self._collection.add, ids[part], vectors[part])
            self._gathered, self._worth_a_write = {}, _WORTH_A_WRITE

    def remove(self, ids: list[str]) -> None:
        written = [id_ for id_ in ids if self._gathered.pop(id_, None) is None]
        for part in _parts(written):
            self._call(self._collection.delete, written[part])

    def search(self, vector: Vectors, k: int) -> list[str]:
        found = self._call(self._collection.query, vector, n_results=k, include=["distances"])
        distances = dict(zip(found["ids"][0], found["distances"][0], strict=True))
        distances |= {id_: 1 - float(other @ vector) for id_, other in self._gathered.items()}
        return sorted(distances, key=distances.__getitem__)[:k]

    def close(self) -> None:
        self._client.delete_collection(self._collection.name)
        del self._database

    def _database_for(self, scratch: Path) -> "_Database":
        with _TAKING_A_VACANCY:
            if not _VACANCIES:
                _VACANCIES.extend([_Database()] * _COLLECTIONS_IN_A_DATABASE)
            return _VACANCIES.pop()

    def _create(self, name: str, hnsw: dict[str, object]) -> None:
        create = partial(self._client.create_collection, embedding_function=None)
        self._collection = self._call(create, name, configuration={"hnsw": hnsw})
        self._gathered = {}
        self._worth_a_write = 1

    def _call(self, method: Callable[..., Any], *arguments: object, **named: object) -> Any:
        return method(*arguments, **named)


class ChromaIndexAlone(ChromaIndex):
    """In a database of its own, which ends with it. Until then, deleted vectors stay in the log."""

    def _database_for(self, scratch: Path) -> "_Database":
        return _Database(scratch)


class ChromaServerIndex(ChromaIndex):
    """One new collection on a Chroma server. No other is read or changed."""

    def __init__(self, name: str, scratch: Path, url: str) -> None:
        self._url = url
        self._client = self._call(_chromadb().HttpClient, url, settings=_settings())
        self._create(name, _HNSW)

    def close(self) -> None:
        with self._client:
            self._call(self._client.delete_collection, self._collection.name)

    def _call(self, method: Callable[..., Any], *arguments: object, **named: object) -> Any:
        return _in_time(self._url, partial(method, *arguments, **named), _SECONDS_TO_ANSWER)


class _Database:
    """In a temporary folder: the one in memory is the whole process's, users' adapters included."""

    def __init__(self, parent: Path | None = None) -> None:
        ending = ExitStack()
        weakref.finalize(self, ending.close)
        folder = ending.enter_context(_temporary_folder(parent))
        self.client = ending.enter_context(_chromadb().PersistentClient(folder, _settings()))


def check_server(url: str) -> None:
    connect = partial(_chromadb().HttpClient, url, settings=_settings())
    try:
        _in_time(url, connect, _SECONDS_TO_GREET).close()
    except ServiceError as error:
        raise InputError(f"{error}. Start one with: chroma run") from error


def import_before_threads_start() -> None:
    """Only where the import must leave the working folder, which all threads share."""
    if Path(".env").exists():
        _chromadb()


@cache
def _chromadb() -> Any:
    # The import reads ./.env, and fails on a line such as MIGRATIONS=./db that is not meant for it.
    with _temporary_folder() as empty, chdir(empty) if Path(".env").exists() else nullcontext():
        import chromadb
    return chromadb


def _temporary_folder(parent: Path | None = None) -> TemporaryDirectory[str]:
    """By default in the cache, the only place beside the run folder where a run writes."""
    (parent := parent or cache_folder()).mkdir(parents=True, exist_ok=True)
    return TemporaryDirectory(prefix="chroma-", dir=parent, ignore_cleanup_errors=True)


def _settings() -> Any:
    """The defaults, whatever the environment and ./.env say."""
    return _chromadb().Settings.model_construct(anonymized_telemetry=False)


def _in_time(url: str, call: Callable[[], Any], seconds: float) -> Any:
    """Chroma's client has no time-out, and would wait on a dead server for ever."""
    thread = Daemons(1)
    try:
        return thread.submit(call).result(seconds)
    except Exception as error:
        said = f"none came in {seconds} s" if isinstance(error, TimeoutError) else diagnose(error)
        problem = redact(str(said), keys_in(url))[:200]
        raise ServiceError(
            redact(f"no usable answer from a Chroma server at {url}: {problem}")
        ) from None
    finally:
        thread.close("the call has ended")


def _parts(ids: list[str]) -> list[slice]:
    return [slice(at, at + _VECTORS_IN_A_CALL) for at in range(0, len(ids), _VECTORS_IN_A_CALL)]
