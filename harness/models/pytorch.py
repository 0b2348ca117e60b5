"""Any model that transformers knows, on any device that torch has."""

import threading
from abc import abstractmethod
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers

from harness.models.inference import Encoded, Engine, Job, PromptIds, Result, Rows
from harness.models.snapshot import read_json, stop_ids

_SAFELY: dict[str, Any] = {"trust_remote_code": False, "local_files_only": True}
_GPU_BATCH_TOKENS = 65_536  # halved until it fits
_ONE_AT_A_TIME = threading.Lock()  # torch's Metal back end is not safe in threads

transformers.logging.set_verbosity_error()  # type: ignore[no-untyped-call]
transformers.logging.disable_progress_bar()  # type: ignore[no-untyped-call]


class _TorchEngine(Engine[Job, Result]):
    def __init__(self, device: str, cpu_batch_tokens: int) -> None:
        self.batch_tokens = cpu_batch_tokens if device == "cpu" else _GPU_BATCH_TOKENS
        self._turn = _ONE_AT_A_TIME if device == "mps" else nullcontext()

    def run(self, jobs: Sequence[Job]) -> Sequence[Result]:
        with self._turn, torch.inference_mode():
            return self._compute(jobs)

    @abstractmethod
    def _compute(self, jobs: Sequence[Job]) -> Sequence[Result]: ...


class TorchGenerator(_TorchEngine[PromptIds, list[int]]):
    def __init__(self, folder: Path, device: str, precision: str = "float32") -> None:
        super().__init__(device, cpu_batch_tokens=4096)
        self._causal = not read_json(folder / "config.json").get("is_encoder_decoder")
        kind = "AutoModelForCausalLM" if self._causal else "AutoModelForSeq2SeqLM"
        self._model = load(kind, folder, device, precision)
        self._stop_ids = stop_ids(folder)
        # The publisher's sampling, beams and penalties would otherwise apply.
        self._model.generation_config = transformers.GenerationConfig(  # type: ignore[no-untyped-call]
            do_sample=False,
            eos_token_id=self._stop_ids or None,
            pad_token_id=0,
            decoder_start_token_id=self._model.generation_config.decoder_start_token_id,
        )

    def _compute(self, jobs: Sequence[PromptIds]) -> list[list[int]]:
        inputs = _inputs([job.ids for job in jobs], self._model, left=self._causal)
        longest = max(job.max_tokens for job in jobs)
        rows = self._model.generate(**inputs, max_new_tokens=longest)
        first = inputs["input_ids"].shape[1] if self._causal else 1
        return [
            self._up_to_the_stop(row[: job.max_tokens])
            for job, row in zip(jobs, rows[:, first:].tolist(), strict=True)
        ]

    def _up_to_the_stop(self, ids: list[int]) -> list[int]:
        stop = next((at for at, token in enumerate(ids) if token in self._stop_ids), len(ids))
        return ids[: stop + 1]


class TorchClassifier(_TorchEngine[Encoded, Rows]):
    def __init__(self, folder: Path, device: str) -> None:
        super().__init__(device, cpu_batch_tokens=2048)
        self._model = load("AutoModelForSequenceClassification", folder, device)

    def _compute(self, jobs: Sequence[Encoded]) -> list[Rows]:
        inputs = _inputs([job.ids for job in jobs], self._model)
        if getattr(self._model.config, "type_vocab_size", 0) > 1:
            inputs["token_type_ids"] = _padded([job.type_ids for job in jobs], self._model.device)
        return list(self._model(**inputs).logits.cpu().numpy())

    def export(self, file: Path) -> None:
        """As ONNX, for batches of any size and length."""
        example = tuple(_inputs([[1, 2, 3], [1, 2]], self._model).values())
        axes = {name: {0: "rows", 1: "tokens"} for name in ("ids", "mask")}
        torch.onnx.export(
            self._model, example, str(file), input_names=list(axes), dynamic_axes=axes, dynamo=False
        )


class TorchEmbedder(_TorchEngine[Encoded, Rows]):
    def __init__(self, folder: Path, device: str) -> None:
        from sentence_transformers import SentenceTransformer

        super().__init__(device, cpu_batch_tokens=2048)
        weights = {"use_safetensors": True, "dtype": torch.float32}
        self._model = SentenceTransformer(
            str(folder), device=device, model_kwargs=weights, **_SAFELY
        )

    def _compute(self, jobs: Sequence[Encoded]) -> list[Rows]:
        rows: dict[tuple[str, str], Rows] = {}
        for prefix in {job.texts[0] for job in jobs}:
            texts = [job.texts[1] for job in jobs if job.texts[0] == prefix]
            vectors = self._model.encode(
                texts, prompt=prefix, batch_size=len(texts), show_progress_bar=False
            )
            rows |= {
                (prefix, text): np.asarray(row) for text, row in zip(texts, vectors, strict=True)
            }
        return [rows[job.texts] for job in jobs]


def load(kind: str, folder: Path, device: str, precision: str = "float32") -> Any:
    model, report = getattr(transformers, kind).from_pretrained(
        folder, dtype=precision, use_safetensors=True, output_loading_info=True, **_SAFELY
    )
    if missing := sorted(report["missing_keys"]):
        raise ValueError(f"its files lack {len(missing)} weights, such as {missing[0]}")
    return model.to(device).eval()


def _inputs(rows: list[list[int]], model: Any, left: bool = False) -> dict[str, torch.Tensor]:
    filler = getattr(model.config, "pad_token_id", None) or 0
    return {
        "input_ids": _padded(rows, model.device, filler, left),
        "attention_mask": _padded([[1] * len(row) for row in rows], model.device, 0, left),
    }


def _padded(
    rows: list[list[int]], device: torch.device, filler: int = 0, left: bool = False
) -> torch.Tensor:
    tensors = [torch.tensor(row) for row in rows]
    side = "left" if left else "right"
    return torch.nn.utils.rnn.pad_sequence(tensors, True, filler, side).to(device)
