"""Histories kept outside the task file: chat exports, and folders of notes."""

import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from frontmatter.default_handlers import YAMLHandler

from harness.core import limits
from harness.core.errors import InputError
from harness.core.scenario import Repair
from harness.core.text import fold
from harness.tasks.dates import (
    WRITTEN_DATE,
    inferred,
    is_stated,
    is_time,
    said_at,
    time_key,
    with_whole_time,
)
from harness.tasks.reading import load_yaml, read_text
from harness.tasks.shapes import Document, at, plain_key, with_repairs

_NOT_SPOKEN = ("system", "developer")
_LISTS = ("messages", "chatmessages", "mapping")
_TEXTS = ("content", "text", "parts")
_ATTACHED = ("toolcalls", "attachments", "files")


def inside(path: Path, folder: Path, where: object) -> Path:
    """Refuses a path or link that leaves `folder`: what is read may go to a hosted model."""
    try:
        if path.resolve().is_relative_to(folder.resolve()):
            return path
    except (OSError, RuntimeError, ValueError) as error:
        raise InputError(f"{where}: cannot follow {str(path)!r}: {error}") from None
    raise InputError(f"{where}: {path} leads outside {folder.resolve()}")


def read_chats(documents: list[Document]) -> list[Document]:
    """A memory for each message, from messages or from conversations that hold them."""
    memories, repairs = [], []
    for number, (message, chat) in enumerate(_messages(documents), 1):
        fields = _fields(message)
        role = _role(fields)
        if "text" in fields and "role" not in fields and not _role(_without_comments(message)):
            memories.append(message)  # already a memory in our own format
            continue
        if not (role or "role" in fields) or not any(
            key in fields for key in (*_TEXTS, "toolcalls")
        ):
            raise InputError(f"{message.locate(())}: a message needs a role and content")
        parts = list(_parts(_first(fields, _TEXTS)))
        text = "\n".join(part for part in parts if part is not None).strip()
        if not text or str(role).lower() in _NOT_SPOKEN:
            repairs.append(Repair("system or textless message left out", f"message {number}"))
            continue
        if None in parts or any(map(fields.get, _ATTACHED)):
            repairs.append(Repair("attachment or tool call left out", f"message {number}"))
        memory = {
            "id": fields.get("id") or str(number),
            "text": text,
            "time": _time(fields) or chat.get("time"),
            "speaker": fields.get("name") or role,
            "session": fields.get("session") or chat.get("session"),
        }
        memories.append(Document(memory, message.locate))
    return with_repairs(memories, repairs)


def _messages(documents: list[Document]) -> Iterator[tuple[Document, dict[str, Any]]]:
    for number, document in enumerate(documents, 1):
        if isinstance(document.value, list):
            yield from ((message, {"session": number}) for message in document.each())
            continue
        fields = _fields(document)
        keys = {plain_key(key): key for key in document.value}
        is_message = any(key in fields for key in _TEXTS)
        key = _first(keys, ("messages",) if is_message else _LISTS)
        if key is None:
            yield document, {}
            continue
        chat, held = {"session": number, "time": _time(fields)}, document[key]
        is_tree = plain_key(key) == "mapping"
        messages = _branch(held, fields.get("currentnode")) if is_tree else held.each()
        yield from ((message, chat) for message in messages)


def _branch(tree: Document, last: object) -> list[Document]:
    """ChatGPT keeps every edit in a tree. The conversation is the way to its current node."""
    nodes = dict(tree.value) if isinstance(tree.value, dict) else {}
    name, messages = str(last or next(reversed(nodes), "")), []
    while isinstance(node := nodes.pop(name, None), dict):
        if node.get("message"):
            messages.append(tree[name]["message"])
        name = str(node.get("parent"))
    return messages[::-1]


def _role(fields: dict[str, Any]) -> Any:
    role = fields.get("role") or fields.get("sender") or fields.get("author")
    return role.get("role") or role.get("name") if isinstance(role, dict) else role


def _time(fields: dict[str, Any]) -> Any:
    metadata = fields.get("metadata")
    inner = metadata.items() if isinstance(metadata, dict) else ()
    both = {plain_key(key): value for key, value in inner} | fields
    return said_at(both) if is_stated(fields) and is_stated(both) else inferred(said_at(both))


def _first(fields: dict[str, Any], keys: Iterable[str]) -> Any:
    return next((fields[key] for key in keys if fields.get(key) not in (None, "", [])), None)


def _without_comments(message: Document) -> dict[str, Any]:
    return {plain_key(key): it for key, it in message.value.items() if not str(key).startswith("_")}


def _parts(content: object) -> Iterator[str | None]:
    """Each piece of a message's text, and None for each piece that is not text."""
    if isinstance(content, list):
        for part in content:
            yield from _parts(part)
    elif isinstance(content, dict):
        yield from _parts(_first(content, ("text", *_TEXTS)))
    else:
        yield None if content is None else str(content)


def _fields(document: Document) -> dict[str, Any]:
    if not isinstance(document.value, dict):
        raise InputError(f"{document.locate(())}: a message needs a role and content")
    return {plain_key(key): value for key, value in document.value.items()}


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
