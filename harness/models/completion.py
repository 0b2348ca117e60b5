"""A hosted model's reply in one shape for every provider, and whether it may be graded."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from harness.errors import ModelError
from harness.models.faults import Fault, Kind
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
