"""The names that users type, such as `flat?k=20` and `my_memory.py:Notes`."""

import importlib.util
import inspect
import os
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from importlib.metadata import entry_points
from pathlib import Path
from types import ModuleType
from typing import Any, Literal, get_args, get_origin
from urllib.parse import unquote

from pydantic import ConfigDict, TypeAdapter, ValidationError

from harness.core.errors import InputError, unknown
from harness.plugins.members import member, only_class, type_of
from harness.plugins.scopes import import_file, import_name, is_users_file, working_folder


def split_options(spec: str) -> tuple[str, dict[str, str]]:
    """`flat?k=20&floor=0.1` as a name and its options. Values may be percent-encoded."""
    name, _, query = spec.partition("?")
    options = {}
    for pair in filter(None, query.split("&")):
        key, equals, value = pair.partition("=")
        if not key or not equals:
            raise InputError(f"{name}: write the option {pair!r} as name=value")
        options[key] = unquote(value)
    return name.strip(), options


def typed_options(
    target: Callable[..., Any], options: Mapping[str, str], given: Sequence[str] = ()
) -> dict[str, Any]:
    """The options as the types that `target` gives its parameters, after the `given` first ones."""
    if not options:
        return {}
    parameters = inspect.signature(target).parameters
    takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
    known = list(parameters)[len(given) :]
    typed: dict[str, Any] = {}
    for name, value in options.items():
        if name in known:
            typed[name] = _convert(parameters[name], type_of(target, parameters[name]), value)
        elif takes_any:
            typed[name] = value
        else:
            raise unknown(f"option of {target.__name__}", name, known or ["(it has none)"])
    return typed


def require_buildable(
    label: str, cls: Callable[..., Any], options: Mapping[str, Any], given: Sequence[str]
) -> None:
    """Refuse a class that cannot be built from the `given` arguments and these options."""
    try:
        inspect.signature(cls).bind(*given, **options)
    except TypeError as error:
        built = f"{cls.__name__}({', '.join(given)}, **options)"
        raise InputError(f"{label} cannot be built as {built}: {error}") from None


def _convert(parameter: inspect.Parameter, kind: Any, value: str) -> Any:
    choices = {str(choice): choice for choice in _choices(kind)}  # pydantic takes no "1" for 1
    try:
        adapter = TypeAdapter(tuple[kind], config=ConfigDict(arbitrary_types_allowed=True))
        return adapter.validate_python([choices.get(value, value)])[0]
    except ValidationError as error:
        raise InputError(f"option {parameter.name}={value}: {error.errors()[0]['msg']}") from None


def _choices(kind: Any) -> Iterator[object]:
    """The values of each `Literal` in a type."""
    for argument in get_args(kind):
        yield from [argument] if get_origin(kind) is Literal else _choices(argument)


def plugin_names(kind: str, built_in: Mapping[str, str]) -> list[str]:
    """Every short name of an agent or store: built in, in the workspace, or installed."""
    in_workspace = sorted(path.stem for path in Path(f"{kind}s").glob("[!_]*.py"))
    return [*built_in, *in_workspace, *sorted(entry_points(group=f"harness.{kind}s").names)]


def find_plugin(kind: str, name: str, built_in: Mapping[str, str], method: str) -> Any:
    """The class that `name` stands for. In a file, that is the one class with `method`."""
    source, class_name = locate_plugin(kind, name, built_in)
    module = _import(source)
    return member(module, source, class_name) if class_name else only_class(module, source, method)


def locate_plugin(kind: str, name: str, built_in: Mapping[str, str]) -> tuple[str, str]:
    """Its file or module, and the name of its class if one is given. Nothing is imported."""
    if ":" in (reference := built_in.get(name, name)):
        source, _, class_name = reference.rpartition(":")
        if source.endswith(".py") and not _is_file(Path(source)):
            raise InputError(f"{source}: no such file")
        return source, class_name
    if name in built_in:
        return reference, ""
    for path in (Path(name), Path(f"{kind}s", f"{name}.py")):
        if path.suffix == ".py" and _is_file(path):
            return str(path), ""
    for entry_point in entry_points(group=f"harness.{kind}s", name=name):
        return entry_point.module, entry_point.attr or ""
    raise unknown(kind, name, plugin_names(kind, built_in))


def import_object(reference: str) -> Any:
    """What `file.py:name` or `package.module:name` refers to."""
    source, _, name = reference.rpartition(":")
    return member(_import(source), source, name)


def _import(source: str) -> ModuleType:
    try:
        if not source.endswith(".py"):
            return import_name(source)
        if not _is_file(Path(source)):
            raise InputError(f"{source}: no such file")
        return import_file(Path(source))
    except InputError:
        raise
    except (Exception, SystemExit) as error:
        raise InputError(f"cannot import {source}: {describe(error)}") from error


def _is_file(path: Path) -> bool:
    return os.path.isfile(working_folder() / path)  # noqa: PTH113 (pathlib raises on a long name)


def require_extra(module: str, extra: str) -> None:
    """Refuse, with the command that installs it, when an optional package is missing."""
    if importlib.util.find_spec(module) is None:
        install = f"{sys.executable} -m pip install 'counterfactual-memory-harness[{extra}]'"
        raise InputError(f"this needs the {extra} extra. Run: {install}")


def describe(error: BaseException) -> str:
    """An exception in one line, with the last place in the user's own code that it passed."""
    message = f"{type(error).__name__}: {error}"
    return describe_at(message, traceback.extract_tb(error.__traceback__))


def describe_at(message: str, frames: Sequence[traceback.FrameSummary]) -> str:
    for frame in reversed(frames):
        if is_users_file(frame.filename) and not frame.filename.startswith("<"):
            return f"{message} ({Path(frame.filename).name}, line {frame.lineno}: {frame.line})"
    return message
