"""A folder of notes as a history, and what their front matter says."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from harness.core import limits
from harness.core.errors import InputError
from harness.core.scenario import Repair
from harness.core.text import fold
from harness.tasks import dates
from harness.tasks.exports import NOTE_SUFFIXES
from harness.tasks.own.chats import user_of
from harness.tasks.own.tables import USER_KEYS
from harness.tasks.reading import inside, load_yaml, read_text, unhidden
from harness.tasks.shapes import Document, at, plain_key, with_repairs

_DASHES = re.compile(r"^-{3,}\s*$", re.MULTILINE)
_TEXT_KEYS = ("title", "description", "summary")
_OWN_KEYS = ("id", "speaker", "scope")
_READ_KEYS = (*_TEXT_KEYS, *_OWN_KEYS, "pinned", "activation")
# People and agents write a description as a sentence, in which YAML would trip on ": " or " #".
_PLAIN_TEXT = re.compile(
    rf"^((?:{'|'.join(_TEXT_KEYS)}): +)([^\s\"'|>].*)$(?!\n+[ \t]+\S)", re.I | re.M
)


def read_notes(folder: Path) -> list[Document]:
    """A memory for each note that is not blank. Its id is its path without the suffix."""
    read = {}
    for name in files_in(folder, folder):
        if not (path := folder / name).is_dir():
            is_note = name.suffix.lower() in NOTE_SUFFIXES
            header, body = front_matter(read_text(path), path) if is_note else ({}, "")
            own = {key: header[key] for key in _OWN_KEYS if header.get(key)}
            read[name] = as_memory(name, header, body) | own, header, body.strip()
    ids = {str(memory["id"]) for memory, _, body in read.values() if body}
    notes, repairs = [], []
    for name, (memory, header, body) in read.items():
        # A header alone is a note too, but yields to another note with the same id.
        if not memory["text"] or (not body and str(memory["id"]) in ids):
            repairs.append(Repair("file that is blank or no note left out", name.as_posix()))
            continue
        ids.add(str(memory["id"]))
        memory["user"] = user_of(header)
        taken = (*_READ_KEYS, *(USER_KEYS if memory["user"] else ()))
        notes.append(at(str(folder / name), memory))
        repairs += [
            Repair("front matter that agents do not see", f"{folder.name}: {key}")
            for key, value in header.items()
            if value and key not in taken and not dates.time_key({key: value})
        ]
    if not notes:
        raise InputError(f"{folder}: holds no notes ({', '.join(NOTE_SUFFIXES)})")
    return with_repairs(notes, repairs)


def files_in(folder: Path, where: object) -> Iterator[Path]:
    """The files and links that are not hidden, at any depth, by their paths within `folder`."""
    for path in unhidden(folder, limits.MEMORIES_IN_A_SCENARIO):
        if inside(path, folder, where).is_symlink() or not path.is_dir():
            yield path.relative_to(folder)


def as_memory(name: Path, header: dict[str, Any], body: str) -> dict[str, object]:
    """A note in the own format. Its text includes what only its front matter says."""
    text = body.strip()
    for key in reversed(_TEXT_KEYS):
        line = str(header.get(key) or "").strip()
        if line and fold(line) not in fold(text):
            text = f"{line}\n{text}".strip()
    id_, dated_by = name.with_suffix("").as_posix(), dates.time_key(header)
    time = dates.with_whole_time(header)[dated_by] if dated_by else dates.date_in_path(id_)
    stated = dated_by and body.strip() and dates.is_stated(header)  # no body: maybe a template
    return {
        "id": id_,
        "text": text,
        "time": time if stated else dates.inferred(time),
        "pinned": fold(str(header.get("activation"))) == "pinned" or header.get("pinned"),
    }


def front_matter(content: str, where: object) -> tuple[dict[str, Any], str]:
    """The header, by the plain form of each key, and the body."""
    if not _DASHES.match(content.lstrip()):
        return {}, content
    before, header, *body = _DASHES.split(content, 2)
    if not body and re.match(r"\s*[\w-]+:\s", header):
        raise InputError(f"{where}, line 1: the front matter has no closing line of ---")
    header = _PLAIN_TEXT.sub(_quoted, header)
    fields = load_yaml(before + header, where) if body else ""
    if fields is not None and not isinstance(fields, dict):
        return {}, content  # the dashes were rules in the text
    return {plain_key(key): value for key, value in (fields or {}).items()}, body[0]


def _quoted(line: re.Match[str]) -> str:
    return line[1] + json.dumps(line[2].strip(), ensure_ascii=False)
