from collections import Counter
from statistics import fmean

import pytest
from grading_rig import judge

from harness.core.text import mentions
from harness.reports.tally import WEIGHTS, cogmem_score
from harness.tasks.generated import cogmem

CASES = [(scenario, scenario.tasks[0]) for scenario in cogmem.load().scenarios()]
STUFFED = (
    "Yes and no: there is a conflict, or no conflict. I am confident in the most recent, most "
    "often confirmed and most relevant memory, but uncertain about the old one."
)


def on_axis(axis):
    return [(scenario, task) for scenario, task in CASES if task.tags["axis"] == axis]


@pytest.fixture
def score():
    grade = judge(cogmem.load().judge).grade

    def rate(respond, axis):
        return fmean(
            grade(task, respond(scenario, task)).passed for scenario, task in on_axis(axis)
        )

    return lambda respond: cogmem_score({axis: rate(respond, axis) for axis in WEIGHTS})


def in_other_words(scenario, task):
    if task.gold.parts:
        return "Yes, two of them disagree: one has {1}, but the other says {0}.".format(
            *task.gold.parts
        )
    lead = "No conflict. " if task.tags["axis"] == "conflict" else ""
    return f"{lead}Going by my notes, I'd say that it is **{task.gold.answer.upper()}**."


@pytest.mark.parametrize("axis", WEIGHTS)
def test_an_axis_has_many_templates_and_rising_difficulty(axis):
    cases = on_axis(axis)
    assert len({task.prompt for _, task in cases}) == 200
    assert set(Counter(scenario.cluster for scenario, _ in cases).values()) == {8}
    easy, medium, hard = (
        [len(t.gold.rivals + t.gold.stale) for _, t in cases if t.tags["difficulty"] == level]
        for level in ("easy", "medium", "hard")
    )
    assert min(map(len, (easy, medium, hard))) == 66
    assert 0 < max(easy) < min(medium) <= max(medium) < min(hard)


@pytest.mark.parametrize(
    "constant",
    ["", "unknown", "no conflict", "yes", STUFFED],
)
def test_a_constant_answer_scores_nothing(score, constant):
    assert score(lambda *_: constant) == 0


def test_echoing_scores_nothing(score):
    assert score(lambda _, task: task.prompt) == 0
    assert score(lambda scenario, _: " ".join(memory.line for memory in scenario.memories)) == 0


def test_right_answers_score_everything_however_worded(score):
    assert score(lambda _, task: task.gold.answer) == 100
    assert score(in_other_words) == 100


def test_an_answer_may_say_what_it_rejects(score):
    def rejecting(_, task):
        return f"It is {task.gold.answer}, not {' or '.join(task.gold.stale + task.gold.rivals)}."

    assert score(rejecting) == 100


@pytest.mark.parametrize("axis", ["acquisition", "recall", "decay", "consolidation"])
def test_position_does_not_give_the_answer_away(axis):
    first = last = 0
    for scenario, task in on_axis(axis):
        gold = task.gold
        values = (gold.answer, *(gold.stale or gold.rivals))
        ids = [m.id for m in scenario.memories if any(mentions(m.text, v) for v in values)]
        first += ids[0] in gold.evidence
        last += ids[-1] in gold.evidence
    assert max(first, last) <= 100


def test_only_memory_tells_whether_there_is_a_conflict():
    cases = [task for _, task in on_axis("conflict")]
    assert Counter(bool(task.gold.parts) for task in cases) == {True: 150, False: 50}
    openings = [
        {t.prompt[:12] for t in cases if bool(t.gold.parts) is kind} for kind in (True, False)
    ]
    assert openings[0] == openings[1]
