"""Answers come in as the field writes them, and go out as its scorers read them."""

import json

import pytest
from benchmark_files import locomo, longmemeval
from made_runs import ON, episode, write_run
from scripted import lockers, run
from task_files import write

import harness
from harness.core.errors import InputError
from harness.tools.exporting import export_answers

QA = [
    {"question": "What did Ines buy?", "answer": "kayak", "category": 4, "evidence": ["D1:1"]},
    {"question": "When?", "answer": 2024, "category": 2, "evidence": []},
    {"question": "What did Omar buy?", "adversarial_answer": "kayak", "category": 5},
]
LINE = {"question_id": "q1", "hypothesis": "3", "answer": "the gold"}


def imported(folder, answers, name="answers.json", options="", **more):
    spec = f"locomo:{write(folder / 'suite.json', locomo(*QA))}{options}"
    return harness.import_answers(
        spec, write(folder / name, answers), folder / "run", "match", **more
    )


def passes(report):
    return {(agent, name): (arm.passed, arm.tasks) for agent, name, arm in report.arms}


@pytest.mark.parametrize(
    ("name", "content"), [("out.jsonl", [LINE]), ("out.json", json.dumps(LINE)), ("out", [LINE])]
)
def test_longmemeval_hypotheses_come_in_and_go_out(tmp_path, name, content):
    spec = f"longmemeval:{write(tmp_path / 'suite.json', longmemeval())}"
    report = harness.import_answers(spec, write(tmp_path / name, content), tmp_path / "r", "match")
    assert passes(report) == {("imported", "memory-on"): (1, 1)}
    assert (
        export_answers(tmp_path / "r", "longmemeval")
        == '{"question_id": "q1", "hypothesis": "3"}\n'
    )


def test_locomo_predictions_are_found_by_question_and_each_model_is_an_agent(tmp_path):
    qa = [QA[1] | {"a_prediction": 2024, "b_prediction": "2023", "a_f1": 1}, QA[0]]
    report = imported(tmp_path, [{"sample_id": "c", "qa": qa}])
    assert passes(report) == {("a", "memory-on"): (1, 1), ("b", "memory-on"): (0, 1)}
    with pytest.raises(InputError, match="--agent: a, b"):
        export_answers(tmp_path / "run", "locomo")


def test_mem0_results_are_graded_by_their_response_and_not_their_gold(tmp_path):
    results = {"0": [QA[0] | {"response": "A canoe."}, QA[1] | {"response": "In 2024."}]}
    assert passes(imported(tmp_path, results)) == {("imported", "memory-on"): (1, 2)}


def test_two_files_become_the_two_arms_of_one_agent(tmp_path):
    for arm, key, said in [("memory-on", "rag", "kayak"), ("memory-off", "plain", "Unknown")]:
        sample = {"sample_id": "c", "qa": [QA[0] | {f"{key}_prediction": said}]}
        report = imported(tmp_path, [sample], agent="mine", arm=arm)
    assert report.agents["mine"].utility.helpful == ["c/0"]


def test_a_filter_by_class_takes_its_part_of_a_whole_file(tmp_path):
    rows = [{"task": "c/0", "answer": "raft"}, {"task": "c/1", "answer": "2024"}]
    report = imported(tmp_path, rows, "a.jsonl", "?class=temporal")
    assert passes(report) == {("imported", "memory-on"): (1, 1)}


@pytest.mark.parametrize(
    ("answers", "cause"),
    [
        (locomo(*QA), "no answers"),
        ([{"question_id": "c/0", "answer": "kayak"}], "hypothesis is missing"),
        ({"0": [{"question": "Why?", "response": "So."}]}, "line 3.* has no question 'Why"),
        ({"0": 2 * [QA[0] | {"response": "So."}]}, "has no other question"),
        ({"0": [QA[0]]}, "response is missing"),
        ({"0": "kayak"}, "must be a mapping"),
        (
            [{"sample_id": "c", "qa": [QA[0] | {"a_prediction": ["x"]}]}],
            "a_prediction must be text",
        ),
    ],
)
def test_a_file_that_holds_no_answer_to_the_suite_is_refused(tmp_path, answers, cause):
    with pytest.raises(InputError, match=cause):
        imported(tmp_path, answers)


def test_reasoning_is_never_graded_and_alone_it_is_an_error(tmp_path):
    said = ["<think>A kayak?</think>A canoe.", "<think>It was 2024"]
    rows = [{"task": f"c/{n}", "answer": text} for n, text in enumerate(said)]
    for report in (
        imported(tmp_path, rows, "a.jsonl"),
        harness.rescore(tmp_path / "run", "match", tmp_path / "again"),
    ):
        arm = report.agents["imported"].arms["memory-on"]
        assert (arm.passed, arm.errors, arm.means["pass_rate"].n) == (0, 1, 1)


def test_a_locomo_export_holds_what_its_scorer_reads_and_comes_back_whole(tmp_path, cli):
    said = ["A kayak, café-brown", "2023", "Unknown."]
    rows = [{"task": f"c/{n}", "answer": text} for n, text in enumerate(said)]
    before = imported(tmp_path, [*rows, rows[0] | {"arm": "memory-off", "answer": "?"}], "a.jsonl")
    done = cli("export", "run", "--format", "locomo")
    [sample] = json.loads(done.stdout)
    assert [(each["category"], each["answer"], each["prediction"]) for each in sample["qa"]] == [
        (4, "kayak", said[0]),
        (2, "2024", said[1]),
        (5, "", said[2]),
    ]
    assert "will fail 1 of the abstentions" in done.stderr
    after = imported(tmp_path / "back", done.stdout)
    assert after.arms[0][2].metrics == before.arms[0][2].metrics
    assert '"prediction": "?"' in export_answers(tmp_path / "run", "locomo", arm="memory-off")


def test_the_public_longmemeval_answers_import_as_they_are(tmp_path, shared_data):
    folder = shared_data / "longmemeval"
    spec = f"longmemeval:{folder}/questions-without-histories.json"
    report = harness.import_answers(spec, folder / "answers.jsonl", tmp_path, lambda t, a: bool(a))
    assert passes(report) == {("imported", "memory-on"): (250, 250)}


def test_a_crash_is_exported_as_a_fail_even_where_our_judge_had_no_grade(tmp_path):
    made = [episode("a", ON, True, answer="8443"), episode("b", ON, None, status="crashed")]
    lines = export_answers(write_run(tmp_path / "run", made), "longmemeval").splitlines()
    assert json.loads(lines[-1]) == {"question_id": "b", "hypothesis": ""}


def test_a_sweep_of_seeds_exports_the_suites_own_ids(tmp_path):
    run(tmp_path, lockers(1, 1), seed=[0, 1])
    line = export_answers(tmp_path, "longmemeval", agent="Lookup?seed=1")
    assert json.loads(line)["question_id"] == "site0/q0"
