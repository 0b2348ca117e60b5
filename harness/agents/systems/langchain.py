"""Any LangChain vector store or retriever as a memory."""

from typing import TYPE_CHECKING, Any
from uuid import NAMESPACE_OID, uuid5

from harness.agents.contract import Env
from harness.agents.wrappers import Factory, memory_from, metadata_of
from harness.core.errors import AdapterError
from harness.core.scenario import Memory, Query
from harness.models.backend import Backend
from harness.stores.index import service_faults

if TYPE_CHECKING:
    from langchain_core.documents import Document

_DOCUMENTS_IN_A_WRITE = 1000  # stores have limits; Chroma's is about 5,000


class LangChainStore:
    """Raw memories in any LangChain vector store or retriever: ?store=file.py:factory."""

    def __init__(self, env: Env, store: str) -> None:
        self._env = env
        self._factory = Factory(store, "documents")
        self._documents: list[Document] = []
        # A retriever that takes its documents when it is made, such as BM25, is made in `flush`.
        self._made_whole = "documents" in self._factory.wants
        self._target: Any = None if self._made_whole else self._make()

    @classmethod
    def preflight(cls, backend: Backend, store: str) -> None:
        Factory(store, "documents")

    @service_faults("the store")
    def remember(self, memories: list[Memory]) -> None:
        documents = [self._document(memory) for memory in memories]
        self._documents += documents
        if not self._made_whole:
            for start in range(0, len(documents), _DOCUMENTS_IN_A_WRITE):
                self._target.add_documents(documents[start : start + _DOCUMENTS_IN_A_WRITE])

    def flush(self) -> None:
        if self._made_whole and self._documents:
            self._delete_ours()
            self._target = self._make()

    @service_faults("the store")
    def recall(self, query: Query) -> list[Memory]:
        if self._target is None:
            return []
        if hasattr(self._target, "similarity_search"):
            found = self._target.similarity_search(query.text, k=self._env.k)
        else:
            found = self._target.invoke(query.text)
        ours = self._env.namespace
        if any(document.metadata.get("namespace", ours) != ours for document in found):
            raise AdapterError(
                f"the store from {self._factory.reference} holds another history's memories. "
                "Name its collection with env.namespace"
            )
        return [memory_from(document.page_content, document.metadata) for document in found]

    def close(self) -> None:
        self._delete_ours()

    @service_faults("the store")
    def _make(self) -> Any:
        target = self._factory(self._env, documents=list(self._documents))
        searches = hasattr(target, "similarity_search") or hasattr(target, "invoke")
        if not (searches and (self._made_whole or hasattr(target, "add_documents"))):
            raise AdapterError(
                f"{self._factory.reference} returned {type(target).__name__}. Return a vector "
                "store or a retriever with add_documents(), or take a `documents` parameter"
            )
        return target

    def _document(self, memory: Memory) -> "Document":
        from langchain_core.documents import Document

        namespace = self._env.namespace
        return Document(
            memory.attributed,
            id=str(uuid5(NAMESPACE_OID, namespace + memory.id)),  # some stores take only UUIDs
            metadata=metadata_of([memory]) | {"namespace": namespace},
        )

    @service_faults("the store")
    def _delete_ours(self) -> None:
        store = getattr(self._target, "vectorstore", self._target)
        ids = [document.id for document in self._documents]
        # Never with no ids, which some stores take to mean everything.
        for start in range(0, len(ids) if hasattr(store, "delete") else 0, _DOCUMENTS_IN_A_WRITE):
            store.delete(ids[start : start + _DOCUMENTS_IN_A_WRITE])
