"""Writing a history into an agent, no further than each question may know."""

import time
from collections.abc import Callable, Sequence

from harness.agents.loading import Agent
from harness.digest import digest
from harness.engine.blinding import Recalled
from harness.engine.guard import Hung
from harness.engine.instance import Instance
from harness.errors import EpisodeError
from harness.memory import Memory, Query
from harness.runs.records import Hit, Ingest
from harness.secrets import redact
from harness.usage import Usage

_MOST_HANGS_IN_A_ROW = 3  # after which the history's other tasks fail without a wait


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
        self._failure: EpisodeError | None = None
        self._kept: dict[int | None, list[Hit] | None] = {}
        self._hangs = 0
        self._dump_hangs = False

    def at(self, known: int) -> Instance:
        """The agent once it has the first `known` memories. A failed write fails all later use."""
        if self._written not in (None, known):
            rewinds = known < (self._written or 0)
            if rewinds or not self._agent.incremental:
                self.close()
        self._instance = self._instance or self._new_instance()
        # A resumed run passes the same stops as a whole one, so the agent ends up the same.
        for stop in self._stops if self._agent.incremental else [known]:
            if stop <= known and (self._written is None or stop > self._written):
                self._write(self._instance, stop)
        if self._failure:
            raise self._failure.with_traceback(None)
        return self._instance

    def recall(self, known: int, query: Query) -> tuple[Recalled, Usage]:
        instance = self.at(known)
        instance.env.model.take_usage()
        try:
            recalled = instance.recall(query)
        except Hung:
            self._hangs += 1
            if self._hangs < _MOST_HANGS_IN_A_ROW:
                self.close()  # its thread is lost, so the next task gets a new instance
            raise
        self._hangs = 0
        return recalled, instance.env.model.take_usage()

    def kept(self) -> list[Hit] | None:
        """All that the agent holds now, if it tells. A failure here costs only the diagnosis."""
        if self._instance and self._written not in self._kept and not self._dump_hangs:
            try:
                self._kept = {self._written: self._instance.dump()}
            except Hung:
                self._dump_hangs = True
                self.close()
            except EpisodeError:
                self._kept = {self._written: None}
        return self._kept.get(self._written)

    def close(self) -> None:
        if self._instance:
            self._instance.close()
        self._instance, self._written, self._failure, self._kept = None, None, None, {}

    def _write(self, instance: Instance, stop: int) -> None:
        start, self._written = self._written or 0, stop
        if self._failure:
            return
        stretch = self._memories[start:stop]
        if not self._agent.acts:  # the harness puts pinned memories into the prompt itself
            stretch = [memory for memory in stretch if not memory.pinned]
        ingest = self._record.model_copy(update={"id": digest(self._record.id, start, stop)})
        started = time.perf_counter()
        try:
            ingest.writes = instance.remember(stretch)
        except EpisodeError as error:
            self._failure, ingest.error = error, redact(str(error))
        ingest.usage = instance.env.model.take_usage()
        ingest.seconds = round(time.perf_counter() - started, 4)
        if stretch:
            self._log(ingest)
