"""How often a judge accepts wrong answers and rejects right ones."""

import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from harness.digest import digest
from harness.errors import InputError
from harness.grading.answers import read_answers, require_tasks
from harness.grading.checks import has_gold
from harness.grading.judge import Judge
from harness.grading.samples import derive
from harness.grading.tally import Tally, grade_all, tally
from harness.reports.document import Block, Table
from harness.reports.markdown import block_markdown
from harness.reports.wording import NOTHING, amount, percent
from harness.scenario import Frozen, Suite, Task

Samples = dict[str, list[tuple[Task, str]]]


class JudgeResult(Frozen):
    answers: dict[str, Tally]  # by kind: right, wrong, vague
    answers_per_second: float
    ungradable: list[str]  # why the judge cannot grade some of the tasks


class Calibration(Frozen):
    suite: str
    derived: bool
    judges: dict[str, JudgeResult]

    @property
    def errors(self) -> list[str]:
        tallies = (each for result in self.judges.values() for each in result.answers.values())
        return [each.first_error for each in tallies if each.first_error]

    def markdown(self) -> str:
        header = ["judge", "answers", "accepted", "rate", "95% interval", "no grade"]
        rows = [
            [
                name,
                kind,
                f"{each.accepted} of {each.graded}",
                percent(each.rate),
                " to ".join(map(percent, each.ci95)) if each.ci95 else NOTHING,
                str(each.no_grade),
            ]
            for name, result in self.judges.items()
            for kind, each in result.answers.items()
        ]
        speeds = (f"{name} {amount(r.answers_per_second)}" for name, r in self.judges.items())
        blocks: list[Block] = [
            "A good judge accepts the right answers, and neither the wrong nor the vague.",
            Table(header, rows, labels=2),
            f"Answers graded a second, cached ones included: {'; '.join(speeds)}.",
            *(f"No grade: {why}" for result in self.judges.values() for why in result.ungradable),
            *(f"No grade: {error}" for error in self.errors[:1]),
        ]
        if self.derived:
            blocks.append(
                "These answers were made from the suite's gold, and are easier to judge than real "
                "ones. Supply your own with --right, --wrong and --vague."
            )
        title = f"# Judges on {block_markdown(self.suite)}"
        return "\n\n".join([title, *map(block_markdown, blocks)])


def calibrate(
    suite: Suite,
    judges: Sequence[Judge],
    files: Mapping[str, Path],
    limit: int | None = None,
    seed: int = 0,
) -> Calibration:
    """`files` holds answers by kind. Without any, all three kinds come from the suite."""
    samples = _samples(suite, files, limit, seed)
    for judge in judges:
        judge.require_gradable(task for pairs in samples.values() for task, _ in pairs)
    results = {judge.name: _measure(judge, samples) for judge in judges}
    return Calibration(suite=suite.name, derived=not files, judges=results)


def _samples(suite: Suite, files: Mapping[str, Path], limit: int | None, seed: int) -> Samples:
    tasks = {s.full_id(task): task for s in suite.scenarios() for task in s.tasks}
    samples: Samples = {}
    for kind, path in files.items():
        answers = read_answers(path, suite)
        require_tasks(path, answers, tasks)
        answers.sort(key=lambda answer: digest(seed, answer.task))
        samples[kind] = [(tasks[a.task], a.answer) for a in answers if a.answer is not None][:limit]
    if not files:
        order = sorted(tasks, key=lambda id_: digest(seed, id_))
        chosen = [tasks[id_] for id_ in order if has_gold(tasks[id_])][:limit]
        if not chosen:
            raise InputError(f"scripts verify the tasks of {suite.name}, so no judge has a part")
        samples = {"right": [], "wrong": [], "vague": []}
        for kind, task, text in derive(chosen, seed):
            samples[kind].append((task, text))
    return samples


def _measure(judge: Judge, samples: Samples) -> JudgeResult:
    started = time.perf_counter()
    tallies = {kind: tally(grade_all(judge, pairs)) for kind, pairs in samples.items()}
    speed = sum(map(len, samples.values())) / (time.perf_counter() - started)
    reasons = {judge.cannot_grade(task) for pairs in samples.values() for task, _ in pairs}
    return JudgeResult(answers=tallies, answers_per_second=speed, ungradable=sorted(reasons - {""}))
