"""Tasks from a spreadsheet: a CSV file of questions, and one of memories."""

import csv
import io
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import zip_longest
from pathlib import Path
from typing import Any

from harness import limits
from harness.errors import InputError
from harness.scenario import Repair
from harness.tasks.own.schema import SYNONYMS, OwnMemory, OwnTask, Typed
from harness.tasks.reading import load_json, read_text
from harness.tasks.shapes import BadKey, Document, at, plain_key

SUFFIXES = (".csv", ".tsv")
_SEPARATORS = ",;\t|"
_SCENARIO = "scenario"
_ID_LISTS = ("evidence", "stale_evidence")
_TEXT_LISTS = ("aliases", "stale", "rivals", "markers", "choices", "turns")

Groups = dict[str, list[Document]]  # rows by their scenario column, which may be blank


def read_memories(path: Path) -> Groups:
    return _grouped(path, OwnMemory, "text")


def read_questions(path: Path) -> Groups:
    return _grouped(path, OwnTask, "prompt")


def _grouped(path: Path, shape: type[Typed], main_column: str) -> Groups:
    rows = _rows(path, main_column)
    line, header = next(rows)
    try:
        columns = _columns(header, shape)
    except BadKey as error:
        raise InputError(f"{path}, line {line}: {error}") from None
    ignored = tuple(
        Repair("unknown column ignored", f"{path.name}: {name}")
        for index, name in enumerate(header)
        if name and not name.startswith("_") and index not in columns.values()
    )
    groups: Groups = defaultdict(list)
    for number, (line, row) in enumerate(rows, 1):
        cells = {key: _cell(key, row[index], path, line) for key, index in columns.items()}
        scenario = cells.pop(_SCENARIO, "")
        document = at(f"{path}, line {line}", {"id": str(number)} | cells)
        groups[scenario].append(replace(document, repairs=ignored))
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


def _rows(path: Path, main_column: str) -> Iterator[tuple[int, list[str]]]:
    """The header, then each row that is neither blank nor the header again, with its line."""
    lines = io.StringIO(read_text(path)).readlines()
    start, separator = _find_header(lines, main_column, path)
    csv.field_size_limit(limits.RECORD_BYTES)
    reader = csv.reader(lines[start:], delimiter=separator, skipinitialspace=True, strict=True)
    header: list[str] = []
    line = start + 1
    try:
        for raw in reader:
            cells = [cell.strip() for cell in raw]
            if any(cells) and cells != header:
                header = header or cells
                # A first column with no name is the index that pandas writes.
                if any(cell and not name for name, cell in zip_longest(header[1:], cells[1:])):
                    raise csv.Error(f"a cell has no column. Put text with {separator!r} in quotes")
                yield line, cells + [""] * (len(header) - len(cells))
            line = start + reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path}, line {line}: {error}") from None


def _find_header(lines: list[str], main_column: str, path: Path) -> tuple[int, str]:
    """The header's index and separator. A title or Excel's `sep=;` may stand above it."""
    for index, line in enumerate(lines):
        names = {plain_key(name.strip(' \n"')) for name in re.split(f"[{_SEPARATORS}]", line)}
        if main_column in {SYNONYMS.get(name, name) for name in names}:
            return index, max(_SEPARATORS, key=line.count)
    raise InputError(f"{path}, line 1: the header needs a column named {main_column!r}")


def _columns(header: list[str], shape: type[Typed]) -> dict[str, int]:
    """Where each key's column is. A sheet's headings are freer than keys, so synonyms count."""
    columns: dict[str, int] = {}
    typed = set(map(plain_key, header))
    for index, name in enumerate(header):
        plain = plain_key(name)
        synonym = SYNONYMS.get(plain)
        if name.startswith("_") or synonym in typed:
            continue
        if plain in (_SCENARIO, f"{_SCENARIO}id"):
            key: str | None = _SCENARIO
        else:
            key = shape.keys().get(synonym or "") or shape.key_for(name)
        if key and columns.setdefault(key, index) != index:
            raise BadKey(name, f"the column {key!r} is given twice")
    return columns
