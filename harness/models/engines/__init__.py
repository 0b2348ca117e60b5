"""Choosing and loading the engine that runs a local model."""

import os
from contextlib import suppress
from functools import lru_cache
from typing import TYPE_CHECKING, Literal

from harness.models.batching import Engine
from harness.models.device import best_device
from harness.models.engines.converted import NotConvertible, converted
from harness.models.engines.generation import Prompt
from harness.models.snapshot import Snapshot, read_json

if TYPE_CHECKING:
    from harness.models.encoding import Input, Rows

# Several models share the cores, so one that waits must not spin. Read when an engine is imported.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")


@lru_cache(maxsize=2)  # a reader and a judge
def load_generator(
    snapshot: Snapshot, engine: str, device: str, precision: str
) -> Engine[Prompt, list[int]]:
    required = engine == "ctranslate2" or precision == "int8"
    if device == "auto":
        device = "cpu" if required and best_device() == "mps" else best_device()
    if required or (engine == "auto" and device == "cpu" and precision == "float32"):
        from harness.models.engines.ctranslate import CTranslateGenerator

        with suppress(*([] if required else [NotConvertible])):
            folder = converted(snapshot, "generator")
            return CTranslateGenerator(snapshot.folder, folder, device, precision)
    from harness.models.engines.pytorch import TorchGenerator

    snapshot.download()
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
    from harness.models.engines.pytorch import TorchClassifier, TorchEmbedder

    return (TorchEmbedder if role == "embedder" else TorchClassifier)(snapshot.folder, device)
