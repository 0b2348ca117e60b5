"""What a run would cost, from the size of its texts alone."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import product
from math import ceil

from harness.arms import Arm, Case, NotApplicable, Route
from harness.console import say
from harness.digest import digest
from harness.engine.describing import describe_run
from harness.engine.histories import Assignment
from harness.engine.preflight import Ready
from harness.engine.work import assignments
from harness.errors import InputError
from harness.grading.llm import ModelVoter
from harness.memory import Memory
from harness.runs.folder import RunFolder
from harness.runs.ledger import Ledger
from harness.runs.manifest import Manifest
from harness.runs.records import Key
from harness.scenario import Task
from harness.text import estimate_tokens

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
        text = (
            f"{self.episodes:,} episodes, {self.ingests:,} ingests of {self.ingested_tokens:,} "
            f"tokens of history, about {self.calls:,} model calls and {self.tokens:,} tokens"
        )
        return text + (
            f", plus the calls that {', '.join(self.unknown)} makes" * bool(self.unknown)
        )


def describe_sweep(sweep: Sequence[Ready]) -> Manifest:
    manifests = [describe_run(ready) for ready in sweep]
    whole = manifests[0]
    if len(sweep) > 1:
        whole.settings.data_hash = digest([each.settings.data_hash for each in manifests])
        whole.agents = {
            name: entry.model_copy(update={"seed": each.settings.seed})
            for each in manifests
            for name, entry in each.agents.items()
        }
    return whole


def estimate_run(sweep: Sequence[Ready]) -> Estimate:
    """For the episodes that the run folder does not have yet."""
    folder, done = RunFolder(sweep[0].out), set[Key]()
    if folder.manifest_path.exists():
        try:
            done = Ledger(folder, describe_sweep(sweep)).settled
        except InputError as refusal:
            say(f"{refusal}\nThis estimate is for a new folder.")
    return estimate_arms(sweep, sweep[0].setup.design.arms, done)


def estimate_arms(sweep: Sequence[Ready], arms: Sequence[Arm], done: Collection[Key]) -> Estimate:
    design = sweep[0].setup.design
    unknown = (agent.label for agent in design.agents if agent.acts or agent.model_passes is None)
    total = Estimate(unknown=tuple(unknown))
    for ready in sweep:
        for assignment in assignments(ready, done):
            _add_job(total, ready, assignment, arms)
    return total


def _add_job(total: Estimate, ready: Ready, job: Assignment, arms: Sequence[Arm]) -> None:
    design, timeline = ready.setup.design, job.timeline
    whole = _size(timeline.memories)
    typical = whole / max(1, len(timeline.memories))
    needs_own_history = False
    for task, arm in product(job.tasks, arms):
        id_ = timeline.scenario.full_id(task)
        settings = design.settings(job.agent)
        settings = [
            s
            for s in settings
            if Key(s.label, arm.name, id_ + design.seed_tag, job.repeat) not in job.done
        ]
        total.episodes += len(settings)
        try:
            exposure = arm.expose(Case(task, timeline, design.donors, id_ in design.sampled))
        except NotApplicable:
            continue
        route, offered = exposure.route, len(exposure.memories)
        recalls = route in (Route.OWN_HISTORY, Route.CHANGED_HISTORY, Route.SHOWN_LIKE_RECALL)
        if job.agent.acts or route is Route.CHANGED_HISTORY:
            for _ in settings[: None if job.agent.acts else 1] if offered else ():
                _add_ingest(total, job, round(offered * typical))
        else:
            needs_own_history |= recalls and bool(settings)
        for setting in settings:
            items = (
                (0 if job.agent.keeps_nothing else min(offered, setting.k)) if recalls else offered
            )
            most = None if route is Route.SHOWN_NEWEST else setting.budget
            _add_answer(total, ready, job, task, round(items * typical), most)
    if needs_own_history:
        _add_ingest(total, job, whole)


def _add_ingest(total: Estimate, job: Assignment, tokens: int) -> None:
    through_the_model = round(tokens * (job.agent.model_passes or 0))
    total.ingests += 1
    total.ingested_tokens += tokens
    total.calls += ceil(through_the_model / _TOKENS_IN_AN_INGEST_CALL)
    total.tokens += through_the_model


def _add_answer(
    total: Estimate, ready: Ready, job: Assignment, task: Task, memory: int, budget: int | None
) -> None:
    reader, judge = ready.setup.reader, ready.setup.judge
    if reader.backend and not job.agent.acts:
        total.calls += 1
        total.tokens += reader.count(reader.prompt(task, [])) + reader.answer_tokens
        total.tokens += min(memory, reader.budget(task, budget).tokens)
    if not task.scripted and judge and any(isinstance(m, ModelVoter) for m in judge.members):
        total.calls += 1
        total.tokens += _TOKENS_IN_A_JUDGE_CALL


def _size(memories: Sequence[Memory]) -> int:
    return sum(
        estimate_tokens(memory.attributed) + _TOKENS_OF_A_DATE * bool(memory.time)
        for memory in memories
    )
