from statistics import fmean

import grading_rig
import pytest
from benchmark_files import cogmembench
from task_files import scenarios, visible, write


@pytest.fixture(scope="module")
def published(shared_data):
    return scenarios(f"cogmem:{shared_data}/cogmembench/cogmembench_v1.jsonl")


def evidence(scenario):
    wanted = scenario.tasks[0].gold.evidence
    return " ".join(memory.text for memory in scenario.memories if memory.id in wanted)


def test_ages_become_dates_and_values_stay_out_of_the_question(tmp_path):
    [scenario] = scenarios(f"cogmem:{write(tmp_path / 'a.jsonl', cogmembench())}")
    [task] = scenario.tasks
    assert [(task.time - memory.time).days for memory in scenario.memories] == [90, 2]
    assert task.tags == {"axis": "decay", "difficulty": "easy"}
    assert "Gate" not in task.prompt and "LABEL" not in visible(scenario)
    judge = grading_rig.judge("match")
    assert judge.grade(task, "You parked the bicycle at gate 12.").passed
    assert not judge.grade(task, "Parked at gate 12; the plumber is due Thursday.").passed


@pytest.mark.parametrize(
    ("answer", "share"),
    [
        (lambda scenario: scenario.tasks[0].gold.answer, 1),
        (lambda scenario: "You said: " + evidence(scenario).replace("My ", "your "), 1),
        (lambda scenario: scenario.tasks[0].prompt, 0),
        (lambda scenario: "I am more confident in the recent one; they conflict.", 0),
        (lambda scenario: " ".join(memory.text for memory in scenario.memories), 0),
    ],
    ids=["gold", "reworded", "echo", "constant", "every memory"],
)
def test_only_the_right_fact_passes(published, answer, share):
    judge = grading_rig.judge("match")
    assert fmean(judge.grade(one.tasks[0], answer(one)).passed for one in published) == share


def test_order_gives_nothing_away_and_repeats_share_a_cluster(published):
    confirmed = [one for one in published if one.tasks[0].category == "consolidation"]
    assert 0.4 < fmean("m1" in one.tasks[0].gold.evidence for one in confirmed) < 0.6
    clusters = {one.cluster for one in published if one.tasks[0].category == "acquisition"}
    assert (len(published), len(clusters)) == (1000, 15)
