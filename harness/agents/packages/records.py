"""Memories as the text and flat metadata that every package can keep."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from itertools import groupby
from typing import Any

from harness.memory import Memory


def metadata_of(sources: Sequence[Memory]) -> dict[str, str]:
    """What goes with a text that was made from `sources`. It takes the time of the last one."""
    last = sources[-1]
    fields = {
        "sources": " ".join(source.id for source in sources),
        "time": last.time and last.time.isoformat(),
        "scope": last.scope,
    }
    return {name: value for name, value in fields.items() if value}


def memory_from(text: str, metadata: Mapping[str, Any], score: float | None = None) -> Memory:
    return Memory(
        text=text,
        sources=tuple(metadata.get("sources", "").split()),
        time=datetime.fromisoformat(metadata["time"]) if "time" in metadata else None,
        scope=metadata.get("scope"),
        score=score,
    )


def batches(memories: Sequence[Memory], size: int) -> Iterator[list[Memory]]:
    """Runs of at most `size` memories that share a day and a scope, so facts get the right ones."""
    for _, alike in groupby(memories, lambda item: (item.time and item.time.date(), item.scope)):
        run = list(alike)
        for start in range(0, len(run), size):
            yield run[start : start + size]


def as_message(memory: Memory) -> dict[str, str]:
    if (memory.speaker or "user").lower() in ("user", "assistant"):
        return {"role": (memory.speaker or "user").lower(), "content": memory.text}
    return {"role": "user", "content": memory.attributed}
