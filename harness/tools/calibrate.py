"""How often a judge accepts wrong answers and rejects right ones."""

import random
import re
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from harness.core.errors import InputError
from harness.core.options import JudgeSpec, Options
from harness.core.scenario import Frozen, Suite, Task
from harness.core.text import digest
from harness.engine.runtime import Runtime
from harness.grading import dates
from harness.grading.reference import subject_of
from harness.grading.voter import checks_of, has_gold
from harness.grading.words import keywords
from harness.plugins.definitions import changes_as_state
from harness.reports.document import Block, Table
from harness.reports.markdown import document_markdown
from harness.reports.wording import amount, percent, percent_span
from harness.tasks import load_suite
from harness.tools.answers import read_answers
from harness.tools.judging import Acceptance, Answers, grade_kinds

_RIGHT = ("{}", "The answer is {}.", "From what I remember: {}", "{}, going by my notes.")
_ABSTENTIONS = ("unknown", "I don't know.", "That was never mentioned.")
_VAGUE = ("Something to do with {}.", "A few things came up about {}.", "It depends on {}.")
_TOPIC_WORDS = 4
_TRIES_TO_BORROW = 20


class JudgeResult(Frozen):
    answers: dict[str, Acceptance]  # by kind: right, wrong, vague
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
                percent_span(each.ci95),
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
        return document_markdown(f"Judges on {self.suite}", blocks)


@changes_as_state()
def calibrate(
    suite: str | Suite,
    judges: Sequence[JudgeSpec] | None,
    files: Mapping[str, Path | None],
    limit: int | None = None,
    seed: int = 0,
    cache: bool = True,
) -> Calibration:
    """`files` holds answers by kind. Without any, all three kinds come from the suite."""
    loaded = load_suite(suite, seed)
    given = {kind: _supplied(path, loaded, seed)[:limit] for kind, path in files.items() if path}
    answers = given or _derived(loaded, limit, seed)
    tasks = [task for pairs in answers.values() for task, _ in pairs]
    results = {}
    with Runtime(Options(cache=cache)) as runtime:
        opened = [runtime.open_judge(spec) for spec in judges or [loaded.judge]]
        for judge in opened:
            judge.require_gradable(tasks)
        names = [judge.name for judge in opened]
        for number, judge in enumerate(opened, 1):
            # A model's name does not hold its options, and all lambdas have the same.
            name = f"{judge.name} #{number}" if names.count(judge.name) > 1 else judge.name
            started = time.perf_counter()
            graded = grade_kinds(runtime, judge, answers)
            results[name] = JudgeResult(
                answers_per_second=len(tasks) / (time.perf_counter() - started),
                answers={kind: Acceptance.of(episodes) for kind, episodes in graded.items()},
                ungradable=sorted(set(map(judge.cannot_grade, tasks)) - {""}),
            )
    return Calibration(suite=loaded.name, derived=not given, judges=results)


def _supplied(path: Path, suite: Suite, seed: int) -> Answers:
    tasks = {s.full_id(task): task for s in suite.scenarios() for task in s.tasks}
    answers = sorted(read_answers(path, suite, tasks), key=lambda each: digest(seed, each.task))
    return [(tasks[each.task], each.answer) for each in answers if each.answer is not None]


def _derived(suite: Suite, limit: int | None, seed: int) -> dict[str, Answers]:
    """A right, a wrong and a vague answer to each task, as far as its gold allows."""
    by_id = {s.full_id(task): task for s in suite.scenarios() for task in s.tasks if has_gold(task)}
    tasks = [by_id[id_] for id_ in sorted(by_id, key=lambda id_: digest(seed, id_))][:limit]
    if not tasks:
        raise InputError(f"scripts verify the tasks of {suite.name}, so no judge has a part")
    chance = random.Random(seed)
    made = [(_right(t, chance), _wrong(t, tasks, chance), _vague(t, chance)) for t in tasks]
    return {
        kind: [(task, text) for task, text in zip(tasks, texts, strict=True) if text]
        for kind, texts in zip(("right", "wrong", "vague"), zip(*made, strict=True), strict=True)
    }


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
