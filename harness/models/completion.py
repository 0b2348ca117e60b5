"""A hosted model's reply in one shape for every provider, and whether it may be graded."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from pydantic import BaseModel

from harness.core.errors import ModelError
from harness.models.endpoint import Endpoint
from harness.models.faults import Fault, Kind, from_error_in_reply
from harness.models.reasoning import answer_in, only_reasoning, visible_text

if TYPE_CHECKING:
    from langchain_core.messages import AIMessage

OLLAMAS_FINGERPRINT = "fp_ollama"

# Stop reasons as OpenAI, Anthropic, Gemini, Ollama and their imitators spell them. A reason that
# is in none of these sets is an error too, since the text may be incomplete.
_FINISHED = {"", "stop", "stop_sequence", "end_turn", "eos", "eos_token", "complete", "completed"}
_CALLED_TOOLS = {"tool_calls", "tool_call", "tool_use", "function_call"}
_CUT_OFF = {"length", "max_tokens", "max_output_tokens", "model_context_window_exceeded"}
_FILTERED = {
    *("content_filter", "content_filtered", "guardrail_intervened", "refusal"),
    *("safety", "recitation", "blocklist", "prohibited_content", "spii", "blocked_prompt"),
}


@dataclass(frozen=True, slots=True, kw_only=True)
class Completion:
    text: str
    stop_reason: str
    reasoned: bool
    input_tokens: int | None
    output_tokens: int | None
    model: str = ""  # as the reply names it
    by_ollama: bool = False
    may_be_empty: bool = False

    @property
    def tokens(self) -> int:
        return (self.input_tokens or 0) + (self.output_tokens or 0)

    def answer(self, token_limit: int | None) -> str:
        """The text without any reasoning. Raises a `Fault` unless it is a whole answer."""
        reason = self.stop_reason.lower()
        if reason in _FILTERED:
            raise Fault(Kind.THIS_REQUEST, f"the reply was filtered or refused ({reason})")
        try:
            only_called = self.may_be_empty and answer_in(self.text) is None
            text = "" if only_called else visible_text(self.text, token_limit)
            if self.reasoned and not text and (reason in _CUT_OFF or not self.may_be_empty):
                raise only_reasoning(token_limit)
        except ModelError as error:
            raise Fault(Kind.THIS_REQUEST, str(error)) from None
        if reason in _CUT_OFF:
            limit = f"token limit of {token_limit}" if token_limit else "token limit"
            raise Fault(Kind.THIS_REQUEST, f"the reply was cut off; raise its {limit} (max_tokens)")
        if reason not in _FINISHED and reason not in _CALLED_TOOLS:
            raise Fault(Kind.EMPTY, f"the reply ended early ({reason})")
        if not text and not self.may_be_empty:
            raise Fault(Kind.EMPTY, "the reply was empty")
        return text


def from_langchain(message: "AIMessage", after_tools: bool = False) -> Completion:
    """A model that has done its work through tools may end without a word."""
    usage, metadata = message.usage_metadata, message.response_metadata
    reasoning_tokens = usage and usage.get("output_token_details", {}).get("reasoning")
    return Completion(
        text=message.text,
        stop_reason=_stop_reason(message),
        reasoned=bool(reasoning_tokens) or _has_block(message, "reasoning"),
        input_tokens=usage["input_tokens"] if usage else None,
        output_tokens=usage["output_tokens"] if usage else None,
        model=str(metadata.get("model_name") or metadata.get("model") or ""),
        by_ollama=metadata.get("system_fingerprint") == OLLAMAS_FINGERPRINT,
        may_be_empty=after_tools or bool(message.tool_calls or message.invalid_tool_calls),
    )


def _stop_reason(message: "AIMessage") -> str:
    metadata = message.response_metadata
    if message.additional_kwargs.get("refusal") or _has_block(message, "refusal"):
        return "refusal"
    if (metadata.get("prompt_feedback") or {}).get("block_reason"):
        return "blocked_prompt"
    if incomplete := metadata.get("incomplete_details"):
        return str(incomplete.get("reason") or "incomplete")
    keys = ("finish_reason", "stop_reason", "stopReason", "done_reason", "status")
    return next((str(metadata[key]) for key in keys if metadata.get(key)), "")


def _has_block(message: "AIMessage", kind: str) -> bool:
    return any(block["type"] == kind for block in message.content_blocks)


_WANTS_THE_NEW_NAME = re.compile(
    r"use \W*max_completion_tokens|unsupported\W+\w*\W*max_tokens|max_tokens\W+is not supported",
    re.IGNORECASE,
)


class _Part(BaseModel):
    type: str = "text"
    text: str = ""


class _Message(BaseModel):
    content: str | list[_Part] | None = None
    refusal: str | None = None
    reasoning: object = None
    reasoning_content: object = None


class _Choice(BaseModel):
    message: _Message = _Message()
    finish_reason: str | None = None
    error: object = None


class _Usage(BaseModel):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None


class _Response(BaseModel):
    choices: list[_Choice] | None = None
    error: object = None
    system_fingerprint: object = None
    usage: _Usage | None = None
    model: str | None = None


class CompatibleServer:
    def __init__(self, endpoint: Endpoint, parameters: Mapping[str, object]) -> None:
        self._endpoint = endpoint
        self._parameters = parameters

    def complete(self, prompt: str) -> Completion:
        response = _Response.model_validate_json(self._post(prompt))
        if error := response.error or (response.choices and response.choices[0].error):
            raise from_error_in_reply(error)
        if not response.choices:
            raise Fault(Kind.PASSING, "the reply was broken (it has no choices)")
        choice, usage = response.choices[0], response.usage or _Usage()
        message, text = choice.message, choice.message.content or ""
        if isinstance(text, list):
            text = "".join(part.text for part in text if part.type == "text")
        return Completion(
            text=text,
            stop_reason="refusal" if message.refusal else choice.finish_reason or "",
            reasoned=bool(message.reasoning or message.reasoning_content),
            input_tokens=usage.prompt_tokens,
            output_tokens=usage.completion_tokens,
            model=response.model or "",
            by_ollama=response.system_fingerprint == OLLAMAS_FINGERPRINT,
        )

    def _post(self, prompt: str) -> bytearray:
        parameters = dict(self._parameters)
        body = {**parameters, "messages": [{"role": "user", "content": prompt}]}
        try:
            return self._endpoint.send(f"{self._endpoint.path}/chat/completions", body)
        except Fault as fault:
            # Reasoning models refuse the old name. Ollama and others ignore the new one.
            if "max_tokens" not in parameters or not _WANTS_THE_NEW_NAME.search(str(fault)):
                raise
        parameters["max_completion_tokens"] = parameters.pop("max_tokens")
        self._parameters = parameters
        return self._post(prompt)
