"""What a kind of store must provide. Embedding, splitting and ranking are added by `Store`."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from harness.errors import EpisodeError, InputError, RunStopped, ServiceError
from harness.specs import describe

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
