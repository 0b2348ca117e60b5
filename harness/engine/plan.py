"""What was asked. All that can be refused without a model is refused here, before any write."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path

from harness.agents import Agent, load_agent
from harness.agents.command import checked_place
from harness.core.arms import BUILT_IN, DEFAULT_ARMS, Arm
from harness.core.episode import Key
from harness.core.errors import InputError, unknown
from harness.core.options import JudgeSpec, Options, listed
from harness.core.scenario import Scenario, Suite, Task
from harness.engine.prompt import PROMPT, read_prompt
from harness.engine.survey import Survey, survey
from harness.models.gateway import VARIABLES
from harness.plugins.specs import require_extra, split_options
from harness.runs.manifest import seed_tag
from harness.stores import check_store
from harness.tasks import load_suite, read_once


@dataclass(frozen=True)
class Setting:
    """One row of the report: an agent at one k and one budget."""

    label: str
    k: int
    budget: int | None  # None for all that the reader holds


@dataclass(frozen=True, kw_only=True)
class Plan:
    """One seed's run. It holds nothing that is open, so it can be sent to another machine."""

    options: Options
    suite: Suite
    survey: Survey
    agents: Sequence[Agent]
    arms: Sequence[Arm]
    shadow: Agent | None
    judge: JudgeSpec | None  # None for retrieval alone
    prompt: str  # the reader's, as a template
    seed: int
    seed_tag: str  # in a sweep of seeds, what sets this one's task ids apart
    out: Path  # absolute, since an adapter may change the working folder

    @property
    def uses_model(self) -> bool:
        """False where the model is not known to be needed, and is then not even looked up."""
        options = self.options
        if options.retrieval_only:
            writes = options.writer_model in (None, options.model)
            return writes and any(agent.model_passes for agent in self.agents)
        return options.gateway or any(agent.solver != "command" for agent in self.agents)

    @property
    def labels(self) -> list[str]:
        return [setting.label for agent in self.agents for setting in self.settings(agent)]

    @property
    def everyone(self) -> list[Agent]:
        return [*self.agents, *filter(None, [self.shadow])]

    def settings(self, agent: Agent) -> list[Setting]:
        """The agent's own k and budget win over the run's. Several of either make a sweep."""
        ks = listed(agent.k or self.options.k or self.suite.k)
        budgets = listed(agent.budget or self.options.budget or self.suite.budget)
        if agent.solver == "command":  # it builds its own prompt
            ks, budgets = ks[:1], budgets[:1]
        settings = []
        for k, budget in product(ks, budgets):
            swept = [f"k={k}"] * (len(ks) > 1) + [f"budget={budget}"] * (len(budgets) > 1)
            swept += [f"seed={self.seed}"] * bool(self.seed_tag)
            joint = ("&" if "?" in agent.label else "?") if swept else ""
            settings.append(Setting(agent.label + joint + "&".join(swept), k, budget))
        return settings

    def tasks_of(self, scenario: Scenario) -> list[Task]:
        return [task for task in scenario.tasks if scenario.full_id(task) in self.survey.selected]

    def keys(self, agent: Agent, task_ids: Iterable[str], repeat: int) -> Iterator[Key]:
        for setting, arm, task in product(self.settings(agent), self.arms, task_ids):
            yield Key(setting.label, arm.name, task + self.seed_tag, repeat)

    def episodes_left(self, done: Collection[Key]) -> int:
        return sum(
            key not in done
            for agent, repeat in product(self.agents, range(self.options.repeats))
            for key in self.keys(agent, self.survey.selected, repeat)
        )


def make_plans(options: Options) -> list[Plan]:
    """A plan for each seed."""
    check_store(options.store)
    if options.ray:
        require_extra("ray", "ray")
    seeds = listed(options.seed) or [0]
    suites = [read_once(load_suite(options.suite, seed)) for seed in seeds]
    agents = [load_agent(spec, options) for spec in listed(options.agents)]
    arms = load_arms(listed(options.arms or DEFAULT_ARMS[: 1 if options.retrieval_only else 2]))
    shadow = None if options.shadow is None else load_agent(options.shadow, options)
    acting = any(agent.acts for agent in agents)
    plans = [
        Plan(
            options=replace(options, seed=seed),
            suite=suite,
            survey=survey(suite, seed, options.limit, options.sample, scripts_run=acting),
            agents=agents,
            arms=arms,
            shadow=shadow,
            judge=None if options.retrieval_only else options.judge or suite.judge,
            prompt=read_prompt(Path(options.prompt).expanduser()) if options.prompt else PROMPT,
            seed=seed,
            seed_tag=seed_tag(seed) if len(seeds) > 1 else "",
            out=options.folder(suite.name),
        )
        for seed, suite in zip(seeds, suites, strict=True)
    ]
    if refusal := next(_refusals(plans[0]), None):
        raise InputError(refusal)
    return plans


def load_arms(specs: Sequence[str]) -> list[Arm]:
    """`NAME`, or `NAME?VARIABLE=value`, which is memory-on unless the name is built in."""
    arms: dict[str, Arm] = {}
    for name, variables in map(split_options, specs):
        if name not in BUILT_IN and not (name and variables):
            raise unknown("arm", name, BUILT_IN)
        arm = Arm(name, variables)
        if arms.setdefault(name, arm) != arm:
            raise InputError(f"the arm {name!r} is given twice, with different variables")
    return list(arms.values())


def _refusals(plan: Plan) -> Iterator[str]:
    options, found = plan.options, plan.survey
    acting = [agent.label for agent in plan.agents if agent.acts]
    labels, arms = plan.labels, {arm.name for arm in plan.arms}
    if not labels:
        yield "name at least one agent"
    yield from (f"two agents are both called {each!r}" for each in labels if labels.count(each) > 1)
    if plan.shadow and plan.shadow.acts:
        yield f"{plan.shadow.label} acts, so it cannot be a shadow"
    if acting and options.retrieval_only:
        yield f"{acting[0]} recalls as it acts, so it cannot be run retrieval-only"
    if options.prompt and (options.retrieval_only or len(acting) == len(plan.agents)):
        yield "--prompt is for the reader, which this run does not use"
    if not acting and any(arm.variables for arm in plan.arms):
        yield "an arm with variables needs an agent that acts, such as cmd:COMMAND"
    if options.gateway and (ours := [v for a in plan.arms for v in a.variables if v in VARIABLES]):
        yield f"an arm cannot set {ours[0]}, since --gateway does"
    if not (acting or options.retrieval_only) and found.scripted_tasks == found.tasks:
        yield "scripts verify these tasks: use --agent cmd:COMMAND or --agent tool-user"
    if options.until_decided and not arms >= set(DEFAULT_ARMS):
        yield "--until-decided needs both memory-on and memory-off"
    if options.find_best and (len(labels) < 2 or DEFAULT_ARMS[0] not in arms):
        yield "--find-best needs memory-on, and two agents or more"
    if found.has_streams and options.retrieval_only:
        yield "a stream learns from its answers, so it cannot be run retrieval-only"
    if found.has_streams and options.stop_rule:
        yield f"a stream runs in its own order, and {options.stop_rule} needs a random one"
    if found.has_streams and options.memory_at and not checked_place(options.memory_at).parts:
        yield "a stream never keeps the working folder, so --memory-at must name a place within it"
    if options.stop_rule and plan.seed_tag:
        yield f"{options.stop_rule} takes one --seed"
