import sqlite3
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

from harness.cache import Cache, OwnCache


def test_a_damaged_entry_or_file_is_a_miss(tmp_path):
    path = tmp_path / "cache.sqlite"
    cache = Cache(path)
    cache.put({"good": b"1", "bad": b"2"})
    with sqlite3.connect(path) as database:
        database.execute("UPDATE entries SET value = 'x' WHERE key = 'bad'")
    database.close()
    assert cache.get(["good", "bad", "absent"]) == {"good": b"1"}
    cache.close()
    path.write_bytes(b"not a database" * 1000)
    assert cache.get(["good"]) == {}
    cache.put({"good": b"3"})
    assert cache.get(["good"]) == {"good": b"3"}


def test_two_processes_share_one_cache(tmp_path):
    path = tmp_path / "cache.sqlite"
    script = f"from harness.cache import *\nc = Cache(Path({str(path)!r}))\n"
    script += "for n in range(300): c.put({'%s' + str(n): b'x'})"
    with ProcessPoolExecutor(2, get_context("spawn")) as pool:
        list(pool.map(exec, [script % name for name in "ab"], [{}, {}]))
    assert len(Cache(path).get([f"{name}{n}" for name in "ab" for n in range(300)])) == 600


def test_what_is_put_soon_is_there_once_the_cache_is_closed(tmp_path):
    cache, entries = Cache(tmp_path / "cache"), {str(n): b"x" for n in range(9)}
    for key, value in entries.items():
        cache.put_soon({key: value})
    cache.close()
    assert Cache(tmp_path / "cache").get(list(entries)) == entries


def test_a_put_larger_than_one_statement_is_whole_and_committed(tmp_path):
    entries = {f"key {number}": bytes([number % 256]) for number in range(1201)}
    writer, reader = Cache(tmp_path / "calls.sqlite"), Cache(tmp_path / "calls.sqlite")
    writer.put(entries)
    assert reader.get(list(entries)) == entries
    writer.close()
    reader.close()


def test_an_own_cache_finds_what_it_and_an_earlier_one_wrote(tmp_path, monkeypatch):
    monkeypatch.setattr("harness.cache._MARKS", 7)  # so that keys share them
    path, keys = tmp_path / "calls.sqlite", [str(n) for n in range(40)]
    first = OwnCache(path)
    assert first.get(keys) == {} and not path.exists()
    first.put(written := dict.fromkeys(keys[:3], b"x"))
    assert first.get(keys) == written
    first.close()
    assert OwnCache(path).get(keys) == written
