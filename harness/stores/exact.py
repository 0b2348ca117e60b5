from pathlib import Path

import numpy as np

from harness.stores.index import Vectors


class ExactIndex:
    """Compares the query with every vector, in this process."""

    def __init__(self, name: str, scratch: Path) -> None:
        self._ids: list[str] = []
        self._rows: Vectors = np.empty((0, 0), np.float32)  # longer than `_ids`, to grow into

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
