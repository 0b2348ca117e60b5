"""Staying silent when nothing that is stored bears on the query."""

from harness.memory import Memory, Silence

DEFAULT_FLOOR = 0.2


def relevant(hits: list[Memory], floor: float) -> list[Memory] | Silence:
    if not hits:
        return Silence("nothing is stored")
    return [hit for hit in hits if (hit.score or 0) >= floor] or Silence("nothing is relevant")
