"""What can be told of a server's tools from their listing, and how their results become items."""

import json
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

_READING = {
    "search",
    "find",
    "query",
    "recall",
    "retrieve",
    "lookup",
    "read",
    "get",
    "list",
    "open",
}
_CREATING = {"add", "create", "remember", "memorize", "retain", "save", "store", "write", "insert"}
_CHANGING = _CREATING | {"update", "edit", "set", "delete", "remove", "forget", "clear", "reset"}
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_STATUS = re.compile(r"(?:[A-Z]?[a-z]+|[A-Z]+)[.!]?")  # such as "Saved." or "OK"
_SHORTEST_TRACED = 12  # characters; a shorter line may stand anywhere by chance


@dataclass(frozen=True)
class Tool:
    name: str
    description: str
    schema: Mapping[str, Any]
    read_only: bool | None  # as the server or the user says

    @property
    def reads(self) -> bool:
        """Whether it is known to change nothing."""
        return self.searches if self.read_only is None else self.read_only

    @property
    def searches(self) -> bool:
        """Whether it is known to show what is kept, even if it also counts the visit."""
        by_name = bool(self._words & _READING) and not self._words & _CHANGING
        return bool(self.read_only) or by_name

    @property
    def writes(self) -> bool:
        """Whether it is known to be of no use in a look-up. A tool may be neither."""
        return not (self.reads or self._words & _READING) and bool(self._words & _CHANGING)

    @property
    def creates(self) -> bool:
        return self.writes and self._words & _CHANGING <= _CREATING

    @property
    def arguments(self) -> Mapping[str, Any]:
        return dict(self.schema.get("properties") or {})

    @property
    def required(self) -> list[str]:
        return list(self.schema.get("required") or [])

    def kinds(self, argument: str) -> set[str]:
        """The JSON types that an argument takes. One that names none takes text."""
        schema = self.resolved(self.arguments.get(argument))
        types = (
            self.resolved(each).get("type", "string") for each in schema.get("anyOf", [schema])
        )
        return {name for each in types for name in ([each] if isinstance(each, str) else each)}

    def resolved(self, schema: Any) -> Mapping[str, Any]:
        if not isinstance(schema, dict):
            return {}
        if "$ref" not in schema:
            return schema
        section, _, name = str(schema["$ref"]).removeprefix("#/").partition("/")
        return dict(self.schema.get(section, {}).get(name, {}))

    def offered(self, hidden: Collection[str]) -> dict[str, Any]:
        """The tool as a model is told of it."""
        parameters = {name: value for name, value in self.schema.items() if name != "$schema"}
        parameters["properties"] = {n: s for n, s in self.arguments.items() if n not in hidden}
        parameters["required"] = [name for name in self.required if name not in hidden]
        function = {"name": self.alias, "description": self.description, "parameters": parameters}
        return {"type": "function", "function": function}

    @property
    def alias(self) -> str:
        """MCP allows dots in a name, and models' services do not."""
        return re.sub(r"[^A-Za-z0-9_-]", "_", self.name)[:64]

    @property
    def _words(self) -> set[str]:
        return {word.lower() for word in _WORD.findall(self.name)}


@dataclass(frozen=True)
class Result:
    blocks: Sequence[str]  # of text
    failed: bool = False  # the server is well, and turned this call down

    @property
    def text(self) -> str:
        return "\n".join(self.blocks)

    @property
    def id(self) -> object:
        """What the reply to a write calls the new memory. None if it does not say."""
        if isinstance(data := parsed(self.text.strip()), dict):
            return next((data[name] for name in ("id", "uuid", "memory_id") if name in data), None)
        return data if len(self.text.split()) == 1 and not _STATUS.fullmatch(str(data)) else None

    def items(self, written: Collection[str], asked: Mapping[str, Any]) -> list[str]:
        """The things that were found, in the server's order, so that k can count them."""
        echoes = [value for value in asked.values() if isinstance(value, str)]
        items: list[str] = []
        for block in self.blocks:
            if isinstance(data := parsed(block), list | dict):
                items += map(_spelled, _elements(data, echoes))
            else:
                items += _cut_before(written, block)
        return [item.strip() for item in items if item.strip()]


def parsed(text: str) -> Any:
    """The JSON that the text is, or else the text."""
    with suppress(ValueError):
        return json.loads(text)
    return text


def strings_in(data: Any) -> Iterator[str]:
    if isinstance(data, str):
        yield data
    elif isinstance(data, list | dict):
        for value in data.values() if isinstance(data, dict) else data:
            yield from strings_in(value)


def _elements(data: list[Any] | dict[str, Any], echoes: Sequence[str]) -> list[Any]:
    """A list's elements. An object is one thing, unless it only wraps lists of things."""
    if isinstance(data, list):
        return data
    wrapped = {name: value for name, value in data.items() if _is_listing(name, value, data)}
    if not wrapped:
        return [data] if data else []
    rest = {n: v for n, v in data.items() if n not in wrapped and v not in echoes}
    found = [each for value in wrapped.values() for each in _elements(value, echoes)]
    # What stands beside the lists is mostly a count or a status, but may be a summary.
    return found + [rest] * any(" " in text for text in strings_in(rest))


def _is_listing(name: str, value: Any, within: Mapping[str, Any]) -> bool:
    """Not a record's own tags or observations."""
    if isinstance(value, dict):
        return name in ("result", "data") or len(within) == 1
    is_record = bool(within.keys() & {"id", "name", "text", "content", "memory"} - {name})
    return isinstance(value, list) and not is_record


def _spelled(data: Any) -> str:
    """JSON without its quotes and escapes, which would cost budget and hide what was written."""
    if isinstance(data, dict):
        pairs = ((name, value) for name, value in data.items() if value not in (None, "", [], {}))
        return "; ".join(f"{name}: {_nested(value)}" for name, value in pairs)
    return " | ".join(map(_nested, data)) if isinstance(data, list) else str(data)


def _nested(data: Any) -> str:
    return f"({_spelled(data)})" if isinstance(data, dict) else _spelled(data)


def _cut_before(written: Collection[str], text: str) -> list[str]:
    """Plain text, cut before each line on which another of the written texts starts."""
    firsts = (each.strip().partition("\n")[0] for each in written)
    starts = [first for first in firsts if first and first in text]
    pieces: list[str] = []
    has_one = False
    for line in text.splitlines(keepends=True):
        starts_one = any(
            start in line if len(start) >= _SHORTEST_TRACED else line.rstrip().endswith(start)
            for start in starts
        )
        if not pieces or (starts_one and has_one):
            pieces.append("")
        pieces[-1] += line
        has_one |= starts_one
    return pieces
