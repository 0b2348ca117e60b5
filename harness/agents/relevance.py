"""Staying silent when nothing that is stored bears on the query."""

from typing import Annotated

from pydantic import Field

from harness.memory import Memory, Silence

Cosine = Annotated[float, Field(ge=-1, le=1)]

DEFAULT_FLOOR = 0.2
NOTHING_STORED = Silence("nothing is stored")
NOTHING_RELEVANT = Silence("nothing stored is relevant")


def relevant(hits: list[Memory], floor: float) -> list[Memory] | Silence:
    if not hits:
        return NOTHING_STORED
    return [hit for hit in hits if (hit.score or 0) >= floor] or NOTHING_RELEVANT
