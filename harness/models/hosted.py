"""A model behind an API: `provider:name?options`."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, InvalidStateError, wait
from contextlib import suppress
from functools import cached_property
from queue import SimpleQueue
from typing import TYPE_CHECKING

from harness.errors import ModelError, RunStopped
from harness.models.backend import Backend, Reply, Request
from harness.models.compatible import CompatibleServer
from harness.models.completion import Completion, from_langchain
from harness.models.faults import Fault, Kind
from harness.models.providers import Provider
from harness.models.retries import Retrier
from harness.secrets import hide, redact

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
        self._server = None
        if provider.kind == "openai" and provider.base_url:
            parameters = {"model": provider.model} | provider.parameters()
            self._server = CompatibleServer(
                provider.base_url, provider.key, provider.options.timeout, parameters, self.workers
            )

    def identity(self) -> dict[str, str]:
        provider = self._provider
        settings = provider.parameters() | {"endpoint": provider.base_url}
        if self._server is None:
            settings["endpoint"] = provider.endpoint(self._client)
            settings["temperature"] = getattr(self._client, "temperature", None)
        settings |= {"model": self.name, "window": provider.window}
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
        provider = self._provider
        return bool(served) and not (provider.own_server and served == provider.model)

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

    def room(self, max_tokens: int) -> int | None:
        window = self._provider.window
        if window is None and self._server is None:
            window = (self._client.profile or {}).get("max_input_tokens")
        if window is None:
            return None
        for_reply = self._provider.options.max_tokens or max_tokens
        return max(int((window - for_reply) * _TRUSTED_SHARE_OF_WINDOW), 0)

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
        if self._server:
            self._server.close()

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
        window = self._provider.window
        if window and self.count_tokens(prompt) > window:
            raise ModelError(f"{self.name}: the prompt is too long for a window of {window} tokens")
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
        if isinstance(prompt, Conversation):
            message = prompt.send(self._client)
            completion = from_langchain(message, prompt.after_tools)
            answer = self._answer(completion)
            if isinstance(message.content, str):
                message.content = answer
            elif answer != message.text.strip():  # other blocks must go back to the provider
                others = [b for b in message.content if isinstance(b, dict) and b["type"] != "text"]
                message.content = [*([{"type": "text", "text": answer}] if answer else []), *others]
            text = message.model_dump_json(exclude={"id"})
        else:
            server = self._server
            completion = (
                server.complete(prompt) if server else from_langchain(self._client.invoke(prompt))
            )
            text = self._answer(completion)
        # Only our own keys are hidden: an answer may rightly be shaped like one.
        text, served = hide(text, self._keys), hide(completion.model, self._keys)
        return Reply(text, completion.input_tokens, completion.output_tokens, served=served)

    def _answer(self, completion: Completion) -> str:
        try:
            return completion.answer(self._provider.options.max_tokens)
        except Fault:
            with self._lock:
                self.tokens_wasted += completion.tokens
            raise
