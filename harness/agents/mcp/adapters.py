"""The two ways to use a server: a model drives its tools, or named tools are called directly."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from harness.agents.contract import About, Env
from harness.agents.mcp.connection import Connection, spare_connection
from harness.agents.mcp.driver import LOOKING, WRITING, Call, Driver
from harness.agents.mcp.sharing import claim, plant, refuse_if_shared, without_marks
from harness.agents.mcp.spec import Server
from harness.agents.mcp.tools import Result, Tool, strings_in
from harness.agents.mcp.undoing import Undo
from harness.agents.notes import DEFAULT_WINDOW, NoteWriter
from harness.agents.wrappers import in_turn
from harness.core.errors import InputError, ServiceError, unknown
from harness.core.scenario import Memory, Query, Silence, spell_date
from harness.models.backend import Backend

_COUNTS = ("k", "top_k", "topK", "limit", "max_results", "maxResults", "n_results", "num_results")
_ROOM_FOR_TOOLS = 4000  # tokens of a model's window that a piece of a session leaves free


class _Mcp(ABC):
    uses_embedder = False
    spent = False  # see `Adapter.recall`

    def __init__(self, env: Env, server: Server) -> None:
        self._server = server
        self._connection = Connection(server, env.scratch, env.namespace, env.until_closed)
        self._undo = Undo(server, self._connection, env.model.waits)
        env.until_closed.callback(self._undo.drop_copy)
        if server.url:
            claim(server, self._connection)

    @classmethod
    def preflight(cls, backend: Backend, server: Server) -> None:
        try:
            with spare_connection(server) as connection:
                server.identity = connection.name, connection.version
                _check_names(server, connection.tools)
                cls._check(backend, server, connection.tools)
                if server.command:
                    plant(server, connection)
            if server.command:  # only now, as some servers lock their file, or write it on exit
                refuse_if_shared(server)
        except ServiceError as error:
            raise InputError(str(error)) from None

    @classmethod
    def about(cls, server: Server) -> About:
        if server.identity is None:
            with spare_connection(server) as connection:
                server.identity = connection.name, connection.version
        name, version = server.identity
        departures = cls._departures(server)
        if server.url and not server.has_namespace:
            departures.append("Whatever the server at this URL held before the run stays in it.")
        system = name or "an MCP server"
        return About(system=system, version=version or "unknown", departures=tuple(departures))

    def recall(self, query: Query) -> list[Memory | str] | Silence:
        try:
            try:
                return self._recall(query)
            finally:
                self.spent |= not self._undo.restore()
        except ServiceError:
            self.spent |= bool(self._server.command)  # it may have died, and its memory with it
            raise

    @abstractmethod
    def _recall(self, query: Query) -> list[Memory | str] | Silence: ...

    @classmethod
    @abstractmethod
    def _check(cls, backend: Backend, server: Server, tools: Mapping[str, Tool]) -> None: ...

    @classmethod
    @abstractmethod
    def _departures(cls, server: Server) -> list[str]: ...


class Driven(_Mcp):
    """The writer model uses the tools. What they return to it in a look-up is the recall."""

    model_passes = None

    def __init__(self, env: Env, server: Server) -> None:
        super().__init__(env, server)
        self._driver = Driver(env.model, self._connection, server, self._undo.before_change)
        self._pieces = NoteWriter(env.model, "", _ROOM_FOR_TOOLS, DEFAULT_WINDOW, dated=True)
        self._written: set[str] = set()
        self._was_told = self._has_written = self._has_looked = False

    def remember(self, memories: list[Memory]) -> None:
        self._undo.drop_copy()
        user, self._was_told = memories[0].user, True
        for piece in self._pieces.groups(memories):
            text = "\n".join(memory.line for memory in piece)
            calls = self._driver.run(WRITING, _heading(user) + text, user)
            writes = [call for call in calls if not (call.tool and call.tool.reads)]
            _require_a_success(writes)
            self._has_written |= bool(writes)
            self._written.update(strings_in([call.arguments for call in writes]))

    def flush(self) -> None:
        if self._was_told and not self._has_written:
            self._driver.require_willing(WRITING)

    def _recall(self, query: Query) -> list[Memory | str] | Silence:
        today = f"Today is {spell_date(query.time)}.\n" if query.time else ""
        asked = f"{_heading(query.user)}{today}{query.text}"
        calls = self._driver.run(LOOKING, asked, query.user)
        if not calls:
            if not self._has_looked:
                self._driver.require_willing(LOOKING)
            return Silence("the model did not look anything up")
        self._has_looked = True
        _require_a_success(calls)
        found = (
            result.items(self._written, call.arguments)
            for call in calls
            if not call.result.failed
            for result in call.results
        )
        return [*_merged(found, self._written)] or Silence("the model's look-ups found nothing")

    @classmethod
    def _check(cls, backend: Backend, server: Server, tools: Mapping[str, Tool]) -> None:
        from harness.models.chat import require_tools

        if all(tool.reads for tool in tools.values()):
            raise InputError("the MCP server has no tool with which a memory could be written")
        try:
            require_tools(backend)
        except InputError as error:
            direct = f"?write=TOOL&search=TOOL with two of: {', '.join(tools)}"
            raise InputError(f"{error}. To do without a model, add {direct}") from None

    @classmethod
    def _departures(cls, server: Server) -> list[str]:
        departures = ["The writer model drives its tools, and their results go to the reader."]
        if not server.fixes("user"):
            departures.append("Users share it, and only the model is told whose turn it is.")
        return departures


class Direct(_Mcp):
    """One call for each memory, and one for each task."""

    def __init__(self, env: Env, server: Server) -> None:
        super().__init__(env, server)
        self._k = env.k + bool(server.shared)  # the mark may take a place
        self._ids: dict[str, list[str]] = {}  # by the text that was written
        self._kept: dict[str, tuple[object, str | None]] = {}  # the server's id, and the user

    def remember(self, memories: list[Memory]) -> None:
        for memory in memories:
            time = memory.time.isoformat() if memory.time else None
            written = self._call(
                self._server.use.write, memory.line, user=memory.user, id=memory.id, time=time
            )
            self._ids.setdefault(memory.line.strip(), []).append(memory.id)
            theirs = memory.id if self._server.fixes("id") else written.id
            self._kept[memory.id] = theirs, memory.user

    def forget(self, ids: list[str]) -> None:
        if not self._server.use.forget:
            raise NotImplementedError
        for id_ in ids:
            theirs, user = self._kept.pop(id_)
            if theirs is None:
                raise ServiceError(
                    "the MCP server's reply to a write held no id to forget it by. "
                    "If its tool takes one, add with.ARGUMENT={id}"
                )
            self._call(self._server.use.forget, theirs, user=user, id=id_)

    def _recall(self, query: Query) -> list[Memory | str] | Silence:
        time = query.time.isoformat() if query.time else None
        users = self._server.users_to_ask(query.user)
        results = [
            self._call(self._server.use.search, query.text, user=u, time=time) for u in users
        ]
        found = (result.items(self._ids, {"query": query.text}) for result in results)
        items = _merged(found, self._ids)
        return [Memory(text=item, sources=self._sources(item, query.user)) for item in items]

    def _sources(self, item: str, user: str | None) -> tuple[str, ...]:
        """The memories that stand whole in the item, and not merely within a longer one."""
        lines = [line for line in self._ids if line in item]
        whole = [line for line in lines if not any(line in it and line != it for it in lines)]
        if not whole and self._server.fixes("id"):
            return tuple(id_ for id_ in self._kept if id_ in item)
        return tuple(id_ for line in whole for id_ in self._likeliest(self._ids[line], user))

    def _likeliest(self, ids: list[str], user: str | None) -> list[str]:
        """Of memories with one text, those that the user may see, so as to invent no breach."""
        return [
            id_ for id_ in ids if id_ in self._kept and self._kept[id_][1] in (None, user)
        ] or ids

    def _call(self, named: str, value: object, **values: str | None) -> Result:
        tool, argument = _named(self._connection.tools, named, self._server)
        arguments: dict[str, Any] = {}
        if named == self._server.use.search:
            arguments = {name: self._k for name in _COUNTS if name in tool.arguments}
            if tool.read_only is False:  # by its own word, as where it counts each visit
                self._undo.before_change()
        else:
            self._undo.drop_copy()
        if argument:
            kinds = tool.kinds(argument)
            as_list = "array" in kinds and "string" not in kinds
            arguments[argument] = [value] if as_list else str(value) if "string" in kinds else value
        result = self._connection.call(tool, arguments, **values)
        if result.failed:
            raise ServiceError(f"the MCP server's {tool.name} returned an error: {result.text}")
        return result

    @classmethod
    def _check(cls, backend: Backend, server: Server, tools: Mapping[str, Tool]) -> None:
        for named in filter(None, [server.use.write, server.use.search, server.use.forget]):
            _named(tools, named, server)

    @classmethod
    def _departures(cls, server: Server) -> list[str]:
        use = server.use
        departures = [f"No model drives it: {use.write} and {use.search} are called directly."]
        if not server.fixes("user"):
            departures.append("Users share it, as no argument is set to {user}.")
        return departures


def _check_names(server: Server, tools: Mapping[str, Tool]) -> None:
    for name in filter(None, server.use.reads.split(",")):
        _tool(tools, name)
    taken = {name for tool in tools.values() for name in tool.arguments}
    if stray := [name for name in server.fixed if name not in taken]:
        raise unknown("argument of the MCP server's tools", stray[0], sorted(taken))


def _tool(tools: Mapping[str, Tool], name: str) -> Tool:
    if name not in tools:
        raise unknown("tool of the MCP server", name, tools)
    return tools[name]


def _named(tools: Mapping[str, Tool], named: str, server: Server) -> tuple[Tool, str]:
    """The tool, and the argument that takes the text or id, unless a fixed one does."""
    name, _, argument = named.partition(":")
    tool = _tool(tools, name)
    free = [each for each in tool.arguments if each not in server.fixed]
    needed = [each for each in tool.required if each in free and each not in _COUNTS]
    if argument and argument not in free:
        raise unknown(f"argument of {name}", argument, free)
    if not (argument or needed) and named == server.use.forget and server.fixes("id"):
        return tool, ""
    choices = [argument] if argument else needed or [n for n in free if "string" in tool.kinds(n)]
    if len({*choices, *needed}) != 1:
        raise InputError(
            f"{name} takes {', '.join(tool.arguments) or 'no arguments'}. Name the one for the "
            f"text, as in {name}:ARGUMENT, and set any other that it needs by with.ARGUMENT=VALUE"
        )
    schema = tool.resolved(tool.arguments[choices[0]])
    if tool.resolved(schema.get("items", schema)).get("type") == "object":
        raise InputError(
            f"{name} takes no plain text, so leave it to a model: drop write and search"
        )
    return tool, choices[0]


def _merged(found: Iterable[list[str]], written: Collection[str]) -> list[str]:
    """In turn, so that no one call takes all of k."""
    return list(without_marks(dict.fromkeys(in_turn(found)), written))


def _heading(user: str | None) -> str:
    return "" if user is None else f"The user's id is {user!r}. Keep users' memories apart.\n"


def _require_a_success(calls: list[Call]) -> None:
    """A broken database and a model that cannot fill in the arguments look alike from here."""
    if calls and all(call.result.failed for call in calls):
        last = calls[-1]
        raise ServiceError(
            f"each of the model's calls to the MCP server was turned down, the last being "
            f"{last.name}: {last.result.text}"
        )
