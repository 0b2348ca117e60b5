"""Exports of ChatGPT, Claude, Claude Code, Codex and Slack, streamed from a zip, folder or file."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from harness.core import limits
from harness.core.errors import InputError
from harness.core.scenario import Memory
from harness.tasks.exports import chatgpt, claude, claude_code, codex, slack
from harness.tasks.exports.files import is_zip, json_files
from harness.tasks.exports.transcript import COPIES, Format, LeftOut
from harness.tasks.reading import File, read_start, unhidden

FORMATS = (claude_code.FORMAT, codex.FORMAT, chatgpt.FORMAT, claude.FORMAT, slack.FORMAT)
NOTE_SUFFIXES = (".md", ".markdown", ".txt")


@dataclass
class Export:
    """The files that hold conversations, by their format and by whose folder they lie in."""

    files: dict[Format, dict[str, list[File]]]
    notes: int  # that lie in its folder, and are not read
    left_out: LeftOut = field(default_factory=Counter)
    owners: dict[str, str] = field(default_factory=dict)  # of each history that has been read

    def conversations(self) -> Iterator[tuple[str, list[Memory]]]:
        """Each conversation, with the name of its history. Only hashes of them are kept."""
        names: dict[tuple[str, str], str] = {}
        seen: dict[int, int] = {}
        self.left_out["notes beside the export"] += self.notes
        for kind, folders in self.files.items():
            for folder, files in folders.items():
                for conversation in kind.read(files, self.left_out):
                    owner = conversation.account or (folder if len(folders) > 1 else "")
                    if (key := (owner, conversation.project)) not in names:
                        names[key] = self._name(*key, kind)
                    name, memories = names[key], conversation.memories
                    if kind.repeats_ids:
                        memories = list(self._new(name, memories, seen))
                    if memories:
                        yield name, memories

    def _new(self, history: str, memories: list[Memory], seen: dict[int, int]) -> Iterator[Memory]:
        """A conversation that was forked or resumed starts with a copy of the old one."""
        for memory in memories:
            name, content = hash((history, memory.id)), hash((memory.text, memory.time))
            if name not in seen:
                seen[name] = content
                yield memory
            elif seen[name] != content:
                yield replace(memory, id=f"{memory.session}/{memory.id}")
            else:
                self.left_out[COPIES] += 1

    def _name(self, owner: str, project: str, kind: Format) -> str:
        parts = [owner, re.split(r"[/\\]", project.rstrip("/\\"))[-1]]
        name = base = re.sub(r"[^\w.-]+", "-", " ".join(parts)).strip("-.")[-200:] or kind.name
        number = 1
        while name in self.owners:
            name = f"{base}-{(number := number + 1)}"
        self.owners[name] = owner
        return name


def find_export(path: Path) -> Export | None:
    """None for a file or folder that holds no export, and so may be another kind of history."""
    told = {file: _format_of(file) for file in json_files(path)}
    present = [kind for kind in FORMATS if kind in told.values()]
    notes = _count_notes(path)
    if not present and not is_zip(path) and (path.is_file() or notes):
        return None
    files: dict[Format, dict[str, list[File]]] = defaultdict(lambda: defaultdict(list))
    for file, kind in told.items():
        # A file with an export's name is read whatever it holds, so that damage is not passed over.
        named = (it for it in present or FORMATS if re.fullmatch(it.file_name, file.name))
        if kind := kind or next(named, None):
            within = Path(str(file)).relative_to(path).as_posix()
            files[kind][re.sub(kind.own_path, "", within)].append(file)
    if not files and is_zip(path):
        raise InputError(f"{path}: holds no export of ChatGPT, Claude, Claude Code, Codex or Slack")
    return Export(files, notes) if files else None


def _format_of(file: File) -> Format | None:
    start = read_start(file)
    return next((it for it in FORMATS if all(re.search(key, start) for key in it.telltales)), None)


def _count_notes(folder: Path) -> int:
    paths = unhidden(folder, limits.FILES_IN_AN_EXPORT)
    return sum(path.suffix.lower() in NOTE_SUFFIXES for path in paths)
