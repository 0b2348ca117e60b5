"""What a run would cost, from the size of its texts alone."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import repeat
from math import ceil

from harness.core.arms import Case, NotApplicable, Route
from harness.core.console import say
from harness.core.errors import InputError
from harness.core.options import Options
from harness.core.stream import taught, with_histories
from harness.core.text import estimate_tokens
from harness.engine.early_stop import require_random_sample
from harness.engine.job import Attempt, Collected, Job, jobs_left
from harness.engine.plan import make_plans
from harness.engine.runtime import Runtime
from harness.engine.solvers.reader import Template
from harness.engine.witness import Witness
from harness.grading.llm import ModelVoter
from harness.runs.folder import RunFolder
from harness.runs.ledger import Ledger

_TOKENS_OF_A_DATE = 8
_TOKENS_IN_AN_INGEST_CALL = 400
_TOKENS_IN_A_JUDGE_CALL = 300


@dataclass
class Estimate:
    """Calls and tokens are counted as if nothing were cached, and as if recall always filled k."""

    episodes: int = 0
    ingests: int = 0
    ingested_tokens: int = 0
    calls: int = 0
    tokens: int = 0
    unknown: tuple[str, ...] = ()  # agents whose own model calls cannot be foreseen

    def __str__(self) -> str:
        others = f", plus the calls made by {', '.join(self.unknown)}" if self.unknown else ""
        return (
            f"{self.episodes:,} episodes, {self.ingests:,} ingests of {self.ingested_tokens:,} "
            f"tokens of history, about {self.calls:,} model calls and {self.tokens:,} tokens"
            f"{others}"
        )


def estimate_run(options: Options) -> Estimate:
    """For the episodes that the run folder does not have yet."""
    plans, log = make_plans(options), Collected()
    with Runtime.for_plans(plans) as runtime:
        if (folder := RunFolder(plans[0].out)).manifest_path.exists() and not options.overwrite:
            try:
                ledger = Ledger(folder, Witness(plans, runtime))
                require_random_sample(plans[0], ledger)
                log.settled = ledger.settled
            except InputError as refusal:
                say(f"{refusal}\nThis estimate is for a new folder.")
        return estimate_jobs(job for plan in plans for job in jobs_left(plan, runtime, log))


def estimate_jobs(jobs: Iterable[Job], arm: str | None = None) -> Estimate:
    total = Estimate()
    for job in jobs:
        scenario = job.timeline.scenario
        agent, history = (
            job.agent,
            taught(scenario).memories if scenario.stream else job.timeline.memories,
        )
        if (agent.acts or agent.model_passes is None) and agent.label not in total.unknown:
            total.unknown += (agent.label,)
        whole = sum(
            estimate_tokens(m.attributed) + _TOKENS_OF_A_DATE * bool(m.time) for m in history
        )
        typical = whole / max(1, len(history))
        writes: dict[object, int] = {}  # the tokens of each history that is written
        for attempt, case in _attempts(job):
            if arm not in (None, attempt.arm.name):
                continue
            total.episodes += 1
            try:
                attempt.memories = attempt.arm.memories(case)
            except NotApplicable:
                continue
            route, key, items = attempt.arm.route, attempt.episode.key, len(attempt.memories)
            if scenario.stream and route is Route.OWN_HISTORY:
                writes[key[:2]] = whole
            elif items and job.shares(attempt) and route is Route.OWN_HISTORY:
                writes[key.arm] = whole
            elif items and job.shares(attempt):
                writes[key.arm, *attempt.memories] = round(items * typical)
            elif items and (agent.acts or route is Route.CHANGED_HISTORY):
                writes[key if agent.acts else key[1:]] = round(items * typical)
            elif route.recalls and not agent.acts:
                writes["own"] = whole
            if route.recalls:
                items = 0 if agent.keeps_nothing else min(items, attempt.setting.k)
            most = None if route is Route.SHOWN_NEWEST else attempt.setting.budget
            _add_answer(total, job, attempt, round(items * typical), most)
        for tokens in writes.values():
            through_the_model = round(tokens * (agent.model_passes or 0))
            total.ingests += 1
            total.ingested_tokens += tokens
            total.calls += ceil(through_the_model / _TOKENS_IN_AN_INGEST_CALL)
            total.tokens += through_the_model
    return total


def _attempts(job: Job) -> Iterator[tuple[Attempt, Case]]:
    """A stream's task has only the tasks before it as its history."""
    scenario = job.timeline.scenario
    met = with_histories(scenario) if scenario.stream else zip(job.tasks, repeat(job.timeline))
    for task, timeline in met:
        yield from zip(job.attempts(task), repeat(replace(job.case(task), timeline=timeline)))


def _add_answer(total: Estimate, job: Job, attempt: Attempt, memory: int, most: int | None) -> None:
    task, judge = attempt.episode.spec, job.runtime.judge
    if judge and not job.agent.acts:
        template = Template(job.runtime.backend, job.plan.suite.answer_tokens, job.plan.prompt)
        total.calls += 1
        total.tokens += template.count(template.text(task)) + template.answer_tokens
        total.tokens += min(memory, template.budget(task, most).tokens)
    if judge and not task.scripted and any(isinstance(m, ModelVoter) for m in judge.members):
        total.calls += 1
        total.tokens += _TOKENS_IN_A_JUDGE_CALL
