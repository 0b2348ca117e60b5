"""The spreadsheet in which a person grades a sample of answers."""

import csv
import io
import re
from collections.abc import Mapping
from itertools import zip_longest
from pathlib import Path

from harness.core.episode import Episode
from harness.core.errors import InputError
from harness.reports.passages import task_parts
from harness.reports.wording import spreadsheet
from harness.runs.folder import write_atomically
from harness.tasks.own.tables import read_rows
from harness.tasks.shapes import plain_key

KEY_PREFIX = "r-"  # so that no key is read as a number

_KEY, _LABEL = "row", "passes"
_YES = ("yes", "y", "true", "t", "1", "pass", "passed", "correct", "right", "wahr", "vrai")
_NO = ("no", "n", "false", "f", "0", "fail", "failed", "incorrect", "wrong", "falsch", "faux")
_BLANK = ("", "-", "?", "n/a", "na", "nan", "null")
_WORD = re.compile(r"[^\W\d_]+")


def is_label_file(judge: object) -> bool:
    return isinstance(judge, str | Path) and Path(judge).suffix.lower() in (".csv", ".tsv")


def exchange_labels(path: Path, wanted: Mapping[str, Episode]) -> dict[str, bool]:
    """The file's labels, by key. Answers that it lacks are added to it, in the order given."""
    header, rows, labels = _read(path) if path.exists() and path.stat().st_size else ([], [], {})
    if labels and labels.keys().isdisjoint(wanted):
        raise InputError(f"{path} labels none of this run's sampled answers. Name a new file")
    if new := [_row(key, episode) for key, episode in wanted.items() if key not in labels]:
        _write(path, header, rows, new)
    return {key: label for key, label in labels.items() if label is not None and key in wanted}


def _row(key: str, episode: Episode) -> dict[str, str]:
    parts = {
        heading: " / ".join("".join(text for text, _ in entry.spans) for entry in entries)
        for heading, entries in task_parts(episode.spec).items()
    }
    expected = (parts.get(heading) for heading in ("Right answer", "Criteria"))
    texts = {
        "question": parts["Question"],
        "expected": " / ".join(filter(None, expected)),
        "also right": " / ".join(episode.spec.gold.aliases),
        "must not use": " / ".join([*episode.spec.gold.stale, *episode.spec.gold.rivals]),
        "response": (episode.answer or "").strip() or "(empty)",
    }
    return {_KEY: key} | {name: _as_text(text) for name, text in texts.items()} | {_LABEL: ""}


def _as_text(text: str) -> str:
    """A spreadsheet would show 0417 as 417 and 3/4 as a date, and the person would grade that."""
    cell = spreadsheet(text)
    value = re.search(r"\d|^(true|false)$", cell, re.IGNORECASE) and len(_WORD.findall(cell)) < 2
    return f"'{cell}" if value and not cell.startswith("'") else cell


def _read(path: Path) -> tuple[list[str], list[list[str]], dict[str, bool | None]]:
    (where, header), *lines = read_rows(path, _KEY)
    names = list(map(plain_key, header))
    if names.count(_LABEL) != 1 or names.count(_KEY) != 1:
        raise InputError(f"{where}: there must be one column {_KEY!r} and one column {_LABEL!r}")
    rows = [(where, cells) for where, cells in lines if any(cells) and cells != header]
    labels: dict[str, bool | None] = {}
    for where, cells in rows:
        named = dict(zip_longest(names, cells, fillvalue=""))
        if any(cells[len(names) :]):
            raise InputError(f"{where}: a cell has no column. Put text with separators in quotes")
        key = named[_KEY].lstrip("'").lower()
        if not key.startswith(KEY_PREFIX):
            continue  # a total or a remark under the table
        if (label := _label(named[_LABEL], where)) is not None and labels.get(key) == (not label):
            raise InputError(f"{where}: {key} is labelled both yes and no")
        labels[key] = labels.get(key) if label is None else label
    return header, [cells for _, cells in rows], labels


def _label(cell: str, where: str) -> bool | None:
    word = re.sub(r"[.,]0*$", "", cell.lstrip("'").lower())
    if word not in (*_YES, *_NO, *_BLANK):
        raise InputError(f"{where}: {_LABEL} is {cell!r}. Write yes or no, or leave it empty")
    return None if word in _BLANK else word in _YES


def _write(path: Path, header: list[str], rows: list[list[str]], new: list[dict[str, str]]) -> None:
    """The person's own rows and columns stay as they are."""
    present = set(map(plain_key, header))
    header = header + [name for name in new[0] if plain_key(name) not in present]
    added = ({plain_key(name): cell for name, cell in row.items()} for row in new)
    text = io.StringIO()
    writer = csv.writer(text, delimiter="\t" if path.suffix.lower() == ".tsv" else ",")
    writer.writerows([header, *rows])
    writer.writerows([row.get(plain_key(name), "") for name in header] for row in added)
    write_atomically(path, [text.getvalue().encode("utf-8-sig")])  # Excel needs the mark
