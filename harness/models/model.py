"""The blocking `model(prompt)` that readers, judges and adapters call, cached and capped."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property, partial

from pydantic import TypeAdapter

from harness.cache import Cache
from harness.core.console import say
from harness.core.episode import Usage
from harness.core.errors import RunStopped
from harness.core.text import digest
from harness.models.allowance import Allowance
from harness.models.backend import Backend, Chat, Reply, Request
from harness.models.incidentals import Form, Incidentals
from harness.models.threads import InFlight, Waits

DEFAULT_MAX_TOKENS = 128

_REPLY = TypeAdapter(Reply)
_HOW_TO_VOUCH = (
    "another run's replies are not used, since the server does not show which model it has loaded. "
    "Runs share replies if you give the model the option revision=NAME, with a new NAME whenever "
    "you load another."
)

Accept = Callable[[Reply], bool]


class Model:
    """One caller's handle on a model. `usage` counts what went through this handle.

    Each call is reserved against the `allowance`, unless the caller's work is `admitted` already.
    """

    def __init__(
        self,
        calls: "Calls",
        repeat: int = 0,
        allowance: Allowance | None = None,
        seed: int = 0,
        admitted: bool = False,
        waits: Waits | None = None,
    ) -> None:
        self.usage = Usage()
        self.waits = waits or Waits()
        self.fault: Exception | None = None  # the last failure, even if the caller swallowed it
        self.incidentals: Incidentals | None = None  # where all of the caller's data is known
        self._calls = calls
        self._repeat = repeat
        self._allowance = allowance
        self._seed = seed
        self._admitted = admitted
        self._lock = threading.Lock()

    @property
    def backend(self) -> Backend:
        return self._calls.backend

    def __call__(self, prompt: str, max_tokens: int = DEFAULT_MAX_TOKENS) -> str:
        return self.reply(prompt, max_tokens).text

    def map(self, prompts: Sequence[str], max_tokens: int = DEFAULT_MAX_TOKENS) -> list[str]:
        """Replies to many prompts at once, which is much faster than one after another."""
        requests = [Request(prompt, max_tokens) for prompt in prompts]
        return [reply.text for reply in self._replies(requests)]

    def reply(
        self,
        prompt: str,
        max_tokens: int = DEFAULT_MAX_TOKENS,
        accept: Accept | None = None,
        chat: Chat | None = None,
    ) -> Reply:
        """The whole reply. One that `accept` turns down is not cached, so asking again retries."""
        return self._replies([Request(prompt, max_tokens, chat)], accept)[0]

    def relay(self, request: Request, accept: Accept | None = None) -> Reply:
        """For the gateway, which keeps its own faults. Nothing else bounds its clients' calls."""
        if self._allowance:
            self._allowance.require_some_left()
        return self._counted([request], accept)[0]

    def fresh(self) -> "Model":
        """Another handle on the same model, with its own count."""
        other = Model(
            self._calls, self._repeat, self._allowance, self._seed, self._admitted, self.waits
        )
        other.incidentals = self.incidentals
        return other

    @contextmanager
    def switched_to(self, calls: "Calls") -> Iterator[None]:
        """Another model answers this handle for a while."""
        usual, self._calls = self._calls, calls
        try:
            yield
        finally:
            self._calls = usual

    @contextmanager
    def admitted(self) -> Iterator[None]:
        """For a while, its calls belong to work that the token cap has already let in."""
        usual, self._admitted = self._admitted, True
        try:
            yield
        finally:
            self._admitted = usual

    def _replies(self, requests: list[Request], accept: Accept | None = None) -> list[Reply]:
        try:
            return self._counted(requests, accept)
        except Exception as error:
            self.fault = error
            raise

    def _counted(self, requests: list[Request], accept: Accept | None) -> list[Reply]:
        with self.waits:
            started = [self._start(request, accept) for request in requests]
            replies = [call.result() for call in started]
        for reply in replies:
            self._add(reply)
        return replies

    def _start(self, request: Request, accept: Accept | None) -> Future[Reply]:
        if (allowance := self._allowance) is None or self._admitted:
            return self._calls.start(request, self._seed, self._repeat, accept, self.incidentals)
        tokens = self.backend.count_tokens(request.prompt) + request.max_tokens
        allowance.reserve(tokens)
        call = self._calls.start(request, self._seed, self._repeat, accept, self.incidentals)
        call.add_done_callback(lambda _: allowance.release(tokens))
        return call

    def _add(self, reply: Reply) -> None:
        read, written = reply.input_tokens, reply.output_tokens
        unmetered = read is None or written is None
        with self._lock:
            self.usage += Usage(1, read or 0, written or 0, int(unmetered), int(reply.cached))


class Calls:
    """One backend's calls for a whole run: each distinct request is paid for once.

    `cache` is the run folder's own, and holds every reply that the run has used. `shared` holds
    other folders' too, which are used only where they are known to come from the same model.
    """

    def __init__(self, backend: Backend, cache: Cache, shared: Cache | None = None) -> None:
        self.backend = backend
        self.tokens_spent = 0  # on calls that no cache could answer
        self.served: str | None = None  # `Reply.served`, once this process has had a new reply
        self.used = False
        self._own = cache
        self._shared = shared if backend.shares_cache else None
        self._in_flight = InFlight[Reply]()
        self._lock = threading.Lock()
        self._proving = threading.Lock()
        self._told_to_vouch = False

    @cached_property
    def _identity(self) -> str:
        return digest(self.backend.identity())

    def start(
        self,
        request: Request,
        seed: int,
        repeat: int,
        accept: Accept | None,
        incidentals: Incidentals | None = None,
    ) -> Future[Reply]:
        """A kept reply, the same call in flight, or a new call."""
        self.used = True
        asked = self.backend.as_sent(request)
        samples = self.backend.samples or request.relayed  # which may set its own temperature
        draw = repeat, seed if samples else 0
        key = digest("reply", self._identity, asked, *draw)
        if form := incidentals.form_of(asked) if incidentals else None:
            form = replace(form, key=digest("form", self._identity, form.key, *draw))
        future, first = self._in_flight.join(key)
        if first:
            with self._in_flight.sharing_failure(key):
                keep = partial(self._keep, key, form, request, accept)
                if ours := _read(self._own, key, form):
                    self._in_flight.finish(key, ours)
                elif (theirs := _read(self._shared, key, form)) and (
                    reply := self._reuse(request, theirs)
                ):
                    keep(reply)
                else:
                    answered = partial(self._answered, key, request, keep)
                    self.backend.submit(request).add_done_callback(answered)
        return future

    def _answered(
        self, key: str, request: Request, keep: Callable[[Reply], None], call: Future[Reply]
    ) -> None:
        with self._in_flight.sharing_failure(key):
            keep(self._paid(request, call))

    def _keep(
        self, key: str, form: Form | None, request: Request, accept: Accept | None, reply: Reply
    ) -> None:
        if accept is None or accept(reply):
            entry = {key: _REPLY.dump_json(reply)}
            if form and (general := form.blanked(request, reply)):
                entry[form.key] = _REPLY.dump_json(general)
            self._own.put(entry)
            if self._shared and not reply.cached:
                self._shared.put_soon(entry)
        self._in_flight.finish(key, reply)

    def _reuse(self, request: Request, theirs: Reply) -> Reply | None:
        """Another folder's reply, if its model is still the one that answers. One call tells."""
        new = None
        with self._proving:
            if not self.backend.proves(theirs.served):
                if not self._told_to_vouch:
                    say(f"{self.backend.name}: {_HOW_TO_VOUCH}")
                self._told_to_vouch = True
                return None
            if self.backend.remote and self.served is None:
                new = self._paid(request, self.backend.submit(request))
        return replace(theirs, cached=True) if theirs.served == (self.served or "") else new

    def _paid(self, request: Request, call: Future[Reply]) -> Reply:
        reply = call.result()
        read = reply.input_tokens or self.backend.count_tokens(request.prompt)
        written = reply.output_tokens or self.backend.count_tokens(reply.text)
        with self._lock:
            self.tokens_spent += read + written
            if self.served is None or (reply.served and reply.served != self.served):
                self._hold_to(reply.served)
        return reply

    def _hold_to(self, served: str) -> None:
        """The first model that a folder's replies name is the only one that it takes."""
        key = digest("served", self._identity)
        first = self._own.get([key]).get(key, b"").decode()
        if first and served and first != served:
            raise RunStopped(
                f"{self.backend.name} is now answered by {served}, but this folder has replies "
                f"from {first}. Serve that model again, or start afresh with another --out"
            )
        if served:
            self._own.put({key: served.encode()})
        self.served = served


def _read(cache: Cache | None, key: str, form: Form | None) -> Reply | None:
    """The reply to this very request, or else to one that differs only in its incidentals."""
    found = cache.get([key, form.key] if form else [key]) if cache else None
    if form and found and key not in found:
        return form.filled(_REPLY.validate_json(found[form.key]))
    return _REPLY.validate_json(found[key]) if found else None
