"""Choosing and loading the engine that runs a local model."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from typing import TYPE_CHECKING, Literal

from harness.models.batching import Engine
from harness.models.device import best_device
from harness.models.engines.converted import NotConvertible, converted
from harness.models.engines.generation import Prompt
from harness.models.engines.precision import copies_facts
from harness.models.snapshot import Snapshot, read_json

if TYPE_CHECKING:
    from harness.models.encoding import Input, Rows

# Several models share the cores, so one that waits must not spin. Read when an engine is imported.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")

_LOADING = threading.Lock()


@lru_cache(maxsize=2)  # a reader and a judge
def load_generator(
    snapshot: Snapshot, engine: str, device: str, precision: str
) -> Engine[Prompt, list[int]]:
    generator = _generator(snapshot, engine, device, precision)
    if (
        precision != "float32"
        and not copies_facts(generator, snapshot)
        and copies_facts(_generator(snapshot, engine, device, "float32"), snapshot)
    ):
        raise ValueError(
            f"at precision={precision} on this machine it cannot repeat a fact from its prompt, "
            "as it can at float32. Choose another precision"
        )
    return generator


def _generator(
    snapshot: Snapshot, engine: str, device: str, precision: str
) -> Engine[Prompt, list[int]]:
    required = engine == "ctranslate2" or precision == "int8"
    if device == "auto":
        device = "cpu" if required and best_device() == "mps" else best_device()
    if required or (engine == "auto" and device == "cpu" and precision == "float32"):
        from harness.models.engines.ctranslate import CTranslateGenerator

        try:
            folder = converted(snapshot, "generator")
            return CTranslateGenerator(snapshot.folder, folder, device, precision)
        except NotConvertible:
            if required:
                raise
    snapshot.download()
    with _loading_into_torch():
        from harness.models.engines.pytorch import TorchGenerator

        return TorchGenerator(snapshot.folder, device, precision)


def load_encoder(
    snapshot: Snapshot, role: Literal["embedder", "classifier"]
) -> "Engine[Input, Rows]":
    device = best_device()
    snapshot.download()
    is_bert = read_json(snapshot.folder / "config.json").get("model_type") == "bert"
    if device == "cpu" and is_bert:
        from harness.models.engines.ctranslate import CTranslateClassifier, CTranslateEmbedder

        with suppress(NotConvertible):
            fast = CTranslateEmbedder if role == "embedder" else CTranslateClassifier
            return fast(snapshot.folder, converted(snapshot, role))
    with _loading_into_torch():
        from harness.models.engines.pytorch import TorchClassifier, TorchEmbedder

        return (TorchEmbedder if role == "embedder" else TorchClassifier)(snapshot.folder, device)


@contextmanager
def _loading_into_torch() -> Iterator[None]:
    """Importing transformers and building a model both change state that all threads share."""
    with _LOADING:
        try:
            yield
        except ValueError as error:
            if "trust_remote_code" not in str(error):
                raise
            raise ValueError(
                "it needs custom code, which is never run. If you trust it, serve it yourself "
                "or wrap it in a function"
            ) from error
