"""Converted models in CTranslate2, which is faster on a CPU and needs no torch."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import ctranslate2
import numpy as np

from harness.models.batching import Engine, Prompt, cores, stop_ids
from harness.models.encoding import Input, Rows
from harness.models.snapshot import read_json


def _threads(device: str = "cpu") -> dict[str, int]:
    """Two batches side by side beat one on twice the threads, which wait at every step."""
    lanes = max(min(cores(), 2), cores() // 8) if device == "cpu" else 1
    return {"inter_threads": lanes, "intra_threads": cores() // lanes}


class CTranslateGenerator(Engine[Prompt, list[int]]):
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

    def run(self, jobs: Sequence[Prompt]) -> list[list[int]]:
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


class _Encoder(Engine[Input, Rows]):
    batch_tokens = 1024  # larger batches fall out of the processor's cache

    def __init__(self, converted: Path) -> None:
        self._model = ctranslate2.Encoder(str(converted), compute_type="float32", **_threads())
        self.lanes = _threads()["inter_threads"]

    def _forward(self, jobs: Sequence[Input]) -> Any:
        types = [job.type_ids for job in jobs]
        return self._model.forward_batch([job.ids for job in jobs], token_type_ids=types)


class CTranslateEmbedder(_Encoder):
    """A transformer, then the mean of its tokens or the first of them."""

    def __init__(self, folder: Path, converted: Path) -> None:
        super().__init__(converted)
        pooling = read_json(folder / "1_Pooling" / "config.json")
        self._first = pooling.get("pooling_mode_cls_token") or pooling.get("pooling_mode") == "cls"

    def run(self, jobs: Sequence[Input]) -> list[Rows]:
        states = np.asarray(self._forward(jobs).last_hidden_state)
        return [
            state[: 1 if self._first else job.tokens].mean(axis=0)
            for job, state in zip(jobs, states, strict=True)
        ]


class CTranslateClassifier(_Encoder):
    """BERT's pooled output, then one linear layer."""

    def __init__(self, folder: Path, converted: Path) -> None:
        from safetensors import safe_open

        super().__init__(converted)
        with safe_open(folder / "model.safetensors", "numpy") as weights:
            self._weight = weights.get_tensor("classifier.weight")
            self._bias = weights.get_tensor("classifier.bias")

    def run(self, jobs: Sequence[Input]) -> list[Rows]:
        return list(np.asarray(self._forward(jobs).pooler_output) @ self._weight.T + self._bias)
