"""Is this adapter sound? Each check is for a way in which it could bend a run's numbers."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from uuid import uuid4

from harness.agents.check import findings
from harness.agents.check.findings import Finding
from harness.agents.check.probe import (
    LONG_AGO,
    Fact,
    Observation,
    ask,
    observe,
    story,
    weighs_age_by_clock,
)
from harness.agents.loading import Agent
from harness.engine.canary import plant_canary
from harness.engine.instance import Instance
from harness.engine.services import Services
from harness.engine.trial import Trial
from harness.engine.workdir import lay_out, private_folder
from harness.errors import EpisodeError, LimitReached

_K = 10
_PAST = story(LONG_AGO, "Halloran", "58213", "Tarnbury", "Biscuit")


def check_agent(
    agent: Agent, services: Services, timeout: float = 60, patience: float = 3
) -> list[Finding]:
    """`timeout` limits each call, and `patience` the wait for a write to become searchable."""
    found: list[Finding] = []
    with private_folder() as folder:
        checker = _Checker(agent, services, folder, timeout)
        can_recall = hasattr(agent.cls, "recall")
        try:
            found.extend(checker.recalling(patience) if can_recall else checker.acting())
        except (EpisodeError, LimitReached) as error:
            found.append(Finding("FAIL", "runs without an error", str(error)))
    return found


@dataclass(frozen=True)
class _Checker:
    agent: Agent
    services: Services
    folder: Path
    timeout: float

    def recalling(self, patience: float) -> Iterator[Finding]:
        with self._new_instance() as instance:
            instance.remember([])
            yield findings.starts_empty([hit.text for hit in ask(instance, _PAST).hits])
        if self.agent.keeps_nothing:
            yield findings.keeps_nothing(self._observe(_PAST, patience=0).first.hits)
            return
        canary = plant_canary(self._new_instance)
        past = self._observe(_PAST, patience)
        # The same story dated now tells an adapter that goes by the clock from one that forgets.
        today = story(datetime.now(), "Whitlock", "70469", "Elmsford", "Pepper")
        present = self._observe(today, patience)
        by_clock = past.steady and weighs_age_by_clock(self._new_instance)
        yield from findings.of_recalls(past, present, canary, by_clock)
        if self.agent.acts:  # a run calls nothing else, so it must at least not raise
            self._answer(_PAST[0], _PAST)

    def acting(self) -> Iterator[Finding]:
        """An agent without `recall` shows its memory only through its answers."""
        fact = _PAST[0]
        yield from findings.of_answers(
            fact, *(self._answer(fact, told) for told in ([], _PAST, []))
        )

    def _answer(self, fact: Fact, told: list[Fact]) -> str:
        with private_folder() as folder, self._new_instance() as instance:
            lay_out(None, folder / "work")
            instance.remember([each.memory for each in told])
            trial = Trial(workdir=folder / "work", timeout=self.timeout, blinding=instance.blinding)
            return instance.act(fact.query, trial)

    def _observe(self, facts: list[Fact], patience: float) -> Observation:
        return observe(self._new_instance, facts, self.agent.incremental, patience)

    def _new_instance(self, salt: str = "") -> Instance:
        name = uuid4().hex
        env = self.services.env(self.folder / name, k=_K)
        return Instance(self.agent, env, salt=salt or name, timeout=self.timeout)
