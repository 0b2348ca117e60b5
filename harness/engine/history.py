"""Writing a history into an agent, no further than each question may know."""

import time
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from math import ceil

from harness.agents.loading import Agent
from harness.digest import digest
from harness.engine.blinding import CANARY, Recalled
from harness.engine.failures import blamed, reason_of
from harness.engine.guard import Hung
from harness.engine.instance import Instance
from harness.errors import EpisodeError
from harness.memory import Memory, Query
from harness.runs.records import Hit, Ingest
from harness.text import fold, folded_mentions
from harness.usage import Usage

_MOST_HANGS_IN_A_ROW = 3  # after which the history's other tasks fail without a wait
_MOST_DUMPS = 100  # of one history; one at each of its stops would take quadratic time
_HARMLESS = f"The word of the day is {CANARY}."


class Holdings:
    """All that an agent keeps, as its `dump()` showed it."""

    def __init__(self, hits: list[Hit]) -> None:
        self._hits = hits
        self._citing: dict[str, list[Hit]] = {}
        for hit in hits:
            for source in hit.sources or [""]:
                self._citing.setdefault(source, []).append(hit)

    def made_from(self, ids: Sequence[str]) -> list[Hit]:
        """The items that may come from these memories: those that cite one, or nothing."""
        return (
            [hit for id_ in (*ids, "") for hit in self._citing.get(id_, ())] if ids else self._hits
        )

    def mentions(self, value: str) -> bool:
        return folded_mentions(self._folded, value)

    @cached_property
    def _folded(self) -> str:
        return fold("\n".join(hit.line for hit in self._hits))


class History:
    """One agent with one history. `stops` are the lengths at which questions are asked."""

    def __init__(
        self,
        agent: Agent,
        memories: Sequence[Memory],
        stops: Sequence[int],
        new_instance: Callable[[], Instance],
        record: Ingest,
        log: Callable[[Ingest], None],
    ) -> None:
        self._agent = agent
        self._memories = memories
        self._stops = stops
        self._new_instance = new_instance
        self._record = record
        self._log = log
        self._instance: Instance | None = None
        self._written: int | None = None
        self._unwritable: tuple[int, EpisodeError] | None = None  # from that length on
        self._dumped: dict[int, Holdings | None] = {}
        self._hangs = 0
        self._dump_hangs = False

    def at(self, known: int) -> Instance:
        """The agent once it has the first `known` memories."""
        if self._written not in (None, known):
            rewinds = known < (self._written or 0)
            if rewinds or not self._agent.incremental:
                self.close()
        instance = self._instance = self._instance or self._new_instance()
        stops = self._stops if self._agent.incremental else [known]
        first = 0 if self._written is None else bisect_right(stops, self._written)
        for stop in stops[first : bisect_right(stops, known)]:
            self._write(instance, stop)
        return instance

    def recall(self, known: int, query: Query) -> tuple[Recalled, Usage]:
        control = partial(self._control, query)
        if not self._unwritable or known < self._unwritable[0]:
            try:
                blamed(partial(self.at, known), control)
            except EpisodeError as error:
                self._unwritable = known, error
            else:
                return self._ask_unless_it_hangs(known, query, control)
        raise self._unwritable[1].with_traceback(None)

    def next_dump(self, known: int) -> int:
        """The first length, from `known` on, at which the agent is asked what it keeps."""
        step = ceil(len(self._stops) / _MOST_DUMPS) if self._agent.incremental else 1
        place = bisect_left(self._stops, known)
        return self._stops[place + (len(self._stops) - 1 - place) % step]

    def holdings(self, known: int) -> Holdings | None:
        """None if the agent does not tell. A failure here costs only the diagnosis."""
        if known not in self._dumped and not self._dump_hangs:
            self._dumped = {known: None}
            try:
                if hasattr(self._agent.cls, "dump"):
                    self._dumped = {known: Holdings(self.at(known).dump() or [])}
            except Hung:
                self._dump_hangs = True
                self.close()
            except EpisodeError:
                pass
        return self._dumped.get(known)

    def close(self) -> None:
        if self._instance:
            self._instance.close()
        self._instance, self._written = None, None

    def _ask_unless_it_hangs(
        self, known: int, query: Query, control: Callable[[], None]
    ) -> tuple[Recalled, Usage]:
        if self._hangs >= _MOST_HANGS_IN_A_ROW:
            raise EpisodeError(f"not asked, as recall() hung for {self._hangs} tasks in a row")
        try:
            return blamed(partial(self._ask, known, query), control)
        finally:
            self._hangs = 0 if self._instance else self._hangs + 1

    def _ask(self, known: int, query: Query) -> tuple[Recalled, Usage]:
        instance = self.at(known)
        instance.env.model.take_usage()
        try:
            return instance.recall(query), instance.env.model.take_usage()
        except Hung:
            self.close()  # its thread is lost
            raise

    def _control(self, query: Query) -> None:
        """A new instance with a memory and a query that differ from these only in their words."""
        with self._new_instance() as instance:
            instance.remember(
                [replace(m, text=_HARMLESS, pinned=False) for m in self._memories[:1]]
            )
            instance.recall(replace(query, text="What is the word of the day?"))

    def _write(self, instance: Instance, stop: int) -> None:
        start, self._written = self._written or 0, stop
        stretch = self._memories[start:stop]
        if not self._agent.acts:  # the harness puts pinned memories into the prompt itself
            stretch = [memory for memory in stretch if not memory.pinned]
        ingest = self._record.model_copy(update={"id": digest(self._record.id, start, stop)})
        started = time.perf_counter()
        try:
            ingest.writes = instance.remember(stretch)
        except EpisodeError as error:
            ingest.error = reason_of(error)
            self.close()
            # A write that outlasts --timeout may only be slow, which is no crash.
            raise (EpisodeError(str(error)) if isinstance(error, Hung) else error) from None
        finally:
            ingest.usage = instance.env.model.take_usage()
            ingest.seconds = round(time.perf_counter() - started, 4)
            if stretch and (ingest.writes or ingest.error):
                self._log(ingest)
