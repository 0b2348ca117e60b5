"""The memories of a task folder: Markdown files, with optional YAML front matter."""

import json
import re
from collections.abc import Iterator
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from frontmatter.default_handlers import YAMLHandler

from harness import limits
from harness.errors import InputError
from harness.memory import Memory, MemoryFile
from harness.tasks.dates import parse_time
from harness.tasks.own.histories import inside
from harness.tasks.reading import load_yaml, read_text
from harness.tasks.shapes import plain_key
from harness.text import fold

SCOPES = ("project", "global")

_TIME_KEYS = ("updatedat", "updated", "createdat", "created", "date")
_DECISIVE_KEYS = {"activation": "activation", "createdat": "created_at", "updatedat": "updated_at"}
_ONE_SLIP_AWAY = 0.85
_SUFFIXES = (".md", ".markdown")
# People and agents write a description as a sentence, in which YAML would trip on ": " or " #".
_PLAIN_DESCRIPTION = re.compile(r"^(description: +)([^\s\"'|>].*)$(?!\n+[ \t]+\S)", re.I | re.M)


def read_memories(task_folder: Path) -> Iterator[Memory]:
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


def front_matter(content: str, where: object) -> tuple[dict[str, Any], str]:
    """The header, by the plain form of each key, and the body."""
    boundary = YAMLHandler.FM_BOUNDARY
    if not boundary.match(content.lstrip()):
        return {}, content
    before, header, *body = boundary.split(content, 2)
    if not body and re.match(r"\s*[\w-]+:\s", header):
        raise InputError(f"{where}, line 1: the front matter has no closing line of ---")
    header = _PLAIN_DESCRIPTION.sub(_quoted, header)
    fields = load_yaml(before + header, where) if body else ""
    if fields is not None and not isinstance(fields, dict):
        return {}, content  # the dashes were rules in the text
    return {plain_key(key): value for key, value in (fields or {}).items()}, body[0]


def _quoted(line: re.Match[str]) -> str:
    return line[1] + json.dumps(line[2].strip(), ensure_ascii=False)


def _memory(path: Path, name: Path) -> Memory | None:
    content = read_text(path)
    header, body = front_matter(content, path)

    def mistake(key: str, cause: object) -> InputError:
        keys = [plain_key(line.partition(":")[0]) for line in content.split("\n")]
        return InputError(f"{path}, line {keys.index(key) + 1 if key in keys else 1}: {cause}")

    for key in header:
        close = get_close_matches(key, _DECISIVE_KEYS, 1, _ONE_SLIP_AWAY)
        if close and close[0] not in header and key not in _TIME_KEYS:
            raise mistake(key, f"unknown key {key!r}. Did you mean {_DECISIVE_KEYS[close[0]]!r}?")
    activation = fold(str(header.get("activation", "")))
    if activation not in ("pinned", "unpinned") and get_close_matches(activation, ["pinned"]):
        raise mistake("activation", f"unknown activation {activation!r}. Did you mean 'pinned'?")
    time_key = next((key for key in _TIME_KEYS if header.get(key)), "")
    try:
        time = parse_time(header[time_key]) if time_key else None
    except ValueError as error:
        raise mistake(time_key, error) from None
    description = str(header.get("description") or "").strip()
    text = body.strip() if fold(description) in fold(body) else f"{description}\n{body.strip()}"
    if not text.strip():
        return None
    return Memory(
        id=name.with_suffix("").as_posix(),
        text=text.strip(),
        time=time,
        scope=name.parts[0],
        pinned=activation == "pinned" or fold(str(header.get("pinned"))) in ("true", "yes"),
        file=MemoryFile(name.as_posix(), content),
    )
