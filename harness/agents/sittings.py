"""Which memories belong together, also in histories that mark no sessions."""

from collections.abc import Iterable
from itertools import groupby

from harness.memory import Memory


def sitting(memory: Memory) -> object:
    """Equal for turns of one session or talk, in one scope and on one day."""
    if not memory.session and not memory.speaker:
        return memory.sources or memory.id  # a note stands alone, apart from its own passages
    return memory.session, memory.scope, memory.time and memory.time.date()


def sittings(memories: Iterable[Memory]) -> list[list[Memory]]:
    return [list(run) for _, run in groupby(memories, sitting)]
