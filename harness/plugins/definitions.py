"""What a function, class or object of the running program is: its source text and its values.

Its file will not do: a script also holds the call of `harness.run`, and a notebook has no file.
"""

import ast
import dis
import inspect
import linecache
import marshal
import os
import re
from argparse import Namespace
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property, lru_cache, partial
from itertools import pairwise
from types import BuiltinMethodType, CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any, NamedTuple

from harness.core.secrets import hide_known_secrets
from harness.core.text import digest
from harness.plugins.scopes import is_users_file

_CHANGES = {"append", "appendleft", "extend", "add", "update", "setdefault", "put", "write"}
_CALLED_BY_THE_HARNESS = ("remember", "flush", "recall", "dump", "act", "close")
_BUILDERS = ("__init__", "__post_init__")
_FILLED_IN_BY_PYTHON = re.compile(r"__(?!doc__|pydantic_fields__)\w+__|_abc_impl")
_ADDRESS = re.compile(r" at 0x[0-9a-f]+")
_KEY = re.compile("key|secret|password", re.IGNORECASE)
_DEEPEST = 100  # levels of data within data


class _Text(NamedTuple):
    code: CodeType  # kept, so that no other gets its id
    tree: ast.AST | None
    assigned: dict[str, list[str]]  # what its file assigns to each name


_texts: dict[int, _Text] = {}


class Definition:
    """`digests` names each function that the object can reach, and each value that those read.

    A value that the code itself changes, such as a counter or a log, counts only by the
    statement that starts it.
    """

    def __init__(self, root: object) -> None:
        self._root = root
        self._state: set[str] = set()  # as `name`, `.attribute` or `[key]`
        self._walk()  # finds the functions, and so learns what they change
        self._state = {
            name
            for function in self._running()
            for name in _changed_by(self.functions[function] or function.__code__)
        }
        self._walk()

    def _running(self) -> list[FunctionType]:
        """Not a method such as `configure`, or what built an object: the user called those."""
        called = {*_CALLED_BY_THE_HARNESS, getattr(self._root, "__name__", "")}
        seen = [each for _, each in self._seen.values()]
        called |= {getattr(each, "__name__", "") for each in seen if isinstance(each, MethodType)}
        kinds = set(map(type, seen))
        while True:
            built = {
                c.__name__ for kind in kinds if kind.__name__ not in called for c in kind.__mro__
            }
            running = [each for each in self.functions if _may_run(each, called, built)]
            if (names := {name for each in running for name in _names(each.__code__)}) <= called:
                return running
            called |= names

    def _walk(self) -> None:
        self.digests: dict[str, str] = {}
        self.functions: dict[FunctionType, ast.AST | None] = {}  # the user's own
        self.modules: set[str] = set()  # where all that it uses comes from
        self._seen: dict[int, tuple[int, object]] = {}
        self._unread: list[FunctionType] = []
        self._note("code", self._shape(self._root, 0))
        while self._unread:
            self._values_of(self._unread.pop())

    def _note(self, name: str, shape: object) -> None:
        self.digests[name] = digest(self.digests.get(name), ascii(shape))

    def _values(self, values: Iterable[tuple[str, object]], depth: int, owner: str = "") -> None:
        for name, value in values:
            if (f".{name}" if owner else name) not in self._state:
                # A new key continues a run.
                is_text = isinstance(value, str)
                shape = hide_known_secrets(str(value)) if is_text else self._shape(value, depth)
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
                self._unread.append(value)
                tree = self.functions[value] = _text(value.__code__).tree
                return ast.unparse(tree) if tree else marshal.dumps(_bare(value.__code__), 2)
            case FunctionType():  # a library's, which may wrap one of the user's
                self.modules.add(value.__module__ or "")
                held = [*_closure(value).values(), *vars(value).values()]
                return value.__qualname__, inner([each for each in held if callable(each)])
            case BuiltinMethodType() if value.__name__ not in _CHANGES:  # such as `ANSWERS.get`
                return value.__name__, inner(value.__self__)
            case MethodType():
                return inner(value.__func__), inner(value.__self__)
            case partial():
                return inner((value.func, value.args, value.keywords))
            case property():
                return inner((value.fget, value.fset))
            case cached_property():
                self._state.add(f".{value.attrname}")
                return inner(value.func)
            case type():
                return self._class(value, depth + 1)
            case Mapping() if value is os.environ:  # which differs from shell to shell
                return None
            case Mapping():
                kept = [item for item in list(value.items()) if f"[{item[0]}]" not in self._state]
                return [(inner(key), inner(item)) for key, item in kept]
            case Namespace() | SimpleNamespace():
                return inner(vars(value))
            case list() | tuple():
                return [inner(item) for item in value]
            case set() | frozenset():
                return [inner(item) for item in sorted(value, key=repr)]
        attributes = _attributes(value)
        if _is_users(type(value)):
            self._values(attributes.items(), depth + 1, f"{type(value).__name__}.")
            return inner(type(value))
        if wrapped := attributes.get("__wrapped__"):  # a library's decorator
            return inner(wrapped)
        self.modules.add(type(value).__module__)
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

    def _values_of(self, function: FunctionType) -> None:
        code = function.__code__
        _, tree, assigned = _text(code)
        self.modules.add(function.__module__ or "")
        names = dict.fromkeys(_names(code))  # of attributes too
        named = set(names)
        if tree:
            named &= {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
        values = {name: function.__globals__[name] for name in named & function.__globals__.keys()}
        values |= _closure(function) | _defaults(function)
        for name in sorted({*names, *values} & assigned.keys()):
            # Neither state nor a library's object shows all that it was made from.
            is_outside = _is_outside(values.get(name))
            if is_outside or f".{name}" in self._state or (name in values and name in self._state):
                self._note(f"value {name}", assigned[name])
        self._values(sorted(values.items(), key=lambda item: item[0]), 0)
        modules = [value for _, value in sorted(values.items()) if is_users_module(value)]
        for module in modules:  # such as `config.PROMPT`
            used = [(name, vars(module)[name]) for name in names if name in vars(module)]
            self._values((each for each in used if f".{each[0]}" not in self._state), 0)
            modules += [v for _, v in used if is_users_module(v) and v not in modules]


def _may_run(function: FunctionType, called: set[str], built: set[str]) -> bool:
    owner, _, name = function.__code__.co_qualname.rpartition(".")
    if name in _BUILDERS:
        return owner.rpartition(".")[2] not in built - called
    is_method = owner and not owner.endswith("<locals>")
    return not is_method or name in called or name.startswith("__")


def _closure(function: FunctionType) -> dict[str, object]:
    values = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # not assigned yet
            values[name] = cell.cell_contents
    return values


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


def _is_outside(value: object) -> bool:
    is_plain = type(value).__module__ == "builtins" and not isinstance(value, Iterator)
    return not (is_plain or _is_users(type(value)))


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
    if isinstance(value, str | float | int):
        return value
    if inspect.isroutine(value):
        return getattr(value, "__qualname__", None)
    if hasattr(type(value), "tobytes"):  # an array, whose repr leaves out the middle
        return digest(value.tobytes().hex())
    if isinstance(value, Iterator) or type(value).__module__ in ("threading", "_thread"):
        return type(value).__name__
    shown = {
        name: each
        for name, each in _attributes(value).items()
        if not (name.startswith("_") or _KEY.search(name))
    }
    if not shown:  # a path, a date, a pattern
        return _ADDRESS.sub("", repr(value))
    settings = [
        (name, _outside(each, levels - 1))
        for name, each in sorted(shown.items())
        if isinstance(each, str | float | int) or (levels > 1 and hasattr(each, "__dict__"))
    ]
    return type(value).__name__, settings


def _bare(value: object) -> Any:
    """Code typed at a prompt has no text but its compiled form, here without where it stood."""
    if not isinstance(value, CodeType):
        return value
    constants = tuple(map(_bare, value.co_consts))
    return value.replace(co_consts=constants, co_firstlineno=1, co_linetable=b"", co_filename="")


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)


def _text(code: CodeType) -> _Text:
    """A function's source as it was when first seen, since its file may be edited later."""
    if id(code) not in _texts:
        linecache.checkcache(code.co_filename)
        source = "".join(linecache.getlines(code.co_filename))
        functions, assigned = _index(source)
        nodes = functions.get((code.co_firstlineno, code.co_name), [])
        # Of several lambdas on a line, the innermost one whose body holds all the instructions.
        places = [(line, start) for line, _, start, end in code.co_positions() if start and end]
        fitting = [node for node in nodes if len(nodes) == 1 or _holds(node.body, places)]
        _texts[id(code)] = _Text(code, fitting[-1] if fitting else None, assigned)
    return _texts[id(code)]


def _holds(body: Any, places: list[tuple[int | None, int]]) -> bool:
    start, end = (body.lineno, body.col_offset), (body.end_lineno, body.end_col_offset)
    return all(start <= place <= end for place in places)


@lru_cache(maxsize=64)
def _index(source: str) -> tuple[dict[tuple[int, str], list[Any]], dict[str, list[str]]]:
    """A file's functions by first line and name, outer ones first, and its assignments."""
    found: dict[tuple[int, str], list[Any]] = {}
    assigned: dict[str, list[str]] = {}
    with suppress(SyntaxError, ValueError):
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.Lambda):
                found.setdefault((node.lineno, "<lambda>"), []).append(node)
            elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
                first = min(each.lineno for each in (node, *node.decorator_list))
                found[first, node.name] = [node]
            elif isinstance(node, ast.Assign | ast.AnnAssign) and node.value:
                target = node.targets[0] if isinstance(node, ast.Assign) else node.target
                match target:
                    case ast.Name(id=name) | ast.Subscript(ast.Name(id=name), ast.Constant()):
                        assigned.setdefault(name, []).append(ast.unparse(node))
    return found, assigned


def _changed_by(function: ast.AST | CodeType) -> Iterator[str]:
    """The last part of each target that is counted up, added to or assigned from within."""
    if isinstance(function, CodeType):
        yield from _changed_by_compiled(function)
        return
    nodes = list(ast.walk(function))
    builds = getattr(function, "name", "") in _BUILDERS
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
        root = target
        while isinstance(root, ast.Attribute | ast.Subscript):
            root = root.value
        if getattr(root, "id", None) not in own:
            yield _last_part(target)


def _changed_by_compiled(code: CodeType) -> Iterator[str]:
    """The same, more roughly, for code whose source Python did not keep."""
    for step, then in pairwise(dis.get_instructions(code)):
        name = f".{step.argval}" if step.opname.endswith("_ATTR") else str(step.argval)
        if step.opname == "STORE_ATTR" and code.co_name in _BUILDERS:
            continue
        if step.opname in ("STORE_GLOBAL", "STORE_DEREF", "STORE_ATTR") or (
            then.opname in ("LOAD_ATTR", "LOAD_METHOD") and then.argval in _CHANGES
        ):
            yield name
        elif step.opname == "LOAD_CONST" and then.opname in ("COPY", "STORE_SUBSCR"):
            yield f"[{name}]"


def _last_part(target: ast.expr) -> str:
    match target:
        case ast.Attribute(attr=name):
            return f".{name}"
        case ast.Subscript(slice=ast.Constant(value=str(key))):
            return f"[{key}]"
        case ast.Subscript(value=inner):
            return _last_part(inner)
    return ast.unparse(target)
