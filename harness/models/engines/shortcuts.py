"""Changes to a loaded torch model that save time and leave its results as they were."""

from functools import partial
from typing import Any

import torch


def use_onednn(model: torch.nn.Module) -> None:
    """Multiply with oneDNN. MKL, torch's default on x86, leaves out AVX-512 on AMD processors."""
    if not (torch.backends.mkl.is_available() and torch.backends.mkldnn.is_available()):  # type: ignore[no-untyped-call]
        return
    for layer in model.modules():
        if type(layer) is torch.nn.Linear and _is_plain(layer.weight):
            layer.forward = partial(_multiply, layer)  # type: ignore[method-assign]


def _multiply(layer: torch.nn.Linear, states: torch.Tensor) -> Any:
    return torch.ops.mkldnn._linear_pointwise(states, layer.weight, layer.bias, "none", [], "")


def narrow_relative_positions(model: torch.nn.Module) -> None:
    """DeBERTa scores each token against 512 distances. Keep those that a batch can contain."""
    if model.config.model_type != "deberta-v2":  # type: ignore[union-attr]
        return
    for attention in model.modules():
        if span := getattr(attention, "pos_ebd_size", 0):
            attention.register_forward_pre_hook(partial(_narrow, span), with_kwargs=True)


def _narrow(span: int, attention: Any, args: Any, named: dict[str, Any]) -> Any:
    attention.pos_ebd_size = reach = min(span, args[0].shape[1])
    return args, named | {"rel_embeddings": named["rel_embeddings"][span - reach : span + reach]}


def _is_plain(weight: torch.Tensor) -> bool:
    return weight.device.type == "cpu" and weight.dtype == torch.float32
