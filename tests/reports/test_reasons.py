import pytest

from harness.reports.reasons import commonest


@pytest.mark.parametrize(
    ("reason", "public"),
    [
        ("no such file: '/home/jane/x/db.json'", "no such file: '.../db.json'"),
        (r"cannot open C:\Users\jane\db.json", "cannot open .../db.json"),
        ("hf:/home/jane/model failed", "hf:.../model failed"),
        (
            "no verdict, but 'Ann adopted a dog in May, I think'. Retry",
            "no verdict, but .... Retry",
        ),
        ("KeyError: 'text' (a.py, line 3: x = row['text'])", "KeyError: 'text' (a.py, line 3)"),
        ("the model's at http://host/v1/chat and/or 1/2", None),
        ("错" * 300, "错" * 200 + "..."),
        ("", "no reason given"),
    ],
)
def test_paths_quotations_and_source_are_left_out(reason, public):
    assert commonest([reason]) == {public or reason: 1}


def test_what_varies_between_reasons_of_a_kind_is_left_out():
    questions = ["When did Ann move?", "Who is Bo?", "Who is Bo?"]
    reasons = [f"recall raised ValueError: cannot parse {q} (a.py, line 3)" for q in questions]
    assert commonest([*reasons, "timed out"]) == {
        "recall raised ValueError: cannot parse ... (a.py, line 3)": 3,
        "timed out": 1,
    }
