"""A memory service in any language, over a small JSON protocol."""

import json
import time
from contextlib import closing, suppress
from datetime import datetime
from typing import TypeVar
from uuid import uuid4
from weakref import WeakValueDictionary

from pydantic import BaseModel, ConfigDict, PositiveFloat, ValidationError

from harness.agents.contract import Env
from harness.agents.wrappers import TOKEN_VARIABLE
from harness.core.errors import InputError, ServiceError
from harness.core.scenario import Memory, Query
from harness.core.secrets import hide, keys_in
from harness.core.text import digest
from harness.models.backend import Backend
from harness.models.endpoint import Endpoint, check_url, read_key
from harness.models.faults import Fault, first_problem, from_error_in_reply, from_status
from harness.models.retries import Retrier

Shape = TypeVar("Shape", bound=BaseModel)

_MEMORIES_IN_A_WRITE = 100
_SENT_FIELDS = ("id", "text", "time", "speaker", "session", "scope")

# Instances that use one service slow down together.
_retriers: WeakValueDictionary[tuple[str, str], Retrier] = WeakValueDictionary()


class _Indexing(BaseModel):
    indexed: int
    forgets: bool = False


class _ServedMemory(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    text: str
    id: str = ""
    sources: tuple[str, ...] = ()
    time: datetime | None = None
    speaker: str | None = None
    scope: str | None = None
    score: float | None = None


class _ServedMemories(BaseModel):
    memories: list[_ServedMemory]


class HttpMemory:
    """A memory service over HTTP: ?url=http://localhost:8700."""

    uses_embedder = False

    def __init__(
        self,
        env: Env,
        url: str,
        token_env: str | None = None,
        timeout: PositiveFloat = 30,
        wait: PositiveFloat = 120,
        dump: bool = False,
    ) -> None:
        self._space = _Namespace(url, env.namespace, token_env, timeout)
        self._k = env.k
        self._wait = wait
        self._written = 0
        self._dumps = dump

    @classmethod
    def preflight(
        cls, backend: Backend, url: str, token_env: str | None = None, **_: object
    ) -> None:
        space = _Namespace(url, uuid4().hex, token_env, timeout=10)
        try:
            with closing(space.endpoint):
                status = space.read(_Indexing, "GET")
        except ServiceError as error:
            raise InputError(str(error)) from None
        if status.indexed:
            raise InputError("the memory service has memories in a new namespace")

    def remember(self, memories: list[Memory]) -> None:
        for start in range(0, len(memories), _MEMORIES_IN_A_WRITE):
            some = memories[start : start + _MEMORIES_IN_A_WRITE]
            fields = [{name: getattr(it, name) for name in _SENT_FIELDS} | _user(it) for it in some]
            self._space.send("PUT", "/memories", {"memories": fields})
            self._written += len(some)

    def flush(self) -> None:
        deadline, pause = time.monotonic() + self._wait, 0.02
        while (indexed := self._space.read(_Indexing, "GET").indexed) != self._written:
            counts = f"the memory service has indexed {indexed} of {self._written} memories"
            if indexed > self._written:
                raise ServiceError(f"{counts}: it stored a write twice, or shares namespaces")
            if time.monotonic() > deadline:
                raise ServiceError(f"{counts} after {self._wait:g} s; raise &wait=SECONDS")
            time.sleep(pause)
            pause = min(pause * 1.5, 1)

    def recall(self, query: Query) -> list[Memory]:
        asked = {"query": query.text, "time": query.time, "k": self._k}
        return self._list("POST", "/search", asked | _user(query))

    def forget(self, ids: list[str]) -> None:
        if not self._space.read(_Indexing, "GET").forgets:
            raise NotImplementedError
        self._space.send("POST", "/forget", {"ids": ids})

    def dump(self) -> list[Memory]:
        if not self._dumps:
            raise NotImplementedError
        return self._list("GET", "/memories")

    def close(self) -> None:
        with closing(self._space.endpoint):
            self._space.send("DELETE")

    def _list(self, method: str, path: str, body: object = None) -> list[Memory]:
        listing = self._space.read(_ServedMemories, method, path, body)
        return [Memory(**dict(found)) for found in listing.memories]


def _user(item: Memory | Query) -> dict[str, str]:
    """Left out where there is none, as a service that knows no users may refuse the field."""
    return {} if item.user is None else {"user": item.user}


class _Namespace:
    """Requests to one namespace. Each may be repeated safely, so each is retried."""

    def __init__(self, url: str, name: str, token_env: str | None, timeout: float) -> None:
        check_url(url, "the memory service's url")
        token = read_key(token_env or TOKEN_VARIABLE, required=bool(token_env))
        self._keys = [token, *keys_in(url)]
        self.endpoint = Endpoint(url, token, timeout, from_status)
        self._path = f"{self.endpoint.path}/namespaces/{name}"
        self._retrier = _retriers.setdefault((url, token), Retrier(most_at_once=32, retries=6))

    def read(self, shape: type[Shape], method: str, path: str = "", body: object = None) -> Shape:
        try:
            return shape.model_validate_json(hide(self.send(method, path, body), self._keys))
        except ValidationError as error:
            problem = first_problem(error)
            raise ServiceError(f"the memory service's reply is off protocol: {problem}") from None

    def send(self, method: str, path: str = "", body: object = None) -> str:
        headers = {"idempotency-key": digest(self._path, body)} if method == "PUT" else {}

        def attempt() -> str:
            answer = self.endpoint.send(method, self._path + path, body, headers=headers)
            with suppress(ValueError, AttributeError):
                if error := json.loads(answer).get("error"):
                    raise from_error_in_reply(error)
            return answer.decode(errors="replace")

        try:
            return self._retrier.call(attempt)
        except Fault as fault:
            raise ServiceError(f"the memory service: {fault.told(self._keys)}") from None
