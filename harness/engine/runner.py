"""A whole run, from a checked design to a written report."""

from collections.abc import Sequence
from functools import partial

from harness.arms import evidence_removed
from harness.console import say
from harness.engine.answering import estimated_tokens, grade
from harness.engine.canary import plant_canary, plant_canary_by_acting
from harness.engine.early_stop import run_until_decided
from harness.engine.estimate import describe_sweep, estimate_arms
from harness.engine.job import Job, Step
from harness.engine.preflight import Ready
from harness.engine.scheduler import Scheduler, Source
from harness.engine.work import assignments, episodes_left
from harness.errors import CapReached, InputError, RunStopped
from harness.reports.files import write_report
from harness.reports.summary import Report
from harness.runs.ledger import Ledger


def execute(sweep: Sequence[Ready]) -> Report:
    ready = sweep[0]
    with Ledger.open(ready.out, describe_sweep(sweep)) as ledger:
        already = len(ledger.passed)
        try:
            ledger.expect(sum(episodes_left(each, ledger.settled) for each in sweep))
            for each in sweep:
                _run_episodes(each, ledger)
            for each in sweep:
                _plant_canaries(each, ledger)
        except CapReached as cap:
            ledger.manifest.stopped = "token cap"
            if ready.setup.services.tokens_spent():
                say(f"The run {cap}. The same command continues it, with a fresh allowance.")
            else:
                say(f"The run {cap}. The next task alone needs more: raise --max-tokens.")
        except RunStopped as stop:
            if len(ledger.passed) == already and not isinstance(stop.__cause__, OSError):
                raise InputError(str(stop)) from stop
            raise RunStopped(
                f"{stop}\nResults so far are kept; the same command resumes."
            ) from stop
        ledger.finish()
        return write_report(ready.out)


def _run_episodes(ready: Ready, ledger: Ledger) -> None:
    setup = ready.setup
    if costly := [arm for arm in setup.design.arms if arm.expose is evidence_removed]:
        say(f"The evidence-removed arm adds {estimate_arms([ready], costly, ledger.settled)}.")
    if ledger.has_errors:
        Scheduler(setup, ledger.add_episode).run([_ungraded_answers(ready, ledger)])
    if setup.options.until_decided:
        run_until_decided(ready, ledger)
    elif setup.options.ray:
        from harness.engine.cluster import run_on_ray

        run_on_ray(ready, ledger)
    elif episodes_left(ready, ledger.settled):
        jobs = (Job(setup, each, ledger.add_ingest) for each in assignments(ready, ledger.settled))
        Scheduler(setup, ledger.add_episode).run(job.all_bundles() for job in jobs)


def _ungraded_answers(ready: Ready, ledger: Ledger) -> Source:
    """Where only the judge failed, the answer stands: a second try could turn out differently."""
    for episode in ledger.folder.latest_episodes():
        if ready.setup.judge and episode.status == "error" and episode.judgeable:
            ledger.settled.add(episode.key)
            rest = partial(grade, ready.setup.judge, episode)
            yield [Step(episode, rest, estimated_tokens(ready.setup, episode), acts=False)]


def _plant_canaries(ready: Ready, ledger: Ledger) -> None:
    """After the last episode, so that not even an adapter that leaks shows it to a task."""
    setup = ready.setup
    for agent in setup.design.agents:
        settings = setup.design.settings(agent)
        entries = [ledger.manifest.agents[setting.label] for setting in settings]
        remembers = any(arm.name != "memory-off" for arm in setup.design.arms)
        if remembers and not agent.keeps_nothing and not all(entry.canary for entry in entries):
            new, findings = partial(setup.instance, agent, k=settings[0].k), []
            if hasattr(agent.cls, "recall"):
                findings.append(plant_canary(new))
            if agent.is_command or (agent.acts and not agent.built_in):
                first = next(task for each in ready.suite.scenarios() for task in each.tasks)
                findings.append(plant_canary_by_acting(new, first))
            for entry in entries:
                entry.canary = max(findings, key=["inconclusive", "isolated", "leaked"].index)
