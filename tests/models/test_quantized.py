"""Chat models at 8 bits: the conversion, its check, and decoding in any company."""

import json
import random
import shutil

import numpy as np
import pytest

from harness.core.errors import InputError, RunStopped
from harness.models import open_backend
from harness.models.backend import Request
from harness.models.decoder import OnnxGenerator
from harness.models.inference import PromptIds
from harness.models.local import QUANTIZED_FAMILIES
from harness.models.snapshot import find_snapshot

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")

CHAT = "HuggingFaceTB/SmolLM2-135M-Instruct"

# What sets each family apart, with windows that a short prompt already exceeds.
PECULIAR = {
    "llama": {
        "attention_bias": True,
        "rope_parameters": {
            "rope_type": "llama3",
            "rope_theta": 1e4,
            "factor": 8.0,
            "low_freq_factor": 1.0,
            "high_freq_factor": 4.0,
            "original_max_position_embeddings": 64,
        },
    },
    "mistral": {"sliding_window": 4},
    "qwen2": {"use_sliding_window": True, "sliding_window": 4, "max_window_layers": 1},
    "qwen3": {"rope_parameters": {"rope_type": "yarn", "rope_theta": 1e4, "factor": 4.0}},
    "gemma2": {"sliding_window": 4, "attn_logit_softcapping": 0.5, "query_pre_attn_scalar": 4},
    "gemma3_text": {"sliding_window": 4, "layer_types": ["sliding_attention", "full_attention"]},
    "granite": {"attention_multiplier": 0.2, "embedding_multiplier": 3.0, "logits_scaling": 0.8},
    "phi3": {"sliding_window": 4, "partial_rotary_factor": 0.5},
    "smollm3": {"no_rope_layers": [1, 0]},
}


def tiny(folder, family="llama", vocabulary=64, damage=None, seed=0):
    """Saves a random model of two layers."""
    import torch
    import transformers

    torch.manual_seed(seed)
    config = transformers.AutoConfig.for_model(
        family,
        hidden_size=64,
        intermediate_size=96,
        num_hidden_layers=2,
        head_dim=16,
        num_attention_heads=4,
        num_key_value_heads=2,
        vocab_size=vocabulary,
        pad_token_id=0,
        bos_token_id=1,
        eos_token_id=2,
        initializer_range=0.15,
        **PECULIAR.get(family, {}),
    )
    model = transformers.AutoModelForCausalLM.from_config(config).requires_grad_(False)
    for name, weight in model.named_parameters():
        if name.endswith("bias"):
            weight.normal_(std=0.3)
    if damage:
        damage(model)
    model.bfloat16().save_pretrained(folder)
    return folder


def quantized(tmp_path, family="llama"):
    from harness.models.quantize import export

    (target := tmp_path / "int8").mkdir()
    export(folder := tiny(tmp_path / "model", family), target, sample=list(range(64)))
    return folder, target


@pytest.mark.parametrize("family", QUANTIZED_FAMILIES)
def test_each_family_is_close_to_transformers_on_short_and_long_prompts(family, tmp_path):
    from harness.models.quantize import divergence

    chance = random.Random(0)
    prompts = [PromptIds(chance.choices(range(64), k=k), 6, opening=5) for k in (1, 9, 300)]
    assert 0 < divergence(*quantized(tmp_path, family), prompts) < 0.002


def test_no_pair_of_products_overflows_16_bits(tmp_path):
    import onnx

    graph = onnx.load(quantized(tmp_path)[1] / "model.onnx").graph
    stored = {each.name: onnx.numpy_helper.to_array(each) for each in graph.initializer}
    products = [node for node in graph.node if node.op_type == "MatMulIntegerToFloat"]
    assert products
    for node in products:
        weights, zero = stored[node.input[1]], int(stored[node.input[4]])
        largest_activation = 2 * zero - 1
        assert 2 * largest_activation * int(abs(weights).max()) < 2**15


def test_logits_are_the_same_to_the_bit_in_any_company(tmp_path, monkeypatch):
    monkeypatch.setattr("harness.models.decoder._MOST_SLOTS", 5)
    paths, chance = quantized(tmp_path), random.Random(0)
    stems = [chance.choices(range(64), k=600) for _ in range(2)]
    jobs = [
        PromptIds(
            chance.choice(stems)[: chance.choice([1, 7, 30, 256, 257, 520])]
            + chance.choices(range(64), k=chance.choice([0, 1, 20])),
            max_tokens=chance.randint(1, 12),
            opening=7,
        )
        for _ in range(24)
    ]
    alone = [[logits for _, logits in OnnxGenerator(*paths).steps([job])] for job in jobs]
    assert {len(logits) == job.max_tokens for job, logits in zip(jobs, alone, strict=True)} == {
        *(True, False)  # some replies stop by themselves
    }
    engine = OnnxGenerator(*paths)
    for _ in range(12):
        chosen = chance.choices(range(len(jobs)), k=chance.randint(1, 16))
        steps = list(engine.steps([jobs[each] for each in chosen]))
        for place, each in enumerate(chosen):
            assert np.array_equal([logits for at, logits in steps if at == place], alone[each])


def test_a_shared_beginning_is_read_once(tmp_path, monkeypatch):
    engine, read = OnnxGenerator(*quantized(tmp_path)), []
    forward = engine._forward
    monkeypatch.setattr(engine, "_forward", lambda *a: read.extend(*a[0]) or forward(*a))
    history = random.Random(0).choices(range(64), k=512)
    for question in range(3):
        engine.run([PromptIds([*history, question, 9], 1)])
    assert len(read) == 512 + 3 * 2


def test_a_model_that_8_bits_damage_is_refused_and_runs_in_float32(tmp_path, monkeypatch):
    from harness.models import convert

    def hide_weights_beside_large_ones(model):
        model.model.norm.weight[::32] = 0
        model.lm_head.weight[:, ::32] = 1000

    folder = tiny(tmp_path / "m", vocabulary=49_152, damage=hide_weights_beside_large_ones)
    for file in find_snapshot(CHAT).folder.glob("tokenizer*.json"):
        shutil.copy(file, folder)
    monkeypatch.setenv("HARNESS_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(  # here, where torch is imported already
        "harness.models.native._convert",
        lambda model, role, target: target.mkdir() or convert.convert(role, model.folder, target),
    )
    with pytest.raises(RunStopped, match=r"int8 it diverges from float32 .* precision=float32"):
        open_backend(f"hf:{folder}?device=cpu").submit(Request("Hello", 2)).result()
    backend = open_backend(f"hf:{folder}?device=cpu&precision=float32")
    assert backend.submit(Request("Hello", 2)).result().output_tokens == 2


@pytest.mark.parametrize(
    ("options", "config", "expected"),
    [
        ("device=cpu", {}, ("int8", "onnxruntime")),
        ("device=cpu&precision=int8", {}, ("int8", "onnxruntime")),
        ("device=cpu&precision=float32", {}, ("float32", None)),
        ("device=cpu&engine=transformers", {}, ("float32", "transformers")),
        ("device=cuda", {}, ("float32", None)),
        ("device=cpu", {"model_type": "gpt2"}, ("float32", None)),
        ("device=cpu", {"rope_scaling": {"type": "longrope"}}, ("float32", None)),
        ("device=cpu", {"rope_parameters": {"rope_type": "dynamic"}}, ("float32", None)),
    ],
)
def test_the_identity_names_the_precision_that_is_used(options, config, expected, tmp_path):
    snapshot = find_snapshot(CHAT)
    for file in snapshot.folder.glob("tokenizer*.json"):
        shutil.copy(file, tmp_path)
    (tmp_path / "config.json").write_text(json.dumps(snapshot.config | config))
    (tmp_path / "model.safetensors").write_text("never loaded")
    identity = open_backend(f"hf:{tmp_path}?{options}").identity()
    assert (identity["precision"], identity.get("engine")) == expected


def test_replies_are_not_shared_with_another_rounding(monkeypatch):
    def identities():
        specs = (f"hf:{CHAT}?device=cpu&precision={each}" for each in ("int8", "float32"))
        return [open_backend(spec).identity() for spec in specs]

    rounded, exact = identities()
    monkeypatch.setattr("harness.models.local.LARGEST_WHOLE", 127)
    assert [each in (rounded, exact) for each in identities()] == [False, True]


def test_onnxruntime_is_refused_for_what_it_cannot_run():
    for spec in (f"{CHAT}?precision=float32&", "google/flan-t5-small?"):
        with pytest.raises(InputError, match="engine=onnxruntime needs"):
            open_backend(f"hf:{spec}engine=onnxruntime").identity()
