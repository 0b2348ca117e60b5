"""Histories kept outside the task file: exports, chats, and folders of notes."""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import groupby
from pathlib import Path
from typing import Any

from harness.core import limits
from harness.core.errors import InputError
from harness.core.scenario import Memory, Repair
from harness.core.secrets import hide_keys_in_logs
from harness.core.text import fold
from harness.tasks import dates
from harness.tasks.exports import NOTE_SUFFIXES, Export
from harness.tasks.exports.transcript import spell_out
from harness.tasks.own.tables import USER_KEYS
from harness.tasks.reading import inside, load_yaml, read_text, unhidden
from harness.tasks.shapes import Document, at, plain_key, typed_keys, with_repairs

_NOT_SPOKEN = ("system", "developer")
_LISTS = ("messages", "chatmessages")
_TEXTS = ("content", "text", "parts")
_ATTACHED = ("toolcalls", "attachments", "files")
_DASHES = re.compile(r"^-{3,}\s*$", re.MULTILINE)
_TEXT_KEYS = ("title", "description", "summary")
_OWN_KEYS = ("id", "speaker", "scope")
_READ_KEYS = (*_TEXT_KEYS, *_OWN_KEYS, "pinned", "activation")
# People and agents write a description as a sentence, in which YAML would trip on ": " or " #".
_PLAIN_TEXT = re.compile(
    rf"^((?:{'|'.join(_TEXT_KEYS)}): +)([^\s\"'|>].*)$(?!\n+[ \t]+\S)", re.I | re.M
)


def read_export(export: Export, scenario: str, path: Path) -> list[Document]:
    """The history that has the scenario's name, or else all of them if they are one user's."""
    histories: dict[str, list[Memory]] = {}
    owners: set[str] = set()
    for name, memories in export.conversations():
        owners.add(export.owners[name])
        histories.setdefault(name, []).extend(memories)
        if scenario in histories or len(owners) > 1:
            histories = {scenario: histories[scenario]} if scenario in histories else {}
    if not histories and owners:
        raise InputError(
            f"{path}: holds the chats of {len(owners):,} users. Give the scenario the id of one "
            f"history, such as {', '.join(list(export.owners)[:3])}"
        )
    if not histories:
        raise InputError(f"{path}: holds no message with text")
    export.left_out["other histories"] = len(export.owners) - len(histories)
    locate, documents = at(str(path)).locate, []
    for name, memories in histories.items():
        for memory, text in zip(
            memories, hide_keys_in_logs([it.text for it in memories]), strict=True
        ):
            own = {"id": memory.id, "text": text, "time": dates.inferred(memory.time)}
            own |= {"speaker": memory.speaker, "session": memory.session}
            documents.append(
                Document(own | {"scope": name if len(histories) > 1 else None}, locate)
            )
    counts = spell_out(export.left_out)
    repairs = [Repair("left out of an export", f"{path.name}: {counts}")] if counts else []
    return with_repairs(documents, repairs)


def read_chats(documents: list[Document]) -> list[Document]:
    """A memory for each message, from messages or from conversations that hold them."""
    memories, chats, repairs = [], [], []
    for number, (message, chat) in enumerate(_messages(documents), 1):
        fields = _fields(message)
        role = _role(fields)
        if "text" in fields and "role" not in fields and not _role(_without_comments(message)):
            memories.append(message)  # already a memory in our own format
            continue
        if not (role or "role" in fields) or fields.keys().isdisjoint([*_TEXTS, "toolcalls"]):
            raise InputError(f"{message.locate(())}: a message needs a role and content")
        parts = list(_parts(_first(fields, _TEXTS)))
        text = "\n".join(part for part in parts if part is not None).strip()
        if not text or str(role).lower() in _NOT_SPOKEN:
            repairs.append(Repair("system or textless message left out", f"message {number}"))
            continue
        if None in parts or any(map(fields.get, _ATTACHED)):
            repairs.append(Repair("attachment or tool call left out", f"message {number}"))
        memory = {
            "id": _first(fields, ["id"], default=number),
            "text": text,
            "time": _time(fields) or chat.get("time"),
            "speaker": fields.get("name") or role,
            "session": _first(fields, ["session"], default=chat.get("session")),
            "user": _user(fields) or chat.get("user"),
        }
        chats.append(memory)
        memories.append(Document(memory, message.locate))
    _settle_users(chats)
    return with_repairs(memories, repairs)


def _settle_users(messages: list[dict[str, Any]]) -> None:
    """A reply is the user's to whom it was made. One person's id is dropped, as tasks lack it."""
    is_shared = len({message["user"] for message in messages} - {None}) > 1
    for _, run in groupby(messages, lambda message: message["session"]):
        session = list(run)
        user = next((message["user"] for message in session if message["user"]), None)
        for message in session:
            user = message["user"] or user
            message["user"] = user if is_shared else None


def _user(fields: dict[str, Any]) -> str | None:
    user = _first(fields, USER_KEYS)
    if isinstance(user, dict):
        user = _first({plain_key(key): it for key, it in user.items()}, ["id", *USER_KEYS, "name"])
    if isinstance(user, float) and user.is_integer():  # as pandas writes a column that has blanks
        user = int(user)
    return str(user) if isinstance(user, str | int) and not isinstance(user, bool) else None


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
        chat = {"session": number, "time": _time(fields), "user": _user(fields)}
        yield from ((message, chat) for message in document[key].each())


def _role(fields: dict[str, Any]) -> Any:
    role = fields.get("role") or fields.get("sender") or fields.get("author")
    return role.get("role") or role.get("name") if isinstance(role, dict) else role


def _time(fields: dict[str, Any]) -> Any:
    metadata = fields.get("metadata")
    inner = metadata.items() if isinstance(metadata, dict) else ()
    both = {plain_key(key): value for key, value in inner} | fields
    time = dates.said_at(both)
    return time if dates.is_stated(fields) and dates.is_stated(both) else dates.inferred(time)


def _first(fields: dict[str, Any], keys: Iterable[str], default: object = None) -> Any:
    """The first value that is not blank, which 0 is not."""
    return next((fields[key] for key in keys if fields.get(key) not in (None, "", [])), default)


def _without_comments(message: Document) -> dict[str, Any]:
    return {plain: message.value[key] for plain, key in typed_keys(message.value).items()}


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
        memory["user"] = _user(header)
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
