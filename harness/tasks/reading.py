"""Files into values: the one place for decoding, size limits and errors that name a line."""

import codecs
import io
import json
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count, takewhile
from pathlib import Path
from typing import IO, Any, Self

import ijson
import yaml
import zstandard

from harness.core import limits
from harness.core.errors import InputError

File = Path | zipfile.Path
_NULLS = ("null", "Null", "NULL", "~")
_NESTING = "levels of nesting"


class Number(float):
    """A JSON number that prints as it was typed: 1.10 may be a version."""

    typed: str

    def __new__(cls, typed: str) -> Self:
        number = super().__new__(cls, typed)
        number.typed = typed
        return number

    def __str__(self) -> str:
        return self.typed


def read_bytes(path: File) -> bytes:
    with _opened(path) as file:
        data = file.read(limits.RECORD_BYTES + 1)
    limits.enforce(len(data), limits.RECORD_BYTES, "bytes in a file that is read whole", path)
    return data


def read_text(path: File) -> str:
    """A UTF-8 file without its byte order mark, and with every line ending in \\n."""
    return _decode(read_bytes(path), path, line=1).replace("\r\n", "\n").replace("\r", "\n")


def read_start(path: File) -> bytes:
    """Enough of a file to tell its format."""
    with _opened(path) as file:
        return file.read(2**16)


def read_jsonl(path: File) -> Iterator[tuple[int, Any]]:
    """The number and the value of each line that is not blank."""
    with _opened(path) as file:
        for number, data in enumerate(iter(lambda: file.readline(limits.RECORD_BYTES + 1), b""), 1):
            limits.enforce(len(data), limits.RECORD_BYTES, "bytes", f"{path}, line {number}")
            if text := _decode(data, path, number).rstrip():
                yield number, load_json(text, path, number)


def load_json(text: str, path: File, line: int = 1) -> Any:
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
    limits.enforce(depth, limits.NESTING, _NESTING, where)
    return value


def load_yaml(text: str, where: object) -> Any:
    """The value of a document, None if it is empty, or a list if there are several."""
    try:
        documents = [value for value in _yaml_documents(text, where) if value != ""]
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise InputError(f"{where}, line {line}: not valid YAML: {error.problem}") from None
    except yaml.reader.ReaderError as error:
        line = text.encode().count(b"\n", 0, error.position) + 1
        raise InputError(f"{where}, line {line}: not valid YAML: {error.reason}") from None
    return documents if len(documents) > 1 else next(iter(documents), None)


def _yaml_documents(text: str, where: object) -> list[Any]:
    """Built from events, so that depth and alias expansion are refused before they cost."""
    events = yaml.parse(text, yaml.CSafeLoader)
    anchors: dict[str, tuple[Any, int]] = {}  # each value, and how many values it expands to
    values = 0

    def build(event: Any, depth: int) -> Any:
        nonlocal values
        place, before = f"{where}, line {event.start_mark.line + 1}", values
        is_alias = isinstance(event, yaml.AliasEvent)
        if is_alias and event.anchor not in anchors:
            raise InputError(f"{place}: *{event.anchor} names no anchor. Put text in quotes")
        values += anchors[event.anchor][1] if is_alias else 1
        limits.enforce(values, limits.YAML_VALUES, "values", place)
        if is_alias:
            return anchors[event.anchor][0]
        if event.tag and not event.tag.startswith("tag:yaml.org,2002:str"):
            raise InputError(f"{place}: YAML tags are not read. Put text with a ! in quotes")
        if isinstance(event, yaml.ScalarEvent):
            value: Any = None if event.implicit[0] and event.value in _NULLS else event.value
        else:
            limits.enforce(depth, limits.NESTING, _NESTING, place)
            children = takewhile(lambda it: not isinstance(it, yaml.CollectionEndEvent), events)
            if isinstance(event, yaml.MappingStartEvent):
                value = mapping(children, depth + 1)
            else:
                value = [build(child, depth + 1) for child in children]
        if event.anchor:
            anchors[event.anchor] = value, values - before
        return value

    def mapping(keys: Iterator[Any], depth: int) -> dict[str, Any]:
        built: dict[str, Any] = {}
        for event in keys:
            key, place = build(event, depth), f"{where}, line {event.start_mark.line + 1}"
            if not isinstance(key, str):
                raise InputError(f"{place}: a key must be text. Put it in quotes")
            if key in built:
                raise InputError(f"{place}: the key {key!r} is given twice")
            built[key] = build(next(events), depth)
        return built.pop("<<") | built if isinstance(built.get("<<"), dict) else built

    return [build(event, depth=1) for event in events if isinstance(event, yaml.NodeEvent)]


def stream_array(path: File) -> Iterator[tuple[str, Any]]:
    """The place and the value of each item of a JSON array too large to hold."""
    with _opened(path) as file:
        if file.read(len(codecs.BOM_UTF8)) != codecs.BOM_UTF8:
            file.seek(0)
        places = (f"{path}, item {number}" for number in count(1))
        source = _ItemReader(file, next(places))
        try:
            events = ijson.basic_parse(source)
            if next(events)[0] != "start_array":
                raise InputError(f"{path}, line 1: expected a JSON array")
            # Built here from events, because ijson.items takes quadratic memory on deep nesting.
            builder, depth = ijson.ObjectBuilder(), 0
            for event, value in events:
                if event in ("start_map", "start_array"):
                    depth += 1
                    limits.enforce(depth, limits.NESTING, _NESTING, source.where)
                elif event in ("end_map", "end_array"):
                    depth -= 1
                if depth >= 0:
                    builder.event(event, value)
                if depth == 0:
                    yield source.where, builder.value
                    builder, source.where, source.taken = ijson.ObjectBuilder(), next(places), 0
        except (ijson.JSONError, ValueError, ArithmeticError) as error:
            cause = str(error).partition("\n")[0]
            place = f"{source.where}, before byte {file.tell():,}"
            raise InputError(f"{place}: not valid JSON: {cause}") from None


@dataclass
class _ItemReader:
    """Feeds the streaming parser, and stops it when one item outgrows the limit."""

    file: IO[bytes]
    where: str = ""
    taken: int = 0  # bytes of this item

    def read(self, size: int) -> bytes:
        # The parser scans an unfinished string anew at each read, so long items get longer reads.
        data = self.file.read(size and max(size, self.taken // 8))
        self.taken += len(data)
        limits.enforce(self.taken, limits.RECORD_BYTES, "bytes", self.where)
        return data


def unhidden(folder: Path, limit: int) -> list[Path]:
    """All that lies in a folder at any depth, in order, but for what a dot hides."""
    paths = sorted(folder.rglob("*"))
    limits.enforce(len(paths), limit, "files", folder)
    return [
        path
        for path in paths
        if not any(part.startswith(".") for part in path.relative_to(folder).parts)
    ]


def inside(path: Path, folder: Path, where: object) -> Path:
    """Refuses a path or link that leaves `folder`: what is read may go to a hosted model."""
    try:
        if path.resolve().is_relative_to(folder.resolve()):
            return path
    except (OSError, RuntimeError, ValueError) as error:
        raise InputError(f"{where}: cannot follow {str(path)!r}: {error}") from None
    raise InputError(f"{where}: {path} leads outside {folder.resolve()}")


@contextmanager
def refusing_os_errors(where: object) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"{error.filename or where}: {error.strerror or error}") from None


@contextmanager
def refusing_damage(where: object) -> Iterator[None]:
    """For a file that may be compressed."""
    try:
        with refusing_os_errors(where):
            yield
    except (zipfile.BadZipFile, zlib.error, EOFError, zstandard.ZstdError) as error:
        cause = str(error) or "it ends too soon"
        raise InputError(f"{where}: damaged or cut short ({cause}). Fetch it again") from None
    except RuntimeError as error:  # a password, or a method that Python lacks
        raise InputError(f"{where}: cannot be unpacked here. Unzip it first ({error})") from None


@contextmanager
def _opened(path: File) -> Iterator[IO[bytes]]:
    with refusing_damage(path):
        # A pipe could be read only once, and a device might never end.
        if not path.is_file():
            raise InputError(f"{path}: {'not a file' if path.exists() else 'no such file'}")
        with path.open("rb") as file:
            yield _from_zstd(file, path) if path.name.endswith(".zst") else file


def _from_zstd(file: IO[bytes], path: File) -> IO[bytes]:
    # The library's reader takes a file that is cut short for a shorter one.
    zstd = zstandard.ZstdDecompressor()
    frame, size = zstd.decompressobj(), 0
    while packed := frame.unused_data or file.read(1024):
        frame = zstd.decompressobj() if frame.eof else frame
        size += len(frame.decompress(packed))
        limits.enforce(size, limits.UNPACKED_BYTES, "bytes when unpacked", path)
    if not frame.eof:
        raise EOFError
    file.seek(0)
    return io.BufferedReader(zstd.stream_reader(file, read_across_frames=True))


def _decode(data: bytes, path: File, line: int) -> str:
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
    if error.doc.startswith(("]", "}"), error.pos) and error.doc[: error.pos].rstrip()[-1:] == ",":
        return ". Remove the last comma"
    return ""


def _depth(value: object) -> int:
    if not isinstance(value, list | dict):
        return 0
    return 1 + max(map(_depth, value.values() if isinstance(value, dict) else value), default=0)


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
