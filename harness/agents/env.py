"""What an adapter is given, and what it must offer."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from harness.cache import Cache
from harness.memory import Memory, Query, Silence
from harness.models.model import Model

if TYPE_CHECKING:
    from harness.models.embedder import Embedder
    from harness.stores import Stores


@dataclass(frozen=True, kw_only=True)
class Env:
    """Everything here belongs to one instance of an adapter, and so to one history."""

    model: Model
    embedder: "Embedder"
    stores: "Stores"
    cache: Cache
    k: int
    seed: int
    scratch: Path  # an empty folder, removed after `close`
    namespace: str  # 32 hex digits that no other instance gets, for naming things in a service


class Adapter(Protocol):
    """A memory system, built as `Adapter(env, **options)`.

    Optional methods:
        flush()             return once all writes are searchable
        dump()              all that is kept now, so the report can tell lost from not recalled
        close()
        act(query, trial)   answer by itself, in place of the reader; once for each turn
        preflight(backend, **options), a class method: raise InputError if a run cannot work

    Optional class attributes:
        incremental = False     `remember` may not follow `recall`
        keeps_nothing = True    not even pinned memories reach the prompt
        reads_files = True      memories keep their `file`
        uses_embedder = False   do not check the suite's language against the embedder
    """

    def remember(self, memories: list[Memory]) -> None: ...

    def recall(self, query: Query) -> Iterable[Memory | str] | Silence: ...
