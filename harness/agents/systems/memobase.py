"""Memobase, on a server that its user runs from https://github.com/memodb-io/memobase."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import urlencode
from uuid import UUID, uuid5

from pydantic import PositiveFloat, PositiveInt

from harness.agents.contract import About, Env
from harness.agents.wrappers import batches, in_turn, memory_from, metadata_of
from harness.core.errors import InputError, ServiceError
from harness.core.scenario import Memory, Query
from harness.core.secrets import hide, keys_in
from harness.core.text import digest
from harness.models.backend import Backend
from harness.models.endpoint import Endpoint, check_url, read_key
from harness.models.faults import Fault, from_status
from harness.models.retries import Retrier

_TOKEN_VARIABLE = "MEMOBASE_API_KEY"
_TOKENS = 2000
_ALL = 10**6
_MESSAGES_IN_A_BLOB = 2  # as in its makers' evaluation
_SAFE_BLOB_BYTES = 15_000  # a longer blob could push those before it out of a write, unannounced
_BETWEEN_SECTIONS = "\n<end of the profile>\n"


class Memobase:
    """Memobase: a profile and events, on your server: ?url=http://localhost:8019."""

    uses_embedder = False

    def __init__(
        self,
        env: Env,
        url: str,
        token_env: str = _TOKEN_VARIABLE,
        tokens: PositiveInt = _TOKENS,
        timeout: PositiveFloat = 600,
    ) -> None:
        self._to_delete = ExitStack()
        self._server = self._to_delete.enter_context(closing(_Server(url, token_env, timeout)))
        self._namespace = UUID(env.namespace)
        self._tokens = tokens
        self._people: dict[str | None, dict[str | None, _Person]] = defaultdict(dict)  # by user

    @classmethod
    def preflight(
        cls, backend: Backend, url: str, token_env: str = _TOKEN_VARIABLE, **_: object
    ) -> None:
        cls.about(url, token_env)

    @classmethod
    def about(
        cls, url: str, token_env: str = _TOKEN_VARIABLE, tokens: int = _TOKENS, **_: object
    ) -> About:
        version = "unknown"
        with closing(_Server(url, token_env, timeout=10)) as server:
            try:
                configured = server.ask("GET", "/project/profile_config")["profile_config"]
            except ServiceError as error:
                raise InputError(str(error)) from None
            with suppress(ServiceError, KeyError):  # a proxy may pass on the API alone
                version = server.send("GET", "/openapi.json")["info"]["version"]
        departures = (
            "its server calls a model and an embedder of its own, which the run neither chooses "
            "nor counts, and whose time is in its latency",
            "as in its makers' evaluation, each conversation is flushed as it ends, each of two "
            "named speakers has a profile, and events fill the room that a profile leaves",
            f"its context is {tokens:,} tokens, where the default is 1,000",
            *["the project has a profile configuration of its own"] * bool(configured),
        )
        return About(system="Memobase", version=version, departures=departures)

    def remember(self, memories: list[Memory]) -> None:
        user, speakers = memories[0].user, dict.fromkeys(map(_name_of, memories))
        # Memobase learns of one side of a chat, so one between two people is told from both.
        names = list(speakers) if len(speakers) == 2 and all(speakers) else [None]
        for name in names:
            if name not in self._people[user]:
                id_ = uuid5(self._namespace, ascii((user, name)))
                self._server.ask("POST", "/users", {"id": id_})
                self._to_delete.callback(self._server.ask, "DELETE", f"/users/{id_}")
                self._people[user][name] = _Person(self._server, id_, name)
            for batch in batches(memories, len(memories)):
                self._people[user][name].write(batch)

    def flush(self) -> None:
        for person in self._everybody():
            person.take_stock()

    def recall(self, query: Query) -> list[Memory]:
        asked = dict.fromkeys([query.user, None])
        people = [person for user in asked for person in self._people[user].values()]
        return in_turn([one.context(query.text, self._tokens // len(people)) for one in people])

    def forget(self, ids: list[str]) -> None:
        for person in self._everybody():
            person.forget(set(ids))

    def dump(self) -> list[Memory]:
        return [memory for person in self._everybody() for memory in person.dump()]

    def close(self) -> None:
        self._to_delete.close()

    def _everybody(self) -> list["_Person"]:
        return [person for people in self._people.values() for person in people.values()]


def _name_of(memory: Memory) -> str | None:
    return None if (memory.speaker or "user").lower() in ("user", "assistant") else memory.speaker


@dataclass
class _Write:
    """One run of Memobase's model over its buffer, and what the server said came of it."""

    memories: list[Memory]  # without their text
    blobs: list[str]
    event: str | None = None
    entries: Sequence[str] = ()  # of the profile, added or changed


class _Person:
    """One user of the server, who is the speaker `name` or else whoever is not the assistant."""

    def __init__(self, server: "_Server", id_: UUID, name: str | None) -> None:
        self._id = id_
        self._server = server
        self._name = name
        self._writes: list[_Write] = []
        self._waiting = _Write([], [])
        self._origins: dict[str, list[Memory]] = {}  # by a gist's digest, or a profile's slot
        self._changed = False

    def write(self, memories: list[Memory]) -> None:
        self._changed = True
        for some in batches(memories, _MESSAGES_IN_A_BLOB):
            if sum(len(memory.line.encode()) for memory in some) > _SAFE_BLOB_BYTES:
                self._flush()
            blob = {"blob_type": "chat", "blob_data": {"messages": list(map(self._message, some))}}
            done = self._server.ask("POST", f"/blobs/insert/{self._id}", blob, wait_process=True)
            self._waiting.memories += [replace(memory, text="") for memory in some]
            self._waiting.blobs.append(done["id"])
            self._note(done["chat_results"])
        self._flush()

    def take_stock(self) -> None:
        """Note the sources of all that a context can show, which names none."""
        if not self._changed:
            return
        self._origins = {_slot(entry): self._sources_of(entry) for entry in self._profile()}
        gists = [
            (gist, write) for event, write in self._events() for gist in _gists(event["event_tip"])
        ]
        for gist, write in gists:
            self._origins.setdefault(digest(gist), []).extend(write.memories)
        # Where its embedder fails, the server stores the gists so that no search finds them.
        path = f"/users/event_gist/search/{self._id}"
        found = self._server.ask("GET", path, query="all", topk=_ALL, similarity_threshold=-2)
        if lost := len(gists) - len(found["gists"]):
            raise ServiceError(f"Memobase could not embed {lost} of its notes: see its log")
        self._changed = False

    def context(self, question: str, tokens: int) -> list[Memory]:
        """The profile as one item, since it is not ranked, and then the gists of events."""
        text = self._server.ask(
            "GET",
            f"/users/context/{self._id}",
            max_token_size=tokens,
            chats_str=json.dumps([{"role": "user", "content": question}], ensure_ascii=False),
            fill_window_with_events=True,
            customize_context_prompt=f"{{profile_section}}{_BETWEEN_SECTIONS}{{event_section}}",
        )["context"]
        profile, _, events = text.partition(_BETWEEN_SECTIONS)
        found = [self._memory(gist[1:], self._origins[digest(gist)]) for gist in _gists(events)]
        slots = (line[2:].partition(": ")[0] for line in profile.split("\n"))
        if sources := [memory for slot in slots for memory in self._origins.get(slot, ())]:
            # Its entries have dates of their own.
            found.insert(0, replace(self._memory(profile, sources), time=None, scope=None))
        return found

    def forget(self, ids: set[str]) -> None:
        """Nothing tells what came from which message, so all that their writes made goes."""
        doomed = [w for w in self._writes if any(memory.id in ids for memory in w.memories)]
        for write in doomed:
            self._writes.remove(write)
            self._changed = True
            kept = {entry["id"] for entry in self._profile()}
            paths = [f"/users/event/{self._id}/{write.event}"] if write.event else []
            paths += [
                f"/users/profile/{self._id}/{id_}" for id_ in kept.intersection(write.entries)
            ]
            paths += [f"/blobs/{self._id}/{id_}" for id_ in write.blobs]
            for path in paths:
                self._server.ask("DELETE", path)

    def dump(self) -> Iterator[Memory]:
        for entry in self._profile():
            yield self._memory(f"{_slot(entry)}: {entry['content']}", self._sources_of(entry))
        for event, write in self._events():
            changes = [change["content"] for change in event["profile_delta"] or ()]
            yield self._memory("\n".join([event["event_tip"], *changes]), write.memories)

    def _message(self, memory: Memory) -> dict[str, str | None]:
        speaker = memory.speaker or "user"
        is_user = speaker == self._name if self._name else speaker.lower() != "assistant"
        return {
            "role": "user" if is_user else "assistant",
            "alias": _name_of(memory),
            "content": memory.text,
            # Without one it would show the model the clock's date.
            "created_at": f"{memory.time:%Y/%m/%d %H:%M}" if memory.time else "undated",
        }

    def _flush(self) -> None:
        self._note(self._server.ask("POST", f"/users/buffer/{self._id}/chat", wait_process=True))

    def _note(self, results: list[dict[str, Any]] | None) -> None:
        for result in results or ():
            entries = [*result["add_profiles"], *result["update_profiles"]]
            self._writes.append(replace(self._waiting, event=result["event_id"], entries=entries))
            self._waiting = _Write([], [])

    def _profile(self) -> Any:
        return self._server.ask("GET", f"/users/profile/{self._id}")["profiles"]

    def _events(self) -> list[tuple[Any, _Write]]:
        writes = {write.event: write for write in self._writes}
        events = self._server.ask("GET", f"/users/event/{self._id}", topk=_ALL)["events"]
        return [(event["event_data"], writes[event["id"]]) for event in reversed(events)]

    def _sources_of(self, entry: dict[str, Any]) -> list[Memory]:
        return [one for w in self._writes if entry["id"] in w.entries for one in w.memories]

    def _memory(self, text: str, sources: list[Memory]) -> Memory:
        once = list({memory.id: memory for memory in sources}.values())
        return replace(memory_from(text.strip(), metadata_of(once)), speaker=self._name)


def _gists(event: str) -> list[str]:
    """The lines of an event that the server indexes."""
    return [line for line in map(str.strip, event.split("\n")) if line.startswith("-")]


def _slot(entry: dict[str, Any]) -> str:
    return "{topic}::{sub_topic}".format_map(entry["attributes"])


class _Server:
    def __init__(self, url: str, token_env: str, timeout: float) -> None:
        check_url(url, "Memobase's url")
        token = read_key(token_env, required=True)
        self._keys = [token, *keys_in(url)]
        self._endpoint = Endpoint(url, token, timeout, from_status)
        self._reads = Retrier(most_at_once=1, retries=4)
        self._writes = Retrier(most_at_once=1, retries=0)  # a second try could store it twice

    def ask(self, method: str, path: str, body: object = None, **query: object) -> Any:
        """The server reports its faults in the body, under status 200."""
        reply = self.send(method, f"/api/v1{path}?{urlencode(query)}", body)
        if not isinstance(reply, dict) or "errno" not in reply:
            raise ServiceError("the server at Memobase's url does not speak its API")
        if reply["errno"]:
            raise ServiceError(f"Memobase: {hide(str(reply.get('errmsg')), self._keys)}")
        return reply["data"]

    def send(self, method: str, path: str, body: object = None) -> Any:
        retrier = self._reads if method == "GET" else self._writes
        path = self._endpoint.path + path
        try:
            return retrier.call(lambda: json.loads(self._endpoint.send(method, path, body)))
        except Fault as fault:
            raise ServiceError(f"Memobase: {fault.told(self._keys)}") from None

    def close(self) -> None:
        self._endpoint.close()
