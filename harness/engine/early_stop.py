"""Tasks in seeded order, a wave at a time, so that a run that stops early is a random sample."""

from collections import defaultdict
from collections.abc import Collection, Generator, Iterator, Sequence
from functools import lru_cache
from itertools import product
from statistics import fmean
from typing import NamedTuple

from harness.core.arms import DEFAULT_ARMS
from harness.core.episode import Key
from harness.core.errors import InputError
from harness.engine.job import Job, jobs_left
from harness.engine.plan import Plan
from harness.engine.runtime import Runtime
from harness.reports.knockout import race
from harness.reports.reading import Run, read_run
from harness.reports.stats import anytime_interval
from harness.runs.ledger import Ledger

_SMALLEST_WAVE = 20
_GROWTH = 0.1  # each wave reads the suite again, so they grow


class _Gap(NamedTuple):
    """An arm that has run a task, but not all before it. Places are in the seeded order."""

    agent: str
    arm: str
    first_left_out: int
    last_run: int


def wave_ends(tasks: int) -> Iterator[int]:
    """How many tasks have run at the end of each wave."""
    reached = 0
    while reached < tasks:
        yield (reached := min(tasks, reached + max(_SMALLEST_WAVE, int(reached * _GROWTH))))


def require_random_sample(plan: Plan, ledger: Ledger) -> None:
    """A report counts every episode, so a stop rule can only continue tasks in its own order.

    A gap within one wave is what a kill or a token cap leaves of that order, and `waves` fills it.
    """
    ends, arms = list(wave_ends(len(plan.survey.selected))), [arm.name for arm in plan.arms]
    for gap in _gaps(plan, ledger):
        in_one_wave = not any(gap.first_left_out < end <= gap.last_run for end in ends)
        if not (in_one_wave and gap.agent in plan.labels and gap.arm in arms):
            rule = plan.options.stop_rule
            raise InputError(
                f"{ledger.folder.path} holds an unfinished run of {gap.agent} in {gap.arm}. "
                f"Its tasks are not a random sample, which {rule} needs.\n"
                "Nothing was changed. Finish that run with the command that began it, name a new "
                "folder with --out, or add --overwrite to set it aside. "
                "Cached model calls are not paid for again."
            )


def waves(
    plan: Plan, runtime: Runtime, ledger: Ledger
) -> Generator[tuple[Iterator[Job], set[str]], None, None]:
    """The next jobs and their task ids, without the episodes that are no longer needed."""
    order, reached, spared = list(plan.survey.selected), 0, False
    arms, gaps = [arm.name for arm in plan.arms], list(_gaps(plan, ledger))
    # Agents stay alive until their last task, so that each history is still ingested once.
    alive: dict[tuple[str, str, int], Job] = {}

    @lru_cache(maxsize=1)  # a resume adds nothing in the waves that it has already
    def results(_episodes: int) -> Run:
        return read_run([ledger.folder.path])

    def needless() -> Collection[str]:
        """The agents that need not go on."""
        if plan.options.find_best:
            return race(results(len(ledger.passed)), reached).spared.intersection(plan.labels)
        decided = plan.options.until_decided and _decided(plan, ledger, order[:reached])
        return plan.labels if decided else ()

    def jobs_of(wave: set[str]) -> Iterator[Job]:
        for job in jobs_left(plan, runtime, ledger, touching=wave):
            yield alive.setdefault((job.agent.label, job.timeline.scenario.id, job.repeat), job)

    try:
        for end in wave_ends(len(order)):
            if not plan.episodes_left(ledger.settled):
                break
            wave, reached = set(order[reached:end]), end
            yield jobs_of(wave), wave
            if ahead := order[reached:]:
                stopping = set(needless()) - {gap.agent for gap in gaps if gap.last_run >= reached}
                keys = product(stopping, arms, ahead, range(plan.options.repeats))
                spared |= ledger.waive(map(Key._make, keys))
            for name in [name for name, job in alive.items() if _is_through(job, reached)]:
                alive.pop(name).close()
        if spared:  # only now, or a run that is killed would look finished
            ledger.manifest.stopped = "best" if plan.options.find_best else "decided"
    finally:
        for job in alive.values():
            job.close()


def _gaps(plan: Plan, ledger: Ledger) -> Iterator[_Gap]:
    """Those that a stop rule, if there is one, must not leave open."""
    places: dict[tuple[str, str, int], set[int]] = defaultdict(set)
    for key in ledger.logged if plan.options.stop_rule else ():
        places[key.agent, key.arm, key.repeat].add(plan.survey.selected[key.task])
    for (agent, arm, _), run in sorted(places.items()):
        if left_out := set(range(max(run))) - run:
            yield _Gap(agent, arm, min(left_out), max(run))


def _is_through(job: Job, reached: int) -> bool:
    ids = map(job.timeline.scenario.full_id, job.tasks)
    ahead = [id_ for id_ in ids if job.plan.survey.selected[id_] >= reached]
    return job.log.settled.issuperset(job.plan.keys(job.agent, ahead, job.repeat))


def _decided(plan: Plan, ledger: Ledger, tasks: Sequence[str]) -> bool:
    def pass_rate(label: str, arm: str, task: str) -> float | None:
        grades = (ledger.passed.get(Key(label, arm, task, n)) for n in range(plan.options.repeats))
        known = [passed for passed in grades if passed is not None]
        return fmean(known) if known else None

    answerable = [task for task in tasks if task not in plan.survey.unanswerable]
    # As the report counts it, which cannot know what the tasks ahead are, or the two would differ.
    population = len(answerable) + len(plan.survey.selected) - len(tasks)
    # The control's delta is zero by construction, and would never get a sign.
    labels = [s.label for a in plan.agents if not a.keeps_nothing for s in plan.settings(a)]
    for label in labels:
        pairs = ([pass_rate(label, arm, task) for arm in DEFAULT_ARMS] for task in answerable)
        deltas = [on - off for on, off in pairs if on is not None and off is not None]
        low, high = anytime_interval(deltas, population)
        if low <= 0 <= high:
            return False
    return bool(labels)
