"""A model behind an API: `provider:name?options`."""

import threading
from collections.abc import Callable, Iterable
from concurrent.futures import Future, InvalidStateError, wait
from contextlib import suppress
from functools import cached_property
from itertools import accumulate
from math import ceil
from queue import SimpleQueue
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from urllib3.exceptions import HTTPError

from harness.core.errors import ModelError, RunStopped
from harness.core.secrets import hide, redact
from harness.core.text import digest
from harness.models.backend import Backend, Reply, Request
from harness.models.completion import CompatibleServer, Completion, from_langchain
from harness.models.endpoint import Endpoint, check_url
from harness.models.faults import Fault, Kind, Retrier
from harness.models.ollama import SMALLEST_WINDOW, Ollama, most_tokens
from harness.models.providers import Provider

if TYPE_CHECKING:
    from langchain_core.language_models import BaseChatModel
    from langchain_core.messages import AIMessage

DEFAULT_WORKERS = 16

_SECONDS_FOR_LAST_REPLIES = 1
_TRUSTED_SHARE_OF_WINDOW = 0.8  # token counts are estimates here


class Conversation(str):
    """Messages and tools in place of a prompt. The text stands for them in the cache's key.

    The text of the reply is the JSON form of the message that `send` returns.
    """

    send: Callable[["BaseChatModel"], "AIMessage"]
    after_tools: bool


class HostedBackend(Backend):
    remote = True

    def __init__(self, spec: str, workers: int | None = None) -> None:
        provider = self._provider = Provider(spec)
        self.name = redact(provider.label)
        self.workers = workers or DEFAULT_WORKERS
        self._retrier = Retrier(self.workers, provider.options.retries)
        self._queue: SimpleQueue[tuple[Request, Future[Reply]] | None] = SimpleQueue()
        self._pending: set[Future[Reply]] = set()
        self._threads = 0
        self._closed = False
        self._lock = threading.Lock()
        self._endpoint = self._server = self._ollama = None
        native = provider.kind == "ollama"
        if native or (provider.kind == "openai" and provider.base_url):
            url = provider.ollama_url if native else provider.base_url
            check_url(url, f"{self.name}: the base URL")
            self._endpoint = Endpoint(url, provider.key, provider.options.timeout, self.workers)
            self._server = None if native else CompatibleServer(self._endpoint, provider.body())
            self._ollama = Ollama(self._endpoint, provider.model, native)

    def identity(self) -> dict[str, str]:
        provider = self._provider
        settings = provider.parameters() | {"endpoint": provider.base_url}
        if self._server is None:
            settings["endpoint"] = provider.endpoint(self._client)
            settings["temperature"] = getattr(self._client, "temperature", None)
        settings |= {"model": self.name, "window": provider.window}
        if revision := provider.options.revision:  # a commit's hash must not be hidden as a key
            settings["revision"] = f"{revision[:12]}#{digest(revision)[:8]}"
        # What is hidden in a path may be no key, but the name of another deployment.
        if (path := urlsplit(provider.base_url).path) not in redact(provider.base_url):
            settings["endpoint_path"] = digest(path)[:8]
        return {
            name: redact(str(value), self._keys)
            for name, value in settings.items()
            if value not in (None, "")
        }

    @cached_property
    def samples(self) -> bool:
        return self.identity().get("temperature") != "0.0"

    def proves(self, served: str) -> bool:
        # A server of one's own repeats the name that it was asked for, whatever it has loaded.
        asked_for = hide(self._provider.model, self._keys)
        echoed = self._provider.own_server and served == asked_for
        return bool(self._provider.options.revision or (served and not echoed))

    def submit(self, request: Request) -> Future[Reply]:
        future: Future[Reply] = Future()
        with self._lock:
            if self._closed:
                raise RunStopped(f"{self.name}: the run has ended")
            self._pending.add(future)
            self._queue.put((request, future))
            if self._threads < self.workers:
                self._threads += 1
                # Daemons, unlike an executor's threads: Ctrl-C must not wait for a hung call.
                threading.Thread(target=self._work, name="hosted", daemon=True).start()
        return future

    def room(self, max_tokens: int, material: Iterable[str] = ()) -> int | None:
        window = self._provider.window
        if self._ollama and _may_overflow(material):
            with suppress(Fault, HTTPError, OSError):  # the call will ask again, and report it
                self._ollama.ask_window()
            window = self._window
        if window is None and self._server is None:
            window = (self._client.profile or {}).get("max_input_tokens")
        if window is None:
            return None
        for_reply = self._provider.options.max_tokens or max_tokens
        return max(int((window - for_reply) * _TRUSTED_SHARE_OF_WINDOW), 0)

    def counter(self, share: float = 1) -> Callable[[str], int]:
        if not self._provider.own_server:
            return self.count_tokens
        return lambda text: max(self.count_tokens(text), ceil(most_tokens(text) * share))

    def close(self) -> None:
        self._retrier.stop("the run has ended")
        with self._lock:
            self._closed = True
            for _ in range(self._threads):
                self._queue.put(None)
            pending = list(self._pending)
        # Replies on their way are paid for, but nobody may be left waiting on a hung call.
        for future in wait(pending, _SECONDS_FOR_LAST_REPLIES).not_done:
            self._settle(future, RunStopped(f"{self.name}: the run has ended"))
        if self._endpoint:
            self._endpoint.close()

    @property
    def _window(self) -> int | None:
        known = (self._provider.window, self._ollama.window if self._ollama else None)
        return min(filter(None, known), default=None)

    @cached_property
    def _client(self) -> "BaseChatModel":
        return self._provider.client()

    @cached_property
    def _keys(self) -> list[str]:
        return self._provider.keys(None if self._server else self._client)

    def _work(self) -> None:
        while job := self._queue.get():
            request, future = job
            try:
                self._settle(future, self._complete(request.prompt))
            except Exception as error:
                self._settle(future, error)

    def _settle(self, future: Future[Reply], outcome: Reply | Exception) -> None:
        with self._lock:
            self._pending.discard(future)
        with suppress(InvalidStateError):  # `close` came first
            if isinstance(outcome, Reply):
                future.set_result(outcome)
            else:
                future.set_exception(outcome)

    def _complete(self, prompt: str) -> Reply:
        try:
            return self._retrier.call(lambda: self._attempt(prompt))
        except Fault as fault:
            error = RunStopped if fault.kind is Kind.EVERY_REQUEST else ModelError
            raise error(f"{self.name}: {fault.told(self._keys)}") from None

    def _attempt(self, prompt: str) -> Reply:
        try:
            return self._ask(prompt)
        except Exception:
            with self._lock:
                self.setbacks += 1
            raise

    def _ask(self, prompt: str) -> Reply:
        self._require_room(prompt)
        if isinstance(prompt, Conversation):
            message = prompt.send(self._conversing_client())
            completion = from_langchain(message, prompt.after_tools)
            text = _with_text(message, self._answer(prompt, completion))
        else:
            server = self._server
            completion = (
                server.complete(prompt) if server else from_langchain(self._client.invoke(prompt))
            )
            text = self._answer(prompt, completion)
        # Only our own keys are hidden: an answer may rightly be shaped like one.
        text, served = hide(text, self._keys), hide(self._served(completion), self._keys)
        return Reply(text, completion.input_tokens, completion.output_tokens, served=served)

    def _require_room(self, prompt: str) -> None:
        ollama, count = self._ollama, self.count_tokens
        if ollama and self._server and _may_overflow([prompt]):
            ollama.ask_window()
            count = most_tokens if ollama.recognised else count  # it would cut, and not refuse
        if self._window and count(prompt) > self._window:
            raise self._too_long()

    def _too_long(self) -> Fault:
        said = f"the prompt is too long for a window of {self._window} tokens"
        if self._server and self._ollama and self._ollama.recognised:
            said += f"; to set Ollama's, write ollama:{self._provider.model}?window=TOKENS"
        return Fault(Kind.THIS_REQUEST, said)

    def _conversing_client(self) -> "BaseChatModel":
        limit = self._provider.options.max_tokens
        if limit and self._server and self._ollama:
            self._ollama.ask_window()
            if self._ollama.recognised:  # which ignores the name that LangChain gives the limit
                return self._client.model_copy(update={"extra_body": {"max_tokens": limit}})
        return self._client

    def _served(self, completion: Completion) -> str:
        """An Ollama tag can be pointed at another model at any time, so each reply asks anew."""
        tagged = self._ollama.digest() if self._ollama and self._ollama.recognised else ""
        return f"{completion.model}@{tagged}" if tagged else completion.model

    def _answer(self, prompt: str, completion: Completion) -> str:
        try:
            if ollama := self._ollama:
                ollama.recognised |= completion.by_ollama
                if ollama.has_cut(prompt, completion):
                    raise self._too_long()
            return completion.answer(self._provider.options.max_tokens)
        except Fault:
            with self._lock:
                self.tokens_wasted += completion.tokens
            raise


def _may_overflow(texts: Iterable[str]) -> bool:
    """Whether they could fill most of the smallest window, at a token for each byte."""
    sizes = accumulate(len(text.encode(errors="replace")) for text in texts)
    return any(size > SMALLEST_WINDOW * _TRUSTED_SHARE_OF_WINDOW for size in sizes)


def _with_text(message: "AIMessage", text: str) -> str:
    """The message as JSON, with `text` as all that it says."""
    if isinstance(message.content, str):
        message.content = text
    elif text != message.text.strip():  # its other blocks must go back to the provider
        others = [b for b in message.content if isinstance(b, dict) and b["type"] != "text"]
        message.content = [*([{"type": "text", "text": text}] if text else []), *others]
    return message.model_dump_json(exclude={"id"})
