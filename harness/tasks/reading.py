"""Files into values: the one place for decoding, size limits and errors that name a line."""

import codecs
import json
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, Self

import ijson
import yaml

from harness.core import limits
from harness.core.errors import InputError

_Loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_NULLS = ("null", "Null", "NULL", "~")


def load_yaml(text: str, where: object) -> Any:
    """The value of a document, None if it is empty, or a list if there are several."""
    try:
        documents = [value for value in _Builder(text, where).documents() if value != ""]
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise InputError(f"{where}, line {line}: not valid YAML: {error.problem}") from None
    except yaml.reader.ReaderError as error:
        line = text.encode().count(b"\n", 0, error.position) + 1
        raise InputError(f"{where}, line {line}: not valid YAML: {error.reason}") from None
    return documents if len(documents) > 1 else next(iter(documents), None)


def compose(text: str) -> yaml.Node:
    """The nodes, with their lines, of what `load_yaml` or a JSON parser has already accepted."""
    nodes = [node for node in yaml.compose_all(text, _Loader) if node.value != ""]
    return nodes[0] if len(nodes) == 1 else yaml.SequenceNode("", nodes)


class _Builder:
    """Builds from events, so that depth and alias expansion are refused before they cost."""

    def __init__(self, text: str, where: object) -> None:
        self._events = yaml.parse(text, _Loader)
        self._where = where
        self._anchors: dict[str, tuple[Any, int]] = {}
        self._values = 0

    def documents(self) -> Iterator[Any]:
        for event in self._events:
            if isinstance(event, yaml.NodeEvent):
                yield self._build(event, depth=1)

    def _build(self, event: Any, depth: int) -> Any:
        where, before = self._place(event), self._values
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise InputError(f"{where}: *{event.anchor} names no anchor. Put text in quotes")
            value, size = self._anchors[event.anchor]
            self._values += size
            limits.enforce(self._values, limits.YAML_VALUES, "values", where)
            return value
        if event.tag and not event.tag.startswith("tag:yaml.org,2002:str"):
            raise InputError(f"{where}: YAML tags are not read. Put text with a ! in quotes")
        self._values += 1
        limits.enforce(self._values, limits.YAML_VALUES, "values", where)
        if isinstance(event, yaml.ScalarEvent):
            value = None if event.implicit[0] and event.value in _NULLS else event.value
        else:
            limits.enforce(depth, limits.NESTING, "levels of nesting", where)
            if isinstance(event, yaml.MappingStartEvent):
                value = self._mapping(depth + 1)
            else:
                value = [self._build(item, depth + 1) for item in self._children()]
        if event.anchor:
            self._anchors[event.anchor] = value, self._values - before
        return value

    def _mapping(self, depth: int) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        for event in self._children():
            key = self._build(event, depth)
            if not isinstance(key, str):
                raise InputError(f"{self._place(event)}: a key must be text. Put it in quotes")
            if key in mapping:
                raise InputError(f"{self._place(event)}: the key {key!r} is given twice")
            mapping[key] = self._build(next(self._events), depth)
        return mapping.pop("<<") | mapping if isinstance(mapping.get("<<"), dict) else mapping

    def _children(self) -> Iterator[Any]:
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            yield event

    def _place(self, event: Any) -> str:
        return f"{self._where}, line {event.start_mark.line + 1}"


__all__ = [
    "load_json",
    "load_yaml",
    "read_bytes",
    "read_jsonl",
    "read_start",
    "read_text",
    "refusing_os_errors",
    "stream_array",
]


class Number(float):
    """A JSON number that prints as it was typed: 1.10 may be a version."""

    typed: str

    def __new__(cls, typed: str) -> Self:
        number = super().__new__(cls, typed)
        number.typed = typed
        return number

    def __str__(self) -> str:
        return self.typed


def read_bytes(path: Path) -> bytes:
    with _opened(path) as file:
        data = file.read(limits.RECORD_BYTES + 1)
    limits.enforce(len(data), limits.RECORD_BYTES, "bytes in a file that is read whole", path)
    return data


def read_text(path: Path) -> str:
    """A UTF-8 file without its byte order mark, and with every line ending in \\n."""
    return _decode(read_bytes(path), path, line=1).replace("\r\n", "\n").replace("\r", "\n")


def read_start(path: Path) -> bytes:
    """Enough of a file to tell its format."""
    with _opened(path) as file:
        return file.read(2**16)


def read_jsonl(path: Path) -> Iterator[tuple[int, Any]]:
    """The number and the value of each line that is not blank."""
    with _opened(path) as file:
        for number, data in enumerate(iter(lambda: file.readline(limits.RECORD_BYTES + 1), b""), 1):
            limits.enforce(len(data), limits.RECORD_BYTES, "bytes", f"{path}, line {number}")
            if text := _decode(data, path, number).rstrip():
                yield number, load_json(text, path, number)


def load_json(text: str, path: Path, line: int = 1) -> Any:
    """The value of `text`, which starts at `line` of `path`."""
    where = f"{path}" if "\n" in text else f"{path}, line {line}"
    try:
        value = _DECODER.decode(text)
        depth = _depth(value) if text.count("[") + text.count("{") > limits.NESTING else 0
    except json.JSONDecodeError as error:
        place = f"line {line + error.lineno - 1}, column {error.colno}"
        raise InputError(f"{path}, {place}: not valid JSON: {error.msg}{_hint(error)}") from None
    except ValueError as error:
        raise InputError(f"{where}: {error}") from None
    except RecursionError:
        value, depth = None, limits.NESTING + 1
    limits.enforce(depth, limits.NESTING, "levels of nesting", where)
    return value


def stream_array(path: Path) -> Iterator[tuple[str, Any]]:
    """The place and the value of each item of a JSON array too large to hold."""
    with _opened(path) as file:
        if file.read(len(codecs.BOM_UTF8)) != codecs.BOM_UTF8:
            file.seek(0)
        source = _ItemReader(file, path)
        try:
            events = ijson.basic_parse(source)
            if next(events)[0] != "start_array":
                raise InputError(f"{path}, line 1: expected a JSON array")
            # Built here from events, because ijson.items takes quadratic memory on deep nesting.
            builder, depth = ijson.ObjectBuilder(), 0
            for event, value in events:
                if event in ("start_map", "start_array"):
                    depth += 1
                    limits.enforce(depth, limits.NESTING, "levels of nesting", source.where)
                elif event in ("end_map", "end_array"):
                    depth -= 1
                if depth >= 0:
                    builder.event(event, value)
                if depth == 0:
                    yield source.where, builder.value
                    builder = ijson.ObjectBuilder()
                    source.next_item()
        except (ijson.JSONError, ValueError, ArithmeticError) as error:
            cause = str(error).partition("\n")[0]
            place = f"{source.where}, before byte {file.tell():,}"
            raise InputError(f"{place}: not valid JSON: {cause}") from None


class _ItemReader:
    """Feeds the streaming parser, and stops it when one item outgrows the limit."""

    def __init__(self, file: BinaryIO, path: Path) -> None:
        self._file, self._path, self._item = file, path, 0
        self.next_item()

    def next_item(self) -> None:
        self._item += 1
        self._bytes = 0
        self.where = f"{self._path}, item {self._item}"

    def read(self, size: int) -> bytes:
        # The parser scans an unfinished string anew at each read, so long items get longer reads.
        data = self._file.read(size and max(size, self._bytes // 8))
        self._bytes += len(data)
        limits.enforce(self._bytes, limits.RECORD_BYTES, "bytes", self.where)
        return data


@contextmanager
def refusing_os_errors(where: object) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"{error.filename or where}: {error.strerror}") from None


@contextmanager
def _opened(path: Path) -> Iterator[BinaryIO]:
    with refusing_os_errors(path):
        # A pipe could be read only once, and a device might never end.
        if not path.is_file():
            raise InputError(f"{path}: {'not a file' if path.exists() else 'no such file'}")
        with path.open("rb") as file:
            yield file


def _decode(data: bytes, path: Path, line: int) -> str:
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line += error.object.count(b"\n", 0, error.start)
        raise InputError(f"{path}, line {line}: not UTF-8 text. Save the file as UTF-8") from None


def _hint(error: json.JSONDecodeError) -> str:
    if error.doc in ("{", "["):
        return ". JSONL holds a whole value on each line; name an indented file .json"
    if error.doc.startswith(("```", "//", "/*", "#"), error.pos):
        return ". Remove the comment or code fence"
    if error.msg == "Extra data" and error.colno == 1:
        return ". Name a file with a value on each line .jsonl"
    after_comma = error.doc[: error.pos].rstrip().endswith(",")
    return (
        ". Remove the last comma"
        if after_comma and error.doc[error.pos :][:1] in ("]", "}")
        else ""
    )


def _depth(value: object) -> int:
    depth, level = 0, [value]
    while level := [item for item in level if isinstance(item, list | dict)]:
        depth += 1
        level = [
            inner for item in level for inner in (item.values() if isinstance(item, dict) else item)
        ]
    return depth


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping = dict(pairs)
    if len(mapping) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"the key {key!r} is given twice")
    return mapping


def _refuse_constant(name: str) -> None:
    raise ValueError(f"{name} is not JSON. Write null, or put it in quotes")


_DECODER = json.JSONDecoder(
    parse_float=Number, parse_constant=_refuse_constant, object_pairs_hook=_without_repeats
)
