"""A disk cache that processes can share, and in which anything damaged is a miss."""

import os
import sqlite3
import threading
import time
import zlib
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, suppress
from itertools import chain
from pathlib import Path
from typing import TypeVar

from filelock import FileLock
from platformdirs import user_cache_path

from harness.core.errors import RunStopped

T = TypeVar("T")

_TABLE = "entries (key TEXT PRIMARY KEY, value BLOB, crc INTEGER)"
_KEYS_IN_A_QUERY = 500
_SECONDS_BETWEEN_LAZY_WRITES = 1
_MARKS = 2**21


def cache_folder() -> Path:
    folder = os.environ.get("HARNESS_CACHE") or user_cache_path("harness")
    return Path(folder).expanduser().absolute()


class Cache:
    """Bytes by key, in an SQLite file that is made on first use. With no path, in memory."""

    def __init__(self, path: Path | None = None) -> None:
        self._path = path and path.absolute()  # an adapter may change the working folder
        self._connection: sqlite3.Connection | None = None
        self._lock = threading.Lock()
        self._unwritten: dict[str, bytes] = {}
        self._write_at = 0.0
        self._gathering = threading.Lock()

    def get(self, keys: Sequence[str]) -> dict[str, bytes]:
        def select(database: sqlite3.Connection) -> dict[str, bytes]:
            found = {}
            for start in range(0, len(keys), _KEYS_IN_A_QUERY):
                some = keys[start : start + _KEYS_IN_A_QUERY]
                marks = ",".join("?" * len(some))
                query = f"SELECT key, CAST(value AS BLOB), crc FROM entries WHERE key IN ({marks})"
                for key, value, crc in database.execute(query, some):
                    if value is not None and zlib.crc32(value) == crc:
                        found[key] = value
            return found

        return self._use(select)

    def put(self, entries: Mapping[str, bytes]) -> None:
        rows = [(key, value, zlib.crc32(value)) for key, value in entries.items()]

        def insert(database: sqlite3.Connection) -> None:
            # Each statement commits itself. Every call into SQLite lets other threads cut in.
            for start in range(0, len(rows), _KEYS_IN_A_QUERY):
                some = rows[start : start + _KEYS_IN_A_QUERY]
                marks = ",".join(["(?, ?, ?)"] * len(some))
                database.execute(f"REPLACE INTO entries VALUES {marks}", [*chain(*some)])

        self._use(insert)

    def put_soon(self, entries: Mapping[str, bytes]) -> None:
        """For copies that a kill may lose: gathered, and written by a later call or at `close`."""
        with self._gathering:
            self._unwritten.update(entries)
            if time.monotonic() < self._write_at:
                return
            self._write_at = time.monotonic() + _SECONDS_BETWEEN_LAZY_WRITES
        self._write_gathered()

    def close(self) -> None:
        self._write_gathered()
        with self._lock:
            self._disconnect()

    def _write_gathered(self) -> None:
        with self._gathering:
            entries, self._unwritten = self._unwritten, {}
        if entries:
            self.put(entries)

    def _use(self, action: Callable[[sqlite3.Connection], T]) -> T:
        with self._lock:
            try:
                try:
                    return action(self._connect())
                except sqlite3.DatabaseError as error:
                    if error.sqlite_errorname not in ("SQLITE_CORRUPT", "SQLITE_NOTADB"):
                        raise
                    self._discard()
                    return action(self._connect())
            except (sqlite3.Error, OSError) as error:
                raise RunStopped(f"cannot use the cache {self._path}: {error}") from error

    def _connect(self) -> sqlite3.Connection:
        if self._connection is None:
            if self._path is None:
                self._connection = _open(":memory:")
            else:
                self._path.parent.mkdir(parents=True, exist_ok=True)
                # Switching a new file to WAL fails at once, not after a wait, if two try together.
                with FileLock(f"{self._path}.lock"):
                    self._connection = _open(str(self._path))
        return self._connection

    def _disconnect(self) -> None:
        if self._connection is not None:
            self._connection.close()
            self._connection = None

    def _discard(self) -> None:
        self._disconnect()
        for suffix in ("", "-wal", "-shm"):
            Path(f"{self._path}{suffix}").unlink(missing_ok=True)


class OwnCache(Cache):
    """One that nothing else writes to. If it is new, most misses need not wait for its writes."""

    def __init__(self, path: Path | None) -> None:
        super().__init__(path)
        # Keys share these marks, so that memory stays flat. A shared one only costs a query.
        self._may_hold = bytearray([bool(path and path.exists())]) * _MARKS

    def get(self, keys: Sequence[str]) -> dict[str, bytes]:
        likely = [key for key in keys if self._may_hold[hash(key) % _MARKS]]
        return super().get(likely) if likely else {}

    def put(self, entries: Mapping[str, bytes]) -> None:
        for key in entries:
            self._may_hold[hash(key) % _MARKS] = True
        super().put(entries)


def is_cache(path: Path) -> bool:
    """Whether a file holds nothing but a cache. It is left as it is."""
    address = f"{path.absolute().as_uri()}?mode=ro"
    with suppress(sqlite3.Error), closing(sqlite3.connect(address, uri=True)) as database:
        tables = database.execute("SELECT sql FROM sqlite_master WHERE type = 'table'")
        return all(sql.endswith(_TABLE) for (sql,) in tables)
    return False


def _open(location: str) -> sqlite3.Connection:
    connection = sqlite3.connect(
        location, timeout=60, isolation_level=None, check_same_thread=False
    )
    connection.executescript(
        "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;"
        f"CREATE TABLE IF NOT EXISTS {_TABLE}"
    )
    return connection
