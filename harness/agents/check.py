"""Is this adapter sound? Each finding names a way in which it could bend a run's numbers."""

from collections.abc import Iterator
from datetime import datetime
from itertools import count
from pathlib import Path
from textwrap import wrap
from typing import Literal, NamedTuple

from harness.agents.loading import Agent
from harness.agents.probe import Fact, Observation, ask, observe, story
from harness.engine.canary import plant_canary
from harness.engine.instance import Instance
from harness.engine.services import Services
from harness.engine.trial import Trial
from harness.engine.workdir import private_folder
from harness.errors import EpisodeError, LimitReached
from harness.secrets import redact
from harness.text import mentions

_LONG_AGO = datetime(2019, 3, 14, 18)


class Finding(NamedTuple):
    status: Literal["ok", "note", "FAIL"]
    check: str
    detail: str = ""

    @property
    def failed(self) -> bool:
        return self.status == "FAIL"


def check_agent(
    agent: Agent, services: Services, timeout: float = 60, patience: float = 3
) -> list[Finding]:
    """`timeout` limits each call, and `patience` the wait for a write to become searchable."""
    findings: list[Finding] = []
    with private_folder() as folder:
        checker = _Checker(agent, services, folder, timeout, patience)
        try:
            findings.extend(
                checker.recalling() if hasattr(agent.cls, "recall") else checker.acting()
            )
        except (EpisodeError, LimitReached) as error:
            findings.append(Finding("FAIL", "runs without an error", str(error)))
    return findings


def describe_findings(label: str, findings: list[Finding]) -> str:
    lines = []
    for status, check, detail in findings:
        lines.append(f"{status:<6}{check}")
        lines += wrap(redact(detail), 94, initial_indent=" " * 6, subsequent_indent=" " * 6)
    failures = sum(finding.failed for finding in findings)
    verdict = f"failed {failures} of these checks" if failures else "passed"
    return "\n".join([*lines, "", f"{label} {verdict}."])


class _Checker:
    def __init__(
        self, agent: Agent, services: Services, folder: Path, timeout: float, patience: float
    ) -> None:
        self._agent = agent
        self._services = services
        self._folders = (folder / str(number) for number in count())
        self._timeout = timeout
        self._patience = patience
        self._past = story(_LONG_AGO, "Halloran", "58213", "Tarnbury", "Biscuit")
        # The same story dated now tells an adapter that goes by the clock from one that forgets.
        self._present = story(datetime.now(), "Whitlock", "70469", "Elmsford", "Pepper")

    def recalling(self) -> Iterator[Finding]:
        with self._new_instance() as instance:
            instance.remember([])
            hits = ask(instance, self._past).hits
        yield _judge(
            "starts empty",
            hits
            and f"Before it was told anything, it recalled {hits[0].text[:80]!r}. "
            "Keep files in env.scratch, and return an empty list when nothing is found.",
        )
        if self._agent.keeps_nothing:
            kept = self._observe(self._past, patience=0).first.hits
            yield _judge("keeps nothing, as it declares", kept and "It recalled something.")
            return
        canary = plant_canary(self._new_instance)
        past, present = (
            self._observe(facts, self._patience) for facts in (self._past, self._present)
        )
        best = min(past, present, key=lambda seen: len(seen.first.missing))
        yield _remembers(best)
        if len(best.first.missing) == len(best.first.answers):
            return
        if canary == "leaked":
            yield _isolated("One instance recalled what another was told.")
        elif best.disturbed:
            yield _isolated("An instance lost its memories when another was used.")
        elif canary == "inconclusive":
            yield Finding(
                "note", "may share state", "It could not recall the canary that tests this."
            )
        else:
            yield _isolated(None)
        yield _judge(
            "does not change on recall",
            not best.steady
            and "The same query gave different results, or dump() changed. Tasks share an "
            "instance, so each would alter the next one's result. Make recall() read-only.",
        )
        yield _prompt(best)
        yield _dated(past, present)
        if best.later:
            yield _judge(
                "takes new memories after a recall",
                best.later.missing
                and "It missed a fact that it was told after recall(). Update the index in "
                "remember(), or set the class attribute incremental = False.",
            )
        if not any(hit.sources for hit in best.first.hits):
            yield Finding(
                "note",
                "names no source ids",
                "Evidence recall will be reported as not available. "
                "Return the memories themselves, or Memory(text=..., sources=ids).",
            )

    def acting(self) -> Iterator[Finding]:
        """An agent without `recall` shows its memory only through its answers."""
        fact = self._past[0]
        untold, told, next_one = (self._answer(fact, facts) for facts in ([], self._past, []))
        guessed, remembered, leaked = (
            mentions(text, fact.value) for text in (untold, told, next_one)
        )
        yield _judge(
            "starts empty", guessed and "It knew a fact that only an earlier check told it."
        )
        yield _judge(
            "remembers",
            not remembered
            and f"Told {fact.memory.text!r} and asked {fact.query.text!r}, it said {told[:200]!r}.",
        )
        if remembered:
            yield _isolated("A new instance knew what an earlier one was told." if leaked else None)
        yield Finding(
            "note",
            "answers by itself",
            "Each episode gets a fresh instance, so changes on recall do no harm. "
            "Its answers cannot show late indexing or its handling of time.",
        )

    def _answer(self, fact: Fact, told: list[Fact]) -> str:
        with private_folder() as folder, self._new_instance() as instance:
            workdir = folder / "work"
            workdir.mkdir()
            if told:
                instance.remember([each.memory for each in told])
            trial = Trial(workdir=workdir, timeout=self._timeout, blinding=instance.blinding)
            return instance.act(fact.query, trial)

    def _observe(self, facts: list[Fact], patience: float) -> Observation:
        return observe(self._new_instance, facts, self._agent.incremental, patience)

    def _new_instance(self, salt: str = "") -> Instance:
        env = self._services.env(next(self._folders), k=max(self._agent.k or 10, len(self._past)))
        return Instance(self._agent, env, salt=salt or env.namespace, timeout=self._timeout)


def _judge(check: str, problem: object) -> Finding:
    return Finding("FAIL", check, str(problem)) if problem else Finding("ok", check)


def _remembers(seen: Observation) -> Finding:
    if not (missing := seen.first.missing):
        return Finding("ok", "remembers")
    fact = missing[0]
    got = [hit.text[:80] for hit in seen.first.answers[fact][:3]] or "nothing"
    return Finding(
        "FAIL",
        "remembers",
        f"Told {fact.memory.text!r} and asked {fact.query.text!r}, it recalled {got}. "
        "remember() is called once for each session, and must add to what it has.",
    )


def _isolated(sharing: str | None) -> Finding:
    return _judge(
        "shares nothing between instances",
        sharing
        and f"{sharing} Memory would cross between scenarios and arms. Keep state on self, "
        "files in env.scratch, and a service's data under env.namespace.",
    )


def _prompt(seen: Observation) -> Finding:
    delay = max(lookup.delay for lookup in (seen.first, seen.later) if lookup)
    return _judge(
        "indexes at once",
        delay
        and f"A memory became searchable {delay:.1f} s after it was written, so a run would "
        "miss it. Add a flush() that returns once all writes are searchable.",
    )


def _dated(past: Observation, present: Observation) -> Finding:
    then, now = past.first, present.first
    check, advice = "uses the dataset's time", "Use memory.time and query.time, never the clock."
    outranked = past.steady and present.steady and then.ranked_first < now.ranked_first
    if outranked or len(then.missing) > len(now.missing):
        problem = f"It recalled a story of {_LONG_AGO.year} less well than the same story of today."
        return Finding("FAIL", check, f"{problem} {advice}")
    year = str(datetime.now().year)
    if stamped := [hit.line for hit in then.hits if mentions(hit.line, year)]:
        problem = f"A memory of {_LONG_AGO.year} came back as {stamped[0][:80]!r}."
        return Finding("FAIL", check, f"{problem} {advice}")
    if not any(hit.time or mentions(hit.text, str(_LONG_AGO.year)) for hit in then.hits):
        advice = 'The reader cannot tell old from new, or resolve "yesterday". Keep memory.time.'
        return Finding("note", "returns no dates", advice)
    return Finding("ok", check)
