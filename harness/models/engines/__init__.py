"""Choosing and loading the engine that runs a local model."""

from functools import lru_cache
from typing import TYPE_CHECKING

from harness.models.batching import Engine
from harness.models.device import best_device
from harness.models.engines.generation import Prompt
from harness.models.snapshot import Snapshot

if TYPE_CHECKING:
    from harness.models.encoding import Input, Rows


@lru_cache(maxsize=2)  # a reader and a judge
def load_generator(
    snapshot: Snapshot, engine: str, device: str, precision: str
) -> Engine[Prompt, list[int]]:
    device = best_device() if device == "auto" else device
    snapshot.download()
    from harness.models.engines.pytorch import TorchGenerator

    return TorchGenerator(snapshot.folder, device, precision)


def load_embedder(snapshot: Snapshot) -> "Engine[Input, Rows]":
    snapshot.download()
    from harness.models.engines.pytorch import TorchEmbedder

    return TorchEmbedder(snapshot.folder, best_device())


def load_classifier(snapshot: Snapshot) -> "Engine[Input, Rows]":
    snapshot.download()
    from harness.models.engines.pytorch import TorchClassifier

    return TorchClassifier(snapshot.folder, best_device())
