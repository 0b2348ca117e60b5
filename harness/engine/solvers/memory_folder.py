"""The files in which a `cmd:` agent finds its memories, and the names that lead back to each."""

import json
import os
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC
from pathlib import Path

from harness.agents.command import checked_place
from harness.core.scenario import Memory, MemoryFile
from harness.engine.solvers.acting import Trial
from harness.engine.solvers.lasting import CARRIED, OnDisk
from harness.engine.workdir import copy_tree, remove
from harness.tasks.folders import SCOPES
from harness.tasks.own.notes import front_matter


class MemoryFolder:
    """The same folders and mapped file exist whether or not there is anything to remember."""

    def __init__(
        self,
        history: Sequence[Memory],
        memories: Sequence[Memory],
        private: Path,
        trial: Trial,
        memory_at: str | None,
        limit: int | None,
    ) -> None:
        """`memories` are those of the `history` that the asking user may see."""
        workdir = trial.workdir
        self.path = private / "memory"
        self._workdir = workdir
        self._files: list[Path] = []
        self._lent: list[Path] = []  # one user's, in a folder that goes on to the next
        self._ids: dict[str, list[str]] = defaultdict(list)
        self._joined: tuple[Path, bytes, bool] | None = None
        self._carried: _Carried | None = None
        self._lasts, handed_over = False, set[str]()
        if isinstance(lasting := trial.lasting, OnDisk):
            self._lasts = True
            handed_over = {m.id for m in history[: lasting.handed_over] if not m.user}
            memories = [m for m in memories if m.file or lasting.gets_transcript]
        if memory_at is not None:
            place = checked_place(memory_at)
            in_home = place.parts[:1] == ("~",)
            mapped = private.joinpath("home", *place.parts[1:]) if in_home else workdir / place
            if self._lasts and not in_home:
                self._carried = _Carried(mapped, private / CARRIED)
            if place.suffix.lower() == ".md":
                placed = _newest_that_fit(memories, mapped, limit)
                left_out = {m.id for m in memories} - {m.id for m in placed}
                trial.left_out = [trial.blinding.hit_for(id_).sources[0] for id_ in left_out]
                self._join(memories := placed, mapped)
                trial.memory_file_bytes = mapped.stat().st_size
            else:
                self.path = mapped
        for scope in SCOPES:
            (self.path / scope).mkdir(parents=True, exist_ok=True)
        # Along a stream, a memory keeps its file's name, whichever others are left out.
        numbers = {m.id: n for n, m in enumerate(history if self._lasts else memories, 1)}
        files = [memory.file or _as_file(memory, numbers[memory.id]) for memory in memories]
        pairs = zip(memories, files, strict=True)
        for memory, file in sorted(pairs, key=lambda pair: pair[1].path.startswith("global/")):
            if memory.id not in handed_over:
                self._write(memory, file)
            if memory.user and self._lasts:
                self._lent.append(self.path / file.path)
            self._name(memory, file)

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
        if self._joined and (self._lasts or self._in_workdir(self._joined[0])):
            path, added, was_there = self._joined
            with suppress(OSError):
                path.write_bytes(rest := path.read_bytes().replace(added, b"", 1))
                if not (rest or was_there):
                    path.unlink()
        for path in self._lent:
            with suppress(OSError):
                path.unlink()
        if self._carried:
            self._carried.put_away()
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

    def _name(self, memory: Memory, file: MemoryFile) -> None:
        """Note its file, and each name under which the agent may log it."""
        self._files.append(path := self.path / file.path)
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


class _Carried:
    """A stream's memory that `--memory-at` puts in the working folder, of which no more is kept."""

    def __init__(self, mapped: Path, store: Path) -> None:
        self._mapped, self._store = mapped, store
        self._is_file = mapped.suffix.lower() == ".md"
        self._tasks_own = mapped.read_bytes() if mapped.is_file() else b""
        if self._is_file and (store / "added").is_file():
            mapped.parent.mkdir(parents=True, exist_ok=True)
            mapped.write_bytes(self._tasks_own + (store / "added").read_bytes())
        elif store.is_dir():
            copy_tree(store, mapped)

    def put_away(self) -> None:
        remove(self._store)
        if self._mapped.is_dir():
            copy_tree(self._mapped, self._store)
        elif self._mapped.is_file():
            self._store.mkdir()
            added = self._mapped.read_bytes().replace(self._tasks_own, b"", 1)
            (self._store / "added").write_bytes(added)
            self._mapped.write_bytes(self._tasks_own)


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
        "user": memory.user and json.dumps(memory.user, ensure_ascii=False),
        "activation": memory.pinned and "pinned",
    }
    header = "".join(f"{key}: {value}\n" for key, value in fields.items() if value)
    scope = "global" if memory.scope == "global" else "project"
    return MemoryFile(f"{scope}/{name}.md", f"---\n{header}---\n\n{memory.attributed}\n")
