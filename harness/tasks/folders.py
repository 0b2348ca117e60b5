"""Task folders: `task.toml`, `memory/`, `workdir/` and `verify.sh`; and streams of them."""

import hashlib
import os
import re
import stat
from collections.abc import Iterator
from dataclasses import replace
from difflib import get_close_matches
from functools import partial
from pathlib import Path

from pydantic import Field, NonNegativeInt

from harness.core import limits
from harness.core.errors import InputError, unknown
from harness.core.scenario import VERIFIER, Memory, MemoryFile, Scenario, Suite, TaskFolder
from harness.core.text import digest, fold, mentions
from harness.tasks.checks import check_each
from harness.tasks.dates import Inferred, inferred, is_time, read_time, time_key
from harness.tasks.own.building import build_scenario
from harness.tasks.own.notes import as_memory, files_in, front_matter
from harness.tasks.own.schema import Answers, OwnTask, Typed, Values
from harness.tasks.own.tables import USER_KEYS
from harness.tasks.reading import inside, read_text
from harness.tasks.shapes import Document, Locate, Steps, plain_key
from harness.tasks.toml import read_toml

SCOPES = ("project", "global")

_DECISIVE_KEYS = {"activation": "activation", "createdat": "created_at", "updatedat": "updated_at"}
_ONE_SLIP_AWAY = 0.85
_SUFFIXES = (".md", ".markdown")
_PARTS = ("task.toml", VERIFIER, "memory", "workdir")
_STREAM = "stream.toml"
_STREAM_MISNAMED = ("stream.toml", "streams.toml", "stream.toml.txt", "stream.yaml", "stream.json")
_OWN_FOLDER = re.compile(r"""dirname\W+0\b|\$\{0%|BASH_SOURCE""")
_PATH_STEP = re.compile(r"""(?:[)}"]|\$\w+)/(\w[\w.-]*)""")  # as in $(...)/name and $HERE/name

Written = tuple[dict[str, object], MemoryFile]  # a memory in the own format, and its file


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


class StreamFile(Typed):
    """`stream.toml`."""

    tasks: Values = Field(min_length=1)


def is_task_folders(path: Path) -> bool:
    return _is_one(path) or _suite_root(path) is not None


def folder_suite(path: Path) -> Suite:
    """One task folder, or a folder of them, directly or under `tasks/`."""
    return Suite(
        name=path.resolve().name,
        scenarios=lambda: check_each(map(_stream_or_task, _task_folders(path)), str(path)),
    )


def _is_one(folder: Path) -> bool:
    """Whether the folder is one scenario."""
    return (folder / "task.toml").exists() or (folder / _STREAM).exists()


def _suite_root(path: Path) -> Path | None:
    roots = (root for root in (path, path / "tasks") if any(map(_is_one, root.glob("*/"))))
    return next(roots, None)


def _task_folders(path: Path) -> list[Path]:
    root = None if _is_one(path) else _suite_root(path)
    if root is None:
        return [path]
    for file in root.glob("*.*"):  # or the tasks would run one by one, with nothing carried over
        if file.name.lower() in _STREAM_MISNAMED:
            raise InputError(f"{file}: this is not read. Did you mean {_STREAM!r}?")
    return _folders_in(root, path)


def _folders_in(root: Path, path: Path) -> list[Path]:
    # One that lacks only its task.toml is refused later, not passed over.
    return [
        inside(folder, path, path)
        for folder in sorted(root.iterdir())
        if not folder.name.startswith(".")
        and any((folder / part).exists() for part in (*_PARTS, _STREAM))
    ]


def _stream_or_task(folder: Path) -> tuple[Scenario, Locate]:
    return _stream(folder) if (folder / _STREAM).exists() else _scenario(folder)


def _stream(folder: Path) -> tuple[Scenario, Locate]:
    """Each task's own memories reach the agent just before that task."""
    document = read_toml(inside(folder / _STREAM, folder, folder))
    names, where = document.read_as(StreamFile).tasks, document.locate(("tasks",))
    present = {each.name: each for each in _folders_in(folder, folder)}
    for name in (*names, *present):
        if name not in present:
            raise InputError(f"{where}: {unknown('task folder', name, present or ['(none)'])}")
        if (times := names.count(name)) != 1:
            raise InputError(f"{where}: {name!r} is listed {times} times, and must be listed once")
    if (folder / "memory").exists() and "memory" not in present:
        raise InputError(f"{folder / 'memory'}: this is not read. Move it into {names[0]}")
    parts = [_scenario(present[name], in_stream=True) for name in names]

    def locate(steps: Steps) -> str:
        match steps:
            case ("tasks", int(index), *rest):
                return parts[index][1](("tasks", 0, *rest))
        return where

    memories: list[Memory] = []
    tasks = []
    for part, _ in parts:
        memories += [replace(m, id=f"{part.id}/{m.id}", session=part.id) for m in part.memories]
        gold = part.tasks[0].gold
        cited = {
            key: tuple(f"{part.id}/{id_}" for id_ in getattr(gold, key))
            for key in ("evidence", "stale_evidence")
        }
        changes = {"id": part.id, "gold": gold.model_copy(update=cited)}
        tasks.append(part.tasks[0].model_copy(update=changes))
    repairs = [repair for part, _ in parts for repair in part.repairs]
    stream = Scenario(
        id=folder.resolve().name, memories=memories, tasks=tasks, stream=True, repairs=repairs
    )
    return stream, locate


def _scenario(folder: Path, in_stream: bool = False) -> tuple[Scenario, Locate]:
    _refuse_misnamed_parts(folder)
    document = read_toml(inside(folder / "task.toml", folder, folder))
    written = document.read_as(TaskFile)
    scripted = os.path.lexists(folder / VERIFIER)
    if scripted and written.answer:
        raise InputError(f"{document.locate(('answer',))}: give an answer or a verify.sh, not both")
    if not (scripted or written.answer or written.no_solution):
        raise InputError(f"{folder}: nothing decides this task. Add a verify.sh, or an answer")
    files = list(_memories(folder))
    ids = [str(memory["id"]) for memory, _ in files]
    place = TaskFolder(path=folder.resolve(), digest=_digest(folder, scripted), scripted=scripted)
    written.id = ""  # the task goes by its folder's name
    written.timeout_sec, written.max_steps = written.timeout_sec or None, written.max_steps or None
    for key in ("evidence", "stale_evidence"):
        if names := getattr(written, key):
            setattr(written, key, [_memory_named(it, ids, document.locate((key,))) for it in names])

    def locate(steps: Steps) -> str:
        match steps:
            case ("memories", int(index), *_):
                return str(folder / "memory" / files[index][1].path)
        return document.locate(steps[2:])

    name = folder.name if folder.name not in ("", "..") else folder.resolve().name
    own = {"id": name, "memories": [memory for memory, _ in files], "tasks": [written]}
    in_workdir = partial(_is_in, folder / "workdir")
    scenario = build_scenario(
        Document(own | {"stream": in_stream}, locate), locate(()), None, in_workdir
    )
    [task] = scenario.tasks
    gold = {
        "unanswerable": written.no_solution,
        "markers_from_start": written.memory_markers_prefix,
    }
    task = task.model_copy(update={"gold": task.gold.model_copy(update=gold), "folder": place})
    memories = [
        replace(memory, id=id_, file=file)
        for memory, id_, (_, file) in zip(scenario.memories, ids, files, strict=True)
    ]
    return replace(scenario, memories=memories, tasks=[task]), locate


def _memories(task_folder: Path) -> Iterator[Written]:
    """A memory for each file that is not blank. Its id is its path without the suffix."""
    root = inside(task_folder / "memory", task_folder, task_folder)
    for name in files_in(root, task_folder):
        path, (scope, *rest) = root / name, name.parts
        if scope.lower() not in SCOPES or name.suffix.lower() not in _SUFFIXES:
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
    memory["user"] = next((header[key] for key in USER_KEYS if header.get(key) is not None), None)
    return (memory, MemoryFile(name.as_posix(), content)) if memory["text"] else None


def _is_in(workdir: Path, value: str) -> bool:
    """Whether the name or the text of a file gives `value` to the agent, in every arm."""
    for path in workdir.rglob("*"):
        if mentions(path.relative_to(workdir).as_posix(), value):
            return True
        if path.is_file():
            with path.open(encoding="utf-8", errors="replace") as file:
                while lines := file.readlines(2**20):
                    if mentions("".join(lines), value):
                        return True
    return False


def _refuse_misnamed_parts(folder: Path) -> None:
    """A `Memory/` or `work_dir/` that went unread would make memory look useless."""
    for name in sorted(path.name for path in folder.iterdir()):
        spelled = "memory" if name.lower() == "memories" else name.lower()
        close = get_close_matches(spelled, _PARTS, 1, _ONE_SLIP_AWAY)
        if close and not os.path.lexists(folder / close[0]):
            raise InputError(f"{folder / name}: this is not read. Did you mean {close[0]!r}?")


def _memory_named(name: str, ids: list[str], where: str) -> str:
    """The id that `memory/project/port.md`, `project/port` or `port` stands for."""
    ending = "/" + name.removeprefix("memory/").removesuffix(".md")
    found = [id_ for id_ in ids if f"/{id_}".endswith(ending)]
    if len(found) == 1:
        return found[0]
    if found:
        fix = "Write the one that you mean"
        raise InputError(f"{where}: {name!r} could be {' or '.join(found)}. {fix}")
    raise InputError(f"{where}: {unknown('memory', name, ids or ['(it has none)'])}")


def _read_verifier(folder: Path) -> str:
    path = folder / VERIFIER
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
