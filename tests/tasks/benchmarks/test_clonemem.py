import grading_rig
import pytest
from benchmark_files import clonemem
from task_files import refusal, scenarios, visible, write

from harness.core.scenario import Timeline
from harness.tasks import load_suite


def spec(tmp_path, persona):
    return f"clonemem:{write(tmp_path / 'a.json', persona)}"


@pytest.mark.parametrize("language", ["en", "zh"])
@pytest.mark.parametrize("answers", ["choice", "free"])
def test_both_languages_and_both_kinds_of_answer(tmp_path, language, answers):
    persona = clonemem(language)
    suite = load_suite(f"{spec(tmp_path, persona)}?answers={answers}")
    [scenario] = suite.scenarios()
    [task] = scenario.tasks
    assert (suite.k, suite.recall_at, bool(task.choices)) == (20, (5, 10), answers == "choice")
    assert task.tags == {"dimension": "experience", "language": language}
    assert task.gold.evidence == task.gold.evidence_sets[0].ids == ("t1", "t2")
    assert "LABEL" not in visible(scenario)
    judge = grading_rig.judge("match")
    grades = [judge.grade(task, choice["text"]) for choice in persona["qa_items"][0]["choices"]]
    assert [grade.passed for grade in grades] == [False, True]


def test_a_question_at_midnight_does_not_see_that_evening(tmp_path):
    [scenario] = scenarios(spec(tmp_path, clonemem()))
    assert Timeline(scenario).known_at(scenario.tasks[0]) == 2


def test_other_spellings_and_unusable_evidence(tmp_path):
    persona = clonemem(evidence=[{"statement": "s", "related_media_id": ["t2", "t3", "t9"]}])
    persona["questions"] = persona.pop("qa_items")
    [scenario] = scenarios(spec(tmp_path, [persona]))
    assert scenario.tasks[0].gold.evidence_sets[0].ids == ("t2",)
    assert [repair.where for repair in scenario.repairs] == ["p1/q1: t3", "p1/q1: t9"]


def test_namesakes_are_apart_and_translations_are_one_cluster(tmp_path):
    write(tmp_path / "1_en.json", [clonemem(), clonemem() | {"person_id": "p2"}])
    write(tmp_path / "1_zh.json", clonemem("zh"))
    loaded = [(one.id, one.cluster) for one in scenarios(f"clonemem:{tmp_path}")]
    assert loaded == [("p1", "p1"), ("p2", "p2"), ("p1-zh", "p1")]
    assert len(scenarios(f"clonemem:{tmp_path}?language=zh")) == 1


def test_an_unanswerable_question_keeps_its_right_choice(tmp_path):
    [scenario] = scenarios(spec(tmp_path, clonemem(question_type="unanswerable")))
    assert (scenario.tasks[0].gold.unanswerable, scenario.tasks[0].gold.choice) == (True, "B")


def test_a_right_choice_that_is_not_offered_is_refused(tmp_path):
    assert "task 'p1/q1' needs" in refusal(spec(tmp_path, clonemem(correct_choice_id="F")))


def test_the_evidence_sets_decide_recall_and_an_empty_trace_is_counted(tmp_path):
    persona = clonemem(evidence=[{"statement": "", "digital_trace_ids": ["t2"]}])
    persona["context"][2]["content"] = " "
    [scenario] = scenarios(spec(tmp_path, persona))
    assert scenario.tasks[0].gold.evidence == ("t2",)
    assert scenario.repairs == [("empty trace left out", "p1: t3")]
    [scenario] = scenarios(spec(tmp_path, clonemem(evidence=[])))
    assert scenario.tasks[0].gold.evidence == ("t1",)
