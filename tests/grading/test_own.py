import json
import time

import numpy as np
import pytest
from grading_rig import judge, task
from scripted import lockers, run, save

import harness
from harness.core.errors import InputError, JudgeError

CITY = task("Oslo", "Where does Ana live?")
GRADER = """
def grade(task, answer):
    return {"passed": task.answer in answer and "locker" in task.prompt, "chars": len(answer) + 500}
"""


@pytest.fixture
def grader(tmp_path):
    (tmp_path / "mine.py").write_text(GRADER)
    return f"{tmp_path}/mine.py:grade"


def test_a_grader_in_a_file_grades_a_run_and_its_metrics_keep_their_units(tmp_path, grader):
    report = run(tmp_path / "run", judge=grader)
    agent = report.agents["Lookup"]
    assert agent.utility.delta_pp == 100
    chars = agent.arms["memory-off"].means["chars"]
    assert chars.value == len("unknown") + 500
    assert chars.ci95[0] <= chars.value <= chars.ci95[1]
    [row] = [line for line in report.markdown().splitlines() if "| chars" in line]
    assert " 507 " in row


def test_an_edited_grader_is_another_judge(tmp_path, grader):
    run(tmp_path / "run", judge=grader)
    (tmp_path / "mine.py").write_text(GRADER.replace("task.answer in", "'x' in"))
    with pytest.raises(InputError, match="judge"):
        run(tmp_path / "run", judge=grader)
    assert harness.rescore(tmp_path / "run", grader).agents["Lookup"].utility.delta_pp == 0


def test_calibrate_and_audit_take_a_grader(tmp_path, cli, grader):
    suite = save(tmp_path / "suite.jsonl", lockers(1, 4))
    done = cli("calibrate", suite, "--judge", "mine.py:grade", "--format", "json")
    rates = json.loads(done.stdout)["judges"]["mine.py:grade"]["answers"]
    assert (rates["right"]["accepted"], rates["wrong"]["accepted"]) == (4, 0)
    assert cli("audit", suite, "--judge", "mine.py:grade").returncode == 0


def test_a_function_of_one_argument_is_still_a_model():
    assert not judge(lambda prompt, temperature=0: "no").grade(CITY, "Oslo").passed
    assert judge(lambda task, answer: answer == "Lima").grade(CITY, "Lima").passed


def test_a_grader_decides_choices_empty_answers_and_rubrics_too():
    grade = judge(lambda task, answer: True).grade
    choice = task("tea", choices={"A": "tea", "B": "rum"}, choice="A")
    assert all(
        grade(*pair).passed for pair in [(choice, "B"), (CITY, ""), (task("茶", rubric=True), "")]
    )


@pytest.mark.parametrize(
    "result",
    [None, "no", 0.7, [True], {"score": 1}, {"passed": "no"}, {"passed": True, "score": np.nan},
     {"passed": True, "score": "high"}, ZeroDivisionError(), SystemExit(0)],
    ids=repr,
)  # fmt: skip
def test_nonsense_is_an_error_and_never_a_fail(result):
    def grade(task, answer):
        if isinstance(result, BaseException):
            raise result
        return result

    with pytest.raises(JudgeError, match="the grader function grade"):
        judge(grade).grade(CITY, "Oslo")


def test_metrics_may_be_numpy_values_and_never_replace_ours():
    result = {"passed": np.True_, "reason": "fine", "pass_rate": 0, "f1": np.float32(3), "no": None}
    grade = judge(lambda task, answer: result).grade(task("Oslo", scoring="locomo"), "Oslo")
    assert (grade.passed, grade.reason) == (True, "fine")
    assert grade.metrics == {"own_pass_rate": 0, "own_f1": 3, "f1": 1}


def test_a_grader_has_one_vote_in_a_panel(tmp_path, grader):
    (tmp_path / "never.py").write_text("def grade(task, answer): return False")
    panel = judge(f"match+{grader}+{tmp_path}/never.py:grade")
    assert not panel.grade(CITY, "Oslo").passed
    grade = panel.grade(task("Oslo", "Where is the locker?", stale=("Lima",)), "Oslo")
    assert (grade.passed, grade.stale_used, grade.metrics["chars"]) == (True, False, 504)


def test_a_grader_is_never_called_twice_at_once(tmp_path):
    def grade(task, answer, inside=[]):  # noqa: B006
        inside.append(task)
        time.sleep(0.005)
        return inside.pop() is task and not inside

    run(tmp_path)
    arm = harness.rescore(tmp_path, grade).agents["Lookup"].arms["memory-on"]
    assert arm.passed == arm.tasks > 1


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("", "mine.py:FUNCTION"),
        (":grad", "Did you mean 'grade'"),
        (":one", r"function\(task, answer\)"),
    ],
)
def test_a_wrong_name_is_refused(tmp_path, name, cause):
    (tmp_path / "mine.py").write_text(GRADER + "def one(answer): return True")
    with pytest.raises(InputError, match=cause):
        judge(f"{tmp_path}/mine.py{name}")
