"""Checking the shape of what was read, with errors that say where and how to mend it."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import date, datetime
from decimal import Decimal
from typing import Annotated, Any, TypeVar

import yaml
from pydantic import (
    BaseModel,
    BeforeValidator,
    Field,
    PlainValidator,
    ValidationError,
    ValidationInfo,
)

from harness.core import limits
from harness.core.errors import InputError
from harness.core.scenario import Repair
from harness.tasks.dates import AmbiguousDate, Inferred, parse_time, read_time
from harness.tasks.reading import File, load_json, load_yaml, read_jsonl, read_text

Steps = tuple[str | int, ...]  # the keys and indexes that lead to a value
Locate = Callable[[Steps], str]  # to a file and line
Shape = TypeVar("Shape", bound=BaseModel)

_CAUSES = {
    "missing": "is missing",
    "string_too_short": "is empty",
    "too_short": "is empty",
    "string_type": "must be text",
    "string_unicode": "holds half of a surrogate pair, which is not text",
    "list_type": "must be a list",
    "dict_type": "must be a mapping of keys to values",
    "model_type": "must be a mapping of keys to values",
    "bool_parsing": "must be true or false",
}


def _as_text(value: object) -> object:
    if isinstance(value, str):  # nearly always, and the tests below are slow
        return value
    if isinstance(value, bool):
        return str(value).lower()
    return str(value) if isinstance(value, int | float | Decimal | date) else value


def as_list(value: object) -> object:
    """One value stands for a list of one, and null for an empty list."""
    if value is None:
        return []
    return value if isinstance(value, list | tuple) else [value]


def _as_time(value: object, info: ValidationInfo) -> date | Inferred:
    return value if isinstance(value, Inferred) else read_time(value, **(info.context or {}))


# A bound on length also makes pydantic refuse text that cannot be encoded.
String = Annotated[str, Field(max_length=limits.RECORD_BYTES)]
Text = Annotated[String, BeforeValidator(_as_text, json_schema_input_type=str | float | bool)]
Listed = Annotated[list[Text], BeforeValidator(as_list)]
Time = Annotated[datetime, BeforeValidator(lambda value: parse_time(value))]
TimeAsTyped = Annotated[date | str, PlainValidator(_as_time, json_schema_input_type=str | float)]


class BadKey(ValueError):
    """Raised by a validator about one key of the mapping that it checks."""

    def __init__(self, key: str, cause: str) -> None:
        super().__init__(cause)
        self.key = key


@dataclass(frozen=True)
class Document:
    """A value from a file, and the way back from any part of it to its line."""

    value: Any
    locate: Locate
    repairs: tuple[Repair, ...] = ()  # what its source left out

    def __getitem__(self, step: str | int) -> "Document":
        return Document(self.value[step], lambda steps: self.locate((step, *steps)))

    def each(self) -> "list[Document]":
        """The items of a list, or else the value itself."""
        if isinstance(self.value, list):
            return [self[index] for index in range(len(self.value))]
        return [self]

    def read_as(self, shape: type[Shape], **context: object) -> Shape:
        try:
            return shape.model_validate(self.value, context=context)
        except ValidationError as failure:
            error = failure.errors(include_url=False, include_input=False)[0]
        steps, cause = error["loc"], error.get("ctx", {}).get("error")
        if isinstance(cause, BadKey):
            raise InputError(f"{self.locate((*steps, cause.key))}: {cause}")
        name = "".join(f"[{it}]" if isinstance(it, int) else f".{it}" for it in steps).lstrip(".")
        if isinstance(cause, AmbiguousDate) and "day_first" in context:
            cause = f"{cause}, or end the file's name with ?day_first=true or ?day_first=false"
        if error["type"] in _CAUSES:
            raise InputError(f"{self.locate(steps)}: {name or 'this'} {_CAUSES[error['type']]}")
        place = ": ".join(filter(None, [self.locate(steps), name]))
        raise InputError(f"{place}: {cause or error['msg']}")


def at(where: str, value: object = None) -> Document:
    """A document that lies all in one place, such as a line of JSONL."""
    return Document(value, lambda _: where)


def with_repairs(documents: list[Document], repairs: list[Repair]) -> list[Document]:
    """The documents of one source, of which the first carries what was left out of it."""
    return [replace(first, repairs=tuple(repairs)) for first in documents[:1]] + documents[1:]


def read_document(path: File) -> Document:
    """A whole YAML or JSON file."""
    text = read_text(path)
    is_yaml = path.suffix.lower() in (".yaml", ".yml")
    value = load_yaml(text, path) if is_yaml else load_json(text, path)
    return Document(value, lambda steps: f"{path}{_line_of(text, steps)}")


def read_lines(path: File) -> Iterator[Document]:
    """Each value of a JSONL file."""
    return (at(f"{path}, line {line}", value) for line, value in read_jsonl(path))


def plain_key(key: object) -> str:
    """`Stale Evidence`, `staleEvidence` and `stale-evidence` are all `staleevidence`."""
    return re.sub(r"[\s_-]", "", str(key)).lower()


def typed_keys(mapping: Mapping[Any, object]) -> dict[str, Any]:
    """Each key as it was typed, by its plain form. One that starts with _ is a comment."""
    return {plain_key(key): key for key in mapping if not str(key).startswith("_")}


def _line_of(text: str, steps: Steps) -> str:
    # Only an error needs a line, so it is found late. JSON is YAML, but for escaped surrogates.
    try:
        documents = yaml.compose_all(text.replace("\\u", "u"), yaml.CSafeLoader)
        nodes = [node for node in documents if node.value != ""]
    except yaml.YAMLError:
        return ""
    node = nodes[0] if len(nodes) == 1 else yaml.SequenceNode("", nodes)
    mark = node.start_mark
    for step in steps:
        if isinstance(node, yaml.MappingNode):
            found = [pair for pair in node.value if plain_key(pair[0].value) == plain_key(step)]
        elif isinstance(node, yaml.SequenceNode) and isinstance(step, int):
            found = [(item, item) for item in node.value[step : step + 1]]
        else:
            break
        if not found:
            break
        start, node = found[-1]
        mark = start.start_mark
    return f", line {mark.line + 1 if mark else 1}"
