"""What is open: the models, stores, caches and judge that one process shares among its episodes."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path
from uuid import uuid4

from harness.agents import Agent
from harness.agents.contract import Env
from harness.cache import Cache, OwnCache, cache_folder
from harness.core.errors import InputError
from harness.core.options import JudgeSpec, ModelSpec, Options, listed
from harness.engine.plan import Plan
from harness.grading import load_judge
from harness.grading.judge import Judge
from harness.models import open_backend, stop_tracing
from harness.models.allowance import Allowance
from harness.models.embedder import Embedder
from harness.models.gateway import Gateway, Switchboard
from harness.models.model import Calls, Model
from harness.models.threads import Waits
from harness.processes import dismiss_supervisors
from harness.stores import Stores
from harness.tasks.benchmarks import protocol_of

_MULTILINGUAL_EMBEDDER = "--embedder sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
_MULTILINGUAL_READER = "--model hf:ibm-granite/granite-4.0-350m, or better a hosted model"


class Runtime(AbstractContextManager["Runtime"]):
    """Nothing is loaded or written until it is first used."""

    def __init__(
        self,
        options: Options,
        folder: Path | None = None,
        judge: JudgeSpec | None = None,
        own_cache: Cache | None = None,
        allowance: Allowance | None = None,
    ) -> None:
        """`folder` takes the files of adapters, and the replies that were used.

        A cluster's worker brings the run's `own_cache` and `allowance`, which are kept elsewhere.
        """
        stop_tracing()
        self.options = options
        self.stopping = threading.Event()
        self.folder = folder
        self.spent_by_workers: dict[object, int] = {}
        self.own_cache = own_cache or OwnCache(folder and folder / "calls.sqlite")
        self._used: set[str] = set()
        self._opened: list[Calls] = []
        self._until_run_ends = ExitStack()
        self.cache = Cache(cache_folder() / "calls.sqlite") if options.cache else self.own_cache
        self.embedder = Embedder(options.embedder, self.cache, self._used)
        self.calls = self._open_model(options.model)
        self.backend = self.calls.backend
        writer = options.writer_model
        self.writer = self._open_model(writer) if writer and writer != options.model else self.calls
        self._switchboard = Switchboard()
        self.judge = None if judge is None else self.open_judge(judge)
        self.allowance = allowance or Allowance(options.max_tokens, self.tokens_spent)

    @classmethod
    @contextmanager
    def for_plans(cls, plans: Sequence[Plan]) -> Iterator["Runtime"]:
        """Refuses models that cannot do what the plans ask, before any of them is loaded."""
        with cls(plans[0].options, plans[0].out, plans[0].judge) as runtime:
            for plan in plans:
                runtime._check(plan)
            yield runtime

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def used(self) -> set[str]:
        """Which of "model", "embedder" and "store" have done any work. A judge's is not counted."""
        return self._used | ({"model"} if self.calls.used else set())

    def open_judge(self, spec: JudgeSpec) -> Judge:
        return load_judge(spec, self._open_model, self.cache, protocol_of)

    def model(self, seed: int = 0, repeat: int = 0, capped: bool = False) -> Model:
        """A handle with its own count. A `capped` one reserves each call against the token cap."""
        return self._handle(self.calls, seed, repeat, capped, Waits())

    def env(self, k: int, seed: int, repeat: int, scratch: Path | None, capped: bool) -> Env:
        """For a fresh adapter, which can see nothing of any other. The caller makes `scratch`."""
        namespace, embedder = uuid4().hex, self.embedder.fresh()
        scratch = scratch or Path(self.folder or "", "scratch", uuid4().hex)
        model = self._handle(self.writer, seed, repeat, capped, embedder.waits)
        env = Env(
            model=model,
            gateway=Gateway(self._switchboard, model, embedder),
            embedder=embedder,
            stores=Stores(self.options.store, embedder, namespace, scratch, self._used),
            cache=self.cache,
            k=k,
            seed=seed + repeat,
            scratch=scratch,
            namespace=namespace,
            until_run_ends=self._until_run_ends,
        )
        env.until_closed.callback(env.gateway.close)
        return env

    def preflight(self, agent: Agent) -> None:
        """Have the agent check each model that it will be given."""
        given = {"reader": [self.writer], "own": [self.writer, self.calls]}
        for calls in dict.fromkeys(given.get(agent.solver, [self.calls])):
            agent.preflight(calls.backend)

    def tokens_spent(self) -> int:
        here = sum(calls.tokens_spent + calls.backend.tokens_wasted for calls in self._opened)
        return here + sum(self.spent_by_workers.copy().values())

    def stop(self) -> None:
        """Give up on every call that has not begun."""
        self.stopping.set()
        for calls in self._opened:
            calls.backend.close()

    def close(self) -> None:
        self.stop()
        self._until_run_ends.close()
        dismiss_supervisors()
        self._switchboard.close()
        self.cache.close()
        self.own_cache.close()

    def _handle(self, calls: Calls, seed: int, repeat: int, capped: bool, waits: Waits) -> Model:
        allowance = self.allowance if self.allowance.cap else None
        return Model(calls, repeat, allowance, seed + repeat, admitted=not capped, waits=waits)

    def _open_model(self, spec: ModelSpec) -> Calls:
        shared = self.cache if self.options.cache else None
        self._opened.append(Calls(open_backend(spec, self.options.workers), self.own_cache, shared))
        return self._opened[-1]

    def _check(self, plan: Plan) -> None:
        backend, embedder, foreign = self.backend, self.embedder, plan.survey.foreign
        agents = plan.everyone
        for agent in agents:
            self.preflight(agent)
        needed = [backend] * plan.uses_model + [self.writer.backend] * (
            self.writer is not self.calls
        )
        for model in needed:
            model.identity()
            _refuse(foreign.refusal(model.name, model.unreadable, _MULTILINGUAL_READER))
        if any(agent.uses_embedder is not False for agent in agents):
            # A user's adapter may never embed, so it is refused only when it does.
            embedder.refusal = foreign.refusal(
                embedder.name, embedder.unreadable, _MULTILINGUAL_EMBEDDER
            )
        if any(agent.uses_embedder for agent in agents):
            _refuse(embedder.refusal)
        if self.judge:
            tasks = (task for each in plan.suite.scenarios() for task in plan.tasks_of(each))
            self.judge.require_gradable(tasks)
            readers = (agent for agent in plan.agents if not agent.acts)
            asked = max(
                (n for a in readers for n in listed(a.budget or self.options.budget)), default=0
            )
            if asked and (room := backend.room(plan.suite.answer_tokens)) and asked > room:
                _refuse(
                    f"a budget of {asked} tokens does not fit {backend.name}, which reads {room}"
                )


def _refuse(reason: str | None) -> None:
    if reason:
        raise InputError(reason)
