"""The memories of a task folder: Markdown files, with optional YAML front matter."""

from collections.abc import Iterator
from difflib import get_close_matches
from pathlib import Path

from harness import limits
from harness.errors import InputError
from harness.memory import MemoryFile
from harness.tasks.dates import Inferred, is_time, read_time
from harness.tasks.own.clock import inferred, time_key
from harness.tasks.own.histories import inside
from harness.tasks.own.notes import as_memory, front_matter
from harness.tasks.reading import read_text
from harness.tasks.shapes import plain_key
from harness.text import fold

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
