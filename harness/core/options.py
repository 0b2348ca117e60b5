"""Everything that a user can say about a run."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, get_args

from harness.core.errors import InputError, unknown
from harness.core.scenario import Scenario, Suite, Task

AgentSpec = str | type
ModelSpec = str | Callable[[str], str]
JudgeMember = ModelSpec | Callable[[Task, str], object]
Feedback = Literal["none", "verdict", "full"]
JudgeSpec = JudgeMember | Sequence[JudgeMember]

DEFAULT_AGENTS = ("flat", "summarizing", "no-memory")
DEFAULT_MODEL = "hf:google/flan-t5-base"
DEFAULT_EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"
MOST_WORKERS = 1024
MOST_REPEATS = 1000


@dataclass(frozen=True)
class Options:
    """The arguments of `harness.run`. Where a list is taken, one item will do."""

    suite: str | Path | Suite | Iterable[Scenario | Mapping[str, Any]] = "core"
    agents: AgentSpec | Sequence[AgentSpec] = DEFAULT_AGENTS
    arms: str | Sequence[str] = ()  # memory-on and memory-off
    model: ModelSpec = DEFAULT_MODEL
    judge: JudgeSpec | None = None  # the suite's own
    store: str = "chroma"
    embedder: str = DEFAULT_EMBEDDER
    k: int | Sequence[int] = ()  # the suite's own; several make a sweep
    budget: int | Sequence[int] = ()
    limit: int | None = None
    repeats: int = 1
    seed: int | Sequence[int] = 0  # several make a sweep
    sample: int = 20  # tasks in the evidence-removed arm
    workers: int | None = None
    retrieval_only: bool = False
    shadow: AgentSpec | None = None
    cache: bool = True
    out: str | Path | None = None
    timeout: float = 300  # seconds for one call of an adapter
    max_tokens: int | None = None
    until_decided: bool = False
    prices: tuple[float, float] | None = None  # of a million input and output tokens
    pass_env: str | Sequence[str] = ()
    memory_at: str | None = None
    memory_limit: int | None = None  # bytes of the file that `memory_at` names
    ray: str | None = None
    writer_model: ModelSpec | None = None  # for a memory system's own calls; by default, `model`
    writer_prices: tuple[float, float] | None = None
    gateway: bool = False  # whether `cmd:` agents reach the model through the gateway
    feedback: Feedback = "full"  # after each task of a stream
    prompt: str | Path | None = None  # a file with the reader's prompt
    label: str | None = None
    overwrite: bool = False  # set aside the run that `out` holds, in place of resuming it
    find_best: bool = False

    def __post_init__(self) -> None:
        counts = "k budget limit repeats sample workers timeout max_tokens memory_limit"
        for name in counts.split():
            if not all(value is None or value > 0 for value in listed(getattr(self, name))):
                raise InputError(f"{name} must be above zero")
        for name, most in (("workers", MOST_WORKERS), ("repeats", MOST_REPEATS)):
            if (getattr(self, name) or 0) > most:
                raise InputError(f"{name} can be at most {most}")
        if not all(price >= 0 for price in (*(self.prices or ()), *(self.writer_prices or ()))):
            raise InputError("prices cannot be negative")
        if self.writer_prices and not (self.prices and self.writer_model):
            raise InputError("--writer-prices needs --prices and --writer-model")
        if self.feedback not in get_args(Feedback):
            raise unknown("feedback", self.feedback, get_args(Feedback))
        if self.memory_limit and not (self.memory_at or "").lower().endswith(".md"):
            raise InputError("--memory-limit needs --memory-at with a .md file")
        if self.until_decided and self.retrieval_only:
            raise InputError("a retrieval-only run has no delta to decide")
        if self.find_best and self.retrieval_only:
            raise InputError("--find-best goes by answers, so it cannot be run retrieval-only")
        if self.find_best and self.until_decided:
            raise InputError("choose one of --find-best and --until-decided")

    def folder(self, suite_name: str) -> Path:
        return Path(self.out or Path("runs", suite_name)).expanduser().absolute()

    @property
    def stop_rule(self) -> str | None:
        """The option, if any, that ends a run once its question is answered."""
        return (
            "--until-decided" if self.until_decided else "--find-best" if self.find_best else None
        )

    @property
    def in_waves(self) -> bool:
        return bool(self.stop_rule or self.max_tokens)


def listed(value: object) -> list[Any]:
    """One item or several, as a list without repeats."""
    if isinstance(value, Sequence) and not isinstance(value, str):
        return list(dict.fromkeys(value))
    return [value]
