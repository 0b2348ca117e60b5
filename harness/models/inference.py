"""What runs a local model: the jobs that it takes, and the device that it is loaded on."""

import os
import platform
import sys
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

# Several models share the cores, so one that waits must not spin. Read when an engine is imported.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")

Rows = NDArray[np.float32]
Texts = tuple[str, str]  # a prefix and a text for an embedder, a pair for a cross-encoder
Job = TypeVar("Job", bound="PromptIds | Encoded")
Result = TypeVar("Result")

_LOADING_INTO_TORCH = threading.Lock()

# Of weights and activations at 8 bits. An x86 processor without VNNI adds pairs of products in 16
# bits, and this is the most that cannot overflow there.
LARGEST_WHOLE = 90


@dataclass(frozen=True, slots=True)
class PromptIds:
    """An engine answers with at most `max_tokens` ids, the last a stop id unless it ran out."""

    ids: list[int]
    max_tokens: int
    opening: int = 0  # how many of the first ids are the chat template's, and so in every prompt

    @property
    def tokens(self) -> int:
        return len(self.ids)


@dataclass(frozen=True, slots=True)
class Encoded:
    """An engine answers with one row: a vector, or a logit for each label."""

    texts: Texts
    ids: list[int]
    type_ids: list[int]

    @property
    def tokens(self) -> int:
        return len(self.ids)


class Engine(ABC, Generic[Job, Result]):
    """A loaded model."""

    batch_tokens: int  # the best size of a batch, padding included
    spread = 1.25  # how many times longer than its shortest job a batch's longest may be
    lanes = 1  # how many batches it can work on at once

    @abstractmethod
    def run(self, jobs: Sequence[Job]) -> Sequence[Result]: ...


@cache
def best_device() -> str:
    """cuda, mps or cpu. Only a machine that may have a GPU pays for importing torch."""
    import ctranslate2

    apple_silicon = sys.platform == "darwin" and platform.machine() == "arm64"
    if not (apple_silicon or ctranslate2.get_cuda_device_count()):
        return "cpu"
    import torch

    if torch.cuda.is_available():
        return "cuda"
    return "mps" if torch.backends.mps.is_available() else "cpu"


@contextmanager
def loading_into_torch() -> Iterator[None]:
    """Importing transformers and building a model both change state that all threads share."""
    with _LOADING_INTO_TORCH:
        try:
            yield
        except ValueError as error:
            if "trust_remote_code" not in str(error):
                raise
            raise ValueError(
                "it needs custom code, which is never run. If you trust it, serve it yourself "
                "or wrap it in a function"
            ) from error
