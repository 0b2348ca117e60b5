"""A gateway's request on its way to a hosted model: passed on as it is, or else translated."""

from dataclasses import replace
from functools import partial

from pydantic_core import from_json

from harness.core.episode import Record
from harness.models.backend import CHAT, Chat, Json, Relayed, Request
from harness.models.clients import Completion, Ollama, OpenAIClient, through_langchain
from harness.models.endpoint import Endpoint
from harness.models.faults import Unsupported, from_error_in_reply, from_model_service, from_relayed
from harness.models.protocols import chat_completion, json_in, plain_chat, said_in, tool_call
from harness.models.providers import Provider

_ANTHROPIC_VERSION = "2023-06-01"
_OLLAMA_OPTIONS = (
    *("temperature", "top_p", "top_k", "seed", "max_tokens", "reasoning_effort"),
    *("frequency_penalty", "presence_penalty"),
)


class _TokenCounts(Record):
    input_tokens: int | None = None
    output_tokens: int | None = None
    cache_creation_input_tokens: int | None = None  # Anthropic counts these apart from the input
    cache_read_input_tokens: int | None = None

    @property
    def read(self) -> int | None:
        cached = (self.cache_creation_input_tokens or 0) + (self.cache_read_input_tokens or 0)
        return None if self.input_tokens is None else self.input_tokens + cached


class Relay:
    """`endpoint` is the provider's own, where it is spoken to without LangChain."""

    def __init__(self, provider: Provider, endpoint: Endpoint | None, at_once: int) -> None:
        self._provider = provider
        self._endpoint = endpoint
        self._openai = OpenAIClient(endpoint) if endpoint else None
        self._anthropic = None
        if url := provider.anthropic_url:
            timeout = provider.options.timeout
            self._anthropic = Endpoint(url, "", timeout, from_model_service, at_once)

    def ask(self, relayed: Relayed, ollama: Ollama | None) -> Completion:
        provider, explain = self._provider, partial(from_relayed, relayed.protocol)
        if relayed.protocol != CHAT:
            return self._passed_on(relayed)
        body = provider.settled(relayed)
        if ollama and ollama.native:
            chat = plain_chat(body, provider.label)
            options = {name: body[name] for name in _OLLAMA_OPTIONS if name in body}
            # Ollama has no choice of tool, so the chosen one is all that it is shown.
            chosen = [tool for tool in chat.tools if tool["function"]["name"] == chat.tool_choice]
            asked: Json = {"messages": chat.messages, "tools": chosen or chat.tools}
            window = provider.window if provider.kind == "ollama" else None
            asked |= {"stop": chat.stop or None, "format": chat.format}
            return ollama.chat(options, window, asked, explain)
        if self._openai and not provider.wants_responses(chat=bool(body.get("tools"))):
            return self._openai.chat(body, explain)
        return self._through_langchain(body)

    def close(self) -> None:
        if self._anthropic:
            self._anthropic.close()

    def _passed_on(self, relayed: Relayed) -> Completion:
        provider, protocol, headers = self._provider, relayed.protocol, {}
        endpoint = self._endpoint
        if protocol == "messages":
            endpoint = self._anthropic or (endpoint if provider.own_server else None)
            headers = {"anthropic-version": _ANTHROPIC_VERSION} | relayed.headers
            headers |= {"x-api-key": provider.key} if provider.key else {}
        if endpoint is None:
            raise Unsupported(
                f"{provider.label} does not speak /v1/{protocol}. Choose a model that does, "
                "or have the agent use chat completions"
            )
        root = endpoint.path
        if provider.kind != "openai":  # the others' addresses stop short of the version
            root = f"{root.removesuffix('/v1')}/v1"
        body, explain = provider.settled(relayed), partial(from_relayed, protocol)
        sent = endpoint.send("POST", f"{root}/{protocol}", body, headers=headers, explain=explain)
        return _read(protocol, from_json(sent))

    def _through_langchain(self, body: Json) -> Completion:
        """LangChain's models are built with their settings, so the client's are not applied."""
        from langchain_core.messages import convert_to_messages

        chat = plain_chat(body, self._provider.label)
        choice = {"required": "any", "auto": None}.get(chat.tool_choice or "", chat.tool_choice)
        messages = convert_to_messages(chat.with_format_in_words())
        request = Request("", 0, Chat(messages, chat.tools, choice, chat.stop or None))
        completion = through_langchain(self._provider.chat_model, request)
        if not chat.format or completion.calls_tools:
            return completion
        bare = json_in(completion.text)
        return (
            replace(completion, text=bare) if bare else replace(completion, stop_reason="no JSON")
        )


def _read(protocol: str, whole: Json) -> Completion:
    if error := whole.get("error"):
        raise from_error_in_reply(error)
    text, calls = said_in(protocol, whole)
    parts = whole["content"] if protocol == "messages" else whole["output"]
    if protocol == "messages":
        reason = whole.get("stop_reason") or ""
    elif any(each["type"] == "refusal" for part in parts for each in part.get("content") or []):
        reason = "refusal"
    else:
        reason = (whole.get("incomplete_details") or {}).get("reason") or whole.get("status", "")
    counts = _TokenCounts.model_validate(whole.get("usage") or {})
    return Completion(
        text=text,
        stop_reason="end_turn" if reason == "pause_turn" else reason,  # the client goes on from it
        reasoned=any(part["type"] in ("reasoning", "thinking") for part in parts),
        input_tokens=counts.read,
        output_tokens=counts.output_tokens,
        model=whole.get("model") or "",
        tool_calls=calls,
        whole=whole,
    )


def follows_a_tool(relayed: Relayed) -> bool:
    said = relayed.body.get("messages") or relayed.body.get("input")
    last = said[-1] if said and isinstance(said, list) else {}
    parts = [last, *content] if isinstance(content := last.get("content"), list) else [last]
    kinds = (str(part.get("type")) for part in parts)
    return last.get("role") == "tool" or any(k.endswith(("_output", "_result")) for k in kinds)


def for_the_client(relayed: Relayed, completion: Completion, text: str, cut_off: bool) -> Json:
    """The reply in the request's protocol. A chat completion says `text`, without reasoning."""
    if whole := completion.whole:
        if relayed.protocol == CHAT:
            whole["choices"][0]["message"]["content"] = text or (
                None if completion.calls_tools else ""
            )
        return whole
    if message := completion.message:
        made = [*message.tool_calls, *message.invalid_tool_calls]
        calls = [tool_call(call["id"], call["name"], call["args"]) for call in made]
    else:
        calls = [tool_call(c["id"], **_function(c)) for c in completion.tool_calls]
    counts = completion.input_tokens, completion.output_tokens
    return chat_completion(completion.model, text, calls, cut_off, *counts)


def _function(call: Json) -> Json:
    return {name: call["function"][name] for name in ("name", "arguments")}
