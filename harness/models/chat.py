"""The run's model and embedder behind LangChain's interfaces."""

from collections.abc import Callable, Sequence
from typing import Any

from langchain_core.embeddings import Embeddings
from langchain_core.language_models import BaseChatModel, LanguageModelInput
from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.runnables import Runnable
from langchain_core.utils.function_calling import convert_to_openai_tool
from pydantic import Field
from pydantic_core import to_json

from harness.core.errors import InputError, ModelError
from harness.models.backend import Backend, Reply
from harness.models.embedder import Embedder
from harness.models.hosted import Conversation, HostedBackend
from harness.models.model import Model

_PLANNED_TOKENS = 512
_ATTEMPTS = 2


def chat_model_for(model: Model, **fields: Any) -> "RunChatModel":
    """Its calls are retried, checked, cached and counted like any other call to `model`."""
    return RunChatModel(handle=model, **fields)


def require_tools(backend: Backend) -> None:
    if not isinstance(backend, HostedBackend):
        raise InputError(
            f"this needs a model that can call tools, which {backend.name} cannot. "
            "Choose a hosted or served one, such as --model openai:NAME or ollama:NAME"
        )


class RunChatModel(BaseChatModel):
    """`edit` rewrites the text of each message that goes out.

    `objection` says what is wrong with a reply, if anything. Such a reply is asked for again,
    is never cached, and in the end is an error.
    """

    handle: Model
    edit: Callable[[str], str] | None = None
    objection: Callable[[AIMessage], str | None] = Field(default=lambda message: None)
    cache: bool = False

    def bind_tools(
        self, tools: Sequence[Any], *, tool_choice: str | None = None, **kwargs: Any
    ) -> Runnable[LanguageModelInput, AIMessage]:
        require_tools(self.handle.backend)
        schemas = [convert_to_openai_tool(tool) for tool in tools]
        return self.bind(tools=schemas, tool_choice=tool_choice)

    @property
    def _llm_type(self) -> str:
        return "harness"

    @property
    def _hosted(self) -> bool:
        return isinstance(self.handle.backend, HostedBackend)

    def _generate(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None = None,
        run_manager: Any = None,
        **kwargs: Any,
    ) -> ChatResult:
        messages = [self._edited(message) for message in messages]
        prompt = (
            _conversation(messages, kwargs.get("tools", []), kwargs.get("tool_choice"), stop)
            if self._hosted
            else "\n\n".join(message.text for message in messages)
        )
        for _ in range(_ATTEMPTS):
            reply = self.handle.reply(prompt, _PLANNED_TOKENS, lambda r: not self._object_to(r))
            if not (objection := self._object_to(reply)):
                return ChatResult(generations=[ChatGeneration(message=self._read(reply))])
        # On the handle too, since memory packages swallow exceptions.
        self.handle.fault = ModelError(f"{self.handle.backend.name} {objection}")
        raise self.handle.fault

    def _edited(self, message: BaseMessage) -> BaseMessage:
        if self.edit and isinstance(message.content, str):
            return message.model_copy(update={"content": self.edit(message.content)})
        return message

    def _read(self, reply: Reply) -> AIMessage:
        return AIMessage.model_validate_json(reply.text) if self._hosted else AIMessage(reply.text)

    def _object_to(self, reply: Reply) -> str | None:
        if reply.cut_off:
            return f"was cut off after {_PLANNED_TOKENS} tokens"
        message = self._read(reply)
        if message.invalid_tool_calls:
            return "called a tool with arguments that are not JSON"
        return self.objection(message)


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


class RunEmbeddings(Embeddings):
    def __init__(self, embedder: Embedder) -> None:
        self._embedder = embedder

    def embed_documents(self, texts: list[str]) -> list[list[float]]:
        return list(self._embedder.documents(texts).tolist())

    def embed_query(self, text: str) -> list[float]:
        return list(self._embedder.queries([text])[0].tolist())
