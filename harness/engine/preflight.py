"""Everything that can refuse a run, before any model loads or any file changes."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from harness.agents.loading import load_agent
from harness.arms import DEFAULT_ARMS, load_arms
from harness.engine.language import MULTILINGUAL_EMBEDDER, MULTILINGUAL_READER
from harness.engine.plan import Plan, survey
from harness.engine.setup import Design, Setup
from harness.errors import InputError
from harness.options import Options, listed
from harness.scenario import Suite
from harness.specs import require_extra
from harness.stores import check_store
from harness.tasks import load_suite


@dataclass(frozen=True)
class Ready:
    suite: Suite
    plan: Plan
    setup: Setup
    out: Path


@contextmanager
def prepared(options: Options) -> Iterator[list[Ready]]:
    """What is ready to run, for each seed."""
    seeds = listed(options.seed) or [0]
    check_store(options.store)
    if options.ray:
        require_extra("ray", "ray")
    drawn = [_draw(replace(options, seed=seed), seed, len(seeds) > 1) for seed in seeds]
    out = Path(options.out or Path("runs", drawn[0][0].name)).expanduser().absolute()
    setup = Setup(drawn[0][2], out)
    with closing(setup.services):
        sweep = [Ready(suite, plan, setup.of(design), out) for suite, plan, design in drawn]
        for ready in sweep:
            _check_models(ready)
        yield sweep


def _draw(options: Options, seed: int, swept: bool) -> tuple[Suite, Plan, Design]:
    suite = load_suite(options.suite, seed)
    design = _design(options, suite, seed, f"@seed{seed}" if swept else "")
    acting = any(agent.acts for agent in design.agents)
    plan = survey(suite, seed, options.limit, options.sample, scripts_run=acting)
    design = replace(design, donors=plan.donors, sampled=frozenset(plan.sampled))
    _check_design(design, plan)
    return suite, plan, design


def _design(options: Options, suite: Suite, seed: int, seed_tag: str) -> Design:
    pass_env = listed(options.pass_env)
    default_arms = DEFAULT_ARMS[:1] if options.retrieval_only else DEFAULT_ARMS
    return Design(
        options=options,
        agents=[
            load_agent(spec, pass_env, options.memory_at, options.memory_limit)
            for spec in listed(options.agents)
        ],
        arms=load_arms(listed(options.arms or default_arms)),
        shadow=None if options.shadow is None else load_agent(options.shadow),
        judge=None if options.retrieval_only else options.judge or suite.judge,
        seed=seed,
        seed_tag=seed_tag,
        default_k=suite.k,
        default_budget=suite.budget,
        recall_at=suite.recall_at,
        answer_tokens=suite.answer_tokens,
    )


def _check_design(design: Design, plan: Plan) -> None:
    options = design.options
    acting = [agent.label for agent in design.agents if agent.acts]
    labels = [setting.label for agent in design.agents for setting in design.settings(agent)]
    if not labels:
        raise InputError("name at least one agent")
    if twice := [label for label in labels if labels.count(label) > 1]:
        raise InputError(f"two agents are both called {twice[0]!r}")
    if design.shadow and design.shadow.acts:
        raise InputError(f"{design.shadow.label} acts, so it cannot be a shadow")
    if acting and options.retrieval_only:
        raise InputError(f"{acting[0]} recalls as it acts, so it cannot be run retrieval-only")
    if not acting and any(arm.variables for arm in design.arms):
        raise InputError("an arm with variables needs an agent that acts, such as cmd:COMMAND")
    if not (acting or options.retrieval_only) and plan.scripted_tasks == plan.tasks:
        raise InputError("scripts verify these tasks: use --agent cmd:COMMAND or --agent tool-user")
    if options.until_decided and not {arm.name for arm in design.arms} >= set(DEFAULT_ARMS):
        raise InputError("--until-decided needs both memory-on and memory-off")
    if options.until_decided and design.seed_tag:
        raise InputError("--until-decided takes one --seed")
    if options.ray and (plan.has_folders or any(agent.is_command for agent in design.agents)):
        raise InputError("task folders and cmd: agents use this machine's files, so not --ray")


def _check_models(ready: Ready) -> None:
    setup, plan = ready.setup, ready.plan
    design, backend, embedder = setup.design, setup.backend, setup.services.embedder
    agents = [*design.agents, *filter(None, [design.shadow])]
    for agent in agents:
        agent.preflight(backend)
    if setup.uses_model:
        backend.identity()
        _refuse(plan.foreign.refusal(backend.name, backend.unreadable, MULTILINGUAL_READER))
    if any(agent.uses_embedder is not False for agent in agents):
        # A user's adapter may never embed, so it is refused only when it does.
        embedder.refusal = plan.foreign.refusal(
            embedder.name, embedder.unreadable, MULTILINGUAL_EMBEDDER
        )
    if any(agent.uses_embedder for agent in agents):
        _refuse(embedder.refusal)
    if setup.judge:
        chosen = set(plan.selected)
        scenarios = ready.suite.scenarios()
        setup.judge.require_gradable(
            task for each in scenarios for task in each.tasks if each.full_id(task) in chosen
        )
    for agent in design.agents:
        asked = max(listed(agent.budget or setup.options.budget), default=0)
        if asked and not agent.acts and (room := setup.reader.room) and asked > room:
            _refuse(f"a budget of {asked} tokens does not fit {backend.name}, which reads {room}")


def _refuse(reason: str | None) -> None:
    if reason:
        raise InputError(reason)
