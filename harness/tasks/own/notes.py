"""Notes as memories: Markdown or plain text, with optional YAML front matter."""

import json
import re
from pathlib import Path
from typing import Any

from frontmatter.default_handlers import YAMLHandler

from harness import limits
from harness.errors import InputError
from harness.scenario import Repair
from harness.tasks.dates import WRITTEN_DATE, is_time
from harness.tasks.own.clock import inferred, is_stated, time_key, with_whole_time
from harness.tasks.own.histories import inside
from harness.tasks.reading import load_yaml, read_text
from harness.tasks.shapes import Document, at, plain_key, with_repairs
from harness.text import fold

_NOTE_SUFFIXES = (".md", ".markdown", ".txt")
_TEXT_KEYS = ("title", "description", "summary")
_OWN_KEYS = ("id", "speaker", "scope")
_READ_KEYS = (*_TEXT_KEYS, *_OWN_KEYS, "pinned", "activation")
# People and agents write a description as a sentence, in which YAML would trip on ": " or " #".
_PLAIN_TEXT = re.compile(
    rf"^((?:{'|'.join(_TEXT_KEYS)}): +)([^\s\"'|>].*)$(?!\n+[ \t]+\S)", re.I | re.M
)
# 2026-03-10, 2026_03_10, 2026/03/10 and 20260310, with an hour as in T09-30 or 0930.
_DATE_IN_NAME = re.compile(
    r"(?<!\d)((?:19|20)\d\d)([-_./]?)(\d\d)\2(\d\d)"
    r"(?:(?:T|(?<=\d{8}))(\d\d)[-_.:]?(\d\d)(?:[-_.:]?\d\d)?)?(?!\d)"
)


def read_notes(folder: Path) -> list[Document]:
    """A memory for each note that is not blank. Its id is its path without the suffix."""
    names = sorted(path.relative_to(folder) for path in folder.rglob("*"))
    limits.enforce(len(names), limits.MEMORIES_IN_A_SCENARIO, "notes", folder)
    notes, repairs = [], []
    for name in names:
        path = folder / name
        if (
            any(part.startswith(".") for part in name.parts)
            or inside(path, folder, folder).is_dir()
        ):
            continue
        is_note = name.suffix.lower() in _NOTE_SUFFIXES
        header, text = front_matter(read_text(path), path) if is_note else ({}, "")
        memory = as_memory(name, header, text)
        if not memory["text"]:
            repairs.append(Repair("file that is blank or no note left out", name.as_posix()))
            continue
        memory["pinned"] = header.get("pinned") or header.get("activation") == "pinned"
        notes.append(at(str(path), memory | {k: header[k] for k in _OWN_KEYS if header.get(k)}))
        repairs += [
            Repair("front matter that agents do not see", f"{folder.name}: {key}")
            for key, value in header.items()
            if value and key not in _READ_KEYS and not time_key({key: value})
        ]
    if not notes:
        raise InputError(f"{folder}: holds no notes ({', '.join(_NOTE_SUFFIXES)})")
    return with_repairs(notes, repairs)


def as_memory(name: Path, header: dict[str, Any], body: str) -> dict[str, object]:
    """A note's id, time and text. The text includes what only its front matter says."""
    text = body.strip()
    for key in reversed(_TEXT_KEYS):
        line = str(header.get(key) or "").strip()
        if line and fold(line) not in fold(text):
            text = f"{line}\n{text}".strip()
    id_, dated_by = name.with_suffix("").as_posix(), time_key(header)
    time = with_whole_time(header)[dated_by] if dated_by else _date_in(id_)
    stated = dated_by and body.strip() and is_stated(header)  # with no body it may be a template
    return {"id": id_, "text": text, "time": time if stated else inferred(time)}


def _date_in(path: str) -> str | None:
    """The last date in a note's path. One like 03-04-2026 could be two days, so it is none."""
    named = [
        found for found in re.findall(WRITTEN_DATE, path, re.I) if re.search("[A-Za-z]", found)
    ]
    in_figures = [
        f"{year}-{month}-{day} {hour}:{minute}" if hour else f"{year}-{month}-{day}"
        for year, _, month, day, hour, minute in _DATE_IN_NAME.findall(path)
    ]
    return next(filter(is_time, reversed([*in_figures, *named])), None)


def front_matter(content: str, where: object) -> tuple[dict[str, Any], str]:
    """The header, by the plain form of each key, and the body."""
    boundary = YAMLHandler.FM_BOUNDARY
    if not boundary.match(content.lstrip()):
        return {}, content
    before, header, *body = boundary.split(content, 2)
    if not body and re.match(r"\s*[\w-]+:\s", header):
        raise InputError(f"{where}, line 1: the front matter has no closing line of ---")
    header = _PLAIN_TEXT.sub(_quoted, header)
    fields = load_yaml(before + header, where) if body else ""
    if fields is not None and not isinstance(fields, dict):
        return {}, content  # the dashes were rules in the text
    return {plain_key(key): value for key, value in (fields or {}).items()}, body[0]


def _quoted(line: re.Match[str]) -> str:
    return line[1] + json.dumps(line[2].strip(), ensure_ascii=False)
