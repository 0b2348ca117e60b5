import json

import pytest

from harness.core.errors import InputError
from harness.tools.calibrate import calibrate

TASKS = [
    {"id": "port", "prompt": "Which port?", "answer": "8443", "stale": ["8080"]},
    {"id": "day", "prompt": "When was it?", "answer": "3 May 2024"},
    {"id": "host", "prompt": "Which host?", "answer": "kestrel"},
    {"id": "owner", "prompt": "Who owns it?", "answer": None},
]
OPS = {"id": "ops", "memories": [{"id": "m", "text": "Notes."}], "tasks": TASKS}


def counts(result):
    (only,) = result.judges.values()
    return {kind: (each.accepted, each.graded, each.errors) for kind, each in only.answers.items()}


def test_derived_answers_tell_a_sound_judge_from_a_pushover():
    sound = calibrate(OPS, ["match"], {})
    assert counts(sound) == {"right": (4, 4, 0), "wrong": (0, 4, 0), "vague": (0, 3, 0)}
    pushover = calibrate(OPS, [lambda _: "yes"], {})
    assert counts(pushover) == {"right": (4, 4, 0), "wrong": (4, 4, 0), "vague": (3, 3, 0)}


def test_answers_without_a_grade_are_in_no_rate():
    result = calibrate(OPS, [lambda _: "Hmm"], {}, limit=2)
    assert counts(result)["right"] == (0, 0, 2)
    assert "no readable verdict" in result.markdown()


def test_an_answer_to_an_unknown_task_is_refused(tmp_path):
    (tmp_path / "wrong.jsonl").write_text('{"task": "port", "answer": 1}')
    with pytest.raises(InputError, match=r"line 1: .* no task 'port'.*'ops/port'"):
        calibrate(OPS, ["match"], {"wrong": tmp_path / "wrong.jsonl"})


def test_the_command_takes_supplied_answers(cli, tmp_path):
    (tmp_path / "ops.jsonl").write_text(json.dumps(OPS))
    (tmp_path / "wrong.jsonl").write_text(
        '{"task": "ops/port", "answer": 1}\n{"task": "ops/host", "answer": "not kestrel"}'
    )
    done = cli("calibrate", "ops.jsonl", "--judge", "match", "--wrong", "wrong.jsonl")
    assert done.returncode == 0, done.stderr
    assert "| match | wrong | 1 of 2 | 50.0% | 9.5% to 90.5% | 0 |" in done.stdout


def test_judges_of_one_name_each_keep_their_result():
    result = calibrate(OPS, [lambda task, answer: True, lambda task, answer: False], {})
    accepted = {name: each.answers["right"].accepted for name, each in result.judges.items()}
    assert accepted == {"function <lambda> #1": 4, "function <lambda> #2": 0}
