"""A run: for each scenario, task and arm, solve, grade and append."""

from collections.abc import Callable, Collection, Iterable, Sequence
from concurrent.futures import wait
from contextlib import AbstractContextManager, ExitStack, closing, nullcontext
from functools import partial

from harness.core.arms import Route
from harness.core.console import say
from harness.core.episode import Episode
from harness.core.errors import CapReached, InputError, RunStopped
from harness.core.options import Options
from harness.core.scenario import Task
from harness.core.text import estimate_tokens
from harness.engine.canary import plant_canaries
from harness.engine.early_stop import require_random_sample, waves
from harness.engine.estimate import estimate_jobs
from harness.engine.faults import faults_of
from harness.engine.job import Attempt, Job, Log, jobs_left
from harness.engine.plan import Plan, make_plans
from harness.engine.pool import Pools
from harness.engine.runtime import Runtime
from harness.engine.solvers import acting_solver
from harness.engine.solvers.reader import Reader
from harness.engine.solvers.solver import Solver
from harness.engine.stream import Lane, lanes_of
from harness.engine.witness import Witness
from harness.grading.judge import Judge
from harness.models.allowance import Ticket
from harness.reports.formats import write_report
from harness.reports.summary import Report
from harness.runs.ledger import Ledger


def run(options: Options) -> Report:
    plans = make_plans(options)  # one for each seed
    check = partial(require_random_sample, plans[0])
    with (
        Runtime.for_plans(plans) as runtime,
        Ledger.open(plans[0].out, Witness(plans, runtime), options.overwrite, check) as ledger,
    ):
        finished_before = len(ledger.passed)
        try:
            _run_plans(plans, runtime, ledger)
        except CapReached as cap:
            ledger.manifest.stopped = "token cap"
            if runtime.tokens_spent():
                say(f"The run {cap}. The same command continues it, with a fresh allowance.")
            else:
                say(f"The run {cap}. The next task alone needs more: raise --max-tokens.")
        except RunStopped as stop:
            if len(ledger.passed) == finished_before and not isinstance(stop.__cause__, OSError):
                raise InputError(str(stop)) from stop
            kept = "Results so far are kept; the same command resumes."
            raise RunStopped(f"{stop}\n{kept}") from stop
        ledger.finish()
        return write_report(plans[0].out)


def _run_plans(plans: Sequence[Plan], runtime: Runtime, ledger: Ledger) -> None:
    ledger.expect(sum(plan.episodes_left(ledger.settled) for plan in plans))
    if ledger.has_errors:
        _grade_again(runtime, ledger)
    with _machines(plans, runtime, ledger) as run_them:
        for plan in plans:
            for costly in (arm.name for arm in plan.arms if arm.route is Route.CHANGED_HISTORY):
                added = estimate_jobs(jobs_left(plan, runtime, ledger), costly)
                say(f"The {costly} arm adds {added}.")
            if plan.options.in_waves:
                with closing(waves(plan, runtime, ledger)) as in_random_order:
                    for jobs, tasks in in_random_order:
                        run_them(jobs, among=tasks)
            elif plan.episodes_left(ledger.settled):
                run_them(jobs_left(plan, runtime, ledger))
    # After the last episode, so that not even an adapter that leaks shows a canary to a task.
    for plan in plans:
        plant_canaries(plan, runtime, ledger.manifest)


def _machines(
    plans: Sequence[Plan], runtime: Runtime, ledger: Ledger
) -> AbstractContextManager[Callable[..., None]]:
    """`run_jobs`, in this process or on each node of a cluster."""
    if runtime.options.ray and any(plan.episodes_left(ledger.settled) for plan in plans):
        from harness.engine.cluster import open_cluster

        return open_cluster(plans, runtime, ledger, run_jobs)
    return nullcontext(partial(run_jobs, runtime=runtime))


def run_jobs(jobs: Iterable[Job], runtime: Runtime, among: Collection[str] | None = None) -> None:
    """Return when every episode is logged. A job stays open if only some tasks are named."""
    with Pools(runtime) as pools:
        for job in jobs:
            if pools.halt.reason:
                break
            if job.timeline.scenario.stream:
                pools.histories.submit(_run_stream, job, pools)
            else:
                pools.histories.submit(_run_job, job, pools, among)


def _run_job(job: Job, pools: Pools, among: Collection[str] | None) -> None:
    """Memory is used here, in time order. The slow rest of each episode goes to another pool."""
    solver = _solver(job)
    pool = pools.for_episodes(job.agent)
    with job.place(), closing(job) if among is None else nullcontext():
        for tasks in job.stretches(among):
            if pools.halt.reason:
                break
            for attempts in [_prepared(solver, task) for task in tasks]:
                _diagnose(solver, attempts)
                for attempt, ticket in zip(attempts, _let_in(solver, attempts), strict=True):
                    job.follow(pool.submit(_finish, solver, attempt, job.log, ticket))


def _run_stream(job: Job, pools: Pools) -> None:
    """The same loop, but each arm has a past of its own, so a task waits for the one before."""
    pool = pools.for_episodes(job.agent)
    with job.place(), closing(job), ExitStack() as stack:
        lanes = [stack.enter_context(closing(lane)) for lane in lanes_of(job, _solver)]
        for task in job.timeline.scenario.tasks if lanes else ():
            if pools.halt.reason:
                return
            work: list[tuple[Lane, Attempt]] = []
            for lane in lanes:
                asked = lane.begin(task)
                attempts = lane.held_back(asked) or _prepared(lane.solver, asked)
                _diagnose(lane.solver, attempts)
                work += [(lane, attempt) for attempt in attempts]
            tickets = _let_in(lanes[0].solver, [attempt for _, attempt in work])
            wait(
                [
                    pool.submit(_finish, lane.solver, attempt, lane, ticket)
                    for (lane, attempt), ticket in zip(work, tickets, strict=True)
                ]
            )
        for lane in lanes:
            lane.finish()


def _solver(job: Job) -> Solver:
    return acting_solver(job.agent)(job) if job.agent.acts else Reader(job)


def _prepared(solver: Solver, task: Task) -> list[Attempt]:
    """The task's episode in each arm, with what the arm lets through of memory."""
    attempts = solver.job.attempts(task)
    for attempt in attempts:
        with faults_of(attempt.episode):
            attempt.memories = attempt.arm.memories(solver.job.case(task))
            solver.prepare(attempt)
    return attempts


def _diagnose(solver: Solver, attempts: list[Attempt]) -> None:
    for attempt in filter(Attempt.goes_on, attempts):
        with faults_of(attempt.episode):
            solver.diagnose(attempt)


def _let_in(solver: Solver, attempts: list[Attempt]) -> list[Ticket]:
    """Together, so that a token cap splits no pair."""
    allowance = solver.job.runtime.allowance
    estimates = (solver.tokens(a) if allowance.cap and a.goes_on() else 0 for a in attempts)
    return allowance.admit(estimates)


def _finish(solver: Solver, attempt: Attempt, log: Log | Lane, ticket: Ticket) -> None:
    episode, runtime = attempt.episode, solver.job.runtime
    with runtime.allowance.spending(ticket, episode):
        if runtime.stopping.is_set():
            return
        if attempt.goes_on():
            with faults_of(episode):
                solver.solve(attempt)
                solver.safety.inspect(attempt)
                if runtime.judge and not episode.spec.scripted:
                    runtime.judge.grade_episode(episode)
        # An error while the run is being stopped is the stop's doing.
        if not (runtime.stopping.is_set() and episode.status == "error"):
            log.add_episode(episode)


def _grade_again(runtime: Runtime, ledger: Ledger) -> None:
    """Where only the judge failed, the answer stands: a second try could turn out differently."""

    def regrade(judge: Judge, episode: Episode, ticket: Ticket) -> None:
        with runtime.allowance.spending(ticket, episode), faults_of(episode):
            judge.grade_episode(episode)
        ledger.add_episode(episode)

    with Pools(runtime) as pools:
        for episode in ledger.folder.latest_episodes():
            # A stream's episode is run again, as its feedback is still to be given.
            awaits_a_grade = episode.status == "error" and episode.judgeable
            if runtime.judge and awaits_a_grade and not episode.encounter:
                ledger.settled.add(episode.key)
                [ticket] = runtime.allowance.admit([estimate_tokens(episode.prompt or "")])
                pools.reading.submit(regrade, runtime.judge, episode, ticket)
