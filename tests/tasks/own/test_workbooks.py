from datetime import date, datetime

import pytest
from openpyxl import Workbook
from task_files import ops, refusal, scenarios, write

from harness.core import limits

MEMORIES = [
    ["id", "text", "time"],
    ["m0", "Staging uses port 8080, says Zoë.", date(2026, 2, 14)],
    ["m1", "Staging moved to port 8443.", datetime(2026, 3, 21, 9)],
]
QUESTIONS = [
    ["Our questions"],
    [],
    [None, "ID", "Question", "Answer", "Stale", "Evidence", "Class", "Date"],
    [None, "port", "Which port does staging use?", 8443.0, 8080, "m1", "update", date(2026, 4, 15)],
]


def save(path, formats=(), **sheets):
    book = Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
        for place, shown_as in formats:
            sheet[place].number_format = shown_as
    book.save(path)
    return path


def test_one_workbook_or_two_read_as_the_own_format(tmp_path):
    one = save(tmp_path / "ops.xlsx", First=MEMORIES, Second=QUESTIONS, Notes=[["Ask Al."]])
    (tmp_path / "ops").mkdir()
    save(tmp_path / "ops/questions.xlsx", Data=QUESTIONS)
    save(tmp_path / "ops/memories.xlsx", Data=MEMORIES)
    assert scenarios(one) == scenarios(tmp_path / "ops") == scenarios([ops()])


@pytest.mark.parametrize(
    ("value", "shown_as", "answer"),
    [
        (417, "0000", "0417"),
        (1250.5, "#,##0.00", "1250.5"),
        (0.1 + 0.2, "General", "0.3"),
        (0.15, "0%", "15%"),
        (123456789012, "General", "123456789012"),
        (datetime(2026, 3, 4), "d/m/yy", "2026-03-04"),
        (True, "General", "true"),
    ],
)
def test_a_typed_cell_keeps_its_value(tmp_path, value, shown_as, answer):
    write(tmp_path / "memories.csv", "text\nNothing.")
    path = save(tmp_path / "q.xlsx", [("B2", shown_as)], Data=[["prompt", "answer"], ["?", value]])
    assert scenarios(path)[0].tasks[0].gold.answer == answer


@pytest.mark.parametrize(
    ("stale", "cause"),
    [("=8000+80", "the formula in C2 has no saved result"), ("#N/A", "cell C2 holds the error")],
)
def test_a_cell_without_a_value_is_named(tmp_path, stale, cause):
    questions = [["prompt", "answer", "stale"], ["?", 8443, stale]]
    path = save(tmp_path / "q.xlsx", memories=MEMORIES, questions=questions)
    assert f"q.xlsx, sheet 'questions', row 2: {cause}" in refusal(path)


def test_what_cannot_be_read_says_why(tmp_path):
    assert "not a workbook" in refusal(write(tmp_path / "a.xlsx", "prompt,answer"))
    assert "Save it as .xlsx" in refusal(write(tmp_path / "a.xls", "prompt,answer"))
    assert "Name one 'questions'" in refusal(save(tmp_path / "b.xlsx", A=QUESTIONS, B=QUESTIONS))


@pytest.mark.parametrize(("limit", "most"), [("RECORD_BYTES", 20_000), ("WORKBOOK_CELLS", 10)])
def test_limits_hold_for_what_is_packed(tmp_path, monkeypatch, limit, most):
    path = save(tmp_path / "q.xlsx", questions=QUESTIONS, memories=[["text"], ["a" * 30_000]])
    monkeypatch.setattr(limits, limit, most)
    assert path.stat().st_size < 20_000 and f"over the limit of {most:,}" in refusal(path)
