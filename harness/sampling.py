"""`rescore --sample`: a second judge, or a person, grades a random sample of tasks in all arms."""

import filecmp
import heapq
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from harness.console import Progress, say
from harness.digest import digest
from harness.engine.failures import attempt
from harness.engine.services import Services
from harness.errors import InputError, RunStopped
from harness.grading import JudgeSpec
from harness.labels import exchange_labels, key_of
from harness.reports.files import write_report
from harness.reports.reading import read_run
from harness.reports.summary import Report, load_report
from harness.reports.wording import count
from harness.runs.folder import RunFolder, write_atomically
from harness.runs.records import Episode
from harness.runs.sample import ArmSample, Sample, save_sample
from harness.scenario import Task

GRADED_AT_ONCE = 64


@dataclass
class _Draw:
    tasks: list[str]
    left_out: list[str]
    answers: list[Episode]  # those that a judge decides, in the order of their tasks


def is_label_file(judge: object) -> bool:
    return isinstance(judge, str | Path) and Path(judge).suffix.lower() in (".csv", ".tsv")


def correct(source: RunFolder, target: RunFolder, judge: JudgeSpec | Path, size: int) -> Report:
    if size < 1:
        raise InputError(f"--sample is a number of tasks, 1 or more; got {size}")
    if source.manifest().stopped == "decided":
        raise InputError(
            f"{source.path} stopped early, and a sample's interval does not allow for that. "
            "Finish it without --until-decided, or rescore all of it"
        )
    if not _holds_the_same(source, target):
        target.require_unused()
    with source.locked():
        if isinstance(judge, Path) or is_label_file(judge):
            sample = _by_person(source, Path(str(judge)), size)
        else:
            with Services() as services:
                sample = _by_judge(source, services, judge, size)
        if not sample:
            return load_report(source.path)
        if not _holds_the_same(source, target):
            with target.locked():
                write_atomically(target.episodes.path, source.episodes.lines())
                write_atomically(target.ingests.path, source.ingests.lines())
                target.save_manifest(source.manifest())
        save_sample(target, sample)
        return write_report(target.path)


def _holds_the_same(source: RunFolder, target: RunFolder) -> bool:
    """So that a command with --out can be repeated, with more labels or a larger sample."""
    files = [source.manifest_path.name, source.episodes.path.name]
    return filecmp.cmpfiles(source.path, target.path, files, shallow=False)[0] == files


def _by_judge(folder: RunFolder, services: Services, spec: JudgeSpec, size: int) -> Sample:
    judge = services.open_judge(spec)
    judge.require_gradable(episode.spec for episode in folder.latest_episodes())
    draw = _draw(folder, size, judge.cannot_grade)
    answers = {key_of(episode): episode for episode in draw.answers}
    progress = Progress("Graded", len(answers))

    def label(episode: Episode) -> bool | None:
        passed = attempt(episode, lambda: judge.grade(episode.spec, episode.answer or "").passed)
        progress.advance()
        return passed

    found = dict(zip(answers, services.map(label, answers.values(), GRADED_AT_ONCE), strict=True))
    labels = {key: passed for key, passed in found.items() if passed is not None}
    errors = [answers[key].reason or "" for key in answers if key not in labels]
    if not labels:
        raise RunStopped(f"{judge.name} graded nothing, so nothing was changed: {errors[0]}")
    return Sample(
        judge=judge.name,
        judge_identity=judge.identity(),
        drawn=draw.tasks,
        left_out=draw.left_out,
        errors=errors,
        arms=_arms(folder, draw.answers, labels),
    )


def _by_person(folder: RunFolder, path: Path, size: int) -> Sample | None:
    draw = _draw(folder, size, lambda task: "")
    labels = exchange_labels(path, draw.answers)
    unlabelled = [episode for episode in draw.answers if key_of(episode) not in labels]
    if left := len(set(map(key_of, unlabelled))):
        say(
            f"{path} has {count(left, 'row')} to label. From the top down, write yes or no under "
            "'passes'. Then run this command again."
        )
    if not labels:
        return None
    # The draw is in random order, so whoever stops part of the way has made a smaller sample.
    last = next(each.task for each in reversed(draw.answers) if key_of(each) in labels)
    drawn = draw.tasks[: draw.tasks.index(last) + 1] if left else draw.tasks
    return Sample(judge=path.name, drawn=drawn, arms=_arms(folder, draw.answers, labels))


def _draw(folder: RunFolder, size: int, cannot_grade: Callable[[Task], str]) -> _Draw:
    """A smaller sample is the start of a larger one."""
    seed = folder.manifest().settings.seed
    tasks = {e.task: e.spec for e in _with_results(folder) if not e.unanswerable}
    left_out = {id_ for id_, task in tasks.items() if not task.scripted and cannot_grade(task)}
    drawn = heapq.nsmallest(size, tasks.keys() - left_out, lambda id_: digest("sample", seed, id_))
    place = {task: number for number, task in enumerate(drawn)}
    answers = [
        episode
        for episode in _with_results(folder)
        if episode.task in place
        and episode.judgeable
        and episode.status not in ("limit", "crashed")
    ]
    if not answers:
        raise InputError(f"{folder.path} has no answers to answerable tasks for a judge to grade")
    return _Draw(drawn, sorted(left_out), sorted(answers, key=lambda e: place[e.task]))


def _with_results(folder: RunFolder) -> Iterable[Episode]:
    return (e for e in folder.latest_episodes() if e.status not in ("error", "skipped"))


def _arms(folder: RunFolder, answers: list[Episode], labels: dict[str, bool]) -> list[ArmSample]:
    by_arm: dict[tuple[str, str], dict[str, dict[int, bool]]] = defaultdict(dict)
    for each in answers:
        if (label := labels.get(key_of(each))) is not None:
            by_arm[each.agent, each.arm].setdefault(each.task, {})[each.repeat] = label
    return [
        ArmSample(agent=agent, arm=arm, basis=episodes.basis, labels=by_arm[agent, arm])
        for agent, arms in read_run([folder.path]).agents.items()
        for arm, episodes in arms.items()
    ]
