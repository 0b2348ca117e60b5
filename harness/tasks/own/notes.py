"""A folder of notes as a history."""

from collections.abc import Iterator
from pathlib import Path

from harness import limits
from harness.errors import InputError
from harness.tasks.memory_files import front_matter
from harness.tasks.own.histories import inside, time_in
from harness.tasks.reading import read_text
from harness.tasks.shapes import Document, at

_NOTE_SUFFIXES = (".md", ".markdown", ".txt")


def read_notes(folder: Path) -> Iterator[Document]:
    """A memory for each note that is not blank. Its id is its path without the suffix."""
    found = {path.relative_to(folder): path for path in folder.rglob("*")}
    notes = sorted(
        name
        for name, path in found.items()
        if not any(part.startswith(".") for part in name.parts)
        and inside(path, folder, folder).suffix.lower() in _NOTE_SUFFIXES
    )
    if not notes:
        raise InputError(f"{folder}: holds no notes ({', '.join(_NOTE_SUFFIXES)})")
    limits.enforce(len(notes), limits.MEMORIES_IN_A_SCENARIO, "notes", folder)
    for name in notes:
        header, text = front_matter(read_text(found[name]), found[name])
        if text.strip():
            pinned = header.get("pinned") or header.get("activation") == "pinned"
            memory = {"id": name.with_suffix("").as_posix(), "text": text, "pinned": pinned}
            memory |= {key: header[key] for key in ("id", "speaker", "scope") if header.get(key)}
            yield at(str(found[name]), memory | {"time": time_in(header)})
