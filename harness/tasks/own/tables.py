"""Tasks from a spreadsheet: a CSV file of questions, and one of memories."""

import csv
import io
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from harness import limits
from harness.errors import InputError
from harness.tasks.own.schema import OwnMemory, OwnTask, Typed
from harness.tasks.reading import load_json, read_text
from harness.tasks.shapes import BadKey, Document, at, plain_key

SUFFIXES = (".csv", ".tsv")
_SEPARATORS = ",;\t|"
_SCENARIO = "scenario"
_COLUMNS = {"question": "prompt", "scenarioid": _SCENARIO, _SCENARIO: _SCENARIO}
_ID_LISTS = ("evidence", "stale_evidence")
_TEXT_LISTS = ("aliases", "stale", "rivals", "markers", "choices", "turns")

Groups = dict[str, list[Document]]  # rows by their scenario column, which may be blank


def read_memories(path: Path) -> Groups:
    return _grouped(path, OwnMemory, "text")


def read_questions(path: Path) -> Groups:
    return _grouped(path, OwnTask, "prompt")


def _grouped(path: Path, shape: type[Typed], main_column: str) -> Groups:
    groups: Groups = defaultdict(list)
    for number, (line, row) in enumerate(_rows(path, shape, main_column), 1):
        scenario = row.pop(_SCENARIO, "")
        cells = {key: _cell(key, text, path, line) for key, text in row.items()}
        groups[scenario].append(at(f"{path}, line {line}", {"id": str(number)} | cells))
    return dict(groups)


def _cell(key: str, text: str, path: Path, line: int) -> Any:
    if key == "answer" and text.lower() == "null":
        return None
    if key in (*_ID_LISTS, *_TEXT_LISTS, "answer", "tags") and re.match(r'[\[{]\s*"|\[\]$', text):
        return load_json(text, path, line)
    if key in (*_ID_LISTS, *_TEXT_LISTS) and text:
        items = re.split(r"[;|\n,]" if key in _ID_LISTS else r"[;|\n]", text)
        return [item for item in items if item.strip()]
    return text


def _rows(path: Path, shape: type[Typed], main_column: str) -> Iterator[tuple[int, dict[str, str]]]:
    lines = io.StringIO(read_text(path)).readlines()
    start, separator = _find_header(lines, main_column, path)
    csv.field_size_limit(limits.RECORD_BYTES)
    reader = csv.reader(lines[start:], delimiter=separator, skipinitialspace=True, strict=True)
    line = start + 1
    try:
        header = [cell.strip() for cell in next(reader)]
        columns = _columns(header, shape)
        line = start + reader.line_num + 1
        for raw in reader:
            cells = [cell.strip() for cell in raw]
            if any(cells) and cells != header:
                if any(cell for index, cell in enumerate(cells) if not _named(header, index)):
                    raise csv.Error(f"a cell has no column. Put text with {separator!r} in quotes")
                cells += [""] * (len(header) - len(cells))
                yield line, {key: cells[index] for key, index in columns.items()}
            line = start + reader.line_num + 1
    except (csv.Error, BadKey) as error:
        raise InputError(f"{path}, line {line}: {error}") from None


def _named(header: list[str], index: int) -> bool:
    return index < len(header) and bool(header[index])


def _find_header(lines: list[str], main_column: str, path: Path) -> tuple[int, str]:
    """The header's index and separator. A title or Excel's `sep=;` may stand above it."""
    for index, line in enumerate(lines):
        names = {plain_key(name.strip(' \n"')) for name in re.split(f"[{_SEPARATORS}]", line)}
        if main_column in {_COLUMNS.get(name, name) for name in names}:
            return index, max(_SEPARATORS, key=line.count)
    raise InputError(f"{path}, line 1: the header needs a column named {main_column!r}")


def _columns(header: list[str], shape: type[Typed]) -> dict[str, int]:
    columns: dict[str, int] = {}
    for index, name in enumerate(header):
        if name and not name.startswith("_"):
            key = _COLUMNS.get(plain_key(name)) or shape.key_for(name)[0]
            if columns.setdefault(key, index) != index:
                raise BadKey(name, f"the column {key!r} is given twice")
    return columns
