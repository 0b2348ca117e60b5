"""Users' own tasks, from JSONL, JSON, YAML, a spreadsheet or Python."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from harness.core.errors import InputError
from harness.core.scenario import Scenario, Suite
from harness.tasks.benchmarks import prefix_for
from harness.tasks.checks import check_each
from harness.tasks.dates import day_first_in
from harness.tasks.exports import Export, find_export
from harness.tasks.own import tables
from harness.tasks.own.building import build_scenario
from harness.tasks.own.chats import read_chats, read_export
from harness.tasks.own.notes import read_notes
from harness.tasks.own.schema import OwnMemory, OwnTask
from harness.tasks.reading import inside, read_start, refusing_os_errors
from harness.tasks.shapes import Document, Locate, Steps, at, read_document, read_lines, typed_keys

_WHOLE = (".json", ".yaml", ".yml")
_SUFFIXES = (".jsonl", *_WHOLE, *tables.SUFFIXES)


def own_suite(path: Path, *, memories: Path | None = None, day_first: bool | None = None) -> Suite:
    """`memories` is the history for a table of questions; by default, the one beside it."""
    name = path.resolve().name if path.is_dir() else path.stem
    if path.is_dir():
        path = _questions_in(path)
    if path.suffix.lower() in (".xls", ".ods", ".numbers"):
        raise InputError(f"{path}: this kind of spreadsheet is not read. Save it as .xlsx or CSV")
    memories = memories and memories.expanduser().absolute()
    is_table = path.suffix.lower() in tables.SUFFIXES
    if memories and not is_table:
        raise InputError(f"{path}: the option memories goes with a spreadsheet of questions")

    def located() -> Iterator[tuple[Scenario, Locate]]:
        try:
            documents, order = _from_file(path), day_first
            if is_table:
                documents = iter(sheets := list(_from_tables(path, memories, name)))
                rows = (row for it in sheets for row in it.value["memories"] + it.value["tasks"])
                times = (row.get("time") for row in rows if isinstance(row, dict))
                order = day_first_in(times) if day_first is None else day_first
            for document in documents:
                yield build_scenario(document, str(path), order), document.locate
        except InputError as error:
            if prefix := prefix_for(read_start(path)):
                hint = f"If this is a benchmark's file, write {prefix}:{path}"
                raise InputError(f"{error}. {hint}") from None
            raise

    return Suite(name=name, scenarios=lambda: check_each(located(), str(path)))


def listed_suite(items: Sequence[object]) -> Suite:
    """Scenario objects, or dicts in the own format."""
    here = Path.cwd()

    def located() -> Iterator[tuple[Scenario, Locate]]:
        for number, item in enumerate(items, 1):
            where = f"scenario {number} of the list"
            document = at(where, item)
            if not isinstance(item, Scenario):
                item = build_scenario(_with_history(document, here), where, None)
            yield item, document.locate

    return Suite(name="tasks", scenarios=lambda: check_each(located(), "the list"))


def _documents(path: Path) -> Iterator[Document]:
    if path.suffix.lower() in _WHOLE:
        whole = read_document(path)
        yield from whole.each() if whole.value is not None else ()
    else:
        yield from read_lines(path)


def _from_file(path: Path) -> Iterator[Document]:
    for document in _documents(path):
        yield from (_with_history(scenario, path.parent) for scenario in document.each())


def _with_history(scenario: Document, folder: Path) -> Document:
    """The scenario, with a path given as its `memories` replaced by what lies there."""
    fields = dict(scenario.value) if isinstance(scenario.value, dict) else {}
    keys = typed_keys(fields)
    path = fields.pop(keys.get("memories"), None)
    if not (path and isinstance(path, str)):
        return scenario
    name = str(fields.get(keys.get("id"), ""))
    try:
        groups = _history(inside(folder / path, folder, "memories"), [name])
    except InputError as error:
        raise InputError(f"{error} (named in {scenario.locate((keys['memories'],))})") from None
    return _joined(Document(fields, scenario.locate), memories=_rows_for(name, groups))


def _from_tables(path: Path, memories: Path | None, name: str) -> Iterator[Document]:
    questions = tables.read_groups(path, OwnTask)
    history = _history(memories or _memories_beside(path), questions)
    for scenario, rows in history.items():
        if scenario and scenario not in questions:
            raise InputError(f"{rows[0].locate(())}: {path} has no scenario {scenario!r}")
    for scenario, tasks in questions.items():
        start = Document({"id": scenario or name}, tasks[0].locate)
        if not (rows := _rows_for(scenario, history)):
            raise InputError(f"{start.locate(())}: scenario {scenario or name!r} has no memories")
        yield _joined(start, memories=rows, tasks=tasks)


def _history(path: Path, scenarios: Iterable[str]) -> tables.Groups:
    if export := find_export(path):
        return {it: read_export(Export(export.files, export.notes), it, path) for it in scenarios}
    return plain_history(path)


def plain_history(path: Path) -> tables.Groups:
    """The memories of a folder of notes, a spreadsheet or a file of chats."""
    with refusing_os_errors(path):
        if path.is_dir():
            return {"": read_notes(path)}
    if path.suffix.lower() in tables.SUFFIXES:
        return tables.read_groups(path, OwnMemory)
    if not (messages := read_chats(list(_documents(path)))):
        raise InputError(f"{path}: holds no message with text")
    return {"": messages}


def _rows_for(scenario: str, groups: tables.Groups) -> list[Document]:
    """Memories that name no scenario belong to every one."""
    return groups.get("", []) + (groups.get(scenario, []) if scenario else [])


def _joined(base: Document, **lists: list[Document]) -> Document:
    """`base` with lists from other files, whose items keep their own places."""

    def locate(steps: Steps) -> str:
        match steps:
            case (str(key), int(index), *rest) if key in lists:
                return lists[key][index].locate(tuple(rest))
        return base.locate(steps)

    values = {key: [item.value for item in items] for key, items in lists.items()}
    repairs = (repair for items in lists.values() for item in items for repair in item.repairs)
    return Document(base.value | values, locate, tuple(dict.fromkeys(repairs)))


def _questions_in(folder: Path) -> Path:
    files = [path for path in sorted(folder.iterdir()) if path.is_file()]
    named = [path for path in files if path.stem.lower() in tables.QUESTION_NAMES]
    named = [path for path in named if path.suffix.lower() in _SUFFIXES] or named
    if len(named) > 1:
        raise InputError(f"{folder}: holds {' and '.join(path.name for path in named)}. Name one")
    if named:
        return named[0]
    if any(folder.glob("**/evaluation_questions_*.json")):
        raise InputError(f"{folder}: this looks like a benchmark. Write memora:{folder}")
    found = [path for path in files if path.suffix == ".jsonl"]
    if len(found) == 1:
        return found[0]
    if found:
        raise InputError(f"{folder}: holds {len(found)} JSONL files. Name one, such as {found[0]}")
    raise InputError(f"{folder}: holds no task folders, and no file named tasks or questions")


def _memories_beside(path: Path) -> Path:
    if tables.has_memories(path):
        return path
    names = tables.HISTORY_NAMES
    found = [other for other in sorted(path.parent.iterdir()) if other.stem.lower() in names]
    if len(found) != 1:
        raise InputError(
            f"{path}: needs one history beside it, such as memories.csv, and has {len(found)}. "
            f"Or name it: '{path}?memories=PATH'"
        )
    return inside(found[0], path.parent, path)
