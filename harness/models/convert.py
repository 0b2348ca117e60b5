"""Converting a model, and checking that it still gives what transformers gives.

Runs as a process of its own, `python -m`, so that its memory and imports end with it.
"""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from ctranslate2.converters import TransformersConverter

from harness.models import native, pytorch, quantize
from harness.models.inference import PromptIds
from harness.models.snapshot import Snapshot
from harness.models.tokenizer import Tokenizer, find_chat_template

# Of unequal length, so that padding is checked too.
_PROBES = (
    "Inês moved to Porto in 2019, and has repaired violins there ever since. Her brother stayed "
    "in Ghent.\nQuestion: What does she do, and where? Answer:",
    "Translate to German: The last ferry leaves at nine, and",
)
_PROBE_TOKENS = 8
# Open questions, because rounding shows most where a model is unsure.
_OPEN_PROBES = (*_PROBES, "Why is the sea salty?", "Suggest a name for a bakery, and say why.")
_OPEN_PROBE_TOKENS = 16
_MOST_DIVERGENCE = 0.02  # SmolLM2 has about 0.006
_SAMPLE = (
    "On 3 March the council voted 11 to 4 to rebuild the old footbridge, at a cost of $280,000.\n"
    '"I doubt that it will be ready by winter," said Amara Oyelaran, who runs the nearby school.\n'
    "def mean(values):\n    return sum(values) / len(values)\n"
    "Le marché ouvre à huit heures. 明天可能会下雨。\n"
    "Could you sum this up in two sentences, and tell me what I should do next?"
)
_PREFIX = "query: "  # some embedders leave a prefix out of their mean


class _Converter(TransformersConverter):  # type: ignore[misc]
    def load_model(self, model_class: Any, model_name_or_path: str, **settings: Any) -> Any:
        settings |= {"dtype": "float32", "use_safetensors": True}
        return model_class.from_pretrained(model_name_or_path, **settings)

    def load_tokenizer(self, tokenizer_class: Any, model_name_or_path: str, **_: Any) -> Any:
        return tokenizer_class.from_pretrained(model_name_or_path, trust_remote_code=False)


def convert(role: str, folder: Path, target: Path) -> None:
    """Fill `target` with the converted model, or with the reason why there is none."""
    tokenizer = Tokenizer(Snapshot(str(folder), "", folder, on_hub=False))
    try:
        if role == "int8":
            _quantize(folder, target, tokenizer)
        else:
            _convert_exactly(role, folder, target, tokenizer)
    except (OSError, MemoryError):
        raise  # the machine's fault, so the next run tries again
    except Exception as error:
        for file in target.iterdir():
            file.unlink()
        (target / native.REFUSAL).write_text(str(error).partition(" (supported")[0], "utf-8")


def _quantize(folder: Path, target: Path, tokenizer: Tokenizer) -> None:
    template = find_chat_template(tokenizer)
    sample, *probes = (
        template.ids(text) if template else tokenizer.encode(text).ids
        for text in (_SAMPLE, *_OPEN_PROBES)
    )
    quantize.export(folder, target, sample)
    found = quantize.divergence(folder, target, [PromptIds(p, _OPEN_PROBE_TOKENS) for p in probes])
    if not found <= _MOST_DIVERGENCE:
        raise ValueError(
            f"at precision=int8 it diverges from float32 by {found:.3f}, over {_MOST_DIVERGENCE}"
        )


def _convert_exactly(role: str, folder: Path, target: Path, tokenizer: Tokenizer) -> None:
    reference, candidate, jobs, agree = _trial(role, tokenizer)
    if candidate is native.OnnxClassifier:
        reference(folder, "cpu").export(target / native.ONNX_FILE)
    else:
        _Converter(str(folder)).convert(str(target), force=True)
    results = candidate(folder, target).run(jobs)
    if not all(map(agree, results, reference(folder, "cpu").run(jobs))):
        raise ValueError("its results differ from those of transformers")


def _trial(
    role: str, tokenizer: Tokenizer
) -> tuple[Any, Any, list[Any], Callable[[Any, Any], bool]]:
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
