"""The run's embedder behind LangChain's interface."""

from langchain_core.embeddings import Embeddings

from harness.models.embedder import Embedder


class RunEmbeddings(Embeddings):
    def __init__(self, embedder: Embedder) -> None:
        self._embedder = embedder

    def embed_documents(self, texts: list[str]) -> list[list[float]]:
        return list(self._embedder.documents(texts).tolist())

    def embed_query(self, text: str) -> list[float]:
        return list(self._embedder.queries([text])[0].tolist())
