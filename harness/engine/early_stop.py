"""Tasks in seeded order, a wave at a time, so that a run that stops early is a random sample."""

from collections.abc import Generator, Iterator, Sequence
from statistics import fmean

from harness.core.arms import DEFAULT_ARMS
from harness.core.episode import Key
from harness.engine.job import Job, jobs_left
from harness.engine.plan import Plan
from harness.engine.runtime import Runtime
from harness.reports.stats import anytime_interval
from harness.runs.ledger import Ledger

_SMALLEST_WAVE = 20
_GROWTH = 0.1  # each wave reads the suite again, so they grow


def waves(
    plan: Plan, runtime: Runtime, ledger: Ledger
) -> Generator[tuple[Iterator[Job], set[str]], None, None]:
    """The next jobs and their task ids, until `--until-decided` knows the sign of each delta."""
    order, reached = list(plan.survey.selected), 0
    # Agents stay alive until their last task, so that each history is still ingested once.
    alive: dict[tuple[str, str, int], tuple[Job, int]] = {}

    def jobs_of(wave: set[str]) -> Iterator[Job]:
        for job in jobs_left(plan, runtime, ledger, touching=wave):
            scenario = job.timeline.scenario
            last = max(plan.survey.selected[scenario.full_id(task)] for task in job.tasks)
            yield alive.setdefault((job.agent.label, scenario.id, job.repeat), (job, last))[0]

    try:
        while reached < len(order) and plan.episodes_left(ledger.settled):
            if plan.options.until_decided and _decided(plan, ledger, order[:reached]):
                ledger.manifest.stopped = "decided"
                return
            wave = set(order[reached : reached + max(_SMALLEST_WAVE, int(reached * _GROWTH))])
            yield jobs_of(wave), wave
            reached += len(wave)
            for name in [name for name, (_, last) in alive.items() if last < reached]:
                alive.pop(name)[0].close()
    finally:
        for job, _ in alive.values():
            job.close()


def _decided(plan: Plan, ledger: Ledger, tasks: Sequence[str]) -> bool:
    def pass_rate(label: str, arm: str, task: str) -> float | None:
        grades = (ledger.passed.get(Key(label, arm, task, n)) for n in range(plan.options.repeats))
        known = [passed for passed in grades if passed is not None]
        return fmean(known) if known else None

    answerable = [task for task in tasks if task not in plan.survey.unanswerable]
    population = len(plan.survey.selected.keys() - plan.survey.unanswerable)
    # The control's delta is zero by construction, and would never get a sign.
    labels = [s.label for a in plan.agents if not a.keeps_nothing for s in plan.settings(a)]
    for label in labels:
        pairs = ([pass_rate(label, arm, task) for arm in DEFAULT_ARMS] for task in answerable)
        gaps = [on - off for on, off in pairs if on is not None and off is not None]
        low, high = anytime_interval(gaps, population)
        if low <= 0 <= high:
            return False
    return bool(labels)
