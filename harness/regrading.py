"""Grading a run's answers again, without running an agent."""

from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path

from harness.console import Progress
from harness.engine.answering import grade
from harness.engine.failures import attempt
from harness.engine.language import ForeignText
from harness.engine.services import Services
from harness.errors import InputError
from harness.grading.judge import Judge
from harness.models import ModelSpec
from harness.reports.files import write_report
from harness.reports.summary import Report
from harness.runs.folder import RunFolder
from harness.runs.manifest import as_typed
from harness.runs.records import Episode, Ingest

_GRADED_AT_ONCE = 64


def rescore(run: str | Path, judge: ModelSpec, out: str | Path | None = None) -> Report:
    """Grade a run's answers with another judge, in place or into the new folder `out`."""
    source, target = RunFolder(run), RunFolder(out or run)
    if source.manifest().settings.retrieval_only:
        raise InputError(f"{run} is a retrieval-only run: it has no answers to grade")
    foreign = ForeignText()
    foreign.add_tasks(episode.spec for episode in source.latest_episodes())
    with Services(cache_path=target.path / "calls.sqlite") as services:
        grader = services.open_judge(judge)
        grader.preflight(foreign.sample)
        identity = grader.identity()
        with target.locked():
            if out:
                target.require_unused()
            manifest = source.manifest()
            settings = manifest.settings

            def regraded() -> Iterator[Episode]:
                yield from graded(source.latest_episodes(), grader, services)
                # Two files cannot change at once. A kill in between must not name the wrong judge.
                settings.judge = f"{settings.judge} or {grader.name}: run rescore again"
                target.save_manifest(manifest)

            target.episodes.replace(regraded())  # the old grades stay until every new one is made
            if out:
                target.ingests.replace(source.ingests.read(Ingest))
            settings.judge, settings.judge_identity = grader.name, identity
            manifest.judge_spec = as_typed(judge)
            target.save_manifest(manifest)
            return write_report(target.path)


def graded(episodes: Iterable[Episode], judge: Judge, services: Services) -> Iterator[Episode]:
    progress = Progress("Graded")

    def regrade(episode: Episode) -> Episode:
        if episode.judgeable:
            attempt(episode, partial(grade, judge, episode))
        progress.advance()
        return episode

    return services.map(regrade, episodes, _GRADED_AT_ONCE)
