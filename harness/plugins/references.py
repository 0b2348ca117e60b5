"""The modules, variables and files that a script refers to, as its text alone shows."""

import ast
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from harness.plugins.scopes import is_users_data

_LARGEST_SCRIPT = 2**20
_MOST_IN_A_FOLDER = 200
_PATH_LIKE = re.compile(r"""(["']?)([\w./-]+)""")
_READS_A_VARIABLE = ("environ", "environ.get", "environ.setdefault", "getenv")


def _text(file: Path) -> bytes:
    with suppress(OSError):
        if file.stat().st_size < _LARGEST_SCRIPT and b"\0" not in (data := file.read_bytes()):
            return data
    return b""


def tree_of(file: Path) -> ast.Module:
    with suppress(SyntaxError, ValueError):  # another language's, or an error that importing tells
        return ast.parse(_text(file))
    return ast.Module([], [])


def imports_in(tree: ast.AST) -> Iterator[tuple[int, str]]:
    """Each module that may be meant, with the number of dots before it."""
    for node in ast.walk(tree):
        match node:
            case ast.Import(names=names):
                yield from ((0, alias.name) for alias in names)
            case ast.ImportFrom(module=module, names=names, level=level):
                yield level, module or "__init__"
                yield from ((level, f"{module or ''}.{a.name}".lstrip(".")) for a in names)
            case ast.Call(func=called, args=[ast.Constant(value=str(name)), *_]):
                is_absolute = name and not name.startswith(".")
                if is_absolute and ast.unparse(called).endswith(("import_module", "__import__")):
                    yield 0, name


def variables_read(tree: ast.AST) -> Iterator[str]:
    for node in ast.walk(tree):
        match node:
            case (
                ast.Call(func=reader, args=[ast.Constant(value=str(name)), *_])
                | ast.Subscript(value=reader, slice=ast.Constant(value=str(name)), ctx=ast.Load())
            ):
                if ast.unparse(reader).endswith(_READS_A_VARIABLE):
                    yield name


def module_files(root: str, name: str) -> Iterator[Path]:
    """The files that importing `name` from a folder runs."""
    place = Path(root)
    for part in name.split("."):
        place /= part
        for file in (place / "__init__.py", place.with_name(f"{part}.py")):
            if file.is_file():
                yield file


def files_named_in(script: Path, folders: Sequence[Path]) -> Iterator[str]:
    """The files beside a script that it names: whole, as `./stem`, or by a folder in quotes."""
    words = set(_PATH_LIKE.findall(_text(script).decode(errors="replace")))
    for folder in {script.parent, *folders}:
        for quote, word in words:
            # "$(dirname "$0")/prompt.txt" is beside the script, though it looks absolute.
            for place in {folder / word, folder / word.lstrip("/")}:
                with suppress(OSError):
                    found = [place]
                    if word.startswith(("./", "../")) and place.name.isidentifier():
                        found += place.parent.glob(f"{place.name}.*")
                    is_inside = place.resolve().parent.is_relative_to(folder.resolve())
                    if (quote or "/" in word) and is_inside and place.is_dir():
                        found += sorted(place.iterdir())[:_MOST_IN_A_FOLDER]
                    paths = (os.path.realpath(file) for file in found if file.is_file())
                    yield from filter(is_users_data, paths)
