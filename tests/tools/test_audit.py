import json

from harness.tools.audit import audit, smallest_delta

TASKS = [
    {"id": "fair", "prompt": "Which port?", "answer": "8443", "evidence": ["m1"]},
    {"id": "copy", "prompt": "which  port?", "answer": "8443", "evidence": ["m1"]},
    {"id": "gift", "prompt": "Is it tea or <b>rum</b>?", "answer": "tea"},
    {"id": "none", "prompt": "Who owns it?", "answer": None},
]
MEMORIES = [{"id": "m1", "text": "The port is 8443."}, {"id": "m2", "text": "Lunch is late."}]
OPS = {"id": "ops", "memories": MEMORIES, "tasks": TASKS}


def test_planted_faults_are_found():
    result = audit(OPS, "match", k=1)
    assert {name: ids for name, ids in result.findings.items() if ids} == {
        "answer_in_question": ["ops/gift"],
        "duplicates": ["ops/copy"],
        "no_evidence": ["ops/gift"],
    }
    passed = {
        name: (baseline.answerable.accepted, baseline.unanswerable.accepted)
        for name, baseline in result.baselines.items()
    }
    assert passed == {
        "empty": (0, 0),
        "constant": (2, 0),
        "abstaining": (0, 1),
        "echoing": (1, 0),
        "repeat everything": (2, 0),
    }
    assert "no delta can be detected" in result.markdown()
    assert len(audit(OPS, "match", k=2).findings["k_covers_history"]) == 4


def test_the_smallest_delta_agrees_with_the_normal_approximation():
    delta = smallest_delta([str(number) for number in range(1000)]) / 100
    error = ((0.1 + delta - delta**2) / 1000) ** 0.5
    assert abs(delta - (1.96 + 0.84) * error) < 0.004
    assert smallest_delta([str(number % 3) for number in range(1000)]) > 150 * delta
    assert smallest_delta([]) is None


def test_the_command_gives_the_cogmem_score_of_free_answers(cli):
    done = cli("audit", "cogmem", "--format", "json")
    assert done.returncode == 0, done.stderr
    scores = {name: each["cogmem"] for name, each in json.loads(done.stdout)["baselines"].items()}
    assert scores.pop("repeat everything") <= 20
    assert len(scores) == 4
    assert max(scores.values()) <= 5
