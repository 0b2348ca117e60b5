"""Grading a run's answers again, without running an agent."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from harness.core.console import Progress
from harness.core.episode import Episode, Grade, Ingest
from harness.core.errors import InputError, RunStopped
from harness.core.options import JudgeSpec, Options
from harness.engine.faults import faults_of
from harness.engine.pool import in_order
from harness.engine.runner import grade
from harness.engine.runtime import Runtime
from harness.grading.judge import Judge
from harness.reports.formats import write_report
from harness.reports.summary import Report
from harness.runs.folder import RunFolder
from harness.runs.manifest import as_typed
from harness.tools.sampling import GRADED_AT_ONCE, correct, is_label_file


def rescore(
    run: str | Path,
    judge: JudgeSpec | Path,
    out: str | Path | None = None,
    sample: int | None = None,
) -> Report:
    """Grade a run's answers with another judge, in place or into the new folder `out`.

    With `sample`, the grades stay. The judge, or a person through a CSV file, grades that many
    tasks, and the report adds the delta that this judge would have found on all of them.
    """
    source, target = RunFolder(run), RunFolder(out or run)
    if source.manifest().settings.retrieval_only:
        raise InputError(f"{run} is a retrieval-only run: it has no answers to grade")
    if sample is not None:
        return correct(source, target, judge, sample)
    if isinstance(judge, Path) or is_label_file(judge):
        raise InputError("a file of labels needs --sample N, the number of tasks to label")
    with Runtime(Options()) as runtime:
        grader = runtime.open_judge(judge)
        grader.require_gradable(episode.spec for episode in source.latest_episodes())
        identity = grader.identity()
        with target.locked():
            if out:
                target.require_unused()
            manifest = source.manifest()
            settings = manifest.settings

            def regraded() -> Iterator[Episode]:
                yield from graded(source.latest_episodes(), grader, runtime, in_place=not out)
                # Two files cannot change at once. A kill in between must not name the wrong judge.
                settings.judge = f"{settings.judge} or {grader.name}: run rescore again"
                target.save_manifest(manifest)

            target.episodes.replace(regraded())  # the old grades stay until every new one is made
            if out:
                target.ingests.replace(source.ingests.read(Ingest))
            settings.judge, settings.judge_identity = grader.name, identity
            manifest.judge_spec = as_typed(judge)
            manifest.sources.pop("judge", None)
            target.save_manifest(manifest)
            return write_report(target.path)


def graded(
    episodes: Iterable[Episode], judge: Judge, runtime: Runtime, in_place: bool = False
) -> Iterator[Episode]:
    progress = Progress("Graded")

    def regrade(episode: Episode) -> Episode:
        had_grade = episode.grade is not None
        _grade_again(judge, episode)
        if in_place and had_grade and not episode.grade:
            raise RunStopped(
                f"{judge.name} gave no grade on {episode.task}: "
                f"{judge.cannot_grade(episode.spec) or episode.reason}\nThe old grades are all "
                "kept. Try again, or use --out to keep what this judge can grade in a new folder."
            )
        progress.advance()
        return episode

    return in_order(runtime, regrade, episodes, GRADED_AT_ONCE)


def _grade_again(judge: Judge, episode: Episode) -> None:
    status, reason = episode.status, episode.reason
    failed_anyway = status in ("limit", "crashed") and not episode.spec.scripted
    if episode.judgeable or failed_anyway:
        with faults_of(episode):
            grade(judge, episode)
    if failed_anyway:  # the status stays even without a grade, for the next judge to see
        if not judge.cannot_grade(episode.spec):
            episode.grade = episode.grade or Grade(passed=False, judge=judge.name)
            episode.grade.passed = False
        episode.status, episode.reason = status, reason
