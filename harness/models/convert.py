"""Converting a model, and checking that it still gives what transformers gives.

Runs as a process of its own, `python -m`, so that its memory and imports end with it.
"""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from ctranslate2.converters import TransformersConverter

from harness.models import native, pytorch
from harness.models.batching import PromptIds
from harness.models.snapshot import Snapshot
from harness.models.tokenizer import Tokenizer

# Of unequal length, so that padding is checked too.
_PROBES = (
    "Inês moved to Porto in 2019, and has repaired violins there ever since. Her brother stayed "
    "in Ghent.\nQuestion: What does she do, and where? Answer:",
    "Translate to German: The last ferry leaves at nine, and",
)
_PROBE_TOKENS = 8
_PREFIX = "query: "  # some embedders leave a prefix out of their mean


class _Converter(TransformersConverter):  # type: ignore[misc]
    def load_model(self, model_class: Any, model_name_or_path: str, **settings: Any) -> Any:
        settings |= {"dtype": "float32", "use_safetensors": True}
        return model_class.from_pretrained(model_name_or_path, **settings)

    def load_tokenizer(self, tokenizer_class: Any, model_name_or_path: str, **_: Any) -> Any:
        return tokenizer_class.from_pretrained(model_name_or_path, trust_remote_code=False)


def convert(role: str, folder: Path, target: Path) -> None:
    """Fill `target` with the converted model, or with the reason why there is none."""
    reference, candidate, jobs, agree = _trial(role, folder)
    try:
        if candidate is native.OnnxClassifier:
            reference(folder, "cpu").export(target / native.ONNX_FILE)
        else:
            _Converter(str(folder)).convert(str(target), force=True)
        results = candidate(folder, target).run(jobs)
        if not all(map(agree, results, reference(folder, "cpu").run(jobs))):
            raise ValueError("its results differ from those of transformers")
    except (OSError, MemoryError):
        raise  # the machine's fault, so the next run tries again
    except Exception as error:
        for file in target.iterdir():
            file.unlink()
        (target / native.REFUSAL).write_text(str(error).partition(" (supported")[0], "utf-8")


def _trial(role: str, folder: Path) -> tuple[Any, Any, list[Any], Callable[[Any, Any], bool]]:
    tokenizer = Tokenizer(Snapshot(str(folder), "", folder, on_hub=False))
    if role == "generator":
        prompts = [PromptIds(tokenizer.encode(text).ids, _PROBE_TOKENS) for text in _PROBES]
        return pytorch.TorchGenerator, native.CTranslateGenerator, prompts, np.array_equal
    if role == "embedder":
        texts = [tokenizer.joined((_PREFIX, text)) for text in _PROBES]
        return pytorch.TorchEmbedder, native.CTranslateEmbedder, texts, _same_direction
    pairs = [tokenizer.paired((text, "Who?")) for text in _PROBES]
    candidate = native.OnnxClassifier if role == "onnx" else native.CTranslateClassifier
    return pytorch.TorchClassifier, candidate, pairs, _same_logits


def _same_direction(one: Any, other: Any) -> bool:
    return np.allclose(one / np.linalg.norm(one), other / np.linalg.norm(other), atol=1e-5)


def _same_logits(one: Any, other: Any) -> bool:
    return np.allclose(one, other, atol=1e-4)


if __name__ == "__main__":
    convert(sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3]))
