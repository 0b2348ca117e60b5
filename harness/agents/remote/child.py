"""The adapter's side: it runs what the harness asks for, and stands in for what stays there."""

import asyncio
import inspect
import os
import socket
import threading
import traceback
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from itertools import islice
from pathlib import Path
from queue import SimpleQueue
from typing import Any, NoReturn

from harness.agents.remote.inspection import describe_class, find_class
from harness.agents.remote.wire import Packed, Peer, error_named, kind_of, pack, unpack
from harness.core.errors import comes_from_outside

_ITEM_FIELDS = ("text", "id", "sources", "time", "speaker", "scope", "score")
_MOST_RECALLED = 100_000  # of a generator, which may have no end

_harness: Peer


def serve(
    arguments: Sequence[str],
    variables: Mapping[str, str] | None = None,
    ready: str | None = None,
    shared: bool = True,
) -> str:
    """Have the harness start a server, and return its URL once it answers the path `ready`.

    In the arguments and variables, `{port}` is a free port and `{home}` the server's HOME. A
    `shared` one serves all instances that ask for the same, and ends with the run. Any other ends
    with this instance.
    """
    url: str = _ask("serve", list(arguments), variables or {}, ready, shared)
    return url


class StandIn:
    """An object of the harness, such as `env.model` or a trial. Each use of it is a call there."""

    def __init__(self, number: int) -> None:
        self._number = number

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        is_method, value = _ask("look", self, name)
        return partial(self._call, name) if is_method else value

    def __call__(self, *arguments: object, **named: object) -> Any:
        return self._call("__call__", *arguments, **named)

    def __enter__(self) -> Any:
        return self._call("__enter__")

    def __exit__(self, *_: object) -> None:
        self._call("__exit__", None, None, None)

    def _call(self, name: str, /, *arguments: object, **named: object) -> Any:
        return _ask("call", self, name, arguments, named)


class _Holder:
    """Its methods are what the harness may ask for."""

    def __init__(self) -> None:
        self._loop = asyncio.new_event_loop()
        asyncio.set_event_loop(self._loop)
        self._until_closed = ExitStack()

    def load(self, source: str, name: str) -> None:
        self._cls = find_class(source, name)

    def describe(self) -> object:
        return describe_class(self._cls)

    def ask_class(self, method: str, arguments: list[Any], options: dict[str, Any]) -> object:
        return getattr(self._cls, method)(*arguments, **options)

    def prepare(self, folder: Path) -> None:
        """For a process that is no fork, and so must do by itself what they are spared."""
        if hasattr(self._cls, "before_fork"):
            folder.mkdir()
            self._cls.before_fork(folder)

    def build(self, env: StandIn, at_hand: dict[str, Any], options: dict[str, Any]) -> None:
        vars(env).update(at_hand, until_closed=self._until_closed)
        self._adapter = self._cls(env, **options)

    def call(self, method: str, arguments: list[Any]) -> object:
        result = getattr(self._adapter, method)(*arguments)
        if inspect.iscoroutine(result):
            result = self._loop.run_until_complete(result)
        if method == "recall" and inspect.isgenerator(result):
            result = list(islice(result, _MOST_RECALLED))
        is_wanted = method in ("recall", "dump", "act")
        return result if is_wanted else None, self.is_spent()

    def is_spent(self) -> bool:
        return getattr(self._adapter, "spent", False) is True

    def close(self) -> None:
        with self._until_closed:
            if hasattr(self._adapter, "close"):
                self.call("close", [])


def main() -> NoReturn:
    """Standard input is the line to the harness. Adapters run on the main thread, in order."""
    global _harness
    line = socket.socket(fileno=os.dup(0))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    requests: SimpleQueue[tuple[int, Packed]] = SimpleQueue()
    _harness = Peer(line, lambda *request: requests.put(request))
    threading.Thread(target=_listen, daemon=True).start()
    holder = _Holder()
    while True:
        number, request = requests.get()
        try:
            name, *arguments = unpack(request, _unpack_other)
            reply = {"value": pack(getattr(holder, name)(*arguments), _pack_other)}
        except BaseException as error:
            reply = _told(error)
        _harness.reply(number, reply)


def _listen() -> None:
    _harness.listen()
    os._exit(0)


def _ask(*request: object) -> Any:
    reply = _harness.ask(pack(list(request), _pack_other))
    if "value" not in reply:
        raise error_named(reply["kind"])(reply["message"])
    return unpack(reply["value"], _unpack_other)


def _told(error: BaseException) -> dict[str, Any]:
    frames = traceback.extract_tb(error.__traceback__)
    return {
        "kind": kind_of(error),
        "type": type(error).__name__,
        "message": str(error),
        "outside": comes_from_outside(error),
        "frames": [(each.filename, each.lineno, each.name, each.line) for each in frames],
    }


def _pack_other(value: Any) -> Packed:
    if isinstance(value, StandIn):
        return {"lent": value._number}
    if hasattr(value, "text"):  # an object of the adapter's own that stands for a memory
        known = (name for name in _ITEM_FIELDS if hasattr(value, name))
        return {"named": {name: pack(getattr(value, name), _pack_other) for name in known}}
    if hasattr(value, "tolist"):  # a number or an array of NumPy's
        return pack(value.tolist(), _pack_other)
    if isinstance(value, Iterable) and not isinstance(value, bytes):
        return pack(list(value), _pack_other)
    return {"foreign": [type(value).__name__, repr(value)]}


def _unpack_other(kind: str, content: Any) -> Any:
    if kind == "lent":
        return StandIn(content)
    return import_module("numpy").array(*content) if find_spec("numpy") else content[0]
