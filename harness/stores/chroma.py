"""Embedded Chroma, through the engine that ships inside `chromadb`.

The Python client around that engine takes a second to import, takes settings from ./.env as it
does so, and gives the whole process one in-memory database, users' own adapters included.
"""

import ctypes
import json
import platform
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from harness.stores.index import Vectors

# Chroma's default search is too shallow to agree with exact search on a long history.
CONFIGURATION = {"hnsw": {"space": "cosine", "ef_construction": 200, "ef_search": 400}}
TENANT, DATABASE = "default_tenant", "default_database"

# An engine holds on to 2.5 MB for each deleted collection until it ends, and starting one costs
# more than filling a small store. So each serves a few collections and ends with the last of them.
_COLLECTIONS_AN_ENGINE = 16


class ChromaIndex:
    """Chroma, embedded in this process and held in memory."""

    def __init__(self, name: str, scratch: Path) -> None:
        self._name = name
        self._engine = _ENGINES.take()
        collection = self._engine.create_collection(
            name, json.dumps(CONFIGURATION), tenant=TENANT, database=DATABASE
        )
        self._where = {"collection_id": str(collection.id), "tenant": TENANT, "database": DATABASE}

    def add(self, ids: list[str], vectors: Vectors) -> None:
        for part in batches(len(ids), self._engine.get_max_batch_size()):
            self._engine.add(ids=ids[part], embeddings=list(vectors[part]), **self._where)

    def remove(self, ids: list[str]) -> None:
        for part in batches(len(ids), self._engine.get_max_batch_size()):
            self._engine.delete(ids=ids[part], **self._where)

    def search(self, vector: Vectors, k: int) -> list[str]:
        found = self._engine.query(
            ids=None, query_embeddings=[vector], n_results=k, include=[], **self._where
        )
        return list(found.ids[0])

    def close(self) -> None:
        self._engine.delete_collection(self._name, TENANT, DATABASE)
        del self._engine


def batches(count: int, size: int) -> Iterator[slice]:
    return (slice(start, start + size) for start in range(0, count, size))


class _Engines:
    def __init__(self) -> None:
        self._unused: list[Any] = []
        self._lock = threading.Lock()

    def take(self) -> Any:
        with self._lock:
            if not self._unused:
                self._unused = [_start_engine()] * _COLLECTIONS_AN_ENGINE
            return self._unused.pop()


def _start_engine() -> Any:
    import chromadb_rust_bindings as chroma

    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)  # or what ended engines freed stays with each thread
    in_memory = chroma.SqliteDBConfig(
        url=None, hash_type=chroma.MigrationHash.MD5, migration_mode=chroma.MigrationMode.Apply
    )
    return chroma.Bindings(
        allow_reset=False,
        sqlite_db_config=in_memory,
        persist_path=None,
        hnsw_cache_size=4096,  # never reached: an index dropped from this cache would be lost
    )


_ENGINES = _Engines()
