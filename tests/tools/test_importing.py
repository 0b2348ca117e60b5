import pytest

from harness.core.errors import InputError
from harness.tasks import load_suite
from harness.tools.answers import read_answers


def read(path):
    return read_answers(path, load_suite("core"), ["a", "b", "a/1"])


def test_files_as_people_write_them(tmp_path):
    path = tmp_path / "answers.jsonl"
    path.write_bytes(
        b'\xef\xbb\xbf{"task": "a/1", "answer": 3.10, "votes": 3, "line": 9}\r\n\r\n'
        b'{"task": "a/1", "answer": "", "arm": "memory-off", "agent": "mine", "repeat": 1}\r\n'
    )
    assert [(a.task, a.answer, a.agent, a.arm, a.repeat) for a in read(path)] == [
        ("a/1", "3.10", "imported", "memory-on", 0),
        ("a/1", "", "mine", "memory-off", 1),
    ]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('{"task": "a", "answer": "again"}', "already has an answer, in .*line 1"),
        ('{"task": "b"}', "answer is missing"),
        ('{"task": "b", "answer": null}', "answer is null"),
        ('{"task": "b", "answer": ["x"]}', "answer must be text"),
        ('{"task": "b", "answer": "x", "agent": ""}', "agent"),
        ("[1]", "mapping"),
        ('{"task": ', "not valid JSON"),
    ],
)
def test_a_bad_line_is_named(tmp_path, line, cause):
    path = tmp_path / "answers.jsonl"
    path.write_text('{"task": "a", "answer": "x"}\n' + line)
    with pytest.raises(InputError, match=f"answers.jsonl, line 2.*{cause}"):
        read(path)
