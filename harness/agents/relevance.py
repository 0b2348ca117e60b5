"""How close counts as relevant, and staying silent when nothing is."""

from typing import Annotated

from pydantic import Field

from harness.core.scenario import Memory, Silence
from harness.models.embedder import Embedder

Cosine = Annotated[float, Field(ge=-1, le=1)]

NOTHING_STORED = Silence("nothing is stored")
NOTHING_RELEVANT = Silence("nothing stored is relevant")

# Shares of the way from the cosine of unrelated texts up to 1. For all-MiniLM-L6-v2 that way starts
# near 0, and for e5 near 0.7, so no fixed cosine would serve both.
RELEVANT = 0.2
ALIKE = 0.5

_QUESTIONS = ["Who repaired the bridge?", "How do I boil rice?", "When is the tax form due?"]
_UNRELATED = [
    "My sister has taken up the cello.",
    "The compiler rejects unused imports.",
    "Owls hunt mostly at night.",
    "We lost the match by two goals.",
]


def threshold(embedder: Embedder, share: float, chosen: float | None = None) -> float:
    """The cosine that the user chose, or else that share of this embedder's range."""
    if chosen is not None:
        return chosen
    unrelated = float((embedder.queries(_QUESTIONS) @ embedder.documents(_UNRELATED).T).mean())
    return round(unrelated + share * (1 - unrelated), 2)


def relevant(hits: list[Memory], floor: float) -> list[Memory] | Silence:
    if not hits:
        return NOTHING_STORED
    return [hit for hit in hits if (hit.score or 0) >= floor] or NOTHING_RELEVANT
