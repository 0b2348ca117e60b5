"""A causal model as an ONNX graph with 8-bit weights, and how far that is from float32.

Products of integers are fastest with one scale for each token and each row of weights. But a few of
a chat model's activations are thousands of times the rest, and would round those to zero. So each
layer's input is first evened out: channels that are usually large are scaled down, and a Hadamard
matrix then spreads what remains over its neighbours. The weights get the inverse of both.

The graph is traced from transformers' own code, with stand-ins for attention and for the layers
that hold large weights. Those weights are then written one at a time, so that the whole model is
never in memory as float32.
"""

import gc
import io
import math
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import onnx
import torch
import transformers
from onnx import TensorProto, helper
from scipy.linalg import hadamard
from torch.nn.utils.parametrize import register_parametrization

from harness.models.decoder import OnnxGenerator
from harness.models.inference import LARGEST_WHOLE, PromptIds
from harness.models.native import ONNX_FILE
from harness.models.pytorch import load

_NEIGHBOURS = 64  # more take longer, and round no better
_WEIGHTS_FILE = "weights.bin"
_PAGE = 65_536  # weights that start at a multiple of this can be mapped on any system
_ATTENTION = "com.microsoft::GroupQueryAttention"
_PRODUCT = "com.microsoft::MatMulIntegerToFloat"
_ZERO = LARGEST_WHOLE + 1  # of activations, since the fastest product is unsigned by signed


def export(folder: Path, target: Path, sample: list[int]) -> None:
    """`sample` is some ordinary text, which shows the channels that are usually large."""
    sizes = _channel_sizes(_in_float32(folder), sample)
    model = _as_stored(folder)
    layers: dict[str, _Linear | _Embedding] = {}
    for name, module in list(model.named_modules()):
        if isinstance(module, torch.nn.Linear):
            layers[name] = _Linear(name, module, sizes[name])
        elif isinstance(module, torch.nn.Embedding):
            layers[name] = _Embedding(name, module)
    for name, layer in layers.items():
        model.set_submodule(name, layer)
    traced = _trace(model.float())
    with (target / _WEIGHTS_FILE).open("wb") as file:
        for node in traced.graph.node:
            if node.op_type == "GroupQueryAttention":
                _add_state(traced.graph, node)
            elif any(attribute.name == "layer" for attribute in node.attribute):
                layer = layers[_pop(node, "layer").decode()]
                layer.add_weights(node, partial(_store, traced.graph, file))
    onnx.save(traced, target / ONNX_FILE)


def divergence(folder: Path, converted: Path, prompts: Sequence[PromptIds]) -> float:
    """The mean Kullback-Leibler divergence from float32, over the tokens of the 8-bit replies."""
    steps = list(OnnxGenerator(folder, converted).steps(prompts))
    model = _in_float32(folder)
    each_token = []
    for index, prompt in enumerate(prompts):
        ours = torch.tensor(np.array([logits for job, logits in steps if job == index]))
        ids = torch.tensor([prompt.ids + ours.argmax(-1).tolist()[:-1]])
        with torch.inference_mode():
            exact = model(ids, use_cache=False, logits_to_keep=len(ours)).logits[0]
        each_token += (exact.softmax(-1) * (exact.log_softmax(-1) - ours.log_softmax(-1))).sum(-1)
    return float(np.mean(each_token))


class _AsFloat32(torch.nn.Module):
    def forward(self, weight: torch.Tensor) -> torch.Tensor:
        return weight.float()


def _as_stored(folder: Path) -> Any:
    gc.collect()  # an earlier copy has circular references, and keeps the file mapped
    return load("AutoModelForCausalLM", folder, "cpu", precision="auto")


def _in_float32(folder: Path) -> Any:
    """The model, with each weight widened only while it is used."""
    model = _as_stored(folder)
    model.set_attn_implementation("eager")  # the one that caps scores where a model asks
    for module in list(model.modules()):
        for name, _ in list(module.named_parameters(recurse=False)):
            register_parametrization(module, name, _AsFloat32(), unsafe=True)
    return model


def _channel_sizes(model: Any, sample: list[int]) -> dict[str, torch.Tensor]:
    """For each linear layer, the usual share of each channel in a token's input."""
    sizes = {}

    def note(name: str, _: Any, inputs: tuple[torch.Tensor]) -> None:
        shares = torch.nn.functional.normalize(inputs[0][0], dim=-1)
        sizes[name] = shares.square().mean(0).sqrt()

    for name, module in model.named_modules():
        if isinstance(module, torch.nn.Linear):
            module.register_forward_pre_hook(partial(note, name))
    with torch.no_grad():
        model(torch.tensor([sample]), use_cache=False)
    return sizes


class _Node(torch.autograd.Function):
    """One ONNX node in a trace. Only the shape of its result is computed."""

    @staticmethod
    def forward(_: Any, kind: str, settings: Any, width: int, *inputs: torch.Tensor) -> Any:
        return torch.zeros(*inputs[0].shape[:2], width)

    @staticmethod
    def symbolic(graph: Any, kind: str, settings: Any, width: int, *inputs: Any) -> Any:
        result = graph.op(kind, *inputs, **settings)
        return result.setType(
            inputs[0].type().with_dtype(torch.float32).with_sizes([None, None, width])
        )


_node: Any = _Node.apply
_Store = Callable[[torch.Tensor], str]


class _Linear(torch.nn.Module):
    def __init__(self, name: str, layer: torch.nn.Linear, sizes: torch.Tensor) -> None:
        super().__init__()
        self.name, self.width, self.bias = name, layer.out_features, layer.bias
        self.original = layer.weight.detach()
        # The root leaves half of the unevenness to the weights. The floor is for quiet channels.
        self.damping = torch.nn.Buffer((sizes + sizes.mean() / 10 + 1e-9).rsqrt())
        self.neighbours = count = math.gcd(layer.in_features, _NEIGHBOURS)
        self.spreading = torch.nn.Buffer(torch.tensor(hadamard(count) / count**0.5).float())

    def forward(self, inputs: torch.Tensor) -> Any:
        scaled, scales = self._scaled(inputs * self.damping)
        whole = (scaled + (_ZERO + 0.5)).to(torch.uint8)
        result = _node(_PRODUCT, {"layer_s": self.name}, self.width, whole) * scales
        return result if self.bias is None else result + self.bias

    def add_weights(self, node: onnx.NodeProto, store: _Store) -> None:
        scaled, scales = self._scaled(self.original / self.damping)
        whole = scaled.round_().to(torch.int8).T
        zeros = torch.tensor(_ZERO, dtype=torch.uint8), torch.tensor(0, dtype=torch.int8)
        node.input.extend(map(store, [whole, torch.tensor(1.0), scales[:, 0], *zeros]))

    def _scaled(self, rows: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """Each row spread out and brought within `LARGEST_WHOLE` of zero, and its scale."""
        spread = (rows.reshape(-1, self.neighbours) @ self.spreading).reshape(rows.shape)
        scales = spread.abs().amax(-1, keepdim=True).clamp(min=1e-30) / LARGEST_WHOLE
        return spread / scales, scales


class _Embedding(torch.nn.Module):
    """Only the rows that are used take memory, so they stay exact."""

    def __init__(self, name: str, layer: torch.nn.Embedding) -> None:
        super().__init__()
        self.name, self.width, self.original = name, layer.embedding_dim, layer.weight.detach()
        self.scale = float(getattr(layer, "embed_scale", 1))  # Gemma's

    def forward(self, ids: torch.Tensor) -> Any:
        return _node("com.microsoft::Gather", {"layer_s": self.name}, self.width, ids) * self.scale

    def add_weights(self, node: onnx.NodeProto, store: _Store) -> None:
        node.domain = ""  # the exporter would have refused a standard node that lacks an input
        node.input.insert(0, store(self.original.float()))


def _attend(
    module: Any,
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    mask: None,
    scaling: float,
    sliding_window: int | None = None,
    softcap: float | None = None,
    **_: Any,
) -> tuple[Any, None]:
    width = module.head_dim
    heads, shared_heads = module.config.num_attention_heads, module.config.num_key_value_heads
    settings = {
        "num_heads_i": heads,
        "kv_num_heads_i": shared_heads,
        "width_i": width,
        "scale_f": scaling,
        "local_window_size_i": sliding_window or -1,
        "softcap_f": softcap or 0.0,
    }
    by_token = [each.transpose(1, 2).flatten(2) for each in (query, key, value)]
    return _node(_ATTENTION, settings, heads * width, *by_token), None


class _NextToken(torch.nn.Module):
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, ids: torch.Tensor, positions: torch.Tensor) -> Any:
        return self.model(ids, position_ids=positions, use_cache=False, logits_to_keep=1).logits


def _trace(model: Any) -> onnx.ModelProto:
    transformers.AttentionInterface.register("onnx", _attend)
    model.set_attn_implementation("onnx")
    example = torch.arange(3).repeat(2, 1)
    axes = {name: {0: "rows", 1: "tokens"} for name in ("ids", "positions")}
    file: Any = io.BytesIO()
    torch.onnx.export(
        _NextToken(model).eval(),
        (example, example.clone()),
        file,
        input_names=list(axes),
        output_names=["logits"],
        dynamic_axes=axes,
        dynamo=False,
    )
    traced = onnx.load_from_string(file.getvalue())
    traced.graph.input.extend(
        helper.make_tensor_value_info(name, TensorProto.INT32, [size])
        for name, size in (("last", "rows"), ("longest", 1))
    )
    return traced


def _add_state(graph: onnx.GraphProto, node: onnx.NodeProto) -> None:
    """The keys and the values of earlier tokens, which the caller keeps."""
    shape = ["rows", helper.get_node_attr_value(node, "kv_num_heads"), "room", _pop(node, "width")]
    for _ in ("keys", "values"):
        number = len(graph.output) - 1
        past, present = f"past{number}", f"present{number}"
        graph.input.append(helper.make_tensor_value_info(past, TensorProto.FLOAT, shape))
        graph.output.append(helper.make_tensor_value_info(present, TensorProto.FLOAT, None))
        node.input.append(past)
        node.output.append(present)
    node.input.extend(["last", "longest"])


def _store(graph: onnx.GraphProto, file: BinaryIO, values: torch.Tensor) -> str:
    """Append a weight to the file, and return its name in the graph."""
    name, array = f"weight{len(graph.initializer)}", values.contiguous().numpy()
    if array.nbytes < _PAGE:
        graph.initializer.append(onnx.numpy_helper.from_array(array, name))
        return name
    tensor = graph.initializer.add(name=name, dims=array.shape, data_location=TensorProto.EXTERNAL)
    tensor.data_type = helper.np_dtype_to_tensor_dtype(array.dtype)
    offset = file.seek(-file.tell() % _PAGE, io.SEEK_CUR)
    place = {"location": _WEIGHTS_FILE, "offset": offset, "length": file.write(array.data)}
    for key, value in place.items():
        tensor.external_data.add(key=key, value=str(value))
    return name


def _pop(node: onnx.NodeProto, name: str) -> Any:
    [attribute] = (each for each in node.attribute if each.name == name)
    value = helper.get_attribute_value(attribute)
    node.attribute.remove(attribute)
    return value
