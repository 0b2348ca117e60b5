import errno
import time
from typing import TYPE_CHECKING

from harness.agents.command.events import plain_arguments
from harness.agents.env import Env
from harness.agents.file_tools import FileTools
from harness.agents.relevance import RELEVANT, Cosine, relevant, threshold
from harness.errors import LimitReached, ModelError, RunStopped
from harness.memory import Memory, Query, Silence, spell_date
from harness.models.backend import Backend

if TYPE_CHECKING:
    from langchain_core.messages import BaseMessage, ToolCall
    from langchain_core.tools import BaseTool

    from harness.engine.trial import Trial

DEFAULT_MAX_STEPS = 40

_INSTRUCTIONS = (
    "You work for a user in a project folder, through the tools you are given. Paths are relative "
    "to that folder. Notes from earlier work may bear on the request: search your memory before "
    "you act. A project note overrides a global one, a newer note an older one, and the project's "
    "files any note. When the work is done, reply briefly. If you were asked a question and "
    'cannot find the answer, reply "unknown".'
)
_NOT_SEARCHED = Silence("the agent did not search its memory")


class ToolUser:
    """A tool loop with file tools and a memory search, for a model that can call tools."""

    def __init__(self, env: Env, floor: Cosine | None = None) -> None:
        self._env = env
        self._floor = threshold(env.embedder, RELEVANT, floor)
        self._store = env.stores.open()
        self._pinned: list[Memory] = []
        self._messages: list[BaseMessage] = []
        self._steps = 0
        self._seconds_used = 0.0
        self._recalled = False
        self._setbacks = env.model.backend.setbacks

    @classmethod
    def preflight(cls, backend: Backend, **_: object) -> None:
        from harness.models.chat import require_tools

        require_tools(backend)

    def remember(self, memories: list[Memory]) -> None:
        self._pinned += [memory for memory in memories if memory.pinned]
        self._store.add([memory for memory in memories if not memory.pinned])

    def flush(self) -> None:
        self._store.flush()

    def recall(self, query: Query) -> list[Memory] | Silence:
        return relevant(self._store.search(query.text, self._env.k), self._floor)

    def dump(self) -> list[Memory]:
        return self._pinned + self._store.memories()

    def act(self, query: Query, trial: "Trial") -> str:
        from langchain_core.messages import HumanMessage, SystemMessage

        if not self._messages:
            self._messages.append(SystemMessage(self._briefing(query, trial)))
        self._messages.append(HumanMessage(query.text))
        try:
            return self._work(trial)
        finally:
            if not self._recalled:  # on record, or the report could not tell that none fired
                self._recalled = True
                trial.inject(query.text, _NOT_SEARCHED)

    def _briefing(self, query: Query, trial: "Trial") -> str:
        parts = [_INSTRUCTIONS]
        if query.time:
            parts.append(f"Today is {spell_date(query.time)}.")
        if self._pinned:
            self._recalled = True
            parts.append(f"Notes that always apply:\n{trial.inject(query.text, self._pinned)}")
        return "\n\n".join(parts)

    def _work(self, trial: "Trial") -> str:
        from langchain_core.messages import ToolMessage

        from harness.models.chat import chat_model_for

        tools = self._tools(trial)
        model = chat_model_for(self._env.model).bind_tools(list(tools.values()))
        most_steps = trial.max_steps or DEFAULT_MAX_STEPS
        while not trial.stopping.is_set():
            started = time.monotonic()
            reply = model.invoke(self._messages)
            self._spend(time.monotonic() - started, trial.timeout)
            self._messages.append(reply)
            if not reply.tool_calls:
                return str(reply.text)
            if reply.text:
                trial.said(str(reply.text))
            # All are logged first: the model wrote each before it saw the result of any.
            for call in reply.tool_calls:
                trial.tool(call["name"], plain_arguments(call["args"]))
            self._steps += len(reply.tool_calls)
            if self._steps > most_steps:
                raise LimitReached(f"went past the limit of {most_steps} steps")
            for call in reply.tool_calls:
                self._messages.append(ToolMessage(_use(tools, call), tool_call_id=call["id"]))
        raise RunStopped("the run was stopped")

    def _spend(self, seconds: float, timeout: float | None) -> None:
        """Only the model's time counts: ours, as in loading an embedder, is not the agent's."""
        self._seconds_used += seconds
        if not timeout or self._seconds_used <= timeout:
            return
        if self._env.model.backend.setbacks > self._setbacks:
            raise ModelError(f"the task's {timeout:g} s ran out while the service was failing")
        raise LimitReached(f"timed out after {timeout:g} s")

    def _tools(self, trial: "Trial") -> "dict[str, BaseTool]":
        from langchain_core.tools import StructuredTool

        def search_memory(query: str) -> str:
            """Search your notes from earlier work by meaning."""
            self._recalled = True
            return trial.inject(query, self.recall(Query(query))) or "No more notes were found."

        files = FileTools(trial.workdir)
        functions = (
            search_memory,
            *(files.list_files, files.read_file),
            *(files.write_file, files.edit_file, files.delete_file),
        )
        return {function.__name__: StructuredTool.from_function(function) for function in functions}


def _use(tools: "dict[str, BaseTool]", call: "ToolCall") -> str:
    """The tool's result, or the model's mistake in words that are the same in every episode."""
    from pydantic import ValidationError

    if (tool := tools.get(call["name"])) is None:
        return f"Error: there is no tool {call['name']}."
    try:
        return str(tool.invoke(call["args"]))
    except ValidationError:
        return f"Error: {tool.name} takes these arguments: {', '.join(tool.args)}."
    except (OSError, ValueError) as error:
        if tool.name == "search_memory" or getattr(error, "errno", None) == errno.ENOSPC:
            raise  # the harness's fault, not the model's
        return f"Error: {getattr(error, 'strerror', None) or error}."
