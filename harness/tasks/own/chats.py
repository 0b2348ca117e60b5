"""Conversations as a history: an export, or a file of messages."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from pathlib import Path
from typing import Any

from harness.core.errors import InputError
from harness.core.scenario import Memory, Repair
from harness.core.secrets import hide_keys_in_logs
from harness.tasks import dates
from harness.tasks.exports import Export
from harness.tasks.exports.transcript import spell_out
from harness.tasks.own.tables import USER_KEYS
from harness.tasks.shapes import Document, at, plain_key, typed_keys, with_repairs

_NOT_SPOKEN = ("system", "developer")
_LISTS = ("messages", "chatmessages")
_TEXTS = ("content", "text", "parts")
_ATTACHED = ("toolcalls", "attachments", "files")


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
            "user": user_of(fields) or chat.get("user"),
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


def user_of(fields: dict[str, Any]) -> str | None:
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
        chat = {"session": number, "time": _time(fields), "user": user_of(fields)}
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
