"""Task folders: `task.toml`, `memory/`, `workdir/` and `verify.sh`."""

import hashlib
import os
import re
import stat
import tomllib
from collections.abc import Iterator
from dataclasses import replace
from difflib import get_close_matches
from functools import partial
from pathlib import Path

from pydantic import Field, NonNegativeInt

from harness.core import limits
from harness.core.errors import InputError, unknown
from harness.core.scenario import MemoryFile, Scenario, Suite, TaskFolder
from harness.core.text import digest, fold, mentions
from harness.tasks.checks import check_each
from harness.tasks.dates import Inferred, inferred, is_time, read_time, time_key
from harness.tasks.own.building import build_scenario
from harness.tasks.own.histories import as_memory, front_matter, inside
from harness.tasks.own.schema import Answers, OwnTask, Values
from harness.tasks.reading import Number, read_text, refusing_os_errors
from harness.tasks.shapes import Document, Locate, Steps, plain_key

SCOPES = ("project", "global")

_DECISIVE_KEYS = {"activation": "activation", "createdat": "created_at", "updatedat": "updated_at"}
_ONE_SLIP_AWAY = 0.85
_SUFFIXES = (".md", ".markdown")

Written = tuple[dict[str, object], MemoryFile]  # a memory in the own format, and its file


def read_memories(task_folder: Path) -> Iterator[Written]:
    """A memory for each file that is not blank. Its id is its path without the suffix."""
    root = inside(task_folder / "memory", task_folder, task_folder)
    paths = sorted(root.rglob("*"))
    limits.enforce(len(paths), limits.MEMORIES_IN_A_SCENARIO, "files", root)
    for path in paths:
        name = path.relative_to(root)
        if any(part.startswith(".") for part in name.parts):
            continue
        if inside(path, root, task_folder).is_dir() and not path.is_symlink():
            continue
        scope, *rest = name.parts
        if scope.lower() not in SCOPES or path.suffix.lower() not in _SUFFIXES:
            raise InputError(f"{path}: a memory is a .md file in memory/project or memory/global")
        if memory := _memory(path, Path(scope.lower(), *rest)):
            yield memory


def _memory(path: Path, name: Path) -> Written | None:
    content = read_text(path)
    header, body = front_matter(content, path)

    def mistake(key: str, cause: object) -> InputError:
        keys = [plain_key(line.partition(":")[0]) for line in content.split("\n")]
        return InputError(f"{path}, line {keys.index(key) + 1 if key in keys else 1}: {cause}")

    for key in header:
        close = get_close_matches(key, _DECISIVE_KEYS, 1, _ONE_SLIP_AWAY)
        if close and close[0] not in header and key not in ("created", "updated", time_key(header)):
            raise mistake(key, f"unknown key {key!r}. Did you mean {_DECISIVE_KEYS[close[0]]!r}?")
    activation = fold(str(header.get("activation", "")))
    if activation not in ("pinned", "unpinned") and get_close_matches(activation, ["pinned"]):
        raise mistake("activation", f"unknown activation {activation!r}. Did you mean 'pinned'?")
    if not is_time(header.get("time")):  # such as how long a recipe takes
        header.pop("time", None)
    memory = as_memory(name, header, body)
    if time_key(header) in ("time", "timestamp"):  # not among the keys of a memory file
        memory["time"] = inferred(memory["time"])
    try:
        if memory["time"] and not isinstance(memory["time"], Inferred):
            read_time(memory["time"])
    except ValueError as error:
        raise mistake(time_key(header) or "", error) from None
    memory["scope"] = name.parts[0]
    memory["pinned"] = activation == "pinned" or fold(str(header.get("pinned"))) in ("true", "yes")
    return (memory, MemoryFile(name.as_posix(), content)) if memory["text"] else None


_PARTS = ("task.toml", "verify.sh", "memory", "workdir")
_OWN_FOLDER = re.compile(r"""dirname\W+0\b|\$\{0%|BASH_SOURCE""")
_PATH_STEP = re.compile(r"""(?:[)}"]|\$\w+)/(\w[\w.-]*)""")  # as in $(...)/name and $HERE/name


class TaskFile(OwnTask):
    """`task.toml`: a task of the own format, with the keys of Reasonix's memorybench."""

    id: str = ""
    answer: Answers = None
    markers: Values = Field([], alias="memory_markers")
    memory_markers_prefix: bool = False
    no_solution: bool = False
    timeout_sec: float | None = Field(None, ge=0, allow_inf_nan=False)
    max_steps: NonNegativeInt | None = None
    seed_correct: str = ""  # hints for an experiment of Reasonix's own; never shown
    seed_wrong: str = ""


def is_task_folders(path: Path) -> bool:
    return (path / "task.toml").exists() or _suite_root(path) is not None


def folder_suite(path: Path) -> Suite:
    """One task folder, or a folder of them, directly or under `tasks/`."""

    def located() -> Iterator[tuple[Scenario, Locate]]:
        with refusing_os_errors(path):
            yield from map(_scenario, _task_folders(path))

    return Suite(name=path.resolve().name, scenarios=lambda: check_each(located(), str(path)))


def _suite_root(path: Path) -> Path | None:
    return next((root for root in (path, path / "tasks") if any(root.glob("*/task.toml"))), None)


def _task_folders(path: Path) -> list[Path]:
    if (path / "task.toml").exists() or (root := _suite_root(path)) is None:
        return [path]
    # One that lacks only its task.toml is refused later, not passed over.
    return [
        inside(folder, path, path)
        for folder in sorted(root.iterdir())
        if not folder.name.startswith(".") and any((folder / part).exists() for part in _PARTS)
    ]


def _scenario(folder: Path) -> tuple[Scenario, Locate]:
    _refuse_misnamed_parts(folder)
    document = _read_toml(inside(folder / "task.toml", folder, folder))
    written = document.read_as(TaskFile)
    scripted = os.path.lexists(folder / "verify.sh")
    if scripted and written.answer:
        raise InputError(f"{document.locate(('answer',))}: give an answer or a verify.sh, not both")
    if not (scripted or written.answer or written.no_solution):
        raise InputError(f"{folder}: nothing decides this task. Add a verify.sh, or an answer")
    files = list(read_memories(folder))
    folder_digest = _digest(folder, scripted)

    def locate(steps: Steps) -> str:
        if steps[:1] == ("memories",):
            return str(folder / "memory")
        return document.locate(steps[2:])

    name = folder.name if folder.name not in ("", "..") else folder.resolve().name
    task_as_own = _as_own_task(written, [str(memory["id"]) for memory, _ in files], document)
    own = {"id": name, "memories": [memory for memory, _ in files], "tasks": [task_as_own]}
    in_workdir = partial(_is_in, folder / "workdir")
    scenario = build_scenario(Document(own, locate), locate(()), None, in_workdir)
    [task] = scenario.tasks
    gold = {
        "unanswerable": written.no_solution,
        "markers_from_start": written.memory_markers_prefix,
    }
    place = TaskFolder(path=folder.resolve(), digest=folder_digest, scripted=scripted)
    changes = {"id": "", "gold": task.gold.model_copy(update=gold), "folder": place}
    tasks = [task.model_copy(update=changes)]
    memories = [
        replace(memory, id=str(as_own["id"]), file=file)
        for memory, (as_own, file) in zip(scenario.memories, files, strict=True)
    ]
    repairs = [it._replace(where=it.where.replace("/task: ", ": ", 1)) for it in scenario.repairs]
    return replace(scenario, memories=memories, tasks=tasks, repairs=repairs), locate


def _is_in(workdir: Path, value: str) -> bool:
    """Whether the name or the text of a file gives `value` to the agent, in every arm."""
    return any(
        mentions(path.relative_to(workdir).as_posix(), value)
        or (path.is_file() and any(mentions(block, value) for block in _blocks(path)))
        for path in workdir.rglob("*")
    )


def _blocks(path: Path) -> Iterator[str]:
    with path.open(encoding="utf-8", errors="replace") as file:
        while lines := file.readlines(2**20):
            yield "".join(lines)


def _refuse_misnamed_parts(folder: Path) -> None:
    """A `Memory/` or `work_dir/` that went unread would make memory look useless."""
    for name in sorted(path.name for path in folder.iterdir()):
        spelled = "memory" if name.lower() == "memories" else name.lower()
        close = get_close_matches(spelled, _PARTS, 1, _ONE_SLIP_AWAY)
        if close and not os.path.lexists(folder / close[0]):
            raise InputError(f"{folder / name}: this is not read. Did you mean {close[0]!r}?")


def _read_toml(path: Path) -> Document:
    text = read_text(path)
    try:
        value = tomllib.loads(text, parse_float=Number)
    except RecursionError:
        raise InputError(f"{path}: over the limit of {limits.NESTING} levels of nesting") from None
    except ValueError as error:
        found = re.fullmatch(r"(.*) \(at (line .*)\)", str(error))
        cause, place = found.groups() if found else (error, f"line {len(text.splitlines())}")
        fix = 'Write key = "text", with straight quotes'
        raise InputError(f"{path}, {place}: not valid TOML: {cause}. {fix}") from None

    def locate(steps: Steps) -> str:
        keys = [plain_key(line.partition("=")[0].strip("[]\"' ")) for line in text.split("\n")]
        step = plain_key(steps[0]) if steps else None
        key = next((key for key in (step, f"memory{step}") if key and key in keys), None)
        return f"{path}, line {keys.index(key) + 1}" if key else str(path)

    return Document(value, locate)


def _as_own_task(written: TaskFile, ids: list[str], document: Document) -> object:
    task = {key: getattr(written, key) for key in OwnTask.model_fields} | {"id": "task"}
    task["class"] = task.pop("category")
    for key in ("timeout_sec", "max_steps"):
        task[key] = task[key] or None
    for key in ("evidence", "stale_evidence"):
        try:
            task[key] = task[key] and [_memory_named(name, ids) for name in task[key]]
        except InputError as error:
            raise InputError(f"{document.locate((key,))}: {error}") from None
    return task


def _memory_named(name: str, ids: list[str]) -> str:
    """The id that `memory/project/port.md`, `project/port` or `port` stands for."""
    ending = "/" + name.removeprefix("memory/").removesuffix(".md")
    found = [id_ for id_ in ids if f"/{id_}".endswith(ending)]
    if len(found) > 1:
        raise InputError(f"{name!r} could be {' or '.join(found)}. Write the one that you mean")
    if not found:
        raise unknown("memory", name, ids or ["(it has none)"])
    return found[0]


def _read_verifier(folder: Path) -> str:
    path = folder / "verify.sh"
    script = read_text(inside(path, folder, folder))
    if not script.strip():
        raise InputError(f"{path}: it is empty, so every episode would pass")
    for name in _PATH_STEP.findall(script) if _OWN_FOLDER.search(script) else []:
        beside, in_work = (os.path.lexists(place / name) for place in (folder, folder / "workdir"))
        if beside and not in_work and name not in _PARTS:
            raise InputError(
                f"{path}: it looks for {name} beside itself, but is copied alone into the working "
                "folder, so every episode would fail. Put what it needs into the script"
            )
    return script


def _digest(folder: Path, scripted: bool) -> str:
    script = _read_verifier(folder) if scripted else None
    workdir = folder / "workdir"
    if workdir.is_symlink() or workdir.is_file():
        raise InputError(f"{workdir}: this must be a folder, not a link or a file")
    entries, size = [], 0
    for path in workdir.rglob("*"):
        entries.append(path)
        size += path.lstat().st_size
        limits.enforce(len(entries), limits.WORKDIR_FILES, "files", workdir)
        limits.enforce(size, limits.WORKDIR_BYTES, "bytes", workdir)
    return digest(script, [_entry(path, workdir) for path in sorted(entries)])


def _entry(path: Path, workdir: Path) -> str:
    """All that the agent's copy will have of one file, folder or link."""
    name, mode = path.relative_to(workdir), path.lstat().st_mode
    if stat.S_ISLNK(mode):
        target = inside(path, workdir, workdir).readlink()
        if Path(os.path.normpath(name.parent / target)).parts[:1] in (("/",), ("..",)):
            raise InputError(f"{path}: a link must be relative, and stay within {workdir}")
        return ascii((str(name), str(target)))
    if stat.S_ISDIR(mode):
        return ascii(str(name))
    if not stat.S_ISREG(mode):
        raise InputError(f"{path}: not a file, a folder or a link")
    with path.open("rb") as file:
        content = hashlib.file_digest(file, "sha256").hexdigest()
    return ascii((str(name), bool(mode & stat.S_IXUSR), content))
