"""Nemori, which its user installs from https://github.com/nemori-ai/nemori."""

import asyncio
import sys
from dataclasses import replace
from datetime import datetime
from importlib.metadata import version
from typing import TYPE_CHECKING, Any
from unittest.mock import patch

from harness.agents.contract import About, Env
from harness.agents.documents import UTC
from harness.agents.swallowed import Swallowed
from harness.agents.wrappers import (
    batches,
    in_turn,
    memory_from,
    metadata_of,
    partition_of,
    partitions_open_to,
)
from harness.core.errors import InputError, ServiceError
from harness.core.scenario import Memory, Query

if TYPE_CHECKING:
    from harness.models.backend import Backend

_LONGEST_ROLE = 20  # its column's width
_BEFORE_ANY_DATE = datetime(2000, 1, 1)


class Nemori:
    """Nemori: episodes, and facts that they teach. Give ?python=PATH&postgres=URL."""

    own_process = True
    model_passes = None

    def __init__(self, env: Env, postgres: str) -> None:
        self._k = env.k
        self._agent = env.namespace
        self._swallowed = Swallowed("Nemori", "nemori")
        self._users: set[str] = set()
        self._time = _BEFORE_ANY_DATE
        self._given: list[Memory] = []  # without their text
        self._origins: dict[str, list[Memory]] = {}  # of each episode and fact
        # Its pool belongs to the loop that opens it.
        self._loop = asyncio.new_event_loop()
        self._run = self._loop.run_until_complete
        self._database = self._run(_connect(postgres))
        self._system = self._run(_assemble(env, self._database, self._swallowed))

        from nemori.db.buffer_store import PgMessageBufferStore
        from nemori.db.episode_store import PgEpisodeStore
        from nemori.db.semantic_store import PgSemanticStore

        self._buffer = PgMessageBufferStore(self._database)
        self._episodes = PgEpisodeStore(self._database)
        self._facts = PgSemanticStore(self._database)

    @classmethod
    def preflight(cls, backend: "Backend", postgres: str) -> None:
        """Makes Nemori's tables, which instances that start together would race to make."""
        from nemori.db.migrations import get_migrations

        async def migrate() -> None:
            database = await _connect(postgres)
            await database.ensure_schema(get_migrations())
            await database.close()

        try:
            asyncio.run(migrate())
        except ServiceError as error:
            raise InputError(str(error)) from None

    @classmethod
    def about(cls, **_: object) -> About:
        return About(
            system="Nemori",
            version=version("nemori"),
            departures=(
                "it uses the run's embedder, and Qdrant's exact search in memory",
                "each conversation is processed whole as it ends, and not in the background",
                "a lone message makes an episode, as in its makers' evaluation, and is not dropped",
                "a model call may take longer than 30 seconds",
                "recall takes episodes and facts in turn, without the episodes' source messages",
                "a message's microseconds are its number",
                "an undated message gets the last date before it, or 1 January 2000, not today's",
            ),
        )

    def remember(self, memories: list[Memory]) -> None:
        user = partition_of(memories[0].user)
        self._users.add(user)
        for batch in batches(memories, len(memories)):
            first = len(self._given)
            self._run(self._system.add_messages(user, [self._message(one) for one in batch]))
            with self._swallowed.raising(reads_replies=True):
                episodes = self._run(self._system.flush(user))
            for episode in episodes:
                stamps = (message["timestamp"] for message in episode.source_messages)
                numbers = {datetime.fromisoformat(stamp).microsecond for stamp in stamps}
                self._origins[episode.id] = [self._given[number] for number in sorted(numbers)]
            for fact in self._facts_of(user):  # a merge cuts a fact's link to its episode
                origin = self._origins.get(fact.source_episode_id, self._given[first:])
                self._origins.setdefault(fact.id, origin)

    def flush(self) -> None:
        self._swallowed.require_readable()

    def recall(self, query: Query) -> list[Memory]:
        rankings = []
        for user in partitions_open_to(query.user):
            if user in self._users:
                found = self._run(self._system.search(user, query.text, self._k, self._k))
                rankings += [found.episodes, found.semantic_memories]
        return [self._memory(item) for item in in_turn(rankings)]

    def forget(self, ids: list[str]) -> None:
        """It deletes nothing smaller than an episode, and leaves the facts to its caller."""
        for user in self._users:
            doomed = [
                episode.id
                for episode in self._episodes_of(user)
                if any(memory.id in ids for memory in self._origins[episode.id])
            ]
            for fact in self._facts_of(user):
                if fact.source_episode_id in doomed:
                    self._run(self._system.delete_semantic(user, fact.id))
            for episode_id in doomed:
                self._run(self._system.delete_episode(user, episode_id))

    def dump(self) -> list[Memory]:
        kept = []
        for user in self._users:
            kept += [self._memory(fact) for fact in self._facts_of(user)]
            for episode in self._episodes_of(user):
                told = self._memory(episode)
                said = [message["content"] for message in episode.source_messages]
                kept.append(replace(told, text="\n".join([told.text, *said])))
        return sorted(kept, key=lambda memory: memory.text)

    def close(self) -> None:
        for user in self._users:
            self._run(self._system.delete_user(user))
            # That leaves the messages of a write that failed.
            waiting = self._run(self._buffer.get_unprocessed(user, self._agent))
            ids = [message.metadata["buffer_id"] for message in waiting]
            self._run(self._buffer.mark_processed(user, self._agent, ids))
        self._run(self._database.close())

    def _message(self, memory: Memory) -> Any:
        from nemori import Message

        self._time = memory.time or self._time
        # Nemori drops ids and sorts by time alone, so the time has to carry both id and order.
        stamp = self._time.replace(microsecond=len(self._given), tzinfo=UTC)
        self._given.append(replace(memory, text=""))
        if memory.speaker and len(memory.speaker) <= _LONGEST_ROLE:
            return Message(memory.speaker, memory.text, stamp)
        return Message("user", memory.attributed, stamp)

    def _episodes_of(self, user: str) -> Any:
        return self._run(self._episodes.list_by_user(user, self._agent, limit=sys.maxsize))

    def _facts_of(self, user: str) -> Any:
        return self._run(self._facts.list_by_user(user, self._agent))

    def _memory(self, item: Any) -> Memory:
        text = f"{item.title}: {item.content}" if hasattr(item, "title") else item.content
        return memory_from(text, metadata_of(self._origins[item.id]))


async def _connect(postgres: str) -> Any:
    from nemori import DatabaseError
    from nemori.db.connection import DatabaseManager

    database = DatabaseManager()
    try:
        await database.init(postgres, min_size=1, max_size=2)  # many instances share the server
    except DatabaseError as error:
        raise ServiceError(f"Nemori cannot use its PostgreSQL database: {error}") from None
    return database


async def _assemble(env: Env, database: Any, swallowed: Swallowed) -> Any:
    """Nemori's own factory, with the two things that its configuration cannot set."""
    from nemori import MemoryConfig, create_memory_system
    from nemori.db.qdrant_store import QdrantVectorStore
    from nemori.llm.orchestrator import LLMOrchestrator
    from qdrant_client import QdrantClient

    class Patient(LLMOrchestrator):  # type: ignore[misc]
        """Its fixed time-out would also count the wait in our queue. The gateway retries."""

        async def execute(self, request: Any) -> Any:
            swallowed.replies += bool(request.response_format)
            return await super().execute(replace(request, timeout=None, retries=1))

    gateway = env.gateway
    config = MemoryConfig(
        agent_id=env.namespace,
        llm_model=gateway.model,
        llm_api_key=gateway.key,
        llm_base_url=gateway.url,
        embedding_model=gateway.embedder,
        embedding_api_key=gateway.key,
        embedding_base_url=gateway.url,
        episode_min_messages=1,
        buffer_size_min=sys.maxsize,  # so that only `flush` starts work, and its faults reach us
        buffer_size_max=sys.maxsize,
    )
    with (
        patch("nemori.db.qdrant_store.QdrantClient", return_value=QdrantClient(":memory:")),
        patch("nemori.factory.LLMOrchestrator", Patient),
    ):
        vectors = QdrantVectorStore()
        vectors.ensure_collections(gateway.dimensions)
        return await create_memory_system(config, database, vectors)
