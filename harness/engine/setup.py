"""A run's options, turned into the objects that its episodes share."""

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path
from uuid import uuid4

from harness.agents.loading import Agent
from harness.arms import Arm
from harness.engine.admission import Admission
from harness.engine.instance import Instance
from harness.engine.reader import Reader
from harness.engine.services import Services
from harness.grading import JudgeSpec
from harness.memory import Memory
from harness.models.allowance import Allowance
from harness.options import Options, listed


@dataclass(frozen=True)
class Setting:
    """One row of the report: an agent at one k and one budget."""

    label: str
    k: int
    budget: int | None  # None for all that the reader holds


@dataclass(frozen=True, kw_only=True)
class Design:
    """What is to be run. It is plain data, so that it can be sent to another machine."""

    options: Options
    agents: Sequence[Agent]
    arms: Sequence[Arm]
    shadow: Agent | None
    judge: JudgeSpec | None
    seed: int
    seed_tag: str  # in a sweep of seeds, what sets this one's task ids apart
    default_k: int
    default_budget: int | None
    recall_at: Sequence[int]
    answer_tokens: int
    donors: Mapping[str, Sequence[Memory]] = field(default_factory=dict)
    sampled: frozenset[str] = frozenset()

    def settings(self, agent: Agent) -> list[Setting]:
        """The agent's own k and budget win over the run's. Several of either make a sweep."""
        ks = listed(agent.k or self.options.k or self.default_k)
        budgets = listed(agent.budget or self.options.budget or self.default_budget)
        if agent.is_command:  # it builds its own prompt
            ks, budgets = ks[:1], budgets[:1]
        settings = []
        for k, budget in product(ks, budgets):
            swept = [f"k={k}"] * (len(ks) > 1) + [f"budget={budget}"] * (len(budgets) > 1)
            swept += [f"seed={self.seed}"] * bool(self.seed_tag)
            joint = ("&" if "?" in agent.label else "?") if swept else ""
            settings.append(Setting(agent.label + joint + "&".join(swept), k, budget))
        return settings


class Setup:
    """A design with its models, in one process. `folder` takes its scratch files and replies."""

    def __init__(self, design: Design, folder: Path) -> None:
        self.design = design
        self.options = options = design.options
        self.scratch = folder / "scratch"
        self.services = Services(
            options.model,
            options.embedder,
            options.store,
            options.workers,
            folder / "calls.sqlite",
            shared_cache=options.cache,
        )
        self.backend = self.services.calls.backend
        self.reader = Reader(None if options.retrieval_only else self.backend, design.answer_tokens)
        self.judge = None if design.judge is None else self.services.open_judge(design.judge)
        self.allowance = Allowance(options.max_tokens, self.services.tokens_spent)
        self.admission = Admission(self.allowance)

    def of(self, design: Design) -> "Setup":
        """The same models and token cap, for another seed of a sweep."""
        other = copy(self)
        other.design, other.options = design, design.options
        return other

    @property
    def uses_model(self) -> bool:
        """False where the model is not known to be needed, and is then not even looked up."""
        if self.options.retrieval_only:
            return any(agent.model_passes for agent in self.design.agents)
        return not all(agent.is_command for agent in self.design.agents)

    def instance(
        self, agent: Agent, salt: str, k: int, repeat: int = 0, scratch: Path | None = None
    ) -> Instance:
        """A fresh adapter that can see nothing of any other."""
        # An acting agent's calls are part of a pair that was already admitted.
        allowance = self.allowance if self.allowance.cap and not agent.acts else None
        scratch = scratch or self.scratch / uuid4().hex
        env = self.services.env(scratch, k, self.design.seed + repeat, repeat, allowance)
        return Instance(agent, env, salt, self.options.timeout, self.services.stopping)
