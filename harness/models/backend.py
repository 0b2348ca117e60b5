"""What a kind of model must provide, and the requests and replies that all kinds share."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Final, Literal

from harness.core.text import estimate_tokens

if TYPE_CHECKING:
    from langchain_core.messages import BaseMessage

Json = dict[str, Any]

CHAT: Final = "chat/completions"
LIMITS = ("max_tokens", "max_completion_tokens", "max_output_tokens")  # one thing, by protocol


@dataclass(frozen=True, slots=True)
class Chat:
    """Messages, and tools in OpenAI's form. Only hosted models take one."""

    messages: "list[BaseMessage]"
    tools: list[dict[str, Any]]
    tool_choice: Any = None
    stop: list[str] | None = None


@dataclass(frozen=True, slots=True)
class Relayed:
    """A request as a client of the gateway wrote it. Only hosted models take one."""

    protocol: Literal["chat/completions", "responses", "messages"]  # its path after /v1/
    body: Json
    headers: dict[str, str]
    draw: int = 0  # how often this client has asked the same before

    @property
    def limit(self) -> int | None:
        """The longest reply that the client wants."""
        return next(filter(None, map(self.body.get, LIMITS)), None)


@dataclass(frozen=True, slots=True)
class Request:
    """`max_tokens` is the length of reply that the caller plans for.

    Local models stop there. Hosted ones keep their own limit, which must leave room to reason.
    With a `chat`, the prompt only stands for it in the cache and in counts of tokens, and the text
    of the reply is the JSON of a LangChain message. With `relayed`, it stands for that in counts of
    tokens, and the text of the reply is JSON in the same protocol.
    """

    prompt: str
    max_tokens: int
    chat: Chat | None = None
    relayed: Relayed | None = None

    def as_openai(self) -> dict[str, Any]:
        """The fields of a request for a chat completion."""
        if (chat := self.chat) is None:
            return {"messages": [{"role": "user", "content": self.prompt}]}
        from langchain_core.messages import convert_to_openai_messages

        choice = "required" if chat.tool_choice in ("any", True) else chat.tool_choice
        if choice in [tool["function"]["name"] for tool in chat.tools]:
            choice = {"type": "function", "function": {"name": choice}}
        fields = {"tools": chat.tools, "tool_choice": chat.tools and choice, "stop": chat.stop}
        given = {name: value for name, value in fields.items() if value}
        return {"messages": convert_to_openai_messages(chat.messages), **given}


@dataclass(frozen=True, slots=True)
class Reply:
    """The visible text, without any reasoning. Token counts are None when unknown."""

    text: str
    input_tokens: int | None = None
    output_tokens: int | None = None
    cut_off: bool = False
    served: str = ""  # the model that wrote it, as its service names it
    cached: bool = False  # another run folder paid for it


class Backend(ABC):
    """Making one is cheap and touches no network. All methods may be called from any thread.

    Caching and counting are added around it, by `Model`.
    """

    name: str  # as reports show it, free of secrets
    workers: int  # how many calls to keep waiting on it
    tokens_wasted = 0  # paid for in replies that were of no use
    setbacks = 0  # attempts that failed, so far
    shares_cache = True  # false where `identity` cannot tell two models apart
    serves_many = False  # whether calls at once are known not to wait for each other
    remote = False  # whether the model can be replaced while `identity` stays as it is

    @abstractmethod
    def identity(self) -> dict[str, str]:
        """All that decides a reply: revision, endpoint, settings. No secrets; loads no weights."""

    @abstractmethod
    def submit(self, request: Request) -> Future[Reply]:
        """Queue a call. The future fails with `ModelError`, or `RunStopped` if all calls would."""

    @property
    def samples(self) -> bool:
        """Whether one prompt may get different replies, so that each seed draws its own."""
        return True

    def as_sent(self, request: Request) -> object:
        """All of a request that decides its reply."""
        return {"prompt": request.prompt, "max_tokens": request.max_tokens}

    def proves(self, served: str) -> bool:
        """Whether two replies that both say `served` are known to come from one model."""
        return True

    def room(self, max_tokens: int, material: Iterable[str] = ()) -> int | None:
        """How many tokens, by `counter`, a prompt may have. None when unknown.

        If the `material` for the prompt is long, a server may be asked.
        """
        return None

    def count_tokens(self, text: str) -> int:
        return estimate_tokens(text)

    def counter(self, share: float = 1) -> Callable[[str], int]:
        """How to count text against a budget that is this share of `room`, so that it fits both."""
        return self.count_tokens

    def unreadable(self, text: str) -> str:
        """The distinct characters of `text` that the vocabulary cannot represent."""
        return ""

    def close(self) -> None:  # noqa: B027
        """Cancel what is queued and let go of threads."""
