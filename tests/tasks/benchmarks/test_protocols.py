"""Each benchmark is graded, measured and averaged as its makers do it."""

import json

import pytest
from benchmark_files import clonemem, cogmembench, locomo, longmemeval
from scripted import KeepEverything
from task_files import write

import harness
from harness.core.errors import InputError

TYPES = [
    "single-session-user",
    "single-session-assistant",
    "single-session-preference",
    "multi-session",
    "temporal-reasoning",
    "knowledge-update",
]


def episodes(folder):
    lines = (folder / "episodes.jsonl").read_text().splitlines()
    return {(each["task"], each["arm"]): each for each in map(json.loads, lines)}


def import_longmemeval(folder, answered, judge):
    """`answered` maps a question's id to its type and its answer."""
    suite = [
        longmemeval(question_id=id_, question_type=kind)[0] for id_, (kind, _) in answered.items()
    ]
    rows = [{"question_id": id_, "hypothesis": said} for id_, (_, said) in answered.items()]
    spec = f"longmemeval:{write(folder / 'suite.json', suite)}"
    return harness.import_answers(spec, write(folder / "a.jsonl", rows), folder / "run", judge)


def test_each_type_of_longmemeval_has_its_rule_also_in_a_rescore(tmp_path):
    def model(prompt):
        asked.append(prompt)
        return "yes"

    asked = []
    answered = {kind: (kind, f"<{kind}>") for kind in TYPES} | {"q_abs": (TYPES[0], "<abs>")}
    import_longmemeval(tmp_path, answered, "match")
    (tmp_path / "suite.json").unlink()
    assert harness.rescore(tmp_path / "run", model).agents["imported"].arms["memory-on"].passed == 7
    for words, kinds in {
        "one too high": ["temporal-reasoning"],
        "earlier value": ["knowledge-update"],
        "leave some of these wishes out": ["single-session-preference"],
        'no answer, for this reason: "3"': ["abs"],
        "vaguer than": [],
    }.items():
        found = [k for k in [*TYPES, "abs"] for p in asked if words in p and f"<{k}>" in p]
        assert found == kinds


def test_longmemeval_is_averaged_over_questions_and_over_types(tmp_path):
    answered = {kind: (kind, "right") for kind in TYPES}
    answered |= {
        "b": (TYPES[0], "wrong"),
        "c_abs": (TYPES[0], "wrong"),
        "d_abs": (TYPES[0], "right"),
    }
    report = import_longmemeval(tmp_path, answered, lambda task, answer: answer == "right")
    assert report.agents["imported"].arms["memory-on"].metrics == pytest.approx(
        {"overall_accuracy": 7 / 9, "task_averaged_accuracy": 5.5 / 6, "abstention_accuracy": 0.5}
    )
    assert "91.7" in report.markdown()


def test_an_average_is_explained_once_though_one_arm_lacks_some_types(tmp_path):
    suite = [longmemeval(question_id=kind, question_type=kind)[0] for kind in TYPES]
    asked = [(kind, "memory-on") for kind in TYPES] + [(TYPES[0], "memory-off")]
    rows = [{"task": task, "arm": arm, "answer": "3"} for task, arm in asked]
    spec = f"longmemeval:{write(tmp_path / 'suite.json', suite)}"
    answers = write(tmp_path / "a.jsonl", rows)
    text = harness.import_answers(
        spec, answers, tmp_path / "run", lambda task, said: True
    ).markdown()
    assert "partial overall accuracy" in text
    assert text.count("Overall accuracy is") == 1


def test_a_rubric_goes_to_the_judges_that_can_read_it_and_else_renames_the_average(tmp_path):
    answered = {kind: (kind, "3") for kind in TYPES}
    arm = import_longmemeval(tmp_path, answered, "match").agents["imported"].arms["memory-on"]
    assert episodes(tmp_path / "run")[TYPES[2], "memory-on"]["status"] == "ungraded"
    assert arm.metrics == {"partial_overall_accuracy": 1, "partial_task_averaged_accuracy": 1}

    harness.rescore(tmp_path / "run", ["match", "local", lambda prompt: "no"])
    passed = {
        task: each["grade"]["passed"] for (task, _), each in episodes(tmp_path / "run").items()
    }
    assert passed == {kind: kind != TYPES[2] for kind in TYPES}


def test_work_that_can_end_in_no_grade_is_refused(tmp_path):
    with pytest.raises(InputError, match="can grade none"):
        import_longmemeval(tmp_path, {"q": (TYPES[2], "3")}, "match")
    spec = f"longmemeval:{tmp_path}/suite.json"
    with pytest.raises(InputError, match="can grade none"):
        harness.run(spec, KeepEverything, model=pytest.fail, judge="match", out=tmp_path / "run")
    assert not (tmp_path / "run" / "manifest.json").exists()


def haystack(evidence_at, role="user"):
    """Eight sessions of three turns, the first of which holds assistant turns alone."""
    sessions = [
        [{"role": "user" if n else "assistant", "content": f"Turn {n}.{t}"} for t in range(3)]
        for n in range(8)
    ]
    sessions[evidence_at][2] |= {"has_answer": True, "role": role}
    return longmemeval(
        haystack_sessions=sessions,
        haystack_session_ids=list("abcdefgh"),
        haystack_dates=[f"2024/04/0{n + 1} (Mon) 08:00" for n in range(8)],
        answer_session_ids=["abcdefgh"[evidence_at]],
    )


@pytest.mark.parametrize(
    ("suite", "k", "expected"),
    [
        (haystack(5), 30, (1, 1, 0)),
        (haystack(6), 30, (0, 1, 0)),
        (haystack(5), 10, (0, 0, 1)),
        (haystack(1, "assistant"), 30, (None, None, None)),
    ],
)
def test_longmemeval_recall_counts_distinct_sessions_of_user_turns(tmp_path, suite, k, expected):
    spec = f"longmemeval:{write(tmp_path / 'suite.json', suite)}"
    report = harness.run(spec, KeepEverything, k=k, retrieval_only=True, out=tmp_path / "run")
    metrics = report.agents["KeepEverything"].arms["memory-on"].metrics
    assert (
        tuple(map(metrics.get, ["recall_all@5", "recall_all@10", "recall_ran_out@5"])) == expected
    )


def test_locomo_is_averaged_with_and_without_its_adversarial_questions(tmp_path):
    qa = [{"question": f"Q{n}?", "answer": "kayak", "category": n} for n in (1, 2, 3, 4)]
    qa += [{"question": f"A{n}?", "adversarial_answer": "canoe", "category": 5} for n in (1, 2)]
    said = ["kayak", "kayak", "kayak", "raft", "Not mentioned.", "Unknown."]
    rows = [{"task": f"c/{n}", "answer": text} for n, text in enumerate(said)]
    spec = f"locomo:{write(tmp_path / 'suite.json', locomo(*qa))}"
    report = harness.import_answers(
        spec, write(tmp_path / "a.jsonl", rows), tmp_path / "r", "match"
    )
    assert report.agents["imported"].arms["memory-on"].metrics == pytest.approx(
        {
            "f1": 3 / 4,
            "adversarial_f1": 1 / 2,
            "overall_f1": 4 / 6,
            "accuracy_without_adversarial": 3 / 4,
            "accuracy_with_adversarial": 5 / 6,
        }
    )


@pytest.mark.parametrize(
    ("broken", "missing"), [("<notes", "memory_recall"), ("invented", "qa_consistency")]
)
def test_a_grade_stands_when_a_side_rating_fails(tmp_path, broken, missing):
    def rater(prompt):
        if broken in prompt:
            return "Hard to say."
        return '{"1": "complete", "2": "yes"}' if "partial" in prompt else "yes"

    spec = f"clonemem:{write(tmp_path / 'p.json', clonemem())}?answers=free"
    report = harness.run(
        spec, KeepEverything, model=lambda _: "cello", judge=rater, out=tmp_path / "r"
    )
    arm = report.agents["KeepEverything"].arms["memory-on"]
    assert (arm.passed, arm.errors) == (1, 0)
    assert {"memory_recall", "qa_consistency"} - arm.metrics.keys() == {missing}


def test_all_twenty_traces_of_clonemem_reach_the_reader(tmp_path):
    persona = clonemem()
    persona["context"] = [
        persona["context"][0] | {"id": f"t{n}", "content": f"Trace {n}. " + "A long day. " * 150}
        for n in range(1, 26)
    ]
    spec = f"clonemem:{write(tmp_path / 'p.json', persona)}"
    harness.run(spec, KeepEverything, model=lambda prompt: "B", out=tmp_path / "run")
    assert episodes(tmp_path / "run")["p1/q1", "memory-on"]["prompt"].count("Trace ") == 20


def test_cogmembench_is_reported_under_its_makers_licence(tmp_path):
    spec = f"cogmem:{write(tmp_path / 'c.jsonl', cogmembench())}"
    report = harness.run(spec, KeepEverything, retrieval_only=True, out=tmp_path / "run")
    assert report.suite.licence == "MIT"
