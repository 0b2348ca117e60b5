"""How often a judge accepts wrong answers and rejects right ones."""

import random
import re
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from harness.core.errors import InputError
from harness.core.scenario import Frozen, Suite, Task
from harness.core.text import digest
from harness.grading import dates
from harness.grading.judge import Judge
from harness.grading.reference import subject_of
from harness.grading.voter import checks_of, has_gold
from harness.grading.words import keywords
from harness.reports.document import Block, Table
from harness.reports.markdown import block_markdown
from harness.reports.wording import NOTHING, amount, percent
from harness.tools.importing import read_answers, require_tasks
from harness.tools.judging import Tally, grade_all, tally

_RIGHT = ("{}", "The answer is {}.", "From what I remember: {}", "{}, going by my notes.")
_ABSTENTIONS = ("unknown", "I don't know.", "That was never mentioned.")
_VAGUE = ("Something to do with {}.", "A few things came up about {}.", "It depends on {}.")
_TOPIC_WORDS = 4
_TRIES_TO_BORROW = 20


def derive(tasks: Sequence[Task], seed: int) -> Iterator[tuple[str, Task, str]]:
    """The kind, task and text of each answer. A task yields the kinds that it can."""
    chance = random.Random(seed)
    for task in tasks:
        made = {
            "right": _right(task, chance),
            "wrong": _wrong(task, tasks, chance),
            "vague": _vague(task, chance),
        }
        yield from ((kind, task, text) for kind, text in made.items() if text)


def gold_text(task: Task) -> str:
    """The plainest answer that should pass."""
    gold = task.gold
    if gold.choice is not None:
        return gold.choice
    if gold.criteria:
        return "\n".join(_criteria_items(task, met_by_silence=False))
    return _ABSTENTIONS[0] if gold.unanswerable else gold.answer or ", ".join(gold.parts)


def _criteria_items(task: Task, met_by_silence: bool) -> list[str]:
    return [
        value
        for check in checks_of(task.gold)
        if check.criterion and check.met_by_silence == met_by_silence
        for value in check.criterion.values or [subject_of(check.text)]
    ]


def _right(task: Task, chance: random.Random) -> str:
    if task.gold.unanswerable and task.gold.choice is None:
        return chance.choice(_ABSTENTIONS)
    return gold_text(task) and chance.choice(_RIGHT).format(gold_text(task))


def _wrong(task: Task, tasks: Sequence[Task], chance: random.Random) -> str | None:
    """The nearest miss at hand: a trap of the task, a changed number, or another's answer."""
    gold, right = task.gold, gold_text(task)
    if gold.choice is not None:
        traps = [key for key in task.choices if key != gold.choice]
    elif gold.criteria:
        traps = _criteria_items(task, met_by_silence=True)
    else:
        traps = [*gold.stale, *gold.rivals]
    if traps:
        return chance.choice(traps)
    changed = re.sub(r"\d(?!\d)", lambda digit: str((int(digit[0]) + 3) % 10), right)
    if changed != right:
        return changed
    for other in chance.choices(tasks, k=_TRIES_TO_BORROW):
        text = gold_text(other)
        if not other.gold.unanswerable and set(keywords(text)).isdisjoint(keywords(right)):
            return text
    return None


def _vague(task: Task, chance: random.Random) -> str | None:
    gold = task.gold
    if gold.choice is not None:
        return f"Perhaps {' or '.join(task.choices)}."
    if gold.unanswerable:
        return None
    for period in dates.periods(gold.answer or "", dates.year_in(gold.answer or "")):
        if period.days <= 31:
            return f"Sometime in {period.first.year}."
    topic = " ".join(task.prompt.rstrip("?？ ").split()[-_TOPIC_WORDS:])
    return chance.choice(_VAGUE).format(topic)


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
