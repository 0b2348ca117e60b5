"""Importing a user's files so that each folder has its own modules, as they are on disk now.

`v1/a.py` and `v2/a.py` may both say `import retrieval`, and Python keeps one module of a name.
So each folder becomes a package of its own, and its files' imports are led into that package.
An audit hook notes which files the user's functions open, since those are part of their code.
"""

import builtins
import importlib
import inspect
import os
import sys
import sysconfig
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import chdir, contextmanager, suppress
from functools import cache
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import find_spec, module_from_spec, source_from_cache, spec_from_loader
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any, NamedTuple

from harness.core.text import digest

HARNESS = Path(__file__).parents[1]
_OURS = f"{HARNESS}{os.sep}"
_STANDARD = str(Path(sysconfig.get_path("stdlib")).with_name("python3"))  # its folder and its zip
_LIBRARIES = (_OURS, _STANDARD, "<frozen ")
_SYSTEM = ("/proc/", "/sys/", "/dev/", "/etc/", "/usr/share/", "/usr/lib/", "/usr/bin/")

Opener = tuple[str, str]  # a function, by its file and its qualified name
FileState = tuple[int, int] | None  # the time of its last change and its size; None if missing


class Opening(NamedTuple):
    opener: Opener
    path: str
    writes: bool


openings: list[Opening] = []  # each once, in order
opened_as: dict[Opening, FileState] = {}  # at the latest time; gone for code since replaced
_scopes: dict[str, "Scope"] = {}  # by the name of its package
_pinned_at: list[Path] = []  # the working folder of each run that is under way


def import_file(path: Path) -> ModuleType:
    path = (working_folder() / path).resolve()
    with _entered(path.parent) as scope:
        name = f"{scope.name}.{path.stem.replace('.', '_')}"
        scope.entries[name] = path
        return importlib.import_module(name)


def import_name(name: str) -> ModuleType:
    """An installed module, or else one of the working folder."""
    if name.startswith("harness."):
        return importlib.import_module(name)
    with _entered(working_folder()) as scope:
        return scope.import_module(name)


@contextmanager
def pinned_imports() -> Iterator[None]:
    """For the length of a run: no edit is loaded, and no `os.chdir` moves a name or lasts."""
    _pinned_at.append(Path.cwd())
    try:
        with chdir(_pinned_at[-1]):
            yield
    finally:
        _pinned_at.pop()


def working_folder() -> Path:
    return _pinned_at[-1] if _pinned_at else Path.cwd()


def is_users_file(path: str) -> bool:
    return not (path.startswith(_LIBRARIES) or "site-packages" in path or "dist-packages" in path)


def is_users_data(path: str) -> bool:
    return is_users_file(path) and not path.startswith(_SYSTEM)


def file_state(path: str | Path) -> FileState:
    with suppress(OSError, ValueError):
        status = Path(path).stat()
        return status.st_ctime_ns, status.st_size
    return None


@cache
def start_watching() -> None:
    sys.addaudithook(_audit)


def _note_opening(name: str, writes: bool = False) -> None:
    """Count a file as opened by every function of the user's that led here."""
    frame, openers = inspect.currentframe(), []
    while frame:
        file = frame.f_code.co_filename
        if file.startswith(_OURS) and file != __file__:
            break  # what the harness opens for an adapter, the manifest names in other ways
        if is_users_file(file):
            openers.append((file, frame.f_code.co_qualname))
        frame = frame.f_back
    if not (openers and is_users_data(path := os.path.realpath(name))):
        return
    for opening in (Opening(opener, path, writes) for opener in openers):
        is_new, opened_as[opening] = opening not in opened_as, file_state(path)
        if is_new:
            openings.append(opening)


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if event == "open":
        name, writes = arguments[0], bool(arguments[2] & (os.O_WRONLY | os.O_RDWR))
    elif event == "os.rename":
        name, writes = arguments[1], True
    else:
        return
    # An error here would be raised by the user's own call of open().
    with suppress(TypeError, ValueError, OSError):
        name = os.fsdecode(name)
        if "__pycache__" in name:  # stands for its source, even while it is being written
            name, writes = source_from_cache(name), False
        if is_users_file(name):
            _note_opening(name, writes)


def scope_of(module: str) -> "Scope | None":
    return _scopes.get(module.partition(".")[0])


def place_of(spec: ModuleSpec | None) -> str:
    """The file or folder of a module. Empty if it is missing, or part of the interpreter."""
    if spec and spec.has_location:
        return spec.origin or ""
    return next(iter((spec and spec.submodule_search_locations) or ()), "")


def root_of(place: str) -> str:
    """The folder from which a top-level module at that place is imported."""
    return str(Path(place.removesuffix("__init__.py")).parent)


def found_by_python(top: str) -> ModuleSpec | None:
    return getattr(sys.modules[top], "__spec__", None) if top in sys.modules else find_spec(top)


@contextmanager
def _entered(folder: Path) -> Iterator["Scope"]:
    name = f"harness_plugin_{digest(os.fsencode(folder).hex())}"
    if not _scopes:
        start_watching()
        sys.meta_path.insert(0, _Finder())
    if name not in _scopes:
        _scopes[name] = Scope(name, folder)
    scope = _scopes[name]
    if _pinned_at:
        yield scope
        return
    with chdir(Path.cwd()), scope.loading():
        yield scope


class Scope:
    """One folder's package. Its modules run with an `__import__` and an `importlib` of its own."""

    def __init__(self, name: str, folder: Path) -> None:
        self.name = name
        self.folder = str(folder)
        self.path = [self.folder]  # and what its code adds to sys.path
        self.entries: dict[str, Path] = {}  # the files that were asked for by their paths
        self.files: dict[str, FileState] = {}
        self.builtins = vars(builtins) | {"__import__": self._import}
        self._importlib = ModuleType("importlib")
        vars(self._importlib).update(
            import_module=self.import_module, __getattr__=lambda name: getattr(importlib, name)
        )
        self._owned: dict[str, bool] = {}
        self._path_before: Counter[str] | None = None
        # For libraries that import a user's class by name. Last, to hide no installed package.
        self._lent = self.folder not in sys.path
        sys.path += [self.folder] * self._lent
        sys.modules[name] = module_from_spec(ModuleSpec(name, None, is_package=True))
        sys.modules[name].__path__ = self.path

    @contextmanager
    def loading(self) -> Iterator[None]:
        """Start afresh if any file that this folder's code ran or read has changed since."""
        opened = {
            each: was for each, was in opened_as.copy().items() if each.opener[0] in self.files
        }
        outputs = {each.path for each in opened if each.writes}
        inputs = {each.path: was for each, was in opened.items() if each.path not in outputs}
        if any(file_state(path) != was for path, was in (inputs | self.files).items()):
            for each in opened:
                del opened_as[each]
            self.files.clear()
            for name in [name for name in sys.modules if name.startswith(f"{self.name}.")]:
                del sys.modules[name]
                vars(sys.modules[self.name]).pop(name.partition(".")[2], None)
        self._owned.clear()
        importlib.invalidate_caches()
        self._path_before = Counter(sys.path)
        try:
            yield
        finally:
            self._follow_sys_path()
            self._path_before = None

    def import_module(self, name: str, package: str | None = None) -> ModuleType:
        if not name.startswith(".") and self._owns(name.partition(".")[0]):
            name = f"{self.name}.{name}"
        module = importlib.import_module(name, package)
        if (file := getattr(module, "__file__", None)) and is_users_file(file):
            _note_opening(file)  # even if it was loaded before, and so is not opened now
        return module

    def _import(
        self, name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
    ) -> ModuleType:
        top = name.partition(".")[0]
        # C code passes an empty list, and then looks for the plain name in sys.modules.
        if level or fromlist == [] or not self._owns(top):
            module = builtins.__import__(name, globals, locals, fromlist, level)
            return self._importlib if module is importlib else module
        module = builtins.__import__(f"{self.name}.{name}", globals, locals, fromlist)
        return module if fromlist else sys.modules[f"{self.name}.{top}"]

    def _owns(self, top: str) -> bool:
        """Whether a plain name means a module of this folder. An installed package wins."""
        if top in self._owned:
            return self._owned[top]
        usual = found_by_python(top)
        place = place_of(usual)
        if top == "__main__" or (usual and not (place and is_users_file(place))):
            return self._owned.setdefault(top, False)
        self._follow_sys_path()
        own = PathFinder.find_spec(top, self.path)
        if own and (own.has_location or not (usual and usual.has_location)):
            # A script that imported the same file itself shares the module with its adapter.
            return self._owned.setdefault(top, top not in sys.modules or place != place_of(own))
        if any(scope._lent and scope.folder == root_of(place) for scope in _scopes.values()):
            raise ModuleNotFoundError(f"No module named {top!r}", name=top)  # another folder's
        return False

    def _follow_sys_path(self) -> None:
        added = Counter(sys.path) - (self._path_before or Counter(sys.path))
        others = {scope.folder for scope in _scopes.values() if scope._lent}
        for entry in reversed(sys.path):
            folder = os.path.realpath(entry)
            inside = folder.startswith(self.folder + os.sep) and folder not in others
            if (entry in added or inside) and folder not in self.path:
                self.path[:0] = [folder] * is_users_file(folder + os.sep)


class _Finder:
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if not (scope := scope_of(name)):
            return None
        if file := scope.entries.get(name):
            return spec_from_loader(name, _Loader(name, str(file)))
        spec = PathFinder.find_spec(name, path)
        if spec and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _Loader(name, spec.loader.path)
        return spec


class _Loader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        scope = _scopes[self.name.partition(".")[0]]
        scope.files[self.path] = file_state(self.path)
        vars(module)["__builtins__"] = scope.builtins
        super().exec_module(module)

    def get_code(self, fullname: str) -> CodeType:
        # Cached bytecode would land beside the user's file, and misses a quick edit.
        return compile(self.get_data(self.path), self.path, "exec", dont_inherit=True)
