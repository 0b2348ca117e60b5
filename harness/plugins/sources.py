"""The code, values, files and packages behind an adapter, a store or a function."""

import ast
import hashlib
import os
import re
import sys
import time
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from importlib.metadata import Distribution, distributions, version
from pathlib import Path

from harness.core.errors import InputError
from harness.core.secrets import redact
from harness.core.text import digest
from harness.plugins import scopes
from harness.plugins.definitions import Footprint, source_of
from harness.plugins.references import (
    files_named_in,
    imports_in,
    module_files,
    tree_of,
    variables_read,
)
from harness.plugins.scopes import file_state, found_by_python, place_of, scope_of

_FILE, _PACKAGE = "file ", "package "  # how the names of such digests start
_LARGEST_READ_WHOLE = 2**26
_TOP_OF_A_MODULE = re.compile(r"^(\w+)(?:/.*)?\.py,", re.MULTILINE)
_TASK_FOLDER = re.compile(r"/harness-\w{8}/")  # the temporary one in which an episode acts

_imported: dict[str, tuple[object, str]] = {}  # by file: its module's spec, and its first digest


def fingerprint(function: object) -> dict[str, str]:
    """Digests, by name, of all that decides what a user's function or callable object does."""
    return Sources.of_object(function).digests


def packages_in(digests: Mapping[str, str]) -> dict[str, str]:
    """The version of each package among them."""
    return {k.removeprefix(_PACKAGE): v for k, v in digests.items() if k.startswith(_PACKAGE)}


def built_in_digest(files: Iterable[Path]) -> str:
    """Of their statements, without imports and file names, so that the code may move."""
    nodes = (node for file in files for node in tree_of(file).body)
    kept = (node for node in nodes if not isinstance(node, ast.Import | ast.ImportFrom))
    return digest(sorted(map(ast.unparse, kept)))


class Sources:
    """`digests` holds what can be told before a run. A `FileWatch` finds what only running shows.

    Files are named from `home`, so that a project may be moved.
    """

    def __init__(self, home: Path) -> None:
        scopes.start_watching()
        self.home = home.resolve()
        self.digests: dict[str, str] = {}
        self.files: set[str] = set()  # of code
        self.functions: set[scopes.Opener] = set()  # that count without the rest of their file
        self.mentioned: set[str] = set()  # files that a command's text names
        self.variables: set[str] = set()  # of the environment, which the code reads
        self.taken_at = time.time_ns()
        self._built_in: set[Path] = set()
        self._imports: set[str] = set()

    @classmethod
    def of_files(cls, *definitions: object) -> "Sources":
        """For what was named in text: the files that define it, and all that they import."""
        modules = [getattr(each, "__module__", "") for each in definitions]
        files = [Path(_file_of(module)) for module in modules]
        own = [file.parent for file in files if file.name and scopes.is_users_file(str(file))]
        sources = cls(own[0] if own else Path.cwd())
        for module, file in zip(modules, files, strict=True):
            scope = scope_of(module)
            if file.name and (scope or scopes.is_users_file(str(file))):
                sources._add_file(file, scope.path if scope else ())
            else:
                sources._add_library(module)
                sources._follow(tree_of(file), file, ())  # an installed adapter wraps a package
        return sources._finished(modules)

    @classmethod
    def of_object(cls, root: object) -> "Sources":
        """For what was handed over as an object."""
        footprint = Footprint(root)
        homes = [f.__code__.co_filename for f in footprint.functions if "__file__" in f.__globals__]
        sources = cls(Path(homes[0]).parent if homes else Path.cwd())
        sources.digests |= footprint.digests
        for function in footprint.functions:
            code, scope = function.__code__, scope_of(function.__module__ or "")
            sources.functions.add((code.co_filename, code.co_qualname))
            if tree := source_of(function).tree:
                sources._follow(tree, Path(code.co_filename), scope.path if scope else ())
        for module in footprint.modules:
            sources._add_library(module)
        return sources._finished(footprint.modules)

    @classmethod
    def of_command(cls, line: str, scripts: Sequence[Path]) -> "Sources":
        """Another process cannot be watched, so any file that its text names counts as read."""
        sources = cls(Path.cwd())
        for script in scripts:
            sources._add_file(script, [str(script.resolve().parent)])
        for word in re.findall(r"""(?<![\w.}])/[^\s"';|&<>]+""", line):
            if scopes.is_users_data(word) and _file_digest(Path(word)) != "missing":
                sources.mentioned.add(os.path.realpath(word))
        sources._add_mentioned([script.parent for script in scripts])
        return sources._finished(())

    @classmethod
    def of_elsewhere(
        cls, file: Path, folders: Sequence[str], versions: Mapping[str, str]
    ) -> "Sources":
        """For a file that another interpreter runs, with that one's path and all its packages."""
        if file.is_relative_to(scopes.HARNESS):
            sources = cls(Path.cwd())
            sources._add_built_in(file, folders)
        else:
            sources = cls(file.parent)
            sources._add_file(file, folders)
            sources._add_mentioned([file.parent, Path.cwd()])
        sources._imports.clear()  # what this interpreter has installed does not matter
        sources.digests |= {f"its own {name}": each for name, each in sorted(versions.items())}
        sources.digests["its own list of packages"] = digest(sorted(versions))
        return sources._finished(())

    def edited_code(self) -> str | None:
        """A file of code that is no longer as it was."""
        edited = (f for f in self.files if _file_digest(Path(f)) != self.digests[self.name_of(f)])
        return next(edited, None)

    def files_now(self, names: Iterable[str]) -> dict[str, str]:
        """Fresh digests for those of the names that are files."""
        files = (name for name in names if name.startswith(_FILE))
        return {name: _file_digest(self.home / name.removeprefix(_FILE)) for name in files}

    def name_of(self, path: str) -> str:
        return _FILE + os.fsencode(os.path.relpath(path, self.home)).decode(errors="replace")

    def _add_file(self, file: Path, folders: Sequence[str]) -> None:
        if (path := os.path.realpath(file)) in self.files:
            return
        self.files.add(path)
        self.digests[self.name_of(path)] = _file_digest(Path(path))
        self._follow(tree_of(Path(path)), Path(path), folders)

    def _add_mentioned(self, folders: Sequence[Path]) -> None:
        texts = [Path(file) for file in sorted(self.files)]
        for text in texts:
            found = set(files_named_in(text, folders)) - self.mentioned
            self.mentioned |= found
            texts += [Path(file) for file in found if Path(file).suffix in (text.suffix, ".sh")]
            for file in found:
                if file.endswith(".py"):
                    self._add_file(Path(file), ())

    def _add_library(self, module: str) -> None:
        """An installed package counts by its version, and a built-in agent by its code."""
        self._imports.add(module.partition(".")[0])
        if (file := Path(_file_of(module))).is_relative_to(scopes.HARNESS):
            self._add_built_in(file)

    def _add_built_in(self, file: Path, folders: Sequence[str] = ()) -> None:
        if file not in self._built_in:
            self._built_in.add(file)
            self._follow(tree_of(file), file, folders)

    def _follow(self, tree: ast.AST, file: Path, folders: Sequence[str]) -> None:
        """Add the code's imports and environment variables, even where it has not run yet."""
        if scopes.is_users_file(str(file)):
            for name in variables_read(tree):
                self.variables.add(name)
                self.digests[f"variable {name}"] = _keyless_digest(f"{name}={os.getenv(name)}")
        for level, name in imports_in(tree):
            top, beside = name.partition(".")[0], str(file.parent)
            if level:
                roots = [str(parent) for parent in file.parents][level - 1 : level]
            elif top == "harness":
                module = scopes.HARNESS.parent.joinpath(*name.split(".")).with_suffix(".py")
                if name.startswith("harness.agents.") and module.is_file():
                    self._add_built_in(module)
                continue
            else:
                self._imports.add(top)
                roots = [root for root in (beside, *folders) if any(module_files(root, name))]
                if not roots and (place := place_of(found_by_python(top))):
                    roots = [scopes.root_of(place)]
            for root in roots:
                for module in module_files(root, name):
                    if scopes.is_users_file(str(module)):
                        self._add_file(module, folders)

    def _finished(self, modules: Iterable[str]) -> "Sources":
        if self._built_in:
            self.digests["built-in code"] = built_in_digest(self._built_in)
        if tops := self._imports - sys.stdlib_module_names - {"harness", "__main__", ""}:
            installed = (each for folder in sys.path for each in Path(folder).glob("*.*-info"))
            providers = _distributions(frozenset(installed))
            names = {each.name for top in tops for each in providers.get(top, ())} - {None}
            self.digests |= {_PACKAGE + name: version(name) for name in sorted(names)}
        loaded = (name for name in list(sys.modules) if name.partition(".")[0] in self._imports)
        for name in {*modules, *loaded}:
            _refuse_if_stale(name)
        return self


class FileWatch:
    """The files that some code opens during a run, but for those in the `ignored` folders."""

    def __init__(self, sources: Sources, ignored: tuple[str, ...]) -> None:
        self.sources = sources
        self._ignored = ignored
        self._looked_at = 0
        self._read = {path: file_state(path) for path in sources.mentioned}  # not yet reported
        self._written: set[str] = set()

    def news(self) -> tuple[dict[str, str], set[str]]:
        """By name: digests of the files first read since the last call, and the files written.

        What it writes itself, such as a log or a cache, is no input, even if it reads it too.
        """
        sources, openings = self.sources, scopes.openings[self._looked_at :]
        self._looked_at += len(openings)
        written = set(filter(self._has_changed, sources.mentioned))
        for each in openings:
            is_ours = each.opener[0] in sources.files or each.opener in sources.functions
            if is_ours and each in scopes.opened_as:
                self._read[each.path] = scopes.opened_as[each]
                written |= {each.path} if each.writes else set()
        written -= self._written | sources.files
        self._written |= written
        read, self._read, inputs = self._read, {}, {}
        for path in filter(self._is_input, read):
            if (now := file_state(path)) != read[path] and self._has_changed(path):
                inputs[sources.name_of(path)] = "changed while it ran"
            elif now or not read[path]:  # not one that it has since deleted
                inputs[sources.name_of(path)] = _file_digest(Path(path))
        return inputs, set(map(sources.name_of, written))

    def _has_changed(self, path: str) -> bool:
        return (file_state(path) or (0, 0))[0] > self.sources.taken_at

    def _is_input(self, path: str) -> bool:
        in_a_task = _TASK_FOLDER.search(os.path.relpath(path, self.sources.home))
        return not (path in self._written or path.startswith(self._ignored) or in_a_task)


def _file_digest(path: Path) -> str:
    if not os.path.isfile(path):  # noqa: PTH113 (pathlib raises on a name that is too long)
        return "missing"
    try:
        status = path.stat()
        if status.st_size > _LARGEST_READ_WHOLE:  # such as a model's weights
            return digest(status.st_size, status.st_mtime_ns)
        if ".env" in (path.name, path.suffix):
            return _keyless_digest(path.read_text(errors="replace"))
        return hashlib.blake2b(path.read_bytes(), digest_size=16).hexdigest()
    except OSError:
        return "unreadable"


def _keyless_digest(settings: str) -> str:
    """A new key continues a run."""
    return digest(ascii(redact(settings)))


def _refuse_if_stale(name: str) -> None:
    """A module that the user's program imported itself stays as it was, whatever its file says."""
    file, module = _file_of(name), sys.modules.get(name)
    if name == "__main__" or scope_of(name) or not (file and scopes.is_users_file(file)):
        return
    spec, now = getattr(module, "__spec__", None), _file_digest(Path(file))
    if file not in _imported or _imported[file][0] is not spec or spec is None:
        _imported[file] = spec, now
    if _imported[file][1] != now:
        raise InputError(
            f"{file} has changed since this program imported it. "
            "Reload it with importlib.reload, or start the program again"
        )


def _file_of(module: str) -> str:
    return getattr(sys.modules.get(module), "__dict__", {}).get("__file__") or ""


@lru_cache(maxsize=1)
def _distributions(_installed: frozenset[Path]) -> dict[str, list[Distribution]]:
    """By the names that they let one import. `packages_distributions` takes four times as long."""
    providers: dict[str, list[Distribution]] = {}
    for each in distributions():
        declared = (each.read_text("top_level.txt") or "").split()
        for top in declared or set(_TOP_OF_A_MODULE.findall(each.read_text("RECORD") or "")):
            providers.setdefault(top, []).append(each)
    return providers
