"""What a kind of store must provide. Embedding, splitting and ranking are added by `Store`."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from harness.core.errors import EpisodeError, InputError, RunStopped, ServiceError
from harness.plugins.specs import describe

Vectors = NDArray[np.float32]


class Index(Protocol):
    """Unit vectors by id, built empty as `Index(name, scratch, **options)`.

    `name` is 40 letters, digits and hyphens that no other index gets. `scratch` is an empty folder.
    One thread uses an index at a time, and an id is never added twice.
    """

    def add(self, ids: list[str], vectors: Vectors) -> None:
        """Return once the vectors, one a row, are searchable."""

    def remove(self, ids: list[str]) -> None: ...

    def search(self, vector: Vectors, k: int) -> Iterable[str]:
        """The ids of the `k` nearest by cosine, in any order. At least `k` are stored."""

    def close(self) -> None:
        """Drop all that was added."""


@contextmanager
def service_faults(name: str) -> Iterator[None]:
    """What goes wrong inside is the fault of a store or back end, and never of the agent."""
    try:
        yield
    except (EpisodeError, InputError, RunStopped):
        raise
    except Exception as error:
        raise ServiceError(f"{name} raised {describe(error)}") from error


class ExactIndex:
    """Compares the query with every vector, in this process."""

    def __init__(self, name: str, scratch: Path) -> None:
        self._ids: list[str] = []
        self._rows: Vectors = np.empty((0, 0), np.float32)  # longer than `ids`, to grow into

    def add(self, ids: list[str], vectors: Vectors) -> None:
        start = len(self._ids)
        self._ids += ids
        if len(self._ids) > len(self._rows):
            self._rows = np.resize(self._rows, (start + len(self._ids), vectors.shape[1]))
        self._rows[start : len(self._ids)] = vectors

    def remove(self, ids: list[str]) -> None:
        for row in map(self._ids.index, ids):
            last = len(self._ids) - 1
            self._ids[row], self._rows[row] = self._ids[last], self._rows[last]
            self._ids.pop()

    def search(self, vector: Vectors, k: int) -> list[str]:
        scores = self._rows[: len(self._ids)] @ vector
        return [self._ids[row] for row in np.argpartition(-scores, k - 1)[:k]]

    def close(self) -> None:
        self._ids, self._rows = [], np.empty((0, 0), np.float32)
