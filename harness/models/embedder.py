"""Texts as unit vectors, from any sentence-transformers model."""

import re
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from harness.cache import Cache
from harness.core.errors import RunStopped
from harness.models.encoding import Encoder
from harness.models.inference import Rows
from harness.models.snapshot import read_json

_E5 = re.compile(r"(?<![a-z0-9])e5-(small|base|large)(?!.*instruct)", re.IGNORECASE)
_LONGEST_PASSAGE = 8192  # tokens, for models that state no limit


class Embedder(Encoder):
    purpose = "embedder"
    refusal: str | None = None  # set when it cannot read the suite, and so must not be used

    def __init__(self, name: str, cache: Cache, used: set[str] | None = None) -> None:
        super().__init__(name, cache)
        self._used = set[str]() if used is None else used

    @cached_property
    def dimensions(self) -> int:
        return len(self.documents(["."])[0])

    def documents(self, texts: Sequence[str]) -> Rows:
        """A unit row for each text. One that does not fit is the mean of its passages."""
        with self.waits:
            return self._embed("document", texts)

    def queries(self, texts: Sequence[str]) -> Rows:
        with self.waits:
            return self._embed("query", texts)

    def split(self, text: str) -> list[str]:
        """Passages that each fit the model, and that add up to the text."""
        self._used.add("embedder")
        with self.waits:  # the first call may download the model's description
            return self._tokenizer.split(text, self._room)

    @cached_property
    def _prefixes(self) -> dict[str, str]:
        """Those of a query and of a document. e5 needs them, and its files omit them."""
        settings = read_json(self._snapshot.folder / "config_sentence_transformers.json")
        prompts = {name: text for name, text in (settings.get("prompts") or {}).items() if text}
        if not prompts and _E5.search(self._snapshot.name):
            return {"query": "query: ", "document": "passage: "}
        default = prompts.get(settings.get("default_prompt_name"), "")
        document = next(
            (prompts[n] for n in ("document", "passage", "corpus") if n in prompts), default
        )
        return {"query": prompts.get("query", default), "document": document}

    @cached_property
    def _room(self) -> int:
        """The tokens that a passage may have."""
        tokenizer = self._tokenizer
        stated = read_json(tokenizer.folder / "sentence_bert_config.json")
        limit: int = stated.get("max_seq_length") or tokenizer.limit or _LONGEST_PASSAGE
        prefixes = self._prefixes.values()
        # A passage's first word may take more tokens after a prefix than it does alone.
        spare = 4 if any(prefixes) else 0
        return limit - spare - max(len(tokenizer.encode(text)) for text in prefixes)

    def _embed(self, kind: str, texts: Sequence[str]) -> Rows:
        if self.refusal:
            raise RunStopped(self.refusal)
        if not texts:
            return np.empty((0, self.dimensions), np.float32)
        split = [self.split(text) for text in texts]
        inputs = [(self._prefixes[kind], passage) for passages in split for passage in passages]
        rows = _unit(self._rows(inputs))
        if len(inputs) == len(texts):
            return rows
        weights = np.array([[len(passage) or 1] for _, passage in inputs], np.float32)
        firsts = np.cumsum([0, *map(len, split[:-1])])
        return _unit(np.add.reduceat(rows * weights, firsts))


def _unit(rows: Rows) -> Rows:
    rows /= np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-12)
    return rows
