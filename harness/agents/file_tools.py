"""File tools that reach nothing outside one folder. Their docstrings are what the model reads."""

import os
from pathlib import Path

_PAGE_CHARACTERS = 20_000
_MOST_LISTED = 500


class FileTools:
    """Each raises OSError or ValueError for a mistake that the model can mend."""

    def __init__(self, workdir: Path) -> None:
        self._root = workdir.resolve()

    def list_files(self, path: str = ".") -> str:
        """List the files in a folder and in all folders below it."""
        if not (folder := self._inside(path)).is_dir():
            raise ValueError(f"{path} is not a folder")
        found = (file.relative_to(self._root) for file in folder.rglob("*") if not file.is_dir())
        names = sorted(str(name) for name in found if ".git" not in name.parts)
        if more := names[_MOST_LISTED:]:
            names[_MOST_LISTED:] = [f"[{len(more)} more; list a folder further down]"]
        return "\n".join(names) or "(no files)"

    def read_file(self, path: str, offset: int = 0) -> str:
        """Read a text file. A long one comes in pages; offset counts characters."""
        text, end = self._read(path), offset + _PAGE_CHARACTERS
        more = f"\n[the file goes on; read it again with offset={end}]" if text[end:] else ""
        return text[offset:end] + more or "(empty)"

    def write_file(self, path: str, content: str) -> str:
        """Create a text file, or replace all of its content."""
        file, data = self._inside(path), content.encode()
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(data)
        return f"Wrote {path}."

    def edit_file(self, path: str, old: str, new: str) -> str:
        """Replace a passage that stands exactly once in a file."""
        text = self._read(path)
        if (count := text.count(old)) != 1:
            raise ValueError(f"that passage stands {count} times in {path}, not once")
        return self.write_file(path, text.replace(old, new))

    def delete_file(self, path: str) -> str:
        """Delete a file."""
        (self._inside(str(Path(path).parent)) / Path(path).name).unlink()
        return f"Deleted {path}."

    def _read(self, path: str) -> str:
        return self._inside(path).read_bytes().decode()

    def _inside(self, path: str) -> Path:
        resolved = Path(os.path.realpath(self._root / path))
        if not resolved.is_relative_to(self._root):
            raise ValueError(f"{path} is outside the working folder")
        return resolved
