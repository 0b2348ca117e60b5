"""What a suite gives away for free, and what it is too small to show."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from random import Random
from statistics import fmean

import numpy as np

from harness.core.episode import Episode
from harness.core.options import JudgeSpec, Options
from harness.core.scenario import Frozen, Memory, Suite, Task, Timeline
from harness.core.stream import CHANGE, ENCOUNTER, FIRST, NO_LESSON, with_histories
from harness.core.text import digest, fold, mentions
from harness.engine.runtime import Runtime
from harness.grading.judge import Judge
from harness.grading.voter import has_gold
from harness.plugins.definitions import changes_as_state
from harness.reports.document import Block, Table, table
from harness.reports.markdown import document_markdown
from harness.reports.stats import pivot
from harness.reports.tally import cogmem_score
from harness.reports.wording import NOTHING, amount, count, percent, some_of
from harness.tasks import load_suite
from harness.tools.calibrate import gold_text
from harness.tools.judging import Acceptance, grade_kinds

_FINDINGS = {
    "answer_in_question": "the answer is in the question",
    "duplicates": "repeats an earlier task",
    "no_evidence": "lists no evidence, so recall leaves it out",
    "evidence_out_of_reach": "has evidence that is absent or dated after the question",
    "k_covers_history": "k covers the whole history, so retrieval cannot miss",
}

_MOST_REPEATED = 1000  # tasks; a whole history is slow to grade
_REPEATABLE_MEMORIES = 200
_CHANCE_FLIPS = 0.05  # of tasks, each way
_POWER = 0.8
_SIMULATED_RUNS = 200
_IDS_NAMED = 3


class Baseline(Frozen):
    answerable: Acceptance
    unanswerable: Acceptance
    cogmem: float | None


class Audit(Frozen):
    suite: str
    judge: str
    k: int
    tasks: int
    clusters: int
    constant: str
    baselines: dict[str, Baseline]
    findings: dict[str, list[str]]  # task ids, by the keys of _FINDINGS
    repairs: dict[str, int]
    ungradable: list[str]  # why the judge cannot grade some of the tasks
    smallest_delta_pp: float | None

    @property
    def errors(self) -> list[str]:
        tallies = (t for b in self.baselines.values() for t in (b.answerable, b.unanswerable))
        return [each.first_error for each in tallies if each.first_error]

    def markdown(self) -> str:
        findings = [
            [_FINDINGS[name], some_of(ids, _IDS_NAMED) or NOTHING, str(len(ids))]
            for name, ids in self.findings.items()
        ]
        repairs = "; ".join(f"{kind} ({number})" for kind, number in self.repairs.items())
        blocks: list[Block | None] = [
            f"{count(self.tasks, 'task')}, judged by {self.judge}, with k = {self.k}.",
            table(_row(name, baseline) for name, baseline in self.baselines.items()),
            self.constant and f'The constant is the most common gold: "{self.constant[:80]}".',
            *(f"No grade: {reason}" for reason in [*self.ungradable, *self.errors[:1]]),
            Table(["task that", "such as", "tasks"], findings, labels=2),
            repairs and f"Repaired or left out on loading: {repairs}.",
            self._power(),
        ]
        return document_markdown(f"Audit of {self.suite}", blocks)

    def _power(self) -> str:
        clusters = count(self.clusters, "cluster")
        if self.smallest_delta_pp is None:
            return f"With {clusters} of answerable tasks, no delta can be detected reliably."
        return (
            f"Smallest detectable delta: {self.smallest_delta_pp:.1f} points, with {clusters}. "
            f"A run finds it {_POWER:.0%} of the time if {_CHANCE_FLIPS:.0%} of tasks flip each "
            "way by chance. Where clusters gain unequally, it takes more."
        )


@changes_as_state()
def audit(suite: str | Suite, judge: JudgeSpec | None, k: int | None, seed: int = 0) -> Audit:
    """Without a `judge` or a `k`, the suite's own."""
    loaded = load_suite(suite, seed)
    with Runtime(Options()) as runtime:
        return _audit(loaded, runtime, runtime.open_judge(judge or loaded.judge), k or loaded.k)


def _audit(suite: Suite, runtime: Runtime, judge: Judge, k: int) -> Audit:
    tasks: list[Task] = []
    histories: list[tuple[Task, Sequence[Memory]]] = []
    findings: dict[str, list[str]] = {name: [] for name in _FINDINGS}
    clusters: list[str] = []
    repairs: Counter[str] = Counter()
    seen: set[str] = set()
    for scenario in suite.scenarios():
        repairs.update(repair.kind for repair in scenario.repairs)
        for task, timeline in with_histories(scenario):
            tasks.append(task)
            for name in _findings(task, timeline, k, seen):
                findings[name].append(scenario.full_id(task))
            if not (task.gold.unanswerable or judge.cannot_grade(task)):
                clusters.append(timeline.cluster)
            if 0 < (known := timeline.known_at(task)) <= _REPEATABLE_MEMORIES and has_gold(task):
                histories.append((task, timeline.memories[:known]))
    judged = list(filter(has_gold, tasks))
    judge.require_gradable(judged)
    golds = Counter(gold_text(task) for task in judged if not task.gold.unanswerable)
    constant = max(filter(None, golds), key=golds.__getitem__, default="")
    repeated = Random(0).sample(histories, min(len(histories), _MOST_REPEATED))
    answers = {
        "empty": [(task, "") for task in judged],
        "constant": [(task, constant) for task in judged],
        "abstaining": [(task, "unknown") for task in judged],
        "echoing": [(task, task.question) for task in judged],
        "repeat everything": [(task, "\n".join(m.line for m in told)) for task, told in repeated],
    }
    graded = grade_kinds(runtime, judge, answers)
    return Audit(
        suite=suite.name,
        judge=judge.name,
        k=k,
        tasks=len(tasks),
        clusters=len(set(clusters)),
        constant=constant,
        baselines={name: _baseline(episodes) for name, episodes in graded.items() if episodes},
        findings=findings,
        repairs=repairs,
        ungradable=sorted(set(map(judge.cannot_grade, judged)) - {""}),
        smallest_delta_pp=smallest_delta(clusters),
    )


def smallest_delta(clusters: Sequence[str]) -> float | None:
    """In points: the least gain that the report's own test finds in most simulated runs."""
    members = np.unique(clusters, return_inverse=True)[1]

    def found(tenths: int) -> bool:
        chance, wins = np.random.default_rng(0), _CHANCE_FLIPS + tenths / 1000
        draws = (chance.random(len(members)) for _ in range(_SIMULATED_RUNS))
        runs = (pivot((d < wins) - 1.0 * (d > 1 - _CHANCE_FLIPS), members) for d in draws)
        return sum(run.p_drop > 0.975 for run in runs) >= _POWER * _SIMULATED_RUNS

    most = round(1000 * (1 - 2 * _CHANCE_FLIPS))
    return bisect_left(range(most), True, key=found) / 10 if clusters and found(most) else None


def _findings(task: Task, timeline: Timeline, k: int, seen: set[str]) -> Iterator[str]:
    gold = task.gold
    values = gold.parts or ([gold.answer] if gold.answer and not gold.unanswerable else [])
    asked = "\n".join([*task.earlier_turns, task.prompt])
    if values and all(mentions(asked, value) for value in values):
        yield "answer_in_question"
    question = fold(f"{asked} {task.choices}")
    # The same question of the same history, or with the same answer of any history.
    keys = {digest(question, timeline.scenario.id, task.time)}
    if has_gold(task) and not gold.unanswerable:
        keys.add(digest(question, gold_text(task)))
    if keys & seen:
        yield "duplicates"
    seen |= keys
    evidence = {*gold.evidence, *(id_ for group in gold.evidence_sets for id_ in group.ids)}
    nothing_to_recall = gold.unanswerable or task.tags.get(ENCOUNTER) in (FIRST, CHANGE, NO_LESSON)
    if not (evidence or gold.evidence_sessions or nothing_to_recall):
        yield "no_evidence"
    if len(timeline.pick(evidence, task)) < len(evidence) and not gold.unanswerable:
        yield "evidence_out_of_reach"
    if timeline.known_at(task) <= k and (evidence or not timeline.scenario.stream):
        yield "k_covers_history"


def _baseline(episodes: Sequence[Episode]) -> Baseline:
    by_axis: dict[str, list[bool]] = defaultdict(list)
    for episode in episodes:
        if episode.grade:
            by_axis[episode.spec.tags.get("axis", "")].append(episode.grade.passed)
    return Baseline(
        answerable=Acceptance.of([e for e in episodes if not e.spec.gold.unanswerable]),
        unanswerable=Acceptance.of([e for e in episodes if e.spec.gold.unanswerable]),
        cogmem=cogmem_score({axis: fmean(passed) for axis, passed in by_axis.items()}),
    )


def _passed(tally: Acceptance) -> str:
    rate = percent(tally.rate)
    return f"{tally.accepted} of {tally.graded} ({rate})" if tally.graded else NOTHING


def _row(name: str, baseline: Baseline) -> dict[str, str]:
    metrics = baseline.answerable.metrics
    return {
        "answer": name,
        "answerable passed": _passed(baseline.answerable),
        "unanswerable passed": _passed(baseline.unanswerable),
        "F1": f"{metrics['f1']:.3f}" if "f1" in metrics else NOTHING,
        "FAMA": amount(100 * metrics["fama"]) if "fama" in metrics else NOTHING,
        "CogMem": amount(baseline.cogmem),
        "no grade": amount(baseline.answerable.no_grade + baseline.unanswerable.no_grade or None),
    }
