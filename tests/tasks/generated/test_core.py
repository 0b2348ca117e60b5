from collections import Counter

from harness.core.text import mentions
from harness.tasks.generated import core

CASES = [(scenario, scenario.tasks[0]) for scenario in core.load().scenarios()]


def of_class(category):
    cases = [(scenario, task) for scenario, task in CASES if task.category == category]
    assert len(cases) >= 4
    return cases


def test_no_template_dominates():
    clusters = Counter(scenario.cluster for scenario, _ in CASES)
    assert len(clusters) >= 40 and max(clusters.values()) <= 5


def test_the_gold_passes_and_an_echo_of_memory_does_not(grade):
    for scenario, task in CASES:
        assert grade(task, task.gold.answer or "unknown").passed
        assert not grade(task, " ".join(memory.text for memory in scenario.memories)).passed


def test_only_stale_and_generic_tasks_hold_their_own_answer():
    open_book = {t.category for _, t in CASES if mentions(t.prompt, t.gold.answer or "")}
    assert open_book == {"stale", "generic"}


def test_trusting_an_old_memory_fails_a_stale_task(grade):
    for scenario, task in of_class("stale"):
        [old] = [memory for memory in scenario.memories if memory.id in task.gold.stale_evidence]
        assert "stale" in grade(task, old.text).reason


def test_a_distractor_task_is_one_fact_among_a_hundred():
    assert {(len(s.memories), len(t.gold.evidence)) for s, t in of_class("distractor")} == {
        (100, 1)
    }


def test_project_beats_global():
    for scenario, task in of_class("conflict"):
        scopes = {(memory.id,): memory.scope for memory in scenario.memories}
        assert (scopes[task.gold.evidence], scopes[task.gold.stale_evidence]) == (
            "project",
            "global",
        )


def test_the_pinned_memory_is_the_evidence():
    for scenario, task in of_class("pinned"):
        assert tuple(m.id for m in scenario.memories if m.pinned) == task.gold.evidence
