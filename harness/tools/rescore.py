"""Grading a run's answers again without running an agent: all of them, or a random sample.

A sample is graded in all arms, by a second judge or by a person who fills in a CSV file.
"""

import filecmp
import heapq
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from harness.core.console import say
from harness.core.episode import Episode, Ingest
from harness.core.errors import InputError, RunStopped
from harness.core.options import JudgeSpec, Options
from harness.core.scenario import Task
from harness.core.text import digest
from harness.engine.runtime import Runtime
from harness.plugins.definitions import changes_as_state
from harness.reports.formats import write_report
from harness.reports.reading import read_run
from harness.reports.summary import Report, load_report
from harness.reports.wording import count
from harness.runs.folder import ArmSample, JudgedSample, RunFolder, save_sample
from harness.runs.manifest import as_typed
from harness.tools.judging import grade_answers, graded
from harness.tools.labels import KEY_PREFIX, exchange_labels, is_label_file

_NO_RESULT = ("error", "skipped")
_NOT_FOR_A_JUDGE = (*_NO_RESULT, "limit", "crashed")


class _Draw(NamedTuple):
    tasks: list[str]
    left_out: list[str]
    answers: list[Episode]  # those that a judge decides, in the order of their tasks


@changes_as_state()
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
        return _grade_sample(source, target, judge, sample)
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
                yield from graded(runtime, grader, source.latest_episodes(), in_place=not out)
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


def awaits_labels(report: Report, judge: str) -> bool:
    """Until a file has its first label, nothing but that file is written."""
    second_judges = {arm.disagreement.judge for _, _, arm in report.arms if arm.disagreement}
    return is_label_file(judge) and Path(judge).name not in second_judges


def _grade_sample(
    source: RunFolder, target: RunFolder, judge: JudgeSpec | Path, size: int
) -> Report:
    if size < 1:
        raise InputError(f"--sample is a number of tasks, 1 or more; got {size}")
    if stop_rule := source.manifest().stop_rule:
        raise InputError(
            f"{source.path} stopped early, and a sample's interval does not allow for that. "
            f"Finish it without {stop_rule}, or rescore all of it"
        )
    if not _holds_the_same(source, target):
        target.require_unused()
    with source.locked():
        if isinstance(judge, Path) or is_label_file(judge):
            sample = _by_person(source, Path(str(judge)), size)
        else:
            with Runtime(Options()) as runtime:
                sample = _by_judge(source, runtime, judge, size)
        if not sample:
            return load_report(source.path)
        if not _holds_the_same(source, target):
            source.copy_to(target)
        save_sample(target, sample)
        return write_report(target.path)


def _holds_the_same(source: RunFolder, target: RunFolder) -> bool:
    """So that a command with --out can be repeated, with more labels or a larger sample."""
    episodes = [source.episodes.path.name]
    return (
        filecmp.cmpfiles(source.path, target.path, episodes, shallow=False)[0] == episodes
        and target.manifest_path.exists()
        # Not by its bytes, since an older manifest gains fields when it is saved.
        and source.manifest().model_dump() == target.manifest().model_dump()
    )


def _by_judge(folder: RunFolder, runtime: Runtime, spec: JudgeSpec, size: int) -> JudgedSample:
    judge = runtime.open_judge(spec)
    judge.require_gradable(episode.spec for episode in folder.latest_episodes())
    draw = _draw(folder, size, judge.cannot_grade)
    answers = {_key(each): (each.spec, each.answer or "") for each in draw.answers}
    episodes = grade_answers(runtime, judge, list(answers.values()))
    labels = {key: e.grade.passed for key, e in zip(answers, episodes, strict=True) if e.grade}
    errors = [episode.reason or "" for episode in episodes if not episode.grade]
    if not labels:
        raise RunStopped(f"{judge.name} graded nothing, so nothing was changed: {errors[0]}")
    return JudgedSample(
        judge=judge.name,
        judge_identity=judge.identity(),
        drawn=draw.tasks,
        left_out=draw.left_out,
        errors=errors,
        arms=_arms(folder, draw.answers, labels),
    )


def _by_person(folder: RunFolder, path: Path, size: int) -> JudgedSample | None:
    draw = _draw(folder, size, lambda task: "")
    places = {task: number for number, task in enumerate(draw.tasks)}
    # Within a task, the order of the digests is a shuffle.
    in_order = sorted(draw.answers, key=lambda each: (places[each.task], _key(each)))
    wanted = {_key(each): each for each in in_order}
    labels = exchange_labels(path, wanted)
    if left := len(wanted) - len(labels):
        say(
            f"{path} has {count(left, 'row')} to label. From the top down, write yes or no under "
            "'passes'. Then run this command again."
        )
    if not labels:
        return None
    # The draw is in random order, so whoever stops part of the way has made a smaller sample.
    last = next(each.task for each in reversed(draw.answers) if _key(each) in labels)
    drawn = draw.tasks[: draw.tasks.index(last) + 1] if left else draw.tasks
    return JudgedSample(judge=path.name, drawn=drawn, arms=_arms(folder, draw.answers, labels))


def _draw(folder: RunFolder, size: int, cannot_grade: Callable[[Task], str]) -> _Draw:
    """A smaller sample is the start of a larger one."""
    seed = folder.manifest().settings.seed
    with_results = (e for e in folder.latest_episodes() if e.status not in _NO_RESULT)
    tasks = {e.task: e.spec for e in with_results if not e.unanswerable}
    left_out = {id_ for id_, task in tasks.items() if not task.scripted and cannot_grade(task)}
    drawn = heapq.nsmallest(size, tasks.keys() - left_out, lambda id_: digest("sample", seed, id_))
    place = {task: number for number, task in enumerate(drawn)}
    judged = (e for e in folder.latest_episodes() if e.status not in _NOT_FOR_A_JUDGE)
    answers = [episode for episode in judged if episode.task in place and episode.judgeable]
    if not answers:
        raise InputError(f"{folder.path} has no answers to answerable tasks for a judge to grade")
    return _Draw(drawn, sorted(left_out), sorted(answers, key=lambda e: place[e.task]))


def _arms(folder: RunFolder, answers: list[Episode], labels: dict[str, bool]) -> list[ArmSample]:
    by_arm: dict[tuple[str, str], dict[str, dict[int, bool]]] = defaultdict(dict)
    for each in answers:
        if (label := labels.get(_key(each))) is not None:
            by_arm[each.agent, each.arm].setdefault(each.task, {})[each.repeat] = label
    return [
        ArmSample(agent=agent, arm=arm, basis=episodes.basis, labels=by_arm[agent, arm])
        for agent, arms in read_run([folder.path]).agents.items()
        for arm, episodes in arms.items()
    ]


def _key(episode: Episode) -> str:
    """Equal answers to a task share a row."""
    task = episode.spec
    return KEY_PREFIX + digest(episode.task, task.question, task.gold.answer, episode.answer)[:12]
