"""A language model on this machine: `hf:NAME_OR_FOLDER?option=value`."""

import json
import threading
from collections.abc import Iterable
from concurrent.futures import Future
from dataclasses import asdict, dataclass, replace
from functools import cached_property, lru_cache
from typing import Literal

from pydantic import PositiveInt

from harness.core.errors import InputError, ModelError
from harness.models.backend import Backend, Reply, Request
from harness.models.batching import Batcher
from harness.models.inference import (
    LARGEST_WHOLE,
    Engine,
    PromptIds,
    best_device,
    loading_into_torch,
)
from harness.models.reasoning import visible_text
from harness.models.snapshot import Snapshot, find_snapshot, stop_ids
from harness.models.tokenizer import find_chat_template, tokenizer_of
from harness.plugins.specs import split_options, typed_options

_WORKERS = 128  # callers only wait, and this many fill even batches
_WRITERS = ("ForCausalLM", "LMHeadModel", "ForConditionalGeneration", "MTModel")

# Lower precision rightly changes some replies, so these ask only what hardly any model gets wrong.
_PROBES = (
    ("Inês keeps her violin in Porto. Where does Inês keep it?", "Inês keeps it in", "Porto"),
    ("The gate code is 4817, says Ola. What is the gate code?", "The gate code is", "4817"),
    ("Our parrot is called Walnut. What is the parrot called?", "The parrot is called", "Walnut"),
)
_REPLY_TOKENS = 8

# A trace can be wrong in ways that only a long prompt shows, so each of these has a test.
QUANTIZED_FAMILIES = (
    *("llama", "mistral", "qwen2", "qwen3", "gemma", "gemma2", "gemma3_text"),
    *("granite", "olmo2", "phi3", "smollm3"),
)


@dataclass(frozen=True)
class LocalOptions:
    """The options after the name."""

    precision: Literal["auto", "float32", "bfloat16", "float16", "int8"] = "auto"
    engine: Literal["auto", "ctranslate2", "onnxruntime", "transformers"] = "auto"
    device: Literal["auto", "cpu", "cuda", "mps"] = "auto"
    max_tokens: PositiveInt | None = None  # in place of the caller's, as room to reason
    revision: str | None = None

    def __post_init__(self) -> None:
        if self.precision == "int8" and (self.engine == "transformers" or self.device == "mps"):
            raise InputError("precision=int8 needs engine=ctranslate2 or onnxruntime, and no mps")
        if self.engine == "ctranslate2" and self.device == "mps":
            raise InputError("device=mps needs engine=transformers")

    def settled_for(self, snapshot: Snapshot) -> "LocalOptions":
        """With the precision that will be used: int8 where ONNX Runtime can run it on the CPU."""
        if (
            self.precision in ("auto", "int8")
            and self.engine in ("auto", "onnxruntime")
            and _can_be_quantized(snapshot)
            and self.chosen_device == "cpu"
        ):
            return replace(self, precision="int8", engine="onnxruntime")
        if self.engine == "onnxruntime":
            raise InputError(
                "engine=onnxruntime needs precision=int8, device=cpu, and a model with fixed "
                f"rotary positions of one of these types: {', '.join(QUANTIZED_FAMILIES)}"
            )
        return replace(self, precision="float32") if self.precision == "auto" else self

    @property
    def needs_conversion(self) -> bool:
        return self.engine in ("ctranslate2", "onnxruntime") or self.precision == "int8"

    @property
    def chosen_device(self) -> str:
        if self.device != "auto":
            return self.device
        return "cpu" if self.needs_conversion and best_device() == "mps" else best_device()


class LocalBackend(Backend):
    """Greedy decoding in batches. Only `submit` loads weights."""

    def __init__(self, name_with_options: str, workers: int | None = None) -> None:
        self.name = f"hf:{name_with_options}"
        self.workers = workers or _WORKERS
        self._source, options = split_options(name_with_options)
        self._options = LocalOptions(**typed_options(LocalOptions, options))
        self._opened: _Dialect | None = None
        self._lock = threading.Lock()
        self._batcher = Batcher(self.name, self._load)

    def identity(self) -> dict[str, str]:
        options = asdict(self._settled) | {"revision": self._dialect.snapshot.revision}
        if self._settled.engine == "onnxruntime":  # another range gives other replies
            options["rounded_within"] = LARGEST_WHOLE
        chosen = {key: str(value) for key, value in options.items() if value not in (None, "auto")}
        return {"model": self._source, **chosen}

    @property
    def samples(self) -> bool:
        return False

    def room(self, max_tokens: int, material: Iterable[str] = ()) -> int | None:
        limit = self._dialect.prompt_limit(self._options.max_tokens or max_tokens)
        return None if limit is None else max(limit - self._dialect.overhead, 0)

    def count_tokens(self, text: str) -> int:
        return self._dialect.tokenizer.count(text)

    def unreadable(self, text: str) -> str:
        return self._dialect.tokenizer.unreadable(text)

    def submit(self, request: Request) -> Future[Reply]:
        reply = Future[Reply]()
        reply.set_running_or_notify_cancel()
        try:
            prompt = self._prompt(request)
        except ModelError as error:
            reply.set_exception(error)
            return reply

        def finish(generated: Future[list[int]]) -> None:
            try:
                reply.set_result(self._dialect.reply(prompt, generated.result()))
            except Exception as error:
                reply.set_exception(error)

        self._batcher.submit([prompt])[0].add_done_callback(finish)
        return reply

    def close(self) -> None:
        self._batcher.cancel()

    @property
    def _dialect(self) -> "_Dialect":
        with self._lock:
            if self._opened is None:
                self._opened = _Dialect(find_snapshot(self._source, self._options.revision))
            return self._opened

    @cached_property
    def _settled(self) -> LocalOptions:
        return self._options.settled_for(self._dialect.snapshot)

    def _load(self) -> Engine[PromptIds, list[int]]:
        # Another max_tokens needs no second copy of the model.
        return _checked_engine(self._dialect.snapshot, replace(self._settled, max_tokens=None))

    def _prompt(self, request: Request) -> PromptIds:
        max_tokens = self._options.max_tokens or request.max_tokens
        ids = self._dialect.ids(request.prompt)
        limit = self._dialect.prompt_limit(max_tokens)
        if limit is not None and len(ids) > limit:
            raise ModelError(
                f"the prompt has {len(ids):,} tokens, and {self.name} has room for {limit:,}"
            )
        if not ids or max_tokens < 1:
            raise ModelError(f"{self.name} needs a prompt, and max_tokens of 1 or more")
        return PromptIds(ids, max_tokens, self._dialect.opening)


class _Dialect:
    """How text becomes one model's tokens, and back."""

    def __init__(self, snapshot: Snapshot) -> None:
        config = snapshot.config
        kinds = config.get("architectures") or []
        if not any(kind.endswith(_WRITERS) for kind in kinds):
            raise InputError(f"{snapshot.name} does not write text: its config.json says {kinds}")
        self.snapshot = snapshot
        self.tokenizer = tokenizer_of(snapshot)
        self._template = find_chat_template(self.tokenizer)
        self._limit = self.tokenizer.limit
        self._causal = not config.get("is_encoder_decoder")
        self._stop_ids = stop_ids(snapshot.folder)
        # A template's last token and a prompt's first may merge or part.
        self.overhead = len(self.ids("")) + (2 if self._template else 0)
        self.opening = self._template.opening if self._template else 0

    def ids(self, prompt: str) -> list[int]:
        return self._template.ids(prompt) if self._template else self.tokenizer.encode(prompt).ids

    def prompt_limit(self, max_tokens: int) -> int | None:
        if self._limit is None:
            return None
        return max(self._limit - max_tokens, 0) if self._causal else self._limit

    def reply(self, prompt: PromptIds, generated: list[int]) -> Reply:
        ended = bool(generated) and generated[-1] in self._stop_ids
        start = self._template.reply_start if self._template else ""
        text = start + self.tokenizer.decode(generated[:-1] if ended else generated)
        return Reply(
            visible_text(text, prompt.max_tokens), len(prompt.ids), len(generated), not ended
        )

    def copies_facts(self, engine: Engine[PromptIds, list[int]]) -> bool:
        """Whether the model repeats most of three facts that are in front of it."""
        prompts = []
        for question, beginning, _ in _PROBES:
            ids = self.ids(question if self._template else f"{question}\n")
            # With the reply begun for it, a model that would reason first answers at once.
            ids += self.tokenizer.ids(beginning) if self._causal else []
            prompts.append(PromptIds(ids, _REPLY_TOKENS, self.opening))
        replies = map(self.tokenizer.decode, engine.run(prompts))
        return sum(fact in reply for (*_, fact), reply in zip(_PROBES, replies, strict=True)) >= 2


def _can_be_quantized(snapshot: Snapshot) -> bool:
    config = snapshot.config
    # These rotary positions change with the length of the prompt, which a trace cannot follow.
    rotary = json.dumps([config.get("rope_scaling"), config.get("rope_parameters")])
    changing = any(f'"{kind}"' in rotary for kind in ("dynamic", "longrope", "su"))
    unusual = changing or config.get("quantization_config")
    return config.get("model_type") in QUANTIZED_FAMILIES and not unusual


@lru_cache(maxsize=2)  # a reader and a judge
def _checked_engine(snapshot: Snapshot, options: LocalOptions) -> Engine[PromptIds, list[int]]:
    engine, works = _engine(snapshot, options), _Dialect(snapshot).copies_facts
    exact = replace(options, precision="float32", engine="auto")
    if options.precision != "float32" and not works(engine) and works(_engine(snapshot, exact)):
        raise ValueError(
            f"at precision={options.precision} on this machine it cannot repeat a fact from its "
            "prompt, as it can at float32. Choose another precision"
        )
    return engine


def _engine(snapshot: Snapshot, options: LocalOptions) -> Engine[PromptIds, list[int]]:
    device, required = options.chosen_device, options.needs_conversion
    if required or (options.engine, device, options.precision) == ("auto", "cpu", "float32"):
        from harness.models.decoder import OnnxGenerator
        from harness.models.native import CTranslateGenerator, NotConvertible, converted

        try:
            if options.engine == "onnxruntime":
                return OnnxGenerator(snapshot.folder, converted(snapshot, "int8"))
            folder = converted(snapshot, "generator")
            return CTranslateGenerator(snapshot.folder, folder, device, options.precision)
        except NotConvertible as error:
            if required:
                raise ValueError(f"{error}. Give it precision=float32, and no engine") from None
    snapshot.download()
    with loading_into_torch():
        from harness.models.pytorch import TorchGenerator

        return TorchGenerator(snapshot.folder, device, options.precision)
