"""One client for each wire protocol. Each gives a `Completion`, whatever the provider.

OpenAI's chat completions and Ollama's API are spoken directly, which takes a fraction of the
processor time of their SDKs. LangChain speaks the others.
"""

import json
import re
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any
from uuid import uuid4

from pydantic import BaseModel
from pydantic_core import from_json

from harness.models.backend import Json, Request
from harness.models.endpoint import Endpoint, Explain
from harness.models.faults import Fault, FaultKind, from_error_in_reply

if TYPE_CHECKING:
    from langchain_core.language_models import BaseChatModel
    from langchain_core.messages import AIMessage

SMALLEST_WINDOW = 2048  # the least that any version of Ollama sets by default

_SECONDS_TO_GREET = 5
_NOT_OLLAMAS_ANSWER = (ValueError, LookupError, TypeError, AttributeError)
_SWITCH = dict.fromkeys(("true", "on", "yes"), True) | dict.fromkeys(
    ("false", "off", "no", "none"), False
)
_WANTS_THE_NEW_NAME = re.compile(
    r"use \W*max_completion_tokens|unsupported\W+\w*\W*max_tokens|max_tokens\W+is not supported",
    re.IGNORECASE,
)


@dataclass(frozen=True, slots=True, kw_only=True)
class Completion:
    text: str
    stop_reason: str
    reasoned: bool
    input_tokens: int | None
    output_tokens: int | None
    model: str  # as the reply names it
    by_ollama: bool = False
    tool_calls: list[dict[str, Any]] = field(default_factory=list)  # in OpenAI's form
    message: "AIMessage | None" = None  # in their place, where LangChain read the reply
    whole: Json | None = None  # as it came, for the gateway to pass on

    @property
    def tokens(self) -> int:
        return (self.input_tokens or 0) + (self.output_tokens or 0)

    @property
    def calls_tools(self) -> bool:
        message = self.message
        return bool(
            message.tool_calls or message.invalid_tool_calls if message else self.tool_calls
        )


class _Part(BaseModel):
    type: str = "text"
    text: str = ""


class _Message(BaseModel):
    content: str | list[_Part] | None = None
    tool_calls: list[dict[str, Any]] | None = None
    refusal: str | None = None
    reasoning: object = None
    reasoning_content: object = None


class _Choice(BaseModel):
    message: _Message = _Message()
    finish_reason: str | None = None
    error: object = None


class _TokenCounts(BaseModel):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    completion_tokens_details: dict[str, Any] | None = None


class _Response(BaseModel):
    choices: list[_Choice] | None = None
    error: object = None
    system_fingerprint: object = None
    usage: _TokenCounts | None = None
    model: str | None = None


class OpenAIClient:
    """Chat completions, from OpenAI or any server that imitates it."""

    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._wants_the_new_name = False

    def chat(self, body: Json, explain: Explain | None = None) -> Completion:
        whole = from_json(self._post(body, explain))
        response = _Response.model_validate(whole)
        if error := response.error or (response.choices and response.choices[0].error):
            raise from_error_in_reply(error)
        if not response.choices:
            raise Fault(FaultKind.PASSING, "the reply was broken (it has no choices)")
        choice, usage = response.choices[0], response.usage or _TokenCounts()
        message, text = choice.message, choice.message.content or ""
        if isinstance(text, list):
            text = "".join(part.text for part in text if part.type == "text")
        reasoning_tokens = (usage.completion_tokens_details or {}).get("reasoning_tokens")
        return Completion(
            text=text,
            stop_reason="refusal" if message.refusal else choice.finish_reason or "",
            reasoned=bool(message.reasoning or message.reasoning_content or reasoning_tokens),
            input_tokens=usage.prompt_tokens,
            output_tokens=usage.completion_tokens,
            model=response.model or "",
            by_ollama=response.system_fingerprint == "fp_ollama",
            tool_calls=message.tool_calls or [],
            whole=whole,
        )

    def _post(self, body: Json, explain: Explain | None) -> bytes:
        body, path = dict(body), f"{self._endpoint.path}/chat/completions"
        if self._wants_the_new_name and "max_tokens" in body:
            body["max_completion_tokens"] = body.pop("max_tokens")
        try:
            return self._endpoint.send("POST", path, body, explain=explain)
        except Fault as fault:
            # Reasoning models refuse the old name. Ollama and others ignore the new one.
            if "max_tokens" not in body or not _WANTS_THE_NEW_NAME.search(str(fault)):
                raise
        self._wants_the_new_name = True
        return self._post(body, explain)


class Ollama:
    """Ollama's own API: a chat that is never cut short, and what the server knows of a model.

    `native` is false where chats go to an OpenAI-compatible address, which may or may not be
    Ollama's. There it cuts a long prompt without a word.
    """

    def __init__(self, endpoint: Endpoint, model: str, native: bool) -> None:
        self.native = self.recognised = native
        self.window: int | None = None  # the most that the server gives the model, once asked
        self._endpoint = endpoint
        self._api = endpoint.path.removesuffix("/v1") + "/api"
        self._model = model
        self._may_be_ollama = endpoint.path.endswith("/v1")
        self._asked = False
        self._lock = threading.Lock()

    @property
    def cuts_prompts(self) -> bool:
        """Whether the server is known to shorten a long prompt, where others refuse it."""
        return self.recognised and not self.native

    def chat(
        self,
        parameters: Mapping[str, Any],
        window: int | None,
        asked: Json,
        explain: Explain | None = None,
    ) -> Completion:
        """`asked` has messages, and may have tools, stop and format."""
        options = {**parameters, "num_ctx": window, "stop": asked.get("stop")}
        options["num_predict"] = options.pop("max_tokens", None)
        effort = options.pop("reasoning_effort", None)
        body = {
            "model": self._model,
            "messages": list(map(_for_ollama, asked["messages"])),
            "tools": asked.get("tools"),
            "options": {name: value for name, value in options.items() if value is not None},
            **({"format": asked["format"]} if asked.get("format") else {}),
            **({"think": _SWITCH.get(effort.lower(), effort)} if effort else {}),
            # An error in place of a cut, which Ollama's own client cannot ask for.
            **dict.fromkeys(("truncate", "shift", "stream"), False),
        }
        reply = json.loads(self._endpoint.send("POST", f"{self._api}/chat", body, explain=explain))
        if error := reply.get("error"):
            raise from_error_in_reply(error)
        message = reply["message"]
        return Completion(
            text=message.get("content") or "",
            stop_reason=reply.get("done_reason", "") if reply["done"] else "not done",
            reasoned=bool(message.get("thinking")),
            input_tokens=reply.get("prompt_eval_count"),
            output_tokens=reply.get("eval_count"),
            model=reply.get("model", ""),
            tool_calls=[
                {"id": uuid4().hex} | _recoded(call, json.dumps)
                for call in message.get("tool_calls") or []
            ],
        )

    def digest(self) -> str:
        """What the model's tag points to now, or nothing if the server does not say."""
        with suppress(*_NOT_OLLAMAS_ANSWER):
            return str(self._listed("tags")["digest"])[:12]
        return ""

    def ask_window(self) -> None:
        with self._lock:
            if self._may_be_ollama and not self.recognised:
                self._may_be_ollama = False
                with suppress(Fault, *_NOT_OLLAMAS_ANSWER):
                    greeting = self._ask("version", timeout=_SECONDS_TO_GREET)
                    self.recognised = set(greeting) == {"version"}
            if self.recognised and not self._asked:
                self.window = self._trained_window() if self.native else self._loaded_window()
                self._asked = True

    def _trained_window(self) -> int | None:
        """A larger `num_ctx` is lowered to this."""
        with suppress(*_NOT_OLLAMAS_ANSWER):
            facts = self._ask("show", {"model": self._model})["model_info"]
            return int(facts[f"{facts['general.architecture']}.context_length"])
        return None

    def _loaded_window(self) -> int:
        with suppress(*_NOT_OLLAMAS_ANSWER):
            self._ask("generate", {"model": self._model})  # with no prompt, this only loads it
            return int(self._listed("ps")["context_length"])
        return SMALLEST_WINDOW

    def _listed(self, path: str) -> Any:
        models = {each["name"].lower(): each for each in self._ask(path)["models"]}
        return models.get(self._model.lower()) or models[f"{self._model.lower()}:latest"]

    def _ask(self, path: str, body: object = None, timeout: float | None = None) -> Any:
        """None where the server refuses. A fault that may pass is raised, to be tried again."""
        method = "POST" if body else "GET"
        try:
            return json.loads(self._endpoint.send(method, f"{self._api}/{path}", body, timeout))
        except Fault as fault:
            if fault.kind in (FaultKind.EVERY_REQUEST, FaultKind.REJECTED):
                return None
            raise


def _for_ollama(message: dict[str, Any]) -> dict[str, Any]:
    """It takes a tool's arguments as an object, where OpenAI has their JSON."""
    calls = [_recoded(call, json.loads) for call in message.get("tool_calls", [])]
    return message | {"tool_calls": calls}


def _recoded(call: dict[str, Any], recode: Callable[[Any], Any]) -> dict[str, Any]:
    function = call["function"]
    return call | {"function": function | {"arguments": recode(function["arguments"])}}


def through_langchain(model: "BaseChatModel", request: Request) -> Completion:
    if chat := request.chat:
        ready = model.bind_tools(chat.tools, tool_choice=chat.tool_choice) if chat.tools else model
        message = ready.invoke(chat.messages, stop=chat.stop)
    else:
        message = model.invoke(request.prompt)
    usage, metadata = message.usage_metadata, message.response_metadata
    reasoning_tokens = usage and usage.get("output_token_details", {}).get("reasoning")
    blocks = {block["type"] for block in message.content_blocks}
    refused = message.additional_kwargs.get("refusal") or "refusal" in blocks
    return Completion(
        text=message.text,
        stop_reason="refusal" if refused else _stop_reason(metadata),
        reasoned=bool(reasoning_tokens) or "reasoning" in blocks,
        input_tokens=usage["input_tokens"] if usage else None,
        output_tokens=usage["output_tokens"] if usage else None,
        model=str(metadata.get("model_name") or metadata.get("model") or ""),
        message=message,
    )


def _stop_reason(metadata: Mapping[str, Any]) -> str:
    if (metadata.get("prompt_feedback") or {}).get("block_reason"):
        return "blocked_prompt"
    if incomplete := metadata.get("incomplete_details"):
        return str(incomplete.get("reason") or "incomplete")
    keys = ("finish_reason", "stop_reason", "stopReason", "status")
    return next((str(metadata[key]) for key in keys if metadata.get(key)), "")
