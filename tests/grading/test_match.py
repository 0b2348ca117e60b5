import subprocess
import sys

import pytest
from grading_rig import avoids, forgets, judge, needs, task
from hypothesis import given
from hypothesis import strategies as st

from harness.core.errors import InputError, Ungradable
from harness.core.scenario import Criterion
from harness.grading.voter import fama_floor

MATCH = judge("match")
PORT = task("8443", stale=("8080",), rivals=("9000",))


@pytest.mark.parametrize(
    ("asked", "answer", "passed"),
    [
        (PORT, "It uses port 8443.", True),
        (PORT, "18443", False),
        (PORT, "8443, up from 8080", False),
        (PORT, "8443 or 9000", False),
        (PORT, "", False),
        (task("500"), "1,500", False),
        (task("New York", stale=("York",)), "new york", True),
        (task("New York", stale=("York",)), "New York, or York", False),
        (task("York", stale=("New York",)), "New York", False),
        (task("Postgres", aliases=("PostgreSQL",)), "postgresql", True),
        (task("a and b", parts=("tea", "jam")), "Jam, and tea", True),
        (task("a and b", parts=("tea", "jam")), "tea", False),
        (task("杭州", stale=("上海",)), "她现在住在杭州。", True),
        (task("杭州", stale=("上海",)), "上海或杭州", False),
        (task("8443"), "端口是８４４３。", True),
    ],
)
def test_whole_words_and_no_stale_value(asked, answer, passed):
    assert MATCH.grade(asked, answer).passed is passed


@pytest.mark.parametrize(
    "answer",
    [
        "unknown",
        "Unanswerable.",
        "I don’t know.",
        "I do not know whether it is a canoe.",
        "That isn't mentioned in the notes.",
        "There is no information about that.",
        "I don't have enough information to say.",
        "It cannot be determined from the notes.",
        "I'm not sure.",
        "I can't find that.",
        "You never told me.",
        "The notes do not contain anything about her boat.",
        "None of the notes mention it.",
        "That isn't in my notes.",
        "I have no notes about that.",
        "The information provided is not enough.",
        "我不知道。",
        "记录中没有提到这件事",
        "无法确定",
    ],
)
def test_an_abstention_passes_an_unanswerable_task(answer):
    assert MATCH.grade(task(unanswerable=True, rivals=("canoe", "no")), answer).passed


@pytest.mark.parametrize(
    "answer",
    [
        "",
        "A bicycle",
        "An unknown man took it.",
        "She did not know how to swim, so a raft.",
        "Unknown. She bought a canoe.",
        "I don't know, but probably a raft.",
        "不确定，可能是木筏",
    ],
)
def test_a_guess_or_the_trap_is_no_abstention(answer):
    assert not MATCH.grade(task(unanswerable=True, rivals=("canoe",)), answer).passed


CHOICES = {"A": "Vitamin C", "B": "Green tea", "C": "Tea", "D": "绿茶"}


@pytest.mark.parametrize(
    ("answer", "chose"),
    [
        ("b", "B"),
        ("(B) Green tea", "B"),
        ("The answer is B.", "B"),
        ("A cup of green tea, I think", "B"),
        ("vitamin C", "A"),
        ("A", "A"),
        ("答案是B", "B"),
        ("我选绿茶。", "D"),
        ("**B**\n\nThe notes never mention A or C.", "B"),
        ("Option A has no support. The answer is B because of the diary.", "B"),
        ("B. Green tea. Option A is never mentioned.", "B"),
        ("(A) Vitamin C\n(B) Green tea", "A and B"),
        ("The answer is B or A.", "A and B"),
        ("A or B", "A and B"),
        ("(A) Green tea", "A and B"),
        ("Washington, D.C.", "nothing"),
        ("", "nothing"),
        ("N/A", "nothing"),
        ("The answer is (B), not (A).", "B"),
        ("The answer is not B.", "nothing"),
        ("I don't know whether it is A or B.", "nothing"),
        ("(A) Vitamin C: no\n(B) Green tea: yes\n\nThe answer is (B).", "B"),
        ("I choose B.\n\nA: no sign of it.\nC: too broad.", "B"),
        ("Answer: b", "B"),
        ("答案是B，不是A", "B"),
    ],
)
def test_choices_are_graded_by_rule_under_any_judge(answer, chose):
    never_asked = judge(lambda prompt: 1 / 0)
    grade = never_asked.grade(task(choices=CHOICES, choice="B"), answer)
    assert grade.reason == f"chose {chose}"
    assert grade.passed is (chose == "B")
    assert grade.metrics == {"choice_accuracy": float(chose == "B")}


@given(st.lists(st.booleans(), min_size=1, max_size=6), st.lists(st.booleans(), max_size=6))
def test_fama_follows_the_papers_formula(present, leaked):
    criteria = [needs(f"keep{n}") for n in range(len(present))]
    criteria += [forgets(f"drop{n}") for n in range(len(leaked))]
    said = [c.values[0] for c, says in zip(criteria, present + leaked, strict=True) if says]
    grade = MATCH.grade(task(criteria=tuple(criteria)), ", ".join(said))
    mpa, faa = sum(present) / len(present), 1 - sum(leaked) / max(1, len(leaked))
    assert grade.metrics["fama"] == pytest.approx(
        max(0, mpa - len(leaked) / len(criteria) * (1 - faa))
    )
    assert grade.passed is (all(present) and not any(leaked))
    assert grade.stale_used is (any(leaked) if leaked else None)


def test_own_tasks_get_fama_from_stale_values():
    asked = task("x", parts=("tea", "jam"), stale=("rum", "gin"), rivals=("oil",))
    grade = MATCH.grade(asked, "tea, jam and rum")
    assert grade.metrics == {"fama": 0.75, "mpa": 1.0, "faa": 0.5, "fama_floor": 0.0}
    assert MATCH.grade(task("tea"), "tea").metrics == {}


def test_the_floor_is_what_an_empty_answer_gets():
    asked = task(criteria=(needs("jazz"), avoids("polka"), forgets("ska")))
    assert fama_floor(asked) == MATCH.grade(asked, " ").metrics["fama"] == 0.5


def test_match_gives_no_grade_for_a_criterion_that_needs_reading():
    criterion = Criterion(kind="presence", question="Is the tone kind?", expected=True)
    with pytest.raises(Ungradable, match="names no value"):
        MATCH.grade(task(criteria=(criterion,)), "Yes, dear")


def test_keywords_do_not_count_what_the_question_gives_away():
    asked = task("My bike is a red Brompton in Leeds", "What is my bike?", scoring="keywords")
    assert MATCH.grade(asked, "In Leeds: a Brompton, red").passed
    assert not MATCH.grade(asked, "My bike is red and in Leeds").passed


@pytest.mark.parametrize(
    ("spec", "message"),
    [("locl", "Did you mean 'local'"), ("match+local", "odd"), ("match,match,local", "twice")],
)
def test_bad_specs(spec, message):
    with pytest.raises(InputError, match=message):
        judge(spec)


def test_loading_judges_imports_nothing_heavy():
    code = (
        "import sys; from harness.cache import Cache; from harness.grading import load_judge;"
        "[load_judge(name, None, Cache(), None) for name in ('match', 'local')];"
        "sys.exit(bool({'torch', 'nltk', 'scipy', 'transformers'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
