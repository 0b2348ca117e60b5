import json

import pytest

from harness.cache import Cache
from harness.grading import f1
from harness.scenario import Gold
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
    assert f1.OfficialF1(Cache())(Gold(answer=gold, scoring=scoring), answer) == pytest.approx(
        score
    )


def test_a_cached_score_needs_no_stemmer(monkeypatch):
    score, gold = f1.OfficialF1(Cache()), Gold(answer="red kites", scoring="locomo")
    first = score(gold, "kite")
    monkeypatch.delattr(f1, "_stemmer")
    assert score(gold, "kite") == first == 2 / 3


def test_every_published_answer_gets_its_official_score(shared_data):
    suite = load_suite(f"locomo:{shared_data}/locomo/locomo6.json")
    golds = {s.full_id(task): task.gold for s in suite.scenarios() for task in s.tasks}
    files = (shared_data / "locomo").glob("answers-*.jsonl")
    rows = [json.loads(line) for file in files for line in file.read_text().splitlines()]
    score = f1.OfficialF1(Cache())
    assert len(rows) == 3540
    assert max(abs(score(golds[r["task"]], r["answer"]) - r["official_f1"]) for r in rows) < 1e-6
