"""Is this adapter sound? Each check is for a way in which it could bend a run's numbers."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime
from uuid import uuid4

from harness.agents import load_agent
from harness.core.errors import EpisodeError, LimitReached
from harness.core.options import AgentSpec, Options
from harness.core.scenario import Gold, Task
from harness.engine.canary import act_once, by_recall
from harness.engine.runtime import Runtime
from harness.engine.session import Session
from harness.engine.workdir import private_folder
from harness.stores import check_store
from harness.tools import findings
from harness.tools.findings import Finding
from harness.tools.probe import (
    LONG_AGO,
    Fact,
    ask,
    observe,
    story,
    weighs_age_by_clock,
)

_PAST = story(LONG_AGO, "Halloran", "58213", "Tarnbury", "Biscuit")


def check_agent(
    spec: AgentSpec, options: Options, patience: float = 3
) -> tuple[str, list[Finding]]:
    """The agent's name and findings. `patience` is the wait for a write to become searchable."""
    agent, found = load_agent(spec, options), list[Finding]()
    check_store(options.store)
    with private_folder() as folder, Runtime(options, folder) as runtime:
        agent.preflight(runtime.backend)
        like = Session(runtime, agent)
        try:
            found.extend(_recalling(like, patience) if "recall" in agent.offers else _acting(like))
        except (EpisodeError, LimitReached) as error:
            found.append(Finding("FAIL", "runs without an error", str(error)))
    return agent.label, found


def _recalling(like: Session, patience: float) -> Iterator[Finding]:
    def new() -> Session:
        return replace(like, salt=uuid4().hex)

    agent = like.agent
    with new() as session:
        session.remember([])
        yield findings.starts_empty([hit.text for hit in ask(session, _PAST).hits])
    if agent.keeps_nothing:
        yield findings.keeps_nothing(observe(new, _PAST, agent.incremental, 0).first.hits)
        return
    canary = by_recall(like)
    # The same story dated now tells an adapter that goes by the clock from one that forgets.
    today = story(datetime.now(), "Whitlock", "70469", "Elmsford", "Pepper")
    past, present = (observe(new, facts, agent.incremental, patience) for facts in (_PAST, today))
    yield from findings.of_recalls(past, present, canary, past.steady and weighs_age_by_clock(new))
    if agent.acts:  # a run calls nothing else, so it must at least not raise
        _answer(like, _PAST)


def _acting(like: Session) -> Iterator[Finding]:
    """An agent without `recall` shows its memory only through its answers."""
    yield from findings.of_answers(_PAST[0], *(_answer(like, told) for told in ([], _PAST, [])))


def _answer(like: Session, told: list[Fact]) -> str:
    query, timeout = _PAST[0].query, like.runtime.options.timeout
    task = Task(id="", prompt=query.text, time=query.time, gold=Gold(), timeout_sec=timeout)
    return act_once(replace(like, salt=uuid4().hex), [fact.memory for fact in told], task)[0]
