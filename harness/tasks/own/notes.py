"""A folder of notes as a history."""

from pathlib import Path

from harness import limits
from harness.errors import InputError
from harness.scenario import Repair
from harness.tasks.memory_files import front_matter
from harness.tasks.own.histories import inside, time_in
from harness.tasks.reading import read_text
from harness.tasks.shapes import Document, at, with_repairs

_NOTE_SUFFIXES = (".md", ".markdown", ".txt")


def read_notes(folder: Path) -> list[Document]:
    """A memory for each note that is not blank. Its id is its path without the suffix."""
    names = sorted(path.relative_to(folder) for path in folder.rglob("*"))
    limits.enforce(len(names), limits.MEMORIES_IN_A_SCENARIO, "notes", folder)
    notes, repairs = [], []
    for name in names:
        path = folder / name
        if (
            any(part.startswith(".") for part in name.parts)
            or inside(path, folder, folder).is_dir()
        ):
            continue
        is_note = name.suffix.lower() in _NOTE_SUFFIXES
        header, text = front_matter(read_text(path), path) if is_note else ({}, "")
        if not text.strip():
            repairs.append(Repair("file that is blank or no note left out", name.as_posix()))
            continue
        pinned = header.get("pinned") or header.get("activation") == "pinned"
        memory = {"id": name.with_suffix("").as_posix(), "text": text, "pinned": pinned}
        memory |= {key: header[key] for key in ("id", "speaker", "scope") if header.get(key)}
        notes.append(at(str(path), memory | {"time": time_in(header)}))
    if not notes:
        raise InputError(f"{folder}: holds no notes ({', '.join(_NOTE_SUFFIXES)})")
    return with_repairs(notes, repairs)
