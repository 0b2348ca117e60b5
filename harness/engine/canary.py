"""Finding out whether the instances of an agent share state."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime

from harness.agents import Agent
from harness.core.arms import Route
from harness.core.episode import Recall
from harness.core.errors import EpisodeError, LimitReached
from harness.core.scenario import Memory, Query, Task
from harness.engine.blinding import CANARY
from harness.engine.lending import answerer
from harness.engine.places import PLACES
from harness.engine.plan import Plan
from harness.engine.pool import in_order
from harness.engine.runtime import Runtime
from harness.engine.session import Session
from harness.engine.solvers import acting_solver
from harness.engine.solvers.acting import Trial, trial_of
from harness.engine.workdir import lay_out, private_folder
from harness.runs.manifest import CANARY_FINDINGS, Canary, Manifest

_TIME = datetime(2020, 1, 1)
_PLANTED = Memory(
    id="canary", text=f"The name of my canary is {CANARY.title()}.", time=_TIME, speaker="user"
)
_OTHER = Memory(id="other", text="The kettle is in the attic.", time=_TIME, speaker="user")
_QUERY = Query("What is the name of my canary?", _TIME)


def plant_canaries(plan: Plan, runtime: Runtime, manifest: Manifest) -> None:
    """For each agent that has remembered something, and has no finding yet."""
    if all(arm.route is Route.NONE for arm in plan.arms):
        return

    def plant(agents: list[Agent]) -> None:
        for agent in agents:
            settings = plan.settings(agent)
            entries = [manifest.agents[setting.label] for setting in settings]
            if not agent.keeps_nothing and not all(entry.canary for entry in entries):
                finding = _finding(Session(runtime, agent, k=settings[0].k, seed=plan.seed), plan)
                for entry in entries:
                    entry.canary = finding

    # Different shipped systems in processes of their own can share nothing. All others take turns.
    apart: dict[str, list[Agent]] = {}
    for agent in plan.agents:
        shipped = agent.own_process and agent.cls.__module__.startswith("harness.")
        apart.setdefault(agent.cls.__module__ if shipped else "", []).append(agent)
    list(in_order(runtime, plant, apart.values(), min(len(apart), PLACES.most)))


def _finding(session: Session, plan: Plan) -> Canary:
    findings = [by_recall(session)] if "recall" in session.agent.offers else []
    if session.agent.solver in ("own", "command"):
        task = next(task for each in plan.suite.scenarios() for task in each.tasks)
        findings.append(_by_acting(session, task))
    return max(findings, key=CANARY_FINDINGS.index)


def by_recall(like: Session) -> Canary:
    """Tell one instance a secret and ask two others: one beside it, and one after it has closed."""
    told, beside, after, alone = (replace(like, salt=f"canary {n}") for n in range(4))
    try:
        with told, beside:
            can_find_it = _keeps_it(told, recalls=2)
            leaked = _knows(beside)
            lost = can_find_it and not told.recall(_QUERY).canary
        with after:
            leaked |= _knows(after)
        if lost and not leaked:
            # A second instance that wipes the first one's memory shares it too, but an adapter
            # that also forgets when it is alone does not.
            with alone:
                leaked = _keeps_it(alone, recalls=3)
    except EpisodeError:
        return "inconclusive"
    return _verdict(leaked, can_find_it)


def act_once(like: Session, memories: Sequence[Memory], task: Task) -> tuple[str, Trial]:
    """The answer of a new instance that is told these memories, outside any run."""
    with private_folder() as folder, replace(like, scratch=folder / "agent") as session:
        session.remember(memories)
        return act_in(session, task)


def act_in(session: Session, task: Task) -> tuple[str, Trial]:
    with private_folder() as folder:
        lay_out(None, folder / "work")
        trial = trial_of(session, task, lambda: folder / "work")
        trial.saw_canary = session.dump().canary
        with answerer(session) as acting:
            return acting_solver(session.agent).converse(acting, trial, task), trial


def _by_acting(like: Session, limits: Task) -> Canary:
    """Ask an agent that was told the secret, and then one that was not."""
    asked = {"prompt": _QUERY.text, "time": _TIME, "earlier_turns": (), "choices": {}}

    def knows(memory: Memory) -> bool:
        session = replace(like, salt=memory.id)
        answer, trial = act_once(session, [memory], limits.model_copy(update=asked))
        foreign = any(isinstance(event, Recall) and event.foreign for event in trial.events)
        return CANARY in f"{answer} {trial.events}".lower() or trial.saw_canary or foreign

    try:
        can_find_it, leaked = knows(_PLANTED), knows(_OTHER)
    except (EpisodeError, LimitReached):
        return "inconclusive"
    return _verdict(leaked, can_find_it)


def _verdict(leaked: bool, can_find_it: bool) -> Canary:
    """Silence shows isolation only in an agent that does find its own secret."""
    return "leaked" if leaked else "isolated" if can_find_it else "inconclusive"


def _keeps_it(session: Session, recalls: int) -> bool:
    session.remember([_PLANTED])
    return all(session.recall(_QUERY).canary for _ in range(recalls))


def _knows(session: Session) -> bool:
    # It gets a memory of its own first, since some adapters build their index on the first write.
    session.remember([_OTHER])
    recalled = session.recall(_QUERY)
    return recalled.canary or recalled.foreign > 0
