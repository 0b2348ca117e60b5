"""Tasks from a spreadsheet: a table of questions and one of memories, as CSV or .xlsx."""

import csv
import io
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import dropwhile, zip_longest
from pathlib import Path
from typing import Any

from harness.core import limits
from harness.core.errors import InputError
from harness.core.scenario import Repair
from harness.tasks.dates import Inferred, is_time, names_a_time, said_at
from harness.tasks.own.schema import SYNONYMS, OwnMemory, OwnTask, Typed
from harness.tasks.own.workbooks import NoValue, Row, read_sheets
from harness.tasks.reading import load_json, read_text
from harness.tasks.shapes import BadKey, Document, at, plain_key, with_repairs

SUFFIXES = (".csv", ".tsv", ".xlsx", ".xlsm")
QUESTION_NAMES = ("questions", "tasks")
HISTORY_NAMES = ("memories", "notes", "chat")
USER_KEYS = ("user", "userid", "tenant", "tenantid")
_TIMES = ("time", "date", "timestamp")
_SEPARATORS = ",;\t|"
_SCENARIO = "scenario"
_ID_LISTS = ("evidence", "stale_evidence")
_TEXT_LISTS = ("aliases", "stale", "rivals", "markers", "choices", "turns")

Groups = dict[str, list[Document]]  # rows by their scenario column, which may be blank


def read_groups(path: Path, shape: type[OwnMemory | OwnTask]) -> Groups:
    """The memories or the questions of a table, as the own format has them."""
    rows = read_rows(path, "text" if shape is OwnMemory else "prompt")
    where, header = next(rows)
    try:
        columns = _columns(header, shape)
    except BadKey as error:
        raise InputError(f"{where}: {error}") from None
    # When a question was written down is not when it is asked.
    dating = {
        name: index
        for index, name in enumerate(map(plain_key, header))
        if name in _TIMES or (shape is OwnMemory and names_a_time(name))
        if not header[index].startswith("_")
    }
    used = set(columns.values())
    groups: Groups = defaultdict(list)
    filled = ((where, row) for where, row in rows if any(row) and row != header)
    for number, (where, row) in enumerate(filled, 1):
        # A first column with no name is the index that pandas writes.
        if any(cell and not name for name, cell in zip_longest(header[1:], row[1:])):
            fix = "Name the column" if _is_workbook(path) else "Put text with separators in quotes"
            raise InputError(f"{where}: a cell has no column. {fix}")
        row = row + [""] * (len(header) - len(row))
        cells = {key: _cell(key, row[index], where) for key, index in columns.items()}
        time, typed = said_at({key: row[index] for key, index in dating.items()}), cells.get("time")
        if time and (not typed or is_time(time)):
            cells["time"] = time if typed and time.endswith(typed) else Inferred(time)
            used.update(dating.values())
        scenario = cells.pop(_SCENARIO, "")
        groups[scenario].append(at(where, {"id": str(number)} | cells))
    if shape is OwnMemory and "user" in columns and plain_key(header[columns["user"]]) != "user":
        _drop_only_user([row.value for rows in groups.values() for row in rows])
    ignored = [
        Repair("unknown column ignored", f"{path.name}: {name}")
        for index, name in enumerate(header)
        if name and not name.startswith("_") and index not in used
    ]
    return {scenario: with_repairs(documents, ignored) for scenario, documents in groups.items()}


def _drop_only_user(memories: list[dict[str, Any]]) -> None:
    """One person's records may carry an id that their questions do not."""
    if len({memory["user"] for memory in memories} - {""}) == 1:
        for memory in memories:
            del memory["user"]


def has_memories(path: Path) -> bool:
    """Whether a workbook of questions holds their history too."""
    return _is_workbook(path) and bool(_tables(path, "text").keys() - _tables(path, "prompt"))


def read_rows(path: Path, main_column: str) -> Iterator[Row]:
    """The header, which has `main_column`, and each row below it."""
    return (_sheet_rows if _is_workbook(path) else _csv_rows)(path, main_column)


def _cell(key: str, text: str, where: str) -> Any:
    if key == "answer" and text.lower() == "null":
        return None
    if key in (*_ID_LISTS, *_TEXT_LISTS, "answer", "tags") and re.match(r'[\[{]\s*"|\[\]$', text):
        try:
            return load_json(text, Path())
        except InputError as error:
            raise InputError(f"{where}: {str(error).partition(': ')[2]}") from None
    if key in (*_ID_LISTS, *_TEXT_LISTS) and text:
        items = re.split(r"[;|\n,]" if key in _ID_LISTS else r"[;|\n]", text)
        return [item for item in items if item.strip()]
    return text


def _is_workbook(path: Path) -> bool:
    return path.suffix.lower() in (".xlsx", ".xlsm")


def _tables(path: Path, main_column: str) -> dict[str, list[Row]]:
    """The rows from the header on, of each sheet that has the column."""
    return {
        title: table
        for title, rows in read_sheets(path).items()
        if (table := list(dropwhile(lambda row: not _is_header(row[1], main_column), rows)))
    }


def _sheet_rows(path: Path, main_column: str) -> Iterator[Row]:
    tables = _tables(path, main_column)
    names = HISTORY_NAMES if main_column == "text" else QUESTION_NAMES
    titles = [title for title in tables if title.lower() in names] or list(tables)
    if not titles:
        raise InputError(f"{path}: no sheet has a column named {main_column!r}")
    if len(titles) > 1:
        found = ", ".join(map(repr, titles))
        raise InputError(f"{path}: the sheets {found} could all be meant. Name one {names[0]!r}")
    for where, cells in tables[titles[0]]:
        if unknown := [cell for cell in cells if isinstance(cell, NoValue)]:
            raise InputError(f"{where}: {unknown[0]}")
        yield where, cells


def _csv_rows(path: Path, main_column: str) -> Iterator[Row]:
    lines = io.StringIO(read_text(path)).readlines()
    # A title, or Excel's `sep=;`, may stand above the header.
    split = (re.split(f"[{_SEPARATORS}]", line) for line in lines)
    start = next((n for n, cells in enumerate(split) if _is_header(cells, main_column)), None)
    if start is None:
        raise InputError(f"{path}, line 1: the header needs a column named {main_column!r}")
    separator = max(_SEPARATORS, key=lines[start].count)
    csv.field_size_limit(limits.RECORD_BYTES)
    reader = csv.reader(lines[start:], delimiter=separator, skipinitialspace=True, strict=True)
    line = start + 1
    try:
        for cells in reader:
            yield f"{path}, line {line}", [cell.strip() for cell in cells]
            line = start + reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path}, line {line}: {error}") from None


def _is_header(cells: Iterable[str], main_column: str) -> bool:
    names = (plain_key(cell.strip(' \n"')) for cell in cells)
    return any(SYNONYMS.get(name, name) == main_column for name in names)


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
        elif plain in USER_KEYS:
            key = "user" if plain == next(it for it in USER_KEYS if it in typed) else None
        else:
            key = shape.keys().get(synonym or "") or shape.key_for(name)
        if key and columns.setdefault(key, index) != index:
            raise BadKey(name, f"the column {key!r} is given twice")
    return columns
