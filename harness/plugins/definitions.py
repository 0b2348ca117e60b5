"""What a function, class or object of the running program is: its source text and its values.

Its file will not do: a script also holds the call of `harness.run`, and a notebook has no file.
What a run itself changes, such as a counter or a log, counts as it was before that run.
"""

import ast
import dis
import inspect
import linecache
import os
import re
from argparse import Namespace
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache, cached_property, lru_cache, partial
from itertools import takewhile
from types import (
    BuiltinMethodType,
    CellType,
    CodeType,
    FunctionType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
    SimpleNamespace,
)
from typing import Any, NamedTuple

from harness.core.secrets import hide_known_secrets
from harness.core.text import digest
from harness.plugins.scopes import is_users_file

_FILLED_IN_BY_PYTHON = re.compile(r"__(?!doc__|pydantic_fields__)\w+__|_abc_impl")
_ADDRESS = re.compile(r" at 0x[0-9a-f]+")
_KEY = re.compile("key|secret|password", re.IGNORECASE)
_DEEPEST = 100  # levels of data within data
_ABSENT = object()
_CONTAINERS = (Mapping, Namespace, SimpleNamespace, list, deque, tuple, set, frozenset)

# A holder is whatever keeps values: a dict, a list, a module's globals, an object. Both go by id.
_watched: dict[int, tuple[object, dict[Any, Any]]] = {}  # until a run ends, with what it held
_changed: dict[int, tuple[object, dict[Any, tuple[Any, Any]]]] = {}  # by key: before and after


class Footprint:
    """`digests` names each function that an object can reach, and each value that those read."""

    def __init__(self, root: object) -> None:
        self.digests: dict[str, str] = {}
        self.functions: list[FunctionType] = []  # the user's own
        self.modules: set[str] = set()  # where all that it uses comes from
        self._seen: dict[int, tuple[int, object]] = {}
        self._note("code", self._shape(root, 0))
        for function in self.functions:  # which grows meanwhile
            self._note_values_of(function)

    def _note(self, name: str, shape: object) -> None:
        self.digests[name] = digest(self.digests.get(name), ascii(shape))

    def _note_values(self, values: Iterable[tuple[str, object]], depth: int, of: str = "") -> None:
        for name, value in values:
            is_text = isinstance(value, str)  # a new key continues a run
            shape = hide_known_secrets(str(value)) if is_text else self._shape(value, depth)
            self._note(f"{'code' if callable(value) else 'value'} {of}{name}", shape)

    def _note_values_of(self, function: FunctionType) -> None:
        tree, assignments = source_of(function)
        self.modules.add(function.__module__ or "")
        names = set(_names(function.__code__))  # of attributes too
        variables = {n.id for n in ast.walk(tree) if isinstance(n, ast.Name)} if tree else names
        everything = _before_runs(function.__globals__)
        values = {name: everything[name] for name in names & variables & everything.keys()}
        values = dict(sorted((values | _closure(function) | _defaults(function)).items()))
        for name, value in values.items():
            if name in assignments and _is_opaque(value):  # it hides what it was made from
                self._note(f"value {name}", assignments[name])
        self._note_values(values.items(), 0)
        modules = list(filter(is_users_module, values.values()))
        for module in modules:  # such as `config.PROMPT`
            used = {k: v for k, v in _before_runs(vars(module)).items() if k in names}
            self._note_values(sorted(used.items()), 0)
            modules += [v for v in used.values() if is_users_module(v) and v not in modules]

    def _shape(self, value: Any, depth: int) -> object:
        """The value as plain data. A class or object of the user's is noted member by member."""
        if isinstance(value, str | bytes | int | float | None):
            return value
        if id(value) in self._seen or depth > _DEEPEST:
            return self._seen.get(id(value), [None])[0]
        self._seen[id(value)] = len(self._seen), value
        inner = partial(self._shape, depth=depth + 1)
        if isinstance(value, _CONTAINERS) and _is_users(type(value)):  # it is more than its items
            self._instance(value, _before_runs(getattr(value, "__dict__", {})), depth + 1)
        match value:
            case ModuleType():
                self.modules.add(value.__name__)
                return None
            case FunctionType() if is_users_file(value.__code__.co_filename):
                self.functions.append(value)
                tree = source_of(value).tree
                return ast.unparse(tree) if tree else _listing(value.__code__)
            case FunctionType():  # a library's, which may wrap one of the user's
                self.modules.add(value.__module__ or "")
                held = [*_closure(value).values(), *vars(value).values()]
                return value.__qualname__, inner(tuple(filter(callable, held)))
            case BuiltinMethodType():  # such as `ANSWERS.get`
                return value.__name__, inner(value.__self__)
            case MethodType():
                return inner(value.__func__), inner(value.__self__)
            case partial():
                return inner((value.func, value.args, value.keywords))
            case property():
                return inner((value.fget, value.fset))
            case cached_property():
                return inner(value.func)
            case staticmethod() | classmethod():
                return inner(value.__func__)
            case type():
                return self._class(value, depth + 1)
            case Mapping() if value is os.environ:  # which differs from shell to shell
                return None
            case Mapping() | Namespace() | SimpleNamespace():
                return [(inner(key), inner(item)) for key, item in _before_runs(value).items()]
            case list() | deque():
                return list(map(inner, _before_runs(value).values()))
            case tuple():
                return list(map(inner, value))
            case set() | frozenset():
                return list(map(inner, sorted(_before_runs(value), key=repr)))
        attributes = _before_runs(value)
        if _is_users(type(value)):
            return self._instance(value, attributes, depth + 1)
        if wrapped := attributes.get("__wrapped__"):  # a library's decorator
            return inner(wrapped)
        self.modules.add(type(value).__module__)
        return _settings(value, levels=2)

    def _instance(self, value: object, attributes: Mapping[str, object], depth: int) -> object:
        self._note_values(attributes.items(), depth, f"{type(value).__name__}.")
        return self._shape(type(value), depth)

    def _class(self, cls: type, depth: int) -> str:
        self.modules.add(cls.__module__)
        if _is_users(cls):
            members = (
                (name, value)
                for name, value in _before_runs(cls).items()
                if inspect.isroutine(value) or not _FILLED_IN_BY_PYTHON.fullmatch(name)
            )
            self._note_values(members, depth, f"{cls.__name__}.")
            self._note(f"code {cls.__name__}", [self._shape(b, depth) for b in cls.__bases__])
        return cls.__name__


@contextmanager
def changes_as_state() -> Iterator[None]:
    """Around a run: what happens meanwhile to the values of its footprints is no edit."""
    for holder, _ in list(_watched.values()):  # the user may have changed one since its footprint
        _watched[id(holder)] = holder, _before_runs(holder)
    try:
        yield
    finally:
        while _watched:
            _, (holder, before) = _watched.popitem()
            after = _contents(holder)
            pairs = {k: (before.get(k, _ABSENT), after.get(k, _ABSENT)) for k in before | after}
            changes = {key: pair for key, pair in pairs.items() if not _is_same(*pair)}
            if changes or id(holder) in _changed:
                _changed[id(holder)] = holder, changes


def _before_runs(holder: object) -> dict[Any, Any]:
    """Its contents, less what runs did to them. What the user did since then stays."""
    contents, (_, changes) = _contents(holder), _changed.get(id(holder), (None, {}))
    for key, (before, after) in changes.items():
        now = contents.get(key, _ABSENT)
        # A call by hand between two runs counts a counter up, and adds to a log.
        went_up = {type(now), type(after)} <= {int, float} and now > after
        if went_up or _is_same(now, after):
            contents[key] = before
    if isinstance(holder, list | deque):
        contents = dict(takewhile(lambda item: item[1] is not _ABSENT, sorted(contents.items())))
    contents = {key: value for key, value in contents.items() if value is not _ABSENT}
    _watched.setdefault(id(holder), (holder, contents))
    return contents


def _contents(holder: Any) -> dict[Any, Any]:
    with suppress(ValueError):  # a variable that is not assigned yet, or a closed shelf
        match holder:
            case CellType():
                return {"value": holder.cell_contents}
            case Mapping():
                return dict(holder)
            case list() | deque():
                return dict(enumerate(list(holder)))
            case set() | frozenset():
                return dict.fromkeys(holder)
        slots = (name for name in _slots(type(holder)) if hasattr(holder, name))
        return {**getattr(holder, "__dict__", {}), **{n: getattr(holder, n) for n in slots}}
    return {}


def _slots(cls: type) -> Iterator[str]:
    """Each class names only those that it adds."""
    for members in map(vars, cls.__mro__):
        if "__slots__" in members:
            yield from (k for k, v in members.items() if isinstance(v, MemberDescriptorType))


def _is_same(one: object, other: object) -> bool:
    is_plain = type(one) is type(other) and isinstance(one, str | bytes | int | float)
    return one is other or (is_plain and one == other)


def _closure(function: FunctionType) -> dict[str, object]:
    cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
    return {name: value for name, cell in cells for value in _before_runs(cell).values()}


def _defaults(function: FunctionType) -> dict[str, object]:
    positional = function.__code__.co_varnames[: function.__code__.co_argcount]
    given = zip(reversed(positional), reversed(function.__defaults__ or ()), strict=False)
    return dict(given) | (function.__kwdefaults__ or {})


def is_users_module(value: object) -> bool:
    file = vars(value).get("__file__") if isinstance(value, ModuleType) else None
    return bool(file and is_users_file(file))


def _is_users(cls: type) -> bool:
    module = inspect.getmodule(cls)
    if module is None:  # of a script that was run by its path, or written in C
        files = [f.__code__.co_filename for f in vars(cls).values() if isinstance(f, FunctionType)]
        return any(map(is_users_file, files)) if files else hasattr(cls, "__weakref__")
    return is_users_module(module) or (not module.__spec__ and not hasattr(module, "__file__"))


def _is_opaque(value: object) -> bool:
    is_plain = type(value).__module__ == "builtins" and not isinstance(value, Iterator)
    return not (is_plain or _is_users(type(value)))


def _settings(value: Any, levels: int) -> object:
    """A library's object, such as a client, by its kind and the settings that it shows."""
    if isinstance(value, str | float | int):
        return hide_known_secrets(value) if isinstance(value, str) else value
    if inspect.isroutine(value):
        return getattr(value, "__qualname__", None)
    if hasattr(type(value), "tobytes"):  # an array, whose repr leaves out the middle
        return digest(value.tobytes().hex())
    if isinstance(value, Iterator) or type(value).__module__ in ("threading", "_thread"):
        return type(value).__name__
    public = {k: v for k, v in _before_runs(value).items() if not str(k).startswith("_")}
    if not (shown := {name: each for name, each in public.items() if not _KEY.search(str(name))}):
        return _ADDRESS.sub("", repr(value))  # a path, a date, a pattern
    return type(value).__name__, [
        (name, _settings(each, levels - 1))
        for name, each in sorted(shown.items(), key=lambda item: str(item[0]))
        if isinstance(each, str | float | int) or (levels > 1 and hasattr(each, "__dict__"))
    ]


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)


def _listing(code: object) -> object:
    """Code typed at a prompt has no text but what `dis` shows of it, and its constants."""
    if isinstance(code, CodeType):
        steps = [(step.opname, _listing(step.argval)) for step in dis.get_instructions(code)]
        return steps, code.co_varnames, list(map(_listing, code.co_consts))
    return sorted(map(repr, code)) if isinstance(code, frozenset) else code


class FunctionSource(NamedTuple):
    tree: ast.AST | None  # None if Python kept no text, or if lambdas share the line
    assignments: dict[str, list[str]]  # what its file assigns to each name


def source_of(function: FunctionType) -> FunctionSource:
    return _first_seen(function.__code__, id(function.__code__))


@cache
def _first_seen(code: CodeType, _id: int) -> FunctionSource:
    """Kept, since the file may be edited later. By id, since code of two files can be equal."""
    linecache.checkcache(code.co_filename)
    functions, assignments = _index("".join(linecache.getlines(code.co_filename)))
    found = functions.get((code.co_firstlineno, code.co_name), [])
    return FunctionSource(found[0] if len(found) == 1 else None, assignments)


@lru_cache(maxsize=64)
def _index(source: str) -> tuple[dict[tuple[int, str], list[ast.AST]], dict[str, list[str]]]:
    """A file's functions by first line and name, and its assignments by name."""
    functions: dict[tuple[int, str], list[ast.AST]] = {}
    assignments: dict[str, list[str]] = {}
    with suppress(SyntaxError, ValueError):
        for node in ast.walk(ast.parse(source)):
            match node:
                case ast.Lambda():
                    functions.setdefault((node.lineno, "<lambda>"), []).append(node)
                case ast.FunctionDef() | ast.AsyncFunctionDef():
                    first = min(each.lineno for each in (node, *node.decorator_list))
                    functions[first, node.name] = [node]
                case ast.Assign([ast.Name(name), *_]) | ast.AnnAssign(ast.Name(name)):
                    assignments.setdefault(name, []).append(ast.unparse(node))
    return functions, assignments
