"""A scenario's memories in the order in which they happened."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime, time
from functools import cached_property
from itertools import groupby

from harness.digest import digest
from harness.memory import Memory
from harness.scenario import Scenario, Task
from harness.text import fold


class Timeline:
    def __init__(self, scenario: Scenario) -> None:
        self.scenario = scenario
        # An undated memory stays behind the one that it was listed after.
        last = datetime.min
        times = [last := memory.time or last for memory in scenario.memories]
        order = sorted(range(len(times)), key=times.__getitem__)
        self._times = sorted(times)
        self.memories = [scenario.memories[index] for index in order]

    def known_at(self, task: Task) -> int:
        """How many memories, from the first, `task` may draw on. A bare date covers its day."""
        if task.time is None or not self.scenario.hide_later:
            return len(self.memories)
        whole_day = task.time.time() == time.min and not task.at_midnight
        last = datetime.combine(task.time, time.max) if whole_day else task.time
        return bisect_right(self._times, last)

    @cached_property
    def stops(self) -> list[int]:
        """How much is known at each task, asked or not, so that no choice of tasks moves them."""
        return sorted(set(map(self.known_at, [*self.scenario.tasks, *self.scenario.unasked])))

    def pick(self, ids: Iterable[str], task: Task) -> list[Memory]:
        """Those of the named memories that `task` may draw on, in time order."""
        known = self.known_at(task)
        places = sorted({self._place[id_] for id_ in ids if id_ in self._place})
        return [self.memories[place] for place in places if place < known]

    def pinned(self, task: Task) -> list[Memory]:
        return self.pick(self._pinned_ids, task)

    def sessions_of(self, ids: Iterable[str]) -> set[str | None]:
        return {self.memories[self._place[id_]].session for id_ in ids if id_ in self._place}

    @cached_property
    def cluster(self) -> str:
        """Shared by scenarios whose results are not independent, such as copies of one history."""
        texts = [memory.text for memory in self.memories]
        return self.scenario.cluster or digest(texts or self.scenario.id)[:16]

    @cached_property
    def folded_text(self) -> str:
        return fold("\n".join(memory.text for memory in self.memories))

    @cached_property
    def _place(self) -> dict[str, int]:
        return {memory.id: place for place, memory in enumerate(self.memories)}

    @cached_property
    def _pinned_ids(self) -> list[str]:
        return [memory.id for memory in self.memories if memory.pinned]


def by_session(memories: Sequence[Memory]) -> Iterator[list[Memory]]:
    """Runs of memories from one session. Without session names, each day is one."""
    runs = groupby(memories, lambda memory: memory.session or (memory.time and memory.time.date()))
    return (list(run) for _, run in runs)
