"""Histories kept outside the task file: where they may lie, and chat exports."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from harness.errors import InputError
from harness.scenario import Repair
from harness.tasks.own.clock import inferred, is_stated, said_at
from harness.tasks.shapes import Document, plain_key, with_repairs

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
