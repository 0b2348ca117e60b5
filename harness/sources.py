"""Fingerprints of code, so that a changed adapter or model function is never resumed."""

import inspect
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType

from harness.digest import digest

_PACKAGE = Path(__file__).parent
_NOT_THE_USERS = (str(_PACKAGE), sys.prefix, sys.base_prefix, "<")


def is_users_file(path: str) -> bool:
    return not path.startswith(_NOT_THE_USERS) and "site-packages" not in path


def modules_behind(definition: object) -> list[ModuleType]:
    """The module of a class or function, and the user's or built-in agent modules that it uses."""
    home = sys.modules.get(getattr(definition, "__module__", ""))
    found = [home] if home and _file(home) else []
    for module in found:
        for value in list(vars(module).values()):
            if inspect.isclass(value) or inspect.isfunction(value):
                value = sys.modules.get(value.__module__)
            if isinstance(value, ModuleType) and value not in found and _is_adapter_code(value):
                found.append(value)
    return found


def source_digest(definition: object) -> str:
    """Of the files behind a definition. In a script or notebook, of its own code alone."""
    if getattr(definition, "__module__", "") == "__main__":
        return code_digest(definition)
    return files_digest(Path(_file(module)) for module in modules_behind(definition))


def files_digest(paths: Iterable[Path]) -> str:
    return digest(sorted(path.read_bytes().hex() for path in paths))


def code_digest(definition: object) -> str:
    """Of the compiled code and plain constants of a function, or of a class and its methods."""
    return digest(_essence(definition, set()))


def _essence(value: object, seen: set[FunctionType]) -> object:
    match value:
        case CodeType():
            return [value.co_code.hex(), value.co_names, _essence(value.co_consts, seen)]
        case type():
            # Methods and texts only: a counter kept on the class is state, not source.
            kept = inspect.getmembers_static(value, _is_source)
            return _essence(tuple(kept), seen)
        case tuple():
            return [_essence(item, seen) for item in value]
        case frozenset():
            return sorted(map(repr, value))
        case str() | int() | float():
            return repr(value)
        case FunctionType() if value not in seen:
            seen.add(value)
            used = filter(_is_source, _used_by(value))
            return _essence((value.__code__, value.__defaults__, *used), seen)
        case MethodType():
            return _essence(value.__func__, seen)
        case partial():
            return _essence((value.func, value.args, tuple(value.keywords.items())), seen)
    return None


def _is_source(value: object) -> bool:
    return isinstance(value, FunctionType | str)


def _used_by(function: FunctionType) -> Iterator[object]:
    """What a user's function closes over, and the CONSTANTS and helpers that it names."""
    if "site-packages" in function.__code__.co_filename:
        return
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # not assigned yet
            yield cell.cell_contents
    for name in function.__code__.co_names:
        value = function.__globals__.get(name)
        if name.isupper() or getattr(value, "__globals__", None) is function.__globals__:
            yield value


def _file(module: ModuleType) -> str:
    return getattr(module, "__file__", None) or ""


def _is_adapter_code(module: ModuleType) -> bool:
    path = _file(module)
    return path.endswith(".py") and (
        is_users_file(path) or path.startswith(str(_PACKAGE / "agents"))
    )
