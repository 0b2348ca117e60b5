"""The run's embedder behind LangChain's interface."""

from collections.abc import Callable

import numpy as np
from langchain_core.embeddings import Embeddings
from numpy.typing import NDArray

from harness.models.embedder import Embedder


class RunEmbeddings(Embeddings):
    """A package keeps one vector for a text, so a long one gets the mean of its passages."""

    def __init__(self, embedder: Embedder) -> None:
        self._embedder = embedder

    def embed_documents(self, texts: list[str]) -> list[list[float]]:
        return self._pooled(texts, self._embedder.documents)

    def embed_query(self, text: str) -> list[float]:
        return self._pooled([text], self._embedder.queries)[0]

    def _pooled(
        self, texts: list[str], embed: Callable[[list[str]], NDArray[np.float32]]
    ) -> list[list[float]]:
        if not texts:
            return []
        split = [self._embedder.split(text) or [text] for text in texts]
        vectors = embed([passage for passages in split for passage in passages])
        sums = np.add.reduceat(vectors, np.cumsum([0, *map(len, split[:-1])]))
        return list((sums / np.linalg.norm(sums, axis=1, keepdims=True)).tolist())
