"""The run's model as a LangChain chat model, for adapters that are built on LangChain."""

from collections.abc import Callable, Sequence
from typing import Any

from langchain_core.language_models import BaseChatModel, LanguageModelInput
from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.runnables import Runnable
from langchain_core.utils.function_calling import convert_to_openai_tool
from pydantic_core import to_json

from harness.errors import InputError, ModelError
from harness.models.backend import Backend, Reply
from harness.models.hosted import Conversation, HostedBackend
from harness.models.model import Model
from harness.models.tracing import stop_tracing

_PLANNED_TOKENS = 512


def chat_model_for(model: Model) -> "RunChatModel":
    """Its calls are retried, checked, cached and counted like any other call to `model`."""
    stop_tracing()
    return RunChatModel(handle=model, cache=False)


def require_tools(backend: Backend) -> None:
    if not isinstance(backend, HostedBackend):
        raise InputError(
            f"this needs a model that can call tools, which {backend.name} cannot. "
            "Choose a hosted or served one, such as --model openai:NAME or ollama:NAME"
        )


class RunChatModel(BaseChatModel):
    handle: Model

    def bind_tools(
        self, tools: Sequence[Any], *, tool_choice: str | None = None, **kwargs: Any
    ) -> Runnable[LanguageModelInput, AIMessage]:
        require_tools(self.handle.backend)
        schemas = [convert_to_openai_tool(tool) for tool in tools]
        return self.bind(tools=schemas, tool_choice=tool_choice)

    @property
    def _llm_type(self) -> str:
        return "harness"

    def _generate(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None = None,
        run_manager: Any = None,
        **kwargs: Any,
    ) -> ChatResult:
        tools, tool_choice = kwargs.get("tools", []), kwargs.get("tool_choice")
        message = converse(self.handle, messages, tools=tools, tool_choice=tool_choice, stop=stop)
        return ChatResult(generations=[ChatGeneration(message=message)])


def converse(
    model: Model,
    messages: Sequence[BaseMessage],
    *,
    tools: Sequence[dict[str, Any]] = (),
    tool_choice: str | None = None,
    stop: list[str] | None = None,
    accept: Callable[[AIMessage], bool] = lambda message: not message.invalid_tool_calls,
) -> AIMessage:
    """The model's next message. One that `accept` turns down is not cached."""
    hosted = isinstance(model.backend, HostedBackend)

    def read(reply: Reply) -> AIMessage:
        return AIMessage.model_validate_json(reply.text) if hosted else AIMessage(reply.text)

    if hosted:
        prompt: str = _conversation(messages, tools, tool_choice, stop)
    else:
        prompt = "\n\n".join(message.text for message in messages)
    reply = model.reply(prompt, _PLANNED_TOKENS, lambda reply: accept(read(reply)))
    if reply.cut_off:
        raise ModelError(f"{model.backend.name} was cut off after {_PLANNED_TOKENS} tokens")
    return read(reply)


def _conversation(
    messages: Sequence[BaseMessage],
    tools: Sequence[dict[str, Any]],
    tool_choice: str | None,
    stop: list[str] | None,
) -> Conversation:
    def send(client: BaseChatModel) -> AIMessage:
        ready = client.bind_tools(tools, tool_choice=tool_choice) if tools else client
        return ready.invoke(list(messages), stop=stop)

    # Without the ids that LangChain draws at random, so that a second run finds the replies.
    fields = {"type", "role", "name", "content", "tool_calls", "invalid_tool_calls", "tool_call_id"}
    said = [message.model_dump(include=fields) for message in messages]
    conversation = Conversation(to_json([said, tools, tool_choice, stop]).decode())
    conversation.send = send
    conversation.after_tools = isinstance(messages[-1], ToolMessage)
    return conversation
