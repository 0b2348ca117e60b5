"""Choosing and loading the engine that runs a local model."""

import os
import shutil
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Literal

from filelock import FileLock

from harness.cache import cache_folder
from harness.core.console import say
from harness.core.text import digest
from harness.models.batching import Engine, Prompt, best_device
from harness.models.snapshot import Snapshot, files_digest, read_json
from harness.models.tokenizer import find_chat_template, tokenizer_of

REFUSAL = "refused.txt"


class NotConvertible(Exception):
    """CTranslate2 does not know the architecture, or computes something else."""


def converted(snapshot: Snapshot, role: str) -> Path:
    """The model in CTranslate2's format. It is made once, and again if it is damaged."""
    key = digest(snapshot.revision, role, version("ctranslate2"))[:16]
    folder = cache_folder() / "models" / f"{Path(snapshot.name).name}-{key}"
    folder.parent.mkdir(parents=True, exist_ok=True)
    seal = Path(f"{folder}.digest")
    with FileLock(f"{folder}.lock"):
        if not (seal.exists() and seal.read_bytes() == _contents(folder)):
            _convert(snapshot, role, folder)
            seal.write_bytes(_contents(folder))
    if (folder / REFUSAL).exists():
        reason = (folder / REFUSAL).read_text("utf-8")
        raise NotConvertible(f"CTranslate2 cannot run it: {reason}")
    return folder


def _contents(folder: Path) -> bytes:
    return files_digest(folder, sorted(file.name for file in folder.glob("*"))).encode()


def _convert(snapshot: Snapshot, role: str, folder: Path) -> None:
    snapshot.download()
    say(f"preparing {snapshot.name} for this machine (once)")
    # A killed run may leave its files behind, and its converter still writing to them.
    for abandoned in (folder, *folder.parent.glob(f"{folder.name}.partial-*")):
        shutil.rmtree(abandoned, ignore_errors=True)
    with TemporaryDirectory(prefix=f"{folder.name}.partial-", dir=folder.parent) as scratch:
        partial = Path(scratch, "model")
        partial.mkdir()
        # -P: a file in the user's folder must not stand in for a library.
        command = [sys.executable, "-P", "-m", "harness.models.engines.convert", role]
        done = subprocess.run(
            [*command, snapshot.folder, partial], capture_output=True, text=True, errors="replace"
        )
        if done.returncode:
            last_line = done.stderr.strip().rpartition("\n")[2]
            raise RuntimeError(last_line or f"converting it ended with code {done.returncode}")
        partial.rename(folder)


# Lower precision rightly changes some replies, so these ask only what hardly any model gets wrong.
_PROBES = (
    ("Inês keeps her violin in Porto. Where does Inês keep it?", "Inês keeps it in", "Porto"),
    ("The gate code is 4817, says Ola. What is the gate code?", "The gate code is", "4817"),
    ("Our parrot is called Walnut. What is the parrot called?", "The parrot is called", "Walnut"),
)
_REPLY_TOKENS = 8


def copies_facts(generator: Engine[Prompt, list[int]], snapshot: Snapshot) -> bool:
    """Whether it repeats most of three facts that are in front of it."""
    tokenizer = tokenizer_of(snapshot)
    template = find_chat_template(tokenizer)
    causal = not read_json(snapshot.folder / "config.json").get("is_encoder_decoder")
    prompts = []
    for question, beginning, _ in _PROBES:
        ids = template.ids(question) if template else tokenizer.encode(f"{question}\n").ids
        # With the reply begun for it, a model that would reason first answers at once.
        prompts.append(Prompt(ids + tokenizer.ids(beginning) if causal else ids, _REPLY_TOKENS))
    replies = map(tokenizer.decode, generator.run(prompts))
    return sum(fact in reply for (*_, fact), reply in zip(_PROBES, replies, strict=True)) >= 2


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
