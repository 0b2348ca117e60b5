"""An example store to copy and change. Try: harness check flat --store sqlite_file"""

import heapq
import sqlite3
from pathlib import Path

import numpy as np

from harness.stores.index import Vectors


class SqliteFile:
    """Keeps vectors in an SQLite file, and compares the query with each."""

    # The harness embeds the text. `scratch` is an empty folder that no other store gets.
    def __init__(self, name: str, scratch: Path) -> None:
        self._database = sqlite3.connect(scratch / "vectors.sqlite", check_same_thread=False)
        self._database.execute("CREATE TABLE vectors (id TEXT PRIMARY KEY, vector BLOB)")

    def add(self, ids: list[str], vectors: Vectors) -> None:
        rows = zip(ids, (vector.tobytes() for vector in vectors), strict=True)
        self._database.executemany("INSERT INTO vectors VALUES (?, ?)", rows)

    def remove(self, ids: list[str]) -> None:
        self._database.executemany("DELETE FROM vectors WHERE id = ?", zip(ids))

    def search(self, vector: Vectors, k: int) -> list[str]:
        rows = self._database.execute("SELECT id, vector FROM vectors")
        # The vectors have length one, so their product is the cosine.
        scored = ((np.frombuffer(blob, np.float32) @ vector, id) for id, blob in rows)
        return [id for _, id in heapq.nlargest(k, scored)]

    def close(self) -> None:
        self._database.close()
