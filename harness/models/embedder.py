"""Texts as unit vectors, from any sentence-transformers model."""

import re
import threading
from collections.abc import Sequence
from functools import cache, cached_property

import numpy as np

from harness.cache import Cache
from harness.models.batching import Engine
from harness.models.encoding import Encoder, Input, Rows, Texts
from harness.models.snapshot import Snapshot, find_snapshot, read_json
from harness.models.tokenizer import tokenizer_of

_E5 = re.compile(r"(?<![a-z0-9])e5-(small|base|large)(?!.*instruct)", re.IGNORECASE)
_LONGEST_PASSAGE = 8192  # tokens, for models that state no limit

_OPENING = threading.Lock()


class Embedder:
    """Safe in threads. Weights load once a process, when the cache first lacks a text."""

    def __init__(self, name: str, cache: Cache) -> None:
        self.name = name
        self._cache = cache

    def identity(self) -> dict[str, str]:
        return {"model": self.name, "revision": self._model.snapshot.revision}

    @cached_property
    def dimensions(self) -> int:
        return len(self.documents(["."])[0])

    def documents(self, texts: Sequence[str]) -> Rows:
        """A unit row for each text. One that does not fit is the mean of its passages."""
        return self._embed(self._model.document_prefix, texts)

    def queries(self, texts: Sequence[str]) -> Rows:
        return self._embed(self._model.query_prefix, texts)

    def split(self, text: str) -> list[str]:
        """Passages that each fit the model, and that add up to the text."""
        return self._model.tokenizer.split(text, self._model.room)

    def unreadable(self, text: str) -> str:
        return self._model.tokenizer.unreadable(text)

    def close(self) -> None:
        """Nothing is held: the weights are the process's, and the cache is the caller's."""

    @cached_property
    def _model(self) -> "_Model":
        with _OPENING:
            return _shared_model(find_snapshot(self.name.removeprefix("hf:")))

    def _embed(self, prefix: str, texts: Sequence[str]) -> Rows:
        if not texts:
            return np.empty((0, self.dimensions), np.float32)
        split = [self.split(text) for text in texts]
        inputs = [(prefix, passage) for passages in split for passage in passages]
        rows = _unit(self._model.encoder.rows(inputs, self._cache))
        if len(inputs) == len(texts):
            return rows
        weights = np.array([[len(passage) or 1] for _, passage in inputs], np.float32)
        firsts = np.cumsum([0, *map(len, split[:-1])])
        return _unit(np.add.reduceat(rows * weights, firsts))


class _Model:
    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot
        self.tokenizer = tokenizer_of(snapshot)
        self.query_prefix, self.document_prefix = _prefixes(snapshot)
        stated = read_json(self.tokenizer.folder / "sentence_bert_config.json")
        limit = stated.get("max_seq_length") or self.tokenizer.limit or _LONGEST_PASSAGE
        prefixes = (self.query_prefix, self.document_prefix)
        # A passage's first word may take more tokens after a prefix than it does alone.
        spare = 4 if any(prefixes) else 0
        self.room = limit - spare - max(len(self.tokenizer.encode(text)) for text in prefixes)
        self.encoder = Encoder(snapshot, "embedding", self._prepare, self._load)

    def _prepare(self, texts: Texts) -> Input:
        encoding = self.tokenizer.encode("".join(texts))
        return Input(texts, encoding.ids, encoding.type_ids)

    def _load(self) -> Engine[Input, Rows]:
        from harness.models.engines import load_embedder

        return load_embedder(self.snapshot)


_shared_model = cache(_Model)


def _prefixes(snapshot: Snapshot) -> tuple[str, str]:
    """What goes before a query and before a document. e5 needs them, and its files omit them."""
    settings = read_json(snapshot.folder / "config_sentence_transformers.json")
    prompts = {name: text for name, text in (settings.get("prompts") or {}).items() if text}
    if not prompts and _E5.search(snapshot.name):
        return "query: ", "passage: "
    default = prompts.get(settings.get("default_prompt_name"), "")
    document = next(
        (prompts[n] for n in ("document", "passage", "corpus") if n in prompts), default
    )
    return prompts.get("query", default), document


def _unit(rows: Rows) -> Rows:
    rows /= np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-12)
    return rows
