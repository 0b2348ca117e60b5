"""Histories kept outside the task file: where they may lie, and chat exports."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from harness.errors import InputError
from harness.scenario import Repair
from harness.tasks.shapes import Document, plain_key, with_repairs

_TIME_KEYS = ("time", "timestamp", "updatedat", "updated", "date", "createdat", "created")
_NOT_SPOKEN = ("system", "developer")


def inside(path: Path, folder: Path, where: object) -> Path:
    """Refuses a path or link that leaves `folder`: what is read may go to a hosted model."""
    try:
        if path.resolve().is_relative_to(folder.resolve()):
            return path
    except (OSError, RuntimeError, ValueError) as error:
        raise InputError(f"{where}: cannot follow {str(path)!r}: {error}") from None
    raise InputError(f"{where}: {path} leads outside {folder.resolve()}")


def read_chats(documents: list[Document]) -> list[Document]:
    """A memory for each message, from messages or from conversations that hold `messages`."""
    memories, repairs = [], []
    for number, (message, chat) in enumerate(_messages(documents), 1):
        fields = _fields(message)
        if "role" not in fields:
            if "text" not in fields:
                raise InputError(f"{message.locate(())}: a message needs a role and content")
            memories.append(message)  # already a memory in our own format
        elif "content" not in fields and "toolcalls" not in fields:
            raise InputError(f"{message.locate(())}: a message needs a role and content")
        elif (text := _spoken(fields)) != "":
            memory = {
                "id": fields.get("id") or str(number),
                "text": text,
                "time": time_in(fields) or chat.get("time"),
                "speaker": fields.get("name") or fields["role"],
                "session": fields.get("session") or chat.get("session"),
            }
            memories.append(Document(memory, message.locate))
        else:
            repairs.append(Repair("system or textless message left out", f"message {number}"))
    return with_repairs(memories, repairs)


def _messages(documents: list[Document]) -> Iterator[tuple[Document, dict[str, Any]]]:
    for number, document in enumerate(documents, 1):
        if isinstance(document.value, list):
            yield from ((message, {"session": number}) for message in document.each())
            continue
        fields = _fields(document)
        key = next((key for key in document.value if plain_key(key) == "messages"), None)
        if key is None:
            yield document, {}
        else:
            chat = {"session": number, "time": time_in(fields)}
            yield from ((message, chat) for message in document[key].each())


def _spoken(fields: dict[str, Any]) -> Any:
    content = fields.get("content")
    if content is None or str(fields["role"]).lower() in _NOT_SPOKEN:
        return ""
    if isinstance(content, list):
        parts = (part.get("text") if isinstance(part, dict) else part for part in content)
        content = "\n".join(str(part) for part in parts if part is not None)
    return content.strip() if isinstance(content, str) else content


def _fields(document: Document) -> dict[str, Any]:
    if not isinstance(document.value, dict):
        raise InputError(f"{document.locate(())}: a message needs a role and content")
    return {plain_key(key): value for key, value in document.value.items()}


def time_in(fields: dict[str, Any]) -> Any:
    return next((fields[key] for key in _TIME_KEYS if fields.get(key)), None)
