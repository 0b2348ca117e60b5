"""YAML as lists, mappings and text. A `no` or an `08` stays what was typed; only null is read."""

from collections.abc import Iterator
from typing import Any

import yaml

from harness import limits
from harness.errors import InputError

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
