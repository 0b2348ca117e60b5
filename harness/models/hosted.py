"""A model behind an API, `provider:name?options`, and which of its replies may be graded."""

import os
import re
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from itertools import accumulate
from math import ceil
from urllib.parse import urlsplit

from pydantic_core import to_json

from harness.core.errors import ModelError, RunStopped
from harness.core.secrets import hide, redact
from harness.core.text import digest
from harness.models.backend import CHAT, Backend, Relayed, Reply, Request
from harness.models.clients import (
    SMALLEST_WINDOW,
    Completion,
    Ollama,
    OpenAIClient,
    through_langchain,
)
from harness.models.endpoint import Endpoint
from harness.models.faults import Fault, FaultKind, from_model_service
from harness.models.providers import Provider
from harness.models.reasoning import answer_in, only_reasoning, visible_text
from harness.models.relay import Relay, follows_a_tool, for_the_client
from harness.models.retries import Retrier
from harness.models.threads import Daemons

_DEFAULT_WORKERS = 16
_SECONDS_FOR_LAST_REPLIES = 1
_TRUSTED_SHARE_OF_WINDOW = 0.8  # token counts are estimates here
_SYLLABLE_OR_SIGN = re.compile(
    rb" ?[A-Z]?[b-df-hj-np-tv-xz]{0,2}[aeiouy]{1,2}[b-df-hj-np-tv-xz]{0,2}| ?[A-Za-z]|.", re.DOTALL
)
_OPENAI_HEADERS = {
    "OPENAI_ORGANIZATION": "openai-organization",
    "OPENAI_ORG_ID": "openai-organization",
    "OPENAI_PROJECT_ID": "openai-project",
}

# Stop reasons as OpenAI, Anthropic, Gemini, Ollama and their imitators spell them. A reason that
# is in none of these sets is an error too, since the text may be incomplete.
_FINISHED = {"", "stop", "stop_sequence", "end_turn", "eos", "eos_token", "complete", "completed"}
_CALLED_TOOLS = {"tool_calls", "tool_call", "tool_use", "function_call"}
_CUT_OFF = {"length", "max_tokens", "max_output_tokens", "model_context_window_exceeded"}
_FILTERED = {
    *("content_filter", "content_filtered", "guardrail_intervened", "refusal"),
    *("safety", "recitation", "blocklist", "prohibited_content", "spii", "blocked_prompt"),
}


class HostedBackend(Backend):
    remote = True

    def __init__(self, spec: str, workers: int | None = None) -> None:
        provider = self._provider = Provider(spec)
        self.name = redact(provider.label)
        self.workers = workers or _DEFAULT_WORKERS
        self.serves_many = not provider.own_server
        self._retrier = Retrier(self.workers, provider.options.retries)
        self._threads = Daemons(self.workers)
        self._lock = threading.Lock()
        self._endpoint = self._ollama = self._ollamas_other_api = None
        if url := provider.direct_url:
            self._endpoint = Endpoint(
                url, provider.key, provider.options.timeout, from_model_service, self.workers
            )
            if provider.own_server:
                native = provider.kind == "ollama"
                self._ollama = Ollama(self._endpoint, provider.model, native)
                self._ollamas_other_api = Ollama(self._endpoint, provider.model, not native)
                self._ollamas_other_api.recognised = True  # or it is never used
            else:
                named = filter(os.environ.get, _OPENAI_HEADERS)
                self._endpoint.headers |= {
                    _OPENAI_HEADERS[name]: os.environ[name] for name in named
                }
        self._openai = OpenAIClient(self._endpoint) if self._endpoint else None
        self._relay = Relay(provider, self._endpoint, self.workers)

    def identity(self) -> dict[str, str]:
        provider = self._provider
        settings = provider.settings() | {"model": self.name, "window": provider.window}
        if revision := provider.options.revision:  # a commit's hash must not be hidden as a key
            settings["revision"] = f"{revision[:12]}#{digest(revision)[:8]}"
        # What is hidden in a path may be no key, but the name of another deployment.
        if (path := urlsplit(provider.base_url).path) not in redact(provider.base_url):
            settings["endpoint_path"] = digest(path)[:8]
        return {
            name: redact(str(value), provider.keys)
            for name, value in settings.items()
            if value not in (None, "")
        }

    @cached_property
    def samples(self) -> bool:
        return self.identity().get("temperature") != "0.0"

    def as_sent(self, request: Request) -> object:
        if relayed := request.relayed:
            # A client that samples and asks again wants another reply, to vote or to retry.
            body = self._provider.settled(relayed)
            return replace(relayed, body=body, draw=relayed.draw * (body.get("temperature") != 0))
        return super().as_sent(request)

    def proves(self, served: str) -> bool:
        # A server of one's own repeats the name that it was asked for, whatever it has loaded.
        provider = self._provider
        echoed = provider.own_server and served == hide(provider.model, provider.keys)
        return bool(provider.options.revision or (served and not echoed))

    def submit(self, request: Request) -> Future[Reply]:
        return self._threads.submit(partial(self._complete, request))

    def room(self, max_tokens: int, material: Iterable[str] = ()) -> int | None:
        window = self._provider.window
        if self._ollama and _may_overflow(material):
            with suppress(Fault):  # the call will ask again, and report it
                self._ollama.ask_window()
            window = self._window(self._ollama)
        if (window := window or self._provider.published_window()) is None:
            return None
        for_reply = self._provider.options.max_tokens or max_tokens
        return max(int((window - for_reply) * _TRUSTED_SHARE_OF_WINDOW), 0)

    def counter(self, share: float = 1) -> Callable[[str], int]:
        if not self._provider.own_server:
            return self.count_tokens
        return lambda text: max(self.count_tokens(text), ceil(_most_tokens(text) * share))

    def close(self) -> None:
        self._retrier.stop("the run has ended")
        # Replies on their way are paid for, but nobody may be left waiting on a hung call.
        self._threads.close(f"{self.name}: the run has ended", _SECONDS_FOR_LAST_REPLIES)
        if self._endpoint:
            self._endpoint.close()
        self._relay.close()

    def _ask(self, request: Request, ollama: Ollama | None) -> Completion:
        provider = self._provider
        if request.relayed:
            return self._relay.ask(request.relayed, ollama)
        if self._openai is None or provider.wants_responses(chat=bool(request.chat)):
            return through_langchain(provider.chat_model, request)
        if ollama and ollama.native:
            return ollama.chat(provider.parameters(), provider.window, request.as_openai())
        return self._openai.chat(provider.openai_parameters | request.as_openai())

    def _window(self, ollama: Ollama | None) -> int | None:
        known = (self._provider.window, ollama.window if ollama else None)
        return min(filter(None, known), default=None)

    def _ollama_for(self, request: Request) -> Ollama | None:
        """Its own API takes only chats, but tells exactly whether one fits where we cannot."""
        ollama, relayed = self._ollama, request.relayed
        if not (ollama and relayed) or ollama.native == (relayed.protocol == CHAT):
            return ollama
        if ollama.native:
            return self._ollamas_other_api
        if _may_overflow([request.prompt]):
            ollama.ask_window()
            window = ollama.window
            if window and _most_tokens(request.prompt) > window * _TRUSTED_SHARE_OF_WINDOW:
                return self._ollamas_other_api
        return ollama

    def _complete(self, request: Request) -> Reply:
        try:
            return self._retrier.call(partial(self._attempt, request))
        except Fault as fault:
            error = RunStopped if fault.kind is FaultKind.EVERY_REQUEST else ModelError
            raise error(f"{self.name}: {fault.told(self._provider.keys)}") from None

    def _attempt(self, request: Request) -> Reply:
        completion = None
        try:
            ollama = self._ollama_for(request)
            self._require_room(request.prompt, ollama)
            completion = self._ask(request, ollama)
            return self._reply(request, completion, ollama)
        except Exception:
            with self._lock:
                self.setbacks += 1
                self.tokens_wasted += completion.tokens if completion else 0
            raise

    def _reply(self, request: Request, completion: Completion, ollama: Ollama | None) -> Reply:
        served, chat, keys = completion.model, request.chat, self._provider.keys
        if ollama:
            ollama.recognised |= completion.by_ollama
            if ollama.cuts_prompts:
                ollama.ask_window()
                if _was_cut(request.prompt, completion, ollama.window or SMALLEST_WINDOW):
                    raise self._too_long(ollama)
            # A tag can be pointed at another model at any time, so each reply asks anew.
            if ollama.recognised and (tagged := ollama.digest()):
                served += f"@{tagged}"
        if request.relayed:
            text = self._relayed_text(request.relayed, completion)
        else:
            # A model that has done its work through tools may end without a word.
            used_tools = chat and (completion.calls_tools or chat.messages[-1].type == "tool")
            text = _answer(completion, self._provider.options.max_tokens, bool(used_tools))
            text = _message_json(completion, text) if chat else text
        # Only our own keys are hidden: an answer may rightly be shaped like one.
        text, served = hide(text, keys), hide(served, keys)
        return Reply(text, completion.input_tokens, completion.output_tokens, served=served)

    def _relayed_text(self, relayed: Relayed, completion: Completion) -> str:
        """A reply that ends at the client's own limit is what it asked for, and no fault."""
        stated, written = self._provider.options.max_tokens, completion.output_tokens
        limit = stated or relayed.limit
        as_asked = bool(
            completion.stop_reason.lower() in _CUT_OFF
            and relayed.limit
            and (written or limit or 0) >= relayed.limit
            and (completion.text or not completion.reasoned)
        )
        checked = replace(completion, stop_reason="stop") if as_asked else completion
        may_be_empty = as_asked or completion.calls_tools or follows_a_tool(relayed)
        text = _answer(checked, limit, may_be_empty)
        return to_json(for_the_client(relayed, completion, text, as_asked)).decode()

    def _require_room(self, prompt: str, ollama: Ollama | None) -> None:
        count = self.count_tokens
        if ollama and not ollama.native and _may_overflow([prompt]):
            ollama.ask_window()
            count = _most_tokens if ollama.cuts_prompts else count
        if (window := self._window(ollama)) and count(prompt) > window:
            raise self._too_long(ollama)

    def _too_long(self, ollama: Ollama | None) -> Fault:
        said = f"the prompt is too long for a window of {self._window(ollama)} tokens"
        if ollama and ollama.cuts_prompts:
            said += f"; to set Ollama's, write ollama:{self._provider.model}?window=TOKENS"
            said += " (and, for Responses and Messages, the server's OLLAMA_CONTEXT_LENGTH)"
        return Fault(FaultKind.THIS_REQUEST, said)


def _answer(completion: Completion, token_limit: int | None, may_be_empty: bool) -> str:
    """The text without any reasoning. Raises a `Fault` unless it is a whole answer."""
    reason = completion.stop_reason.lower()
    if reason in _FILTERED:
        raise Fault(FaultKind.THIS_REQUEST, f"the reply was filtered or refused ({reason})")
    try:
        only_called = may_be_empty and answer_in(completion.text) is None
        text = "" if only_called else visible_text(completion.text, token_limit)
        if completion.reasoned and not text and (reason in _CUT_OFF or not may_be_empty):
            raise only_reasoning(token_limit)
    except ModelError as error:
        raise Fault(FaultKind.THIS_REQUEST, str(error)) from None
    if reason in _CUT_OFF:
        limit = f"token limit of {token_limit}" if token_limit else "token limit"
        raise Fault(
            FaultKind.THIS_REQUEST, f"the reply was cut off; raise its {limit} (max_tokens)"
        )
    if reason not in _FINISHED and reason not in _CALLED_TOOLS:
        raise Fault(FaultKind.EMPTY, f"the reply ended early ({reason})")
    if not text and not may_be_empty:
        raise Fault(FaultKind.EMPTY, "the reply was empty")
    return text


def _message_json(completion: Completion, text: str) -> str:
    """The reply as LangChain's message, with `text` as all that it says."""
    from langchain_core.messages import AIMessage
    from langchain_core.output_parsers.openai_tools import make_invalid_tool_call, parse_tool_call

    if (message := completion.message) is None:
        read, written = completion.input_tokens or 0, completion.output_tokens or 0
        usage = {"input_tokens": read, "output_tokens": written, "total_tokens": read + written}
        message = AIMessage(
            text,
            response_metadata={
                "model_name": completion.model,
                "finish_reason": completion.stop_reason,
            },
            usage_metadata=usage if completion.tokens else None,
        )
        for call in completion.tool_calls:
            try:
                message.tool_calls.append(parse_tool_call(call))  # type: ignore[arg-type]
            except (ValueError, TypeError) as error:
                message.invalid_tool_calls.append(make_invalid_tool_call(call, str(error)))
    elif isinstance(message.content, str):
        message.content = text
    elif text != message.text.strip():  # its other blocks must go back to the provider
        others = [b for b in message.content if isinstance(b, dict) and b["type"] != "text"]
        message.content = [*([{"type": "text", "text": text}] if text else []), *others]
    return message.model_dump_json(exclude={"id"})


def _was_cut(prompt: str, completion: Completion, window: int) -> bool:
    """By Ollama's count. It keeps a whole window of the prompt or half of one, by version."""
    halved = abs((completion.input_tokens or 0) - window / 2) <= 4
    return completion.tokens >= window or (halved and _most_tokens(prompt) > 0.75 * window)


def _most_tokens(text: str) -> int:
    """A high estimate, for open models: a token for each syllable, digit, sign and other byte."""
    return len(_SYLLABLE_OR_SIGN.findall(text.encode(errors="replace")))


def _may_overflow(texts: Iterable[str]) -> bool:
    """Whether they could fill most of the smallest window, at a token for each byte."""
    sizes = accumulate(len(text.encode(errors="replace")) for text in texts)
    return any(size > SMALLEST_WINDOW * _TRUSTED_SHARE_OF_WINDOW for size in sizes)
