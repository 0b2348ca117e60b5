import json

import pytest
from grading_rig import judge, task

from harness.tasks import load_suite


@pytest.mark.parametrize(
    ("scoring", "gold", "answer", "score"),
    [
        ("locomo", "the red kites", "A kite, and a ball!", 0.5),
        ("locomo-list", "chess, sea fishing", "fishing, chess, golf", (1 + 2 / 3) / 2),
        ("locomo-open", "yes; she likes rain", "Yes", 1.0),
        ("locomo", "the", "the", 0.0),
        (None, "kite", "kite", None),
    ],
)
def test_each_categorys_rule(scoring, gold, answer, score):
    grade = judge("match").grade(task(gold, scoring=scoring), answer)
    assert grade.metrics.get("f1") == pytest.approx(score)


def test_a_cached_score_needs_no_stemmer(monkeypatch):
    grade, asked = judge("match").grade, task("red kites", scoring="locomo")
    first = grade(asked, "kite").metrics
    monkeypatch.delattr("harness.tasks.benchmarks.locomo._stemmer")
    assert grade(asked, "kite").metrics == first == {"f1": 2 / 3}


def test_every_published_answer_gets_its_official_score(shared_data):
    suite = load_suite(f"locomo:{shared_data}/locomo/locomo6.json")
    tasks = {s.full_id(each): each for s in suite.scenarios() for each in s.tasks}
    files = (shared_data / "locomo").glob("answers-*.jsonl")
    rows = [json.loads(line) for file in files for line in file.read_text().splitlines()]
    grade = judge(lambda task, answer: True).grade
    assert len(rows) == 3540
    scores = [grade(tasks[row["task"]], row["answer"]).metrics["f1"] for row in rows]
    assert scores == pytest.approx([row["official_f1"] for row in rows], abs=1e-6)
