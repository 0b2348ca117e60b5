"""What the adapters on other people's systems share, in this interpreter or in their own."""

import inspect
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from hashlib import blake2b
from itertools import groupby, zip_longest
from typing import TYPE_CHECKING, Any, TypeVar

from harness.agents.contract import Env
from harness.core.errors import InputError
from harness.core.scenario import Memory

if TYPE_CHECKING:
    from harness.models.backend import Backend

Item = TypeVar("Item")

TOKEN_VARIABLE = "HARNESS_MEMORY_TOKEN"  # of a memory service, unless `token_env` names another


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


def in_turn(rankings: Iterable[Sequence[Item]]) -> list[Item]:
    """The best of each ranking, then the second best: for those whose scores do not compare."""
    return [item for rank in zip_longest(*rankings) for item in rank if item is not None]


def partition_of(user: str | None) -> str:
    """A name that any system takes and that none folds into another user's."""
    if user is None:
        return "everybody"
    return blake2b(ascii(user).encode(), digest_size=16).hexdigest()


def partitions_open_to(user: str | None) -> list[str]:
    """The user's own, and everybody's."""
    return list(dict.fromkeys(map(partition_of, (user, None))))


def best_scored(memories: Iterable[Memory], k: int) -> list[Memory]:
    return sorted(memories, key=lambda memory: -(memory.score or 0))[:k]


def require_room(backend: "Backend", agent: str, tokens: int) -> None:
    """Refuse a model that cannot hold the prompts of an agent that has `?infer=false`."""
    room = backend.room(1, ["word " * tokens])  # Ollama tells its window only for a long prompt
    if room is not None and room < tokens:
        raise InputError(
            f"{agent} needs a model that reads {tokens:,} tokens and writes JSON, and "
            f"{backend.name} reads {room:,}. Name a larger --writer-model, or use "
            f"--agent '{agent}?infer=false', which keeps memories as they are"
        )


class Factory:
    """The function asks for what it needs by naming its parameters."""

    def __init__(self, reference: str, *offered: str) -> None:
        from harness.plugins.specs import import_object

        if ":" not in reference:
            raise InputError(f"write store={reference} as store=file.py:function")
        self.reference = reference
        self._function = import_object(reference)
        if not callable(self._function):
            raise InputError(f"{reference} is not a function. Each history needs a fresh store")
        signature = inspect.signature(self._function)
        offered = ("env", "embeddings", *offered)
        self.wants = [name for name in offered if name in signature.parameters]
        try:
            signature.bind(**dict.fromkeys(self.wants))
        except TypeError as error:
            raise InputError(f"{reference}: {error}. It may take: {', '.join(offered)}") from None

    def __call__(self, env: Env, **more: object) -> Any:
        from harness.models.chat import RunEmbeddings

        offered = {"env": env, "embeddings": RunEmbeddings(env.embedder), **more}
        return self._function(**{name: offered[name] for name in self.wants})
