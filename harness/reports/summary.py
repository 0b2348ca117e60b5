"""From a run's records to its report."""

from dataclasses import replace
from pathlib import Path

from harness.core.episode import Usage
from harness.reports import knockout, pairing
from harness.reports.conclusion import conclude
from harness.reports.figures import (
    OFF,
    ON,
    ORACLE,
    PASS_RATE,
    PLACEBO,
    AgentFigures,
    Conclusion,
    Figures,
    is_control,
)
from harness.reports.funnel import funnel
from harness.reports.learning import learning
from harness.reports.markdown import report_markdown
from harness.reports.notices import always_crashed, notices, unanswered
from harness.reports.page import in_a_frame
from harness.reports.ranking import standings
from harness.reports.reading import Run, read_run
from harness.reports.reproduce import commands
from harness.reports.sections import outline
from harness.reports.tally import tally
from harness.reports.verdict import verdict
from harness.runs.manifest import FORMAT


class Report(Figures):
    def markdown(self) -> str:
        return report_markdown(self, outline(self))

    def _repr_html_(self) -> str:
        return in_a_frame(self)

    def __repr__(self) -> str:
        return f"<Report on {self.suite.name}: {', '.join(self.agents)}>"


def load_report(*run_paths: Path | str) -> Report:
    """The report of a run folder, or of several that differ only in their agents and arms."""
    return summarize(read_run(run_paths))


def summarize(run: Run) -> Report:
    ingesting = sum((ingest.usage for ingest in run.ingests), Usage())
    spent = sum((usage for episodes in run.arms for usage in episodes.usage), ingesting)
    # Each is logged as one call of unknown cost, but is no model's reply.
    commands_run = sum(
        episodes.usage.answer.unmetered + episodes.usage.feedback.unmetered
        for episodes in run.arms
        if run.manifest.agents[episodes.agent].spec.startswith("cmd:")
    )
    judges = sorted({judge for episodes in run.arms for judge in episodes.judges if judge})
    told = notices(run)
    breakdowns = {
        **dict.fromkeys(unanswered(run), "Nearly every answer was empty or cut off."),
        **dict.fromkeys(always_crashed(run), "It crashed in every episode with memory."),
    }
    agents = {name: _agent(run, name, breakdowns.get(name)) for name in run.agents}
    dropped = knockout.outcome(run).out
    comparisons = pairing.between_agents(run, dropped)
    places = standings(run, agents, comparisons, dropped)
    report = Report(
        format=FORMAT,
        trusted=not any(notice.grave for notice in told),
        notices=told,
        unfinished=bool(knockout.missing(run)),
        stopped=run.manifest.stopped,
        conclusion=Conclusion(),
        ranking=list(dict.fromkeys([*places, *agents])),
        standings=places,
        agents=agents,
        comparisons=comparisons,
        suite=run.manifest.suite,
        settings=run.manifest.settings,
        prices=run.manifest.prices,
        writer_prices=run.manifest.writer_prices,
        stamp=run.manifest.stamp,
        load=run.manifest.load,
        model_served=run.manifest.model_served,
        judges=judges,
        commands=commands(run.manifest, judges),
        replies=spent.calls - commands_run,
        cached_replies=spent.cached,
    )
    return replace(report, conclusion=conclude(run, report))


def _agent(run: Run, name: str, breakdown: str | None) -> AgentFigures:
    arms = run.agents[name]
    contrasts = pairing.contrasts(arms, PASS_RATE, run.tasks)
    from_on = {each.baseline: each for each in contrasts if each.name == ON}
    agent = AgentFigures(
        arms={arm: tally(run, episodes) for arm, episodes in arms.items()},
        contrasts=[each for each in contrasts if each is not from_on.get(OFF)],  # the utility
        over_placebo=from_on[PLACEBO].difference if PLACEBO in from_on else None,
        oracle_share=pairing.oracle_share(arms),
        funnel=funnel(arms[ON], arms.get(ORACLE)) if ON in arms and not is_control(name) else None,
        learning=learning(arms),
        safety=arms[ON].safety if ON in arms else None,
        canary=run.manifest.agents[name].canary,
        about=run.manifest.agents[name].about,
    )
    if ON in arms and OFF in arms and not run.manifest.settings.retrieval_only:
        agent = pairing.with_subtraction(agent, run, name)
    if breakdown:
        return replace(agent, worked=False, verdict=f"No verdict. {breakdown}", funnel=None)
    return replace(agent, verdict=verdict(agent))
