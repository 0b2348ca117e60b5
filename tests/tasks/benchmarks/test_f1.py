import json
from itertools import product

import pytest
from grading_rig import judge, task
from nltk.stem.porter import PorterStemmer

from harness.tasks import load_suite
from harness.tasks.porter import porter_stem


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


ENDINGS = """s sses ies ied eed ed ing y ll e at bl iz ational tional enci anci izer bli alli ally
    entli eli ousli ization ation ator alism iveness fulness ousness aliti iviti biliti fulli logi
    icate ative alize iciti ical ful ness al ance ence er ic able ible ant ement ment ent sion ion
    ou ism ate iti ous ive ize"""
STARTS = """a t y ow yy sk d l be hop hopp fizz fall geo relat oper syzyg box café 19 new inn out
    cann how proc exc succ gener"""


def test_the_stemmer_is_nltks_on_every_rule():
    endings = ["", *ENDINGS.split()]
    words = list(
        map("".join, product(STARTS.split(), endings, ["", "s", "ed", "ing", "ly", "ness"]))
    )
    assert list(map(porter_stem, words)) == list(map(PorterStemmer().stem, words))


def test_every_published_answer_gets_its_official_score(shared_data):
    suite = load_suite(f"locomo:{shared_data}/locomo/locomo6.json")
    tasks = {s.full_id(each): each for s in suite.scenarios() for each in s.tasks}
    files = (shared_data / "locomo").glob("answers-*.jsonl")
    rows = [json.loads(line) for file in files for line in file.read_text().splitlines()]
    grade = judge(lambda task, answer: True).grade
    assert len(rows) == 3540
    scores = [grade(tasks[row["task"]], row["answer"]).metrics["f1"] for row in rows]
    assert scores == pytest.approx([row["official_f1"] for row in rows], abs=1e-6)
