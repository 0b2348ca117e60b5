"""The blocking `model(prompt)` that readers, judges and adapters call."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from functools import cached_property

from pydantic import TypeAdapter

from harness.cache import Cache
from harness.digest import digest
from harness.models.allowance import Allowance
from harness.models.backend import Backend, Reply, Request
from harness.usage import Usage

DEFAULT_MAX_TOKENS = 128

_REPLY = TypeAdapter(Reply)

Accept = Callable[[Reply], bool]


class Calls:
    """One backend's calls for a whole run: each distinct request is paid for once."""

    def __init__(self, backend: Backend, cache: Cache) -> None:
        self.backend = backend
        self.tokens_spent = 0  # on calls that the cache could not answer
        self._cache = cache
        self._in_flight: dict[str, Future[Reply]] = {}
        self._lock = threading.Lock()

    @cached_property
    def _identity(self) -> str:
        return digest(self.backend.identity())

    def start(self, request: Request, repeat: int, accept: Accept | None) -> Future[Reply]:
        """The cached reply, the same call in flight, or a new call."""
        key = digest("reply", self._identity, request, repeat)
        with self._lock:
            if key in self._in_flight:
                return self._in_flight[key]
            shared = self._in_flight[key] = Future()

        def finish(outcome: Callable[[], Reply | None]) -> None:
            try:
                reply = outcome()
            except BaseException as error:
                del self._in_flight[key]
                shared.set_exception(error)
            else:
                if reply is not None:
                    del self._in_flight[key]
                    shared.set_result(reply)

        def keep(reply: Reply) -> Reply:
            self._count(request, reply)
            if accept is None or accept(reply):
                self._cache.put({key: _REPLY.dump_json(reply)})
            return reply

        def look_up_or_submit() -> Reply | None:
            if cached := self._cache.get([key]):
                return _REPLY.validate_json(cached[key])
            call = self.backend.submit(request)
            call.add_done_callback(lambda _: finish(lambda: keep(call.result())))
            return None

        finish(look_up_or_submit)
        return shared

    def _count(self, request: Request, reply: Reply) -> None:
        read = reply.input_tokens or self.backend.count_tokens(request.prompt)
        written = reply.output_tokens or self.backend.count_tokens(reply.text)
        with self._lock:
            self.tokens_spent += read + written


class Model:
    """One caller's handle on a model. `usage` counts what went through this handle."""

    def __init__(self, calls: Calls, repeat: int = 0, allowance: Allowance | None = None) -> None:
        self.backend = calls.backend
        self.usage = Usage()
        self.waiting = 0  # calls under way; an adapter's time limit does not run during them
        self.fault: Exception | None = None  # the last failure, even if the caller swallowed it
        self._calls = calls
        self._repeat = repeat
        self._allowance = allowance
        self._lock = threading.Lock()

    def __call__(self, prompt: str, max_tokens: int = DEFAULT_MAX_TOKENS) -> str:
        return self.reply(prompt, max_tokens).text

    def map(self, prompts: Sequence[str], max_tokens: int = DEFAULT_MAX_TOKENS) -> list[str]:
        """Replies to many prompts at once, which is much faster than one after another."""
        return [reply.text for reply in self._replies(prompts, max_tokens, None)]

    def reply(
        self, prompt: str, max_tokens: int = DEFAULT_MAX_TOKENS, accept: Accept | None = None
    ) -> Reply:
        """The whole reply. One that `accept` turns down is not cached, so asking again retries."""
        return self._replies([prompt], max_tokens, accept)[0]

    def fresh(self) -> "Model":
        """Another handle on the same model, with its own count."""
        return Model(self._calls, self._repeat, self._allowance)

    def take_usage(self) -> Usage:
        """The count so far, which then starts again from zero."""
        with self._lock:
            usage, self.usage = self.usage, Usage()
        return usage

    def _replies(
        self, prompts: Sequence[str], max_tokens: int, accept: Accept | None
    ) -> list[Reply]:
        with self._wait():
            started = [self._start(Request(prompt, max_tokens), accept) for prompt in prompts]
            replies = [call.result() for call in started]
        for reply in replies:
            self._add(reply.input_tokens, reply.output_tokens)
        return replies

    def _start(self, request: Request, accept: Accept | None) -> Future[Reply]:
        if (allowance := self._allowance) is None:
            return self._calls.start(request, self._repeat, accept)
        tokens = self.backend.count_tokens(request.prompt) + request.max_tokens
        allowance.reserve(tokens)
        call = self._calls.start(request, self._repeat, accept)
        call.add_done_callback(lambda _: allowance.release(tokens))
        return call

    @contextmanager
    def _wait(self) -> Iterator[None]:
        with self._lock:
            self.waiting += 1
        try:
            yield
        except Exception as error:
            self.fault = error
            raise
        finally:
            with self._lock:
                self.waiting -= 1

    def _add(self, input_tokens: int | None, output_tokens: int | None) -> None:
        unmetered = input_tokens is None or output_tokens is None
        with self._lock:
            self.usage += Usage(1, input_tokens or 0, output_tokens or 0, int(unmetered))
