"""What a function, class or object of the running program is: its source text and its values.

Its file will not do: a script also holds the call of `harness.run`, and a notebook has no file.
"""

import ast
import inspect
import linecache
import marshal
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property, lru_cache, partial
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from harness.digest import digest
from harness.reads import is_users_file

_CHANGES = {"append", "appendleft", "extend", "add", "update", "setdefault", "put", "write"}
_FILLED_IN_BY_PYTHON = re.compile(r"__(?!doc__)\w+__|_abc_impl")
_ADDRESS = re.compile(r" at 0x[0-9a-f]+")
_KEY = re.compile("key|secret|password", re.IGNORECASE)
_DEEPEST = 50

_trees: dict[int, tuple[CodeType, ast.AST | None]] = {}  # keeping the code keeps its id its own


class Definition:
    """`digests` names each function that the object can reach, and each value that those read.

    A value that the code itself changes, such as a counter or a log, is state and is left out.
    """

    def __init__(self, root: object) -> None:
        self._root = root
        self._state: set[str] = set()
        self._walk()  # finds the functions, and so learns what they change
        self._state = {name for tree in self.functions.values() for name in _changed_by(tree)}
        self._walk()

    def _walk(self) -> None:
        self.digests: dict[str, str] = {}
        self.functions: dict[FunctionType, ast.AST | None] = {}  # the user's own
        self.modules: set[str] = set()  # where all that it uses comes from
        self._seen: dict[int, tuple[int, object]] = {}
        self._note("value of the object itself", self._shape(self._root, 0))

    def _note(self, name: str, shape: object) -> None:
        self.digests[name] = digest(self.digests.get(name), ascii(shape))

    def _values(self, values: Iterable[tuple[str, object]], depth: int, owner: str = "") -> None:
        for name, value in values:
            if name not in self._state:
                shape = self._shape(value, depth)
                self._note(f"{'code' if callable(value) else 'value'} {owner}{name}", shape)

    def _shape(self, value: Any, depth: int) -> object:
        if isinstance(value, str | bytes | int | float | None):
            return value
        if id(value) in self._seen or depth > _DEEPEST:
            return self._seen.get(id(value), [None])[0]
        self._seen[id(value)] = len(self._seen), value
        inner = partial(self._shape, depth=depth + 1)
        match value:
            case ModuleType():
                self.modules.add(value.__name__)
                return None
            case FunctionType() if is_users_file(value.__code__.co_filename):
                return self._function(value, depth + 1)
            case MethodType():
                return inner(value.__func__), inner(value.__self__)
            case partial():
                return inner((value.func, value.args, value.keywords))
            case property():
                return inner((value.fget, value.fset))
            case cached_property():
                self._state.add(value.attrname or "")
                return inner(value.func)
            case type():
                return self._class(value, depth + 1)
            case Mapping():
                kept = [item for item in list(value.items()) if item[0] not in self._state]
                return [(inner(key), inner(item)) for key, item in kept]
            case list() | tuple():
                return [inner(item) for item in value]
            case set() | frozenset():
                return sorted(ascii(inner(item)) for item in value)
        attributes = _attributes(value)
        if _is_users(type(value)):
            self._values(attributes.items(), depth + 1, f"{type(value).__name__}.")
            return inner(type(value))
        if wrapped := attributes.get("__wrapped__"):  # a library's decorator
            return inner(wrapped)
        self.modules.add(
            (value.__module__ or "") if inspect.isroutine(value) else type(value).__module__
        )
        return _outside(value, levels=2)

    def _class(self, cls: type, depth: int) -> str:
        self.modules.add(cls.__module__)
        if _is_users(cls):
            members = [
                (name, value)
                for name, value in vars(cls).items()
                if inspect.isroutine(value) or not _FILLED_IN_BY_PYTHON.fullmatch(name)
            ]
            self._values(members, depth, f"{cls.__name__}.")
            self._note(f"code {cls.__name__}", [self._shape(b, depth) for b in cls.__bases__])
        return cls.__name__

    def _function(self, function: FunctionType, depth: int) -> object:
        code = function.__code__
        tree = self.functions[function] = _tree(code)
        self.modules.add(function.__module__ or "")
        names = dict.fromkeys(_names(code))
        values = {name: function.__globals__[name] for name in names & function.__globals__.keys()}
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            with suppress(ValueError):  # not assigned yet
                values[name] = cell.cell_contents
        values |= _defaults(function)
        self._values(sorted(values.items(), key=lambda item: item[0]), depth)
        modules = [value for _, value in sorted(values.items()) if is_users_module(value)]
        for module in modules:  # such as `config.PROMPT`
            used = [(name, vars(module)[name]) for name in names if name in vars(module)]
            self._values(used, depth)
            modules += [v for _, v in used if is_users_module(v) and v not in modules]
        # Code typed at a prompt or given to `python -c` has no text but its compiled form.
        return ast.unparse(tree) if tree else marshal.dumps(code, 2)


def _defaults(function: FunctionType) -> dict[str, object]:
    positional = function.__code__.co_varnames[: function.__code__.co_argcount]
    given = zip(reversed(positional), reversed(function.__defaults__ or ()), strict=False)
    return dict(given) | (function.__kwdefaults__ or {})


def is_users_module(value: object) -> bool:
    file = vars(value).get("__file__") if isinstance(value, ModuleType) else None
    return bool(file and is_users_file(file))


def _is_users(cls: type) -> bool:
    module = inspect.getmodule(cls)
    written = (each for each in vars(cls).values() if isinstance(each, FunctionType))
    if module is None:
        return any(is_users_file(each.__code__.co_filename) for each in written)
    return is_users_module(module) or (not module.__spec__ and not hasattr(module, "__file__"))


def _attributes(value: object) -> dict[str, Any]:
    if isinstance(value, staticmethod | classmethod):
        return {"__wrapped__": value.__func__}
    found = dict(getattr(value, "__dict__", {}))
    for name in getattr(type(value), "__slots__", ()):
        with suppress(AttributeError):
            found[name] = getattr(value, name)
    return found


def _outside(value: Any, levels: int) -> object:
    """A library's object, such as a client, by its kind and the settings that it shows."""
    if isinstance(value, str | float | bool):
        return value
    if inspect.isroutine(value):
        return getattr(value, "__qualname__", None)
    if hasattr(type(value), "tobytes"):  # an array, whose repr leaves out the middle
        return digest(value.tobytes().hex())
    if isinstance(value, Iterator):
        return type(value).__name__
    shown = {
        name: each
        for name, each in _attributes(value).items()
        if not (name.startswith("_") or _KEY.search(name))
    }
    if not shown and type(value).__module__ != "_thread":  # a path, a date, a pattern
        return _ADDRESS.sub("", repr(value))
    settings = [
        (name, _outside(each, levels - 1))
        for name, each in sorted(shown.items())
        if isinstance(each, str | float | bool) or (levels > 1 and hasattr(each, "__dict__"))
    ]
    return type(value).__name__, settings


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)


def _tree(code: CodeType) -> ast.AST | None:
    """A function's source as it was when first seen, since its file may be edited later."""
    if id(code) not in _trees:
        linecache.checkcache(code.co_filename)
        source = "".join(linecache.getlines(code.co_filename))
        nodes = _functions(source).get((code.co_firstlineno, code.co_name), [])
        # Of several lambdas on a line, the innermost one whose body holds all the instructions.
        places = [(line, start) for line, _, start, end in code.co_positions() if start and end]
        fitting = [node for node in nodes if len(nodes) == 1 or _holds(node.body, places)]
        _trees[id(code)] = code, fitting[-1] if fitting else None
    return _trees[id(code)][1]


def _holds(body: Any, places: list[tuple[int | None, int]]) -> bool:
    start, end = (body.lineno, body.col_offset), (body.end_lineno, body.end_col_offset)
    return all(start <= place <= end for place in places)


@lru_cache(maxsize=64)
def _functions(source: str) -> dict[tuple[int, str], list[Any]]:
    """By first line and name, outer ones first."""
    found: dict[tuple[int, str], list[Any]] = {}
    with suppress(SyntaxError, ValueError):
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.Lambda):
                found.setdefault((node.lineno, "<lambda>"), []).append(node)
            elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
                first = min(each.lineno for each in (node, *node.decorator_list))
                found[first, node.name] = [node]
    return found


def _changed_by(function: ast.AST | None) -> Iterator[str]:
    """The last name in each target that is counted up, added to or assigned from within."""
    nodes = list(ast.walk(function)) if function else []
    builds = getattr(function, "name", "") in ("__init__", "__post_init__")
    shared = {
        n for node in nodes if isinstance(node, ast.Global | ast.Nonlocal) for n in node.names
    }
    own = {n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)} - shared
    yield from shared
    for node in nodes:
        match node:
            case ast.Attribute(value=ast.Name(id="self"), ctx=ast.Store()) if builds:
                continue
            case ast.Attribute(ctx=ast.Store()) | ast.Subscript(ctx=ast.Store()):
                target: ast.expr = node
            case ast.Call(func=ast.Attribute(value=target, attr=method)) if method in _CHANGES:
                pass
            case _:
                continue
        yield from _last_name(target, own)


def _last_name(target: ast.expr, own: set[str]) -> list[str]:
    match target:
        case ast.Attribute(attr=name) | ast.Subscript(slice=ast.Constant(value=str(name))):
            return [name]
        case ast.Subscript(value=inner):
            return _last_name(inner, own)
        case ast.Name(id=name) if name not in own:
            return [name]
    return []
