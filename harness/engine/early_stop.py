"""`--until-decided`: tasks in seeded order, a wave at a time, until every delta's sign is known."""

from collections.abc import Iterator, Sequence
from statistics import fmean

from harness.engine.job import Job
from harness.engine.preflight import Ready
from harness.engine.scheduler import Scheduler
from harness.engine.work import assignments, episodes_left
from harness.reports.sequential import interval
from harness.runs.ledger import Ledger
from harness.runs.records import Key

_SMALLEST_WAVE = 20
_GROWTH = 0.1  # each wave reads the suite again, so they grow

_Name = tuple[str, str, int]


def run_until_decided(ready: Ready, ledger: Ledger) -> None:
    order, setup = ready.plan.selected, ready.setup
    place = {task: number for number, task in enumerate(order)}
    # Agents stay alive until their last task, so that each history is still ingested once.
    jobs: dict[_Name, Job] = {}
    last_task: dict[_Name, int] = {}

    def jobs_of(wave: set[str]) -> Iterator[Job]:
        for each in assignments(ready, ledger.settled, wave):
            name = (each.agent.label, each.timeline.scenario.id, each.repeat)
            if name not in jobs:
                jobs[name] = Job(setup, each, ledger.add_ingest)
                last_task[name] = max(place[each.timeline.scenario.full_id(t)] for t in each.tasks)
            yield jobs[name]

    try:
        reached = 0
        while reached < len(order) and not _decided(ready, ledger, order[:reached]):
            wave = set(order[reached : reached + max(_SMALLEST_WAVE, int(reached * _GROWTH))])
            Scheduler(setup, ledger.add_episode).run(job.bundles(wave) for job in jobs_of(wave))
            reached += len(wave)
            for name in [name for name in jobs if last_task[name] < reached]:
                jobs.pop(name).close()
        if reached < len(order) and episodes_left(ready, ledger.settled):
            ledger.manifest.stopped = "decided"
    finally:
        for job in jobs.values():
            job.close()


def _decided(ready: Ready, ledger: Ledger, tasks: Sequence[str]) -> bool:
    design, plan = ready.setup.design, ready.plan
    answerable = [task for task in tasks if task not in plan.unanswerable]
    population = len(set(plan.selected) - plan.unanswerable)
    # The control's delta is zero by construction, and would never get a sign.
    labels = [s.label for a in design.agents if not a.keeps_nothing for s in design.settings(a)]
    for label in labels:
        pairs = (_difference(ledger, label, task, design.options.repeats) for task in answerable)
        low, high = interval([pair for pair in pairs if pair is not None], population)
        if low <= 0 <= high:
            return False
    return bool(labels)


def _difference(ledger: Ledger, agent: str, task: str, repeats: int) -> float | None:
    on, off = (
        [
            passed
            for repeat in range(repeats)
            if (passed := ledger.passed.get(Key(agent, arm, task, repeat))) is not None
        ]
        for arm in ("memory-on", "memory-off")
    )
    return fmean(on) - fmean(off) if on and off else None
