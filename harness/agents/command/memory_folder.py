"""Memories as the Markdown files that a command-line agent reads."""

import json
import os
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC
from pathlib import Path, PurePosixPath

from harness.errors import InputError
from harness.memory import Memory, MemoryFile
from harness.tasks.memory_files import SCOPES
from harness.tasks.own.notes import front_matter


def checked_place(memory_at: str) -> PurePosixPath:
    """A path that starts with `~`, or is relative to the working folder."""
    place, home, here = PurePosixPath(memory_at), Path.home(), Path.cwd()
    # A shell spells out an unquoted ~ before the harness sees it.
    meant_here = place.is_relative_to(here) and not home.is_relative_to(here)
    if place.is_relative_to(home) and not meant_here:
        place = "~" / place.relative_to(home)
    if place.is_absolute() or ".." in place.parts or not memory_at.strip():
        raise InputError(
            f"--memory-at {memory_at}: name a place in the agent's home, such as ~/.mytool/memory, "
            "or in its working folder, such as AGENTS.md"
        )
    return place


class MemoryFolder:
    """The same folders and mapped file exist whether or not there is anything to remember."""

    def __init__(
        self,
        memories: Sequence[Memory],
        private: Path,
        workdir: Path,
        memory_at: str | None,
        limit: int | None,
    ) -> None:
        self.placed = memories
        self.file_bytes = 0  # of the one file that holds them all, if there is one
        self.path = private / "memory"
        self._workdir = workdir
        self._files: list[Path] = []
        self._ids: dict[str, list[str]] = defaultdict(list)
        self._joined: tuple[Path, bytes, bool] | None = None
        if memory_at is not None:
            place = checked_place(memory_at)
            in_home = place.parts[:1] == ("~",)
            mapped = private.joinpath("home", *place.parts[1:]) if in_home else workdir / place
            if place.suffix.lower() == ".md":
                self.placed = memories = _newest_that_fit(memories, mapped, limit)
                self._join(memories, mapped)
            else:
                self.path = mapped
        for scope in SCOPES:
            (self.path / scope).mkdir(parents=True, exist_ok=True)
        files = [memory.file or _as_file(memory, n) for n, memory in enumerate(memories, 1)]
        pairs = zip(memories, files, strict=True)
        for memory, file in sorted(pairs, key=lambda pair: pair[1].path.startswith("global/")):
            self._write(memory, file)

    def ids(self, hits: Sequence[Sequence[str]]) -> list[str]:
        """The memory behind each hit, by the first of its names that is known; else "".

        A name that both scopes have stands for the project's memory first, then for the global.
        """
        found: dict[str, None] = {}
        ids = []
        for names in hits:
            known = next((self._ids[name] for name in names if name in self._ids), [""])
            ids.append(next((id_ for id_ in known if id_ not in found), known[0]))
            found[ids[-1]] = None
        return ids

    def withdraw(self) -> None:
        """Take the memories out of the working folder, so that a verifier finds only work."""
        if self._joined and self._in_workdir(self._joined[0]):
            path, added, was_there = self._joined
            with suppress(OSError):
                path.write_bytes(rest := path.read_bytes().replace(added, b"", 1))
                if not (rest or was_there):
                    path.unlink()
        for path in filter(self._in_workdir, self._files):
            with suppress(OSError):
                path.unlink()

    def _in_workdir(self, path: Path) -> bool:
        return Path(os.path.realpath(path)).is_relative_to(self._workdir) and path.is_file()

    def _write(self, memory: Memory, file: MemoryFile) -> None:
        path = self.path / file.path
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(file.content, encoding="utf-8")
        if memory.time:  # tools rank by age, which must come from the data
            os.utime(path, (memory.time.replace(tzinfo=UTC).timestamp(),) * 2)
        self._files.append(path)
        header = front_matter(file.content, file.path)[0] if memory.file else {}
        own_names = [str(header[key]) for key in ("id", "name") if header.get(key)]
        short_names = [path.name, path.stem, *own_names]
        scoped = [f"{file.path.partition('/')[0]}/{name}" for name in short_names]
        paths = [str(path), file.path, file.path.removesuffix(path.suffix)]
        for name in {memory.id, *paths, *short_names, *scoped}:
            self._ids[name].append(memory.id)

    def _join(self, memories: Sequence[Memory], path: Path) -> None:
        """Append, because the task may have a file of that name with instructions of its own."""
        was_there = path.exists()
        blocks = [memory.line + "\n" for memory in memories]
        added = "\n".join(["\n", *blocks] if was_there and blocks else blocks).encode()
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("ab") as file:
            file.write(added)
        self._joined = path, added, was_there
        self.file_bytes = path.stat().st_size


def _newest_that_fit(memories: Sequence[Memory], path: Path, limit: int | None) -> Sequence[Memory]:
    """Pinned memories, then the newest, beside what the file holds already. In their own order."""
    if limit is None:
        return memories
    room = limit - (path.stat().st_size + 1 if path.exists() else -1)
    kept = set()
    for place in sorted(range(len(memories)), key=lambda n: (memories[n].pinned, n), reverse=True):
        if (size := len(memories[place].line.encode()) + 2) <= room:
            kept.add(place)
            room -= size
    return [memories[place] for place in sorted(kept)]


def _as_file(memory: Memory, number: int) -> MemoryFile:
    name = f"note-{number:06}"
    fields = {
        "name": name,
        "created_at": memory.time and memory.time.isoformat(),
        "session": memory.session,
        "scope": memory.scope and json.dumps(memory.scope, ensure_ascii=False),
        "activation": memory.pinned and "pinned",
    }
    header = "".join(f"{key}: {value}\n" for key, value in fields.items() if value)
    scope = "global" if memory.scope == "global" else "project"
    return MemoryFile(f"{scope}/{name}.md", f"---\n{header}---\n\n{memory.attributed}\n")
