"""Very long texts, which are kept beside a trajectory so that each is on disk once."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic_core import from_json, to_json

from harness.digest import digest
from harness.errors import InputError

_LONGEST_IN_A_LINE = 100_000  # characters
_PIECE = 20_000  # prompts that start alike share all their pieces but the last
_MARK = b'{"pieces":'


class Texts:
    """A line holds `{"pieces": [NAME, ...], "end": TEXT}` in place of such a text."""

    def __init__(self, folder: Path, write: Callable[[Path, list[bytes]], None]) -> None:
        self._folder = folder
        self._write = write

    def taken_out(self, line: bytes) -> bytes:
        """The pieces are on disk before the line that names them is."""
        return _mapped(line, self._store) if len(line) > _LONGEST_IN_A_LINE else line

    def put_back(self, line: bytes) -> bytes:
        if _MARK in line:
            with suppress(ValueError, TypeError, KeyError, AttributeError):  # its parser says why
                return _mapped(line, self._load)
        return line

    def _store(self, text: Any) -> Any:
        if len(text) <= _LONGEST_IN_A_LINE:
            return text
        *pieces, end = (text[start : start + _PIECE] for start in range(0, len(text), _PIECE))
        names = list(map(digest, pieces))
        self._folder.mkdir(exist_ok=True)
        for name, piece in zip(names, pieces, strict=True):
            if not (path := self._folder / f"{name}.txt").exists():
                self._write(path, [piece.encode()])
        return {"pieces": names, "end": end}

    def _load(self, text: Any) -> Any:
        if not isinstance(text, dict):
            return text
        return "".join([*map(self._piece, text["pieces"]), text["end"]])

    def _piece(self, name: str) -> str:
        path = self._folder / f"{name}.txt"
        piece = (
            path.read_bytes().decode(errors="replace") if name.isalnum() and path.exists() else ""
        )
        if digest(piece) != name:
            raise InputError(f"{path} is missing or damaged")
        return piece


def _mapped(line: bytes, change: Callable[[Any], Any]) -> bytes:
    record = from_json(line)
    events = record.get("events", ())
    hits = [hit for e in events for name in ("hits", "shadow_hits") for hit in e.get(name, ())]
    for holder, name in ((record, "prompt"), *((hit, "text") for hit in hits)):
        if name in holder:
            holder[name] = change(holder[name])
    return to_json(record, inf_nan_mode="null") + b"\n"
