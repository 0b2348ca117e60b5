"""A model that uses a server's tools, as the model in a chat client would."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from harness.agents.mcp.connection import Connection
from harness.agents.mcp.spec import Server
from harness.agents.mcp.tools import Result, Tool
from harness.core.errors import ModelError
from harness.models.model import Model

_MOST_SHOWN = 8000  # characters of one result, for the model that drives. The recall has them all


class Errand(NamedTuple):
    purpose: str
    instructions: str
    plain_case: str  # for which any model that can call tools would call one
    writes: bool


WRITING = Errand(
    "save a memory",
    "You keep an assistant's long-term memory, by means of the tools. You will be given part of a "
    "conversation, or some notes. Save all that may be asked about later, with its names, numbers "
    "and dates exactly as given. Correct what has changed, and delete what you are asked to "
    'forget. When that is done, reply "done".',
    "user: Please remember that my dentist is Dr Okafor.",
    writes=True,
)
LOOKING = Errand(
    "look something up",
    "You search an assistant's long-term memory, by means of the tools. You will be given a "
    "request. Do not answer it, but look up what the memory holds about it. If a search finds "
    "nothing, try a single keyword or another tool. When you have found it, or there is nothing "
    'to find, reply "done".',
    "Who is my dentist?",
    writes=False,
)


class Call(NamedTuple):
    name: str
    tool: Tool | None  # None if the model made it up
    arguments: Mapping[str, Any]
    results: Sequence[Result]  # a user's search is also made for what is everybody's

    @property
    def result(self) -> Result:
        """All of them as one, which is what the model is shown."""
        blocks = [block for result in self.results for block in result.blocks]
        return Result(blocks, any(result.failed for result in self.results))


class Driver:
    """`before_change` is called before each call of a look-up that may write."""

    def __init__(
        self,
        model: Model,
        connection: Connection,
        server: Server,
        before_change: Callable[[], None],
    ) -> None:
        self._before_change = before_change
        self._model = model
        self._connection = connection
        self._server = server

    def run(self, errand: Errand, text: str, user: str | None) -> list[Call]:
        """The calls that the model makes until it is done."""
        tools, calls = self._tools(errand), list[Call]()
        chat, messages, before = self._chat(tools), self._opening(errand, text), None
        for _ in range(self._server.use.steps):
            reply = chat.invoke(messages)
            asked = [(call["name"], call["args"]) for call in reply.tool_calls]
            if not asked or asked == before:  # a small model may never stop repeating itself
                return calls
            messages.append(reply)
            for (name, arguments), call in zip(asked, reply.tool_calls, strict=True):
                tool = tools.get(name)
                calls.append(Call(name, tool, arguments, self._use(tool, arguments, user, errand)))
                shown = _shown(calls[-1].result)
                messages.append({"role": "tool", "content": shown, "tool_call_id": call["id"]})
            before = asked
        if errand.writes:
            steps = self._server.use.steps
            raise ModelError(f"the model was still saving after {steps} replies; raise ?steps=N")
        return calls

    def require_willing(self, errand: Errand) -> None:
        """Tell a model that saw no need for a tool from one that never calls any."""
        opening = self._opening(errand, errand.plain_case)
        if not self._chat(self._tools(errand)).invoke(opening).tool_calls:
            raise ModelError(
                f"{self._model.backend.name} calls none of the MCP server's tools to "
                f"{errand.purpose}, even for {errand.plain_case!r}. Choose a --writer-model that "
                "calls tools, or name them as in ?write=TOOL&search=TOOL"
            )

    def _use(
        self, tool: Tool | None, arguments: Mapping[str, Any], user: str | None, errand: Errand
    ) -> list[Result]:
        if tool is None:
            return [Result([f"the tools are {', '.join(self._tools(errand))}"], failed=True)]
        if not (errand.writes or tool.reads):
            self._before_change()
        users = self._server.users_to_ask(user) if tool.searches and not errand.writes else [user]
        return [self._connection.call(tool, arguments, user=each) for each in users]

    def _tools(self, errand: Errand) -> dict[str, Tool]:
        tools = list(self._connection.tools.values())
        fitting = [tool for tool in tools if errand.writes or not tool.writes]
        return {tool.alias: tool for tool in fitting or tools}

    def _chat(self, tools: Mapping[str, Tool]) -> Any:
        from harness.models.chat import chat_model_for

        offered = [tool.offered(self._server.fixed) for tool in tools.values()]
        return chat_model_for(self._model).bind_tools(offered)

    def _opening(self, errand: Errand, text: str) -> list[Any]:
        briefing = f"{errand.instructions}\n\n{self._connection.instructions}".strip()
        return [("system", briefing), ("user", text)]


def _shown(result: Result) -> str:
    text = f"Error: {result.text}" if result.failed else result.text or "(nothing)"
    more = len(text) - _MOST_SHOWN
    return text if more <= 0 else f"{text[:_MOST_SHOWN]}\n[{more:,} more characters]"
