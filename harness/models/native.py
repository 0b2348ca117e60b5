"""Converted models in CTranslate2 or ONNX Runtime, which are faster on a CPU and need no torch."""

import os
import shutil
import subprocess
import sys
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import ctranslate2
import numpy as np
import psutil
from filelock import FileLock

from harness.cache import cache_folder
from harness.core.console import say
from harness.core.text import digest
from harness.models.inference import LARGEST_WHOLE, Encoded, Engine, PromptIds, Rows
from harness.models.snapshot import Snapshot, files_digest, read_json, stop_ids

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read when ONNX Runtime starts

REFUSAL = "refused.txt"
ONNX_FILE = "model.onnx"


class NotConvertible(Exception):
    """The converter does not know the architecture, or computes something else."""


def converted(snapshot: Snapshot, role: str) -> Path:
    """The converted model. It is made once, and again if it is damaged."""
    engine, *form = ("onnxruntime", LARGEST_WHOLE) if role == "int8" else ("ctranslate2",)
    key = digest(snapshot.revision, role, version(engine), *form)[:16]
    folder = cache_folder() / "models" / f"{Path(snapshot.name).name}-{key}"
    folder.parent.mkdir(parents=True, exist_ok=True)
    seal = Path(f"{folder}.digest")
    with FileLock(f"{folder}.lock"):
        if not (seal.exists() and seal.read_bytes() == _contents(folder)):
            _convert(snapshot, role, folder)
            seal.write_bytes(_contents(folder))
    if (folder / REFUSAL).exists():
        reason = (folder / REFUSAL).read_text("utf-8")
        raise NotConvertible(f"{engine} cannot run it: {reason}")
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
        command = [sys.executable, "-P", "-m", "harness.models.convert", role]
        done = subprocess.run(
            [*command, snapshot.folder, partial], capture_output=True, text=True, errors="replace"
        )
        if done.returncode:
            last_line = done.stderr.strip().rpartition("\n")[2]
            raise RuntimeError(last_line or f"converting it ended with code {done.returncode}")
        partial.rename(folder)


class CTranslateGenerator(Engine[PromptIds, list[int]]):
    batch_tokens = 4096

    def __init__(
        self, folder: Path, converted: Path, device: str = "cpu", precision: str = "float32"
    ) -> None:
        self._causal = not read_json(folder / "config.json").get("is_encoder_decoder")
        kind = ctranslate2.Generator if self._causal else ctranslate2.Translator
        self._model = kind(str(converted), device, compute_type=precision, **_threads(device))
        self.lanes = _threads(device)["inter_threads"]
        if self._causal:
            self.spread = 1.03  # past the shortest prompt, the others are read a token at a time
        self._tokens: list[str] = read_json(min(converted.glob("*vocabulary.json")))
        self._ids = {token: index for index, token in reversed(list(enumerate(self._tokens)))}
        self._settings = {"end_token": stop_ids(folder), "return_end_token": True, "beam_size": 1}

    def run(self, jobs: Sequence[PromptIds]) -> list[list[int]]:
        prompts = [[self._tokens[token] for token in job.ids] for job in jobs]
        longest = max(job.max_tokens for job in jobs)
        write = self._continue if self._causal else self._translate
        rows = write(prompts, longest)
        return [row[: job.max_tokens] for job, row in zip(jobs, rows, strict=True)]

    def _continue(self, prompts: list[list[str]], max_tokens: int) -> list[list[int]]:
        results = self._model.generate_batch(
            prompts, max_length=max_tokens, include_prompt_in_result=False, **self._settings
        )
        return [result.sequences_ids[0] for result in results]

    def _translate(self, prompts: list[list[str]], max_tokens: int) -> list[list[int]]:
        results = self._model.translate_batch(
            prompts,
            max_input_length=0,  # no silent cut
            min_decoding_length=0,
            max_decoding_length=max_tokens,
            **self._settings,
        )
        return [[self._ids[token] for token in result.hypotheses[0]] for result in results]


class _Bert(Engine[Encoded, Rows]):
    batch_tokens = 1024  # larger batches fall out of the processor's cache

    def __init__(self, converted: Path) -> None:
        self._model = ctranslate2.Encoder(str(converted), compute_type="float32", **_threads())
        self.lanes = _threads()["inter_threads"]

    def _forward(self, jobs: Sequence[Encoded]) -> Any:
        types = [job.type_ids for job in jobs]
        return self._model.forward_batch([job.ids for job in jobs], token_type_ids=types)


class CTranslateEmbedder(_Bert):
    """A transformer, then the mean of its tokens or the first of them."""

    def __init__(self, folder: Path, converted: Path) -> None:
        super().__init__(converted)
        pooling = read_json(folder / "1_Pooling" / "config.json")
        self._first = pooling.get("pooling_mode_cls_token") or pooling.get("pooling_mode") == "cls"

    def run(self, jobs: Sequence[Encoded]) -> list[Rows]:
        states = np.asarray(self._forward(jobs).last_hidden_state)
        return [
            state[: 1 if self._first else job.tokens].mean(axis=0)
            for job, state in zip(jobs, states, strict=True)
        ]


class CTranslateClassifier(_Bert):
    """BERT's pooled output, then one linear layer."""

    def __init__(self, folder: Path, converted: Path) -> None:
        from safetensors import safe_open

        super().__init__(converted)
        with safe_open(folder / "model.safetensors", "numpy") as weights:
            self._weight = weights.get_tensor("classifier.weight")
            self._bias = weights.get_tensor("classifier.bias")

    def run(self, jobs: Sequence[Encoded]) -> list[Rows]:
        return list(np.asarray(self._forward(jobs).pooler_output) @ self._weight.T + self._bias)


class OnnxClassifier(Engine[Encoded, Rows]):
    """For DeBERTa, which CTranslate2 does not know."""

    batch_tokens = 1024

    def __init__(self, folder: Path, converted: Path) -> None:
        self._model = onnx_session(converted / ONNX_FILE)

    def run(self, jobs: Sequence[Encoded]) -> list[Rows]:
        ids, mask = np.zeros((2, len(jobs), max(job.tokens for job in jobs)), np.int64)
        for row, job in enumerate(jobs):
            ids[row, : job.tokens], mask[row, : job.tokens] = job.ids, 1
        return list(self._model.run(None, {"ids": ids, "mask": mask})[0])


def onnx_session(model: Path) -> Any:
    import onnxruntime  # type: ignore[import-untyped]

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = _cores()
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])


def _threads(device: str = "cpu") -> dict[str, int]:
    """Two batches side by side beat one on twice the threads, which wait at every step."""
    cores = _cores()
    lanes = max(min(cores, 2), cores // 8) if device == "cpu" else 1
    return {"inter_threads": lanes, "intra_threads": cores // lanes}


def _cores() -> int:
    """The physical cores that this process may use, or OMP_NUM_THREADS."""
    if (asked := os.environ.get("OMP_NUM_THREADS", "")).isdigit() and int(asked):
        return int(asked)
    physical = psutil.cpu_count(logical=False) or 1
    return min(physical, len(os.sched_getaffinity(0))) if sys.platform == "linux" else physical
