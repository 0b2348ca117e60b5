"""From a run's records to its report."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from harness.reports import pairing
from harness.reports.breakdowns import always_crashed, unanswered
from harness.reports.columns import PASS_RATE
from harness.reports.correction import corrected
from harness.reports.funnel import funnel
from harness.reports.notices import missing, notices
from harness.reports.reading import OFF, ON, ORACLE, PLACEBO, Run, read_run
from harness.reports.reproduce import commands
from harness.reports.results import Agent, is_control
from harness.reports.results import Report as Report
from harness.reports.tally import tally
from harness.reports.verdict import verdict
from harness.runs.manifest import FORMAT
from harness.usage import Usage


def load_report(*run_paths: Path | str) -> Report:
    """The report of a run folder, or of several that differ only in their agents and arms."""
    return summarize(read_run(run_paths))


def summarize(run: Run) -> Report:
    arms = [episodes for arms in run.agents.values() for episodes in arms.values()]
    ingesting = sum((ingest.usage for ingest in run.ingests), Usage())
    spent = sum((usage for episodes in arms for usage in episodes.usage()), ingesting)
    told = notices(run)
    breakdowns = {
        **dict.fromkeys(unanswered(run), "Nearly every answer was empty or cut off."),
        **dict.fromkeys(always_crashed(run), "It crashed in every episode with memory."),
    }
    return Report(
        format=FORMAT,
        trusted=not any(notice.grave for notice in told),
        notices=told,
        unfinished=bool(missing(run)),
        stopped=run.manifest.stopped,
        agents={name: _agent(run, name, breakdowns.get(name)) for name in run.agents},
        comparisons=pairing.between_agents(run),
        suite=run.manifest.suite,
        settings=run.manifest.settings,
        model_served=run.manifest.model_served,
        judges=sorted({row.judge for episodes in arms for row in episodes.rows if row.judge}),
        commands=commands(run.manifest),
        replies=spent.calls - _commands_run(run),
        cached_replies=spent.cached,
    )


def _commands_run(run: Run) -> int:
    """Each is logged as one call of unknown cost, but is no model's reply."""
    return sum(
        episodes.usage()[1].calls
        for name, arms in run.agents.items()
        if run.manifest.agents[name].spec.startswith("cmd:")
        for episodes in arms.values()
    )


def _agent(run: Run, name: str, breakdown: str | None) -> Agent:
    arms, entry = run.agents[name], run.manifest.agents.get(name)
    contrasts = pairing.contrasts(arms, PASS_RATE)
    from_on = {each.baseline: each for each in contrasts if each.name == ON}
    agent = Agent(
        arms={arm: tally(run, name, arm) for arm in arms},
        contrasts=[each for each in contrasts if each is not from_on.get(OFF)],  # the utility
        over_placebo=from_on[PLACEBO].difference if PLACEBO in from_on else None,
        oracle_share=pairing.oracle_share(arms),
        funnel=funnel(arms[ON], arms.get(ORACLE)) if ON in arms and not is_control(name) else None,
        canary=entry.canary if entry else None,
    )
    if ON in arms and OFF in arms and not run.manifest.settings.retrieval_only:
        agent = _with_subtraction(agent, run, name)
    if breakdown:
        return replace(agent, worked=False, verdict=f"No verdict. {breakdown}", funnel=None)
    return replace(agent, verdict=verdict(agent))


def _with_subtraction(agent: Agent, run: Run, name: str) -> Agent:
    on, off, tasks = run.agents[name][ON], run.agents[name][OFF], run.tasks
    effects = pairing.effects(on, off, tasks.all)
    passes = effects.get(PASS_RATE) if tasks.answerable.any() else None
    if passes and run.manifest.stopped == "decided":
        passes = effects[PASS_RATE] = pairing.anytime(passes, on, off, run)
    abstention = None
    if len(to_abstain := np.flatnonzero(~tasks.answerable)):
        abstains = pairing.effects(on, off, to_abstain).get(PASS_RATE)
        abstention = pairing.utility(on, off, to_abstain, abstains)
    utility = pairing.utility(on, off, np.flatnonzero(tasks.answerable), passes)
    return replace(
        agent,
        utility=replace(utility, corrected=corrected(run, name)),
        abstention=abstention,
        effects=effects,
        effects_by={
            grouping: {name: pairing.effects(on, off, among) for name, among in groups.items()}
            for grouping, groups in tasks.groups.items()
        },
    )
