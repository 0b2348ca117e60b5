"""A Chroma server, through its HTTP API. Chroma's own client would wait on a dead one for ever."""

from functools import cache
from pathlib import Path
from typing import Any

import httpx

from harness.core.errors import InputError, ServiceError
from harness.core.secrets import keys_in, redact
from harness.models.endpoint import http_client
from harness.stores.chroma import CONFIGURATION, DATABASE, TENANT, batches
from harness.stores.index import Vectors

_COLLECTIONS = f"tenants/{TENANT}/databases/{DATABASE}/collections"
_SECONDS_TO_ANSWER = 120
_SECONDS_TO_GREET = 5


class ChromaServerIndex:
    """One new collection on a Chroma server. No other is read or changed."""

    def __init__(self, name: str, scratch: Path, url: str) -> None:
        self._url, self._name = url, name
        self._batch_size = _batch_size(url, _SECONDS_TO_ANSWER)
        self._id = _call(url, "POST", _COLLECTIONS, name=name, configuration=CONFIGURATION)["id"]

    def add(self, ids: list[str], vectors: Vectors) -> None:
        for part in batches(len(ids), self._batch_size):
            self._post("add", ids=ids[part], embeddings=vectors[part].tolist())

    def remove(self, ids: list[str]) -> None:
        for part in batches(len(ids), self._batch_size):
            self._post("delete", ids=ids[part])

    def search(self, vector: Vectors, k: int) -> list[str]:
        found = self._post("query", query_embeddings=[vector.tolist()], n_results=k, include=[])
        return list(found["ids"][0])

    def close(self) -> None:
        _call(self._url, "DELETE", f"{_COLLECTIONS}/{self._name}")

    def _post(self, action: str, **body: Any) -> Any:
        return _call(self._url, "POST", f"{_COLLECTIONS}/{self._id}/{action}", **body)


def check_server(url: str) -> None:
    try:
        _batch_size(url, _SECONDS_TO_GREET)
    except ServiceError as error:
        raise InputError(f"{error}. Start one with: chroma run") from error


def _batch_size(url: str, timeout: float) -> int:
    limits = _call(url, "GET", "pre-flight-checks", timeout)
    if not isinstance(limits, dict) or "max_batch_size" not in limits:
        raise ServiceError(redact(f"{url} is not a Chroma server"))
    # The server also limits a request's bytes, which its own batch size can exceed as JSON.
    return min(int(limits["max_batch_size"]), 256)


def _call(
    url: str, method: str, path: str, timeout: float = _SECONDS_TO_ANSWER, **body: Any
) -> Any:
    address = f"{url.rstrip('/')}/api/v2/{path}"
    try:
        response = _client().request(method, address, json=body or None, timeout=timeout)
        if response.is_success:
            return response.json()
        problem = (
            f"status {response.status_code} {redact(response.text, keys_in(url))[:200]}".strip()
        )
    except (httpx.HTTPError, httpx.InvalidURL, ValueError) as error:
        problem = f"{type(error).__name__}: {error}"
    raise ServiceError(redact(f"no usable answer from a Chroma server at {url}: {problem}"))


@cache
def _client() -> httpx.Client:
    return http_client()
