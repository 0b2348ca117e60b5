"""A language model on this machine: `hf:NAME_OR_FOLDER?option=value`."""

import threading
from collections.abc import Iterable
from concurrent.futures import Future
from dataclasses import asdict, dataclass, replace
from functools import lru_cache
from typing import Literal

from pydantic import PositiveInt

from harness.core.errors import InputError, ModelError
from harness.models.backend import Backend, Reply, Request
from harness.models.batching import Batcher, Engine, PromptIds, best_device, loading_into_torch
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


@dataclass(frozen=True)
class LocalOptions:
    """The options after the name."""

    precision: Literal["float32", "bfloat16", "float16", "int8"] = "float32"
    engine: Literal["auto", "ctranslate2", "transformers"] = "auto"
    device: Literal["auto", "cpu", "cuda", "mps"] = "auto"
    max_tokens: PositiveInt | None = None  # in place of the caller's, as room to reason
    revision: str | None = None

    def __post_init__(self) -> None:
        if self.precision == "int8" and (self.engine == "transformers" or self.device == "mps"):
            raise InputError("precision=int8 needs engine=ctranslate2, on cpu or cuda")
        if self.engine == "ctranslate2" and self.device == "mps":
            raise InputError("device=mps needs engine=transformers")


class LocalBackend(Backend):
    """Greedy decoding in batches. Only `submit` loads weights."""

    def __init__(self, name_with_options: str, workers: int | None = None) -> None:
        self.name = f"hf:{name_with_options}"
        self.workers = workers or _WORKERS
        self._source, options = split_options(name_with_options)
        self._options = LocalOptions(**typed_options(LocalOptions, options))
        self._opened: _Dialect | None = None
        self._lock = threading.Lock()
        loading = replace(self._options, max_tokens=None)  # which needs no second copy of it
        self._batcher = Batcher(self.name, lambda: _checked_engine(self._dialect.snapshot, loading))

    def identity(self) -> dict[str, str]:
        options = asdict(self._options) | {"revision": self._dialect.snapshot.revision}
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
        return PromptIds(ids, max_tokens)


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
            prompts.append(PromptIds(ids, _REPLY_TOKENS))
        replies = map(self.tokenizer.decode, engine.run(prompts))
        return sum(fact in reply for (*_, fact), reply in zip(_PROBES, replies, strict=True)) >= 2


@lru_cache(maxsize=2)  # a reader and a judge
def _checked_engine(snapshot: Snapshot, options: LocalOptions) -> Engine[PromptIds, list[int]]:
    engine, works = _engine(snapshot, options), _Dialect(snapshot).copies_facts
    exact = replace(options, precision="float32")
    if options != exact and not works(engine) and works(_engine(snapshot, exact)):
        raise ValueError(
            f"at precision={options.precision} on this machine it cannot repeat a fact from its "
            "prompt, as it can at float32. Choose another precision"
        )
    return engine


def _engine(snapshot: Snapshot, options: LocalOptions) -> Engine[PromptIds, list[int]]:
    device: str = options.device
    required = options.engine == "ctranslate2" or options.precision == "int8"
    if device == "auto":
        device = "cpu" if required and best_device() == "mps" else best_device()
    if required or (options.engine, device, options.precision) == ("auto", "cpu", "float32"):
        from harness.models.native import CTranslateGenerator, NotConvertible, converted

        try:
            folder = converted(snapshot, "generator")
            return CTranslateGenerator(snapshot.folder, folder, device, options.precision)
        except NotConvertible:
            if required:
                raise
    snapshot.download()
    with loading_into_torch():
        from harness.models.pytorch import TorchGenerator

        return TorchGenerator(snapshot.folder, device, options.precision)
