"""What a task may see, and which day the prompt shows."""

from datetime import UTC, date, datetime, timedelta, timezone

import pytest
from hypothesis import given
from hypothesis import strategies as st
from task_files import refusal, scenarios, write

from harness.core.scenario import Timeline


def asked(time, memories):
    if not isinstance(memories, str):
        memories = [{"id": n, "text": "a", "time": when} for n, when in enumerate(memories)]
    task = {"id": "t", "prompt": "Which?", "answer": None, "time": time}
    return {"id": "s", "memories": memories, "tasks": [task]}


def seen(spec):
    [scenario] = scenarios(spec)
    timeline = Timeline(scenario)
    return timeline.memories[: timeline.known_at(scenario.tasks[0])]


def notes(spec):
    return [f"{repair.kind} ({repair.where})" for repair in scenarios(spec)[0].repairs]


@pytest.mark.parametrize(
    ("time", "before", "after"),
    [
        ("2026-03-01T16:00-08:00", "2026-03-01T15:00-08:00", "2026-03-01T17:00-08:00"),
        ("2026-03-01T16:00-08:00", "2026-03-01T23:00Z", "2026-03-02T01:00Z"),
        ("2026-03-01 00:00", "2026-02-28 23:00", "2026-03-01 09:00"),
        ("1 March 2026 12am", "2026-02-28", "2026-03-01 09:00"),
        (datetime(2026, 3, 1), "2026-02-28", "2026-03-01 09:00"),
        (1772323200, "2026-02-28", "2026-03-01 09:00"),
        ("2026-03-01", "2026-03-01T17:00-08:00", "2026-03-02T00:10-08:00"),
        (date(2026, 3, 1), "2026-03-01 23:59", "2026-03-02"),
        ("March 1, 2026", "2026-03-01 23:59", "2026-03-02"),
        ("46082", "46082,99", "46083"),
        ("2026-03-01T17:00-08:00", "2026-03-01", "2026-03-02"),
    ],
)
def test_only_a_date_without_an_hour_covers_its_day(time, before, after):
    assert [memory.id for memory in seen([asked(time, [before, after])])] == ["0"]


def test_the_prompt_shows_the_day_that_was_written():
    spec = [asked("2026-03-09T23:45-07:00", ["2026-03-01T23:30-08:00", "2026-03-09T00:10-07:00"])]
    assert [memory.line for memory in seen(spec)] == ["[1 March 2026] a", "[9 March 2026] a"]
    assert (scenarios(spec)[0].tasks[0].time.day, notes(spec)) == (9, [])


def test_mixed_zones_are_reported():
    assert notes([asked("2026-03-01T18:00-08:00", ["2026-03-02T01:00Z"])]) == [
        "mixed time zones: all times were moved to one (s: UTC-08:00)"
    ]
    unzoned = asked("2026-03-01 18:00", ["2026-03-01T17:00-08:00"])
    assert "times that have no zone were read as UTC" in notes([unzoned])[0]
    unzoned["tasks"][0] |= {"answer": "a", "evidence": 0}
    assert "mixed time zones" in refusal([unzoned])


ZONED = st.builds(
    lambda hour, zone: (datetime(2026, 3, 1, tzinfo=UTC) + timedelta(hours=hour)).astimezone(zone),
    st.integers(0, 48),
    st.sampled_from([timezone(timedelta(hours=hours)) for hours in (-8, 0, 5.5, 9)]),
)


@given(ZONED, st.lists(ZONED, min_size=1, max_size=5))
def test_a_task_sees_just_what_came_before_it_in_any_zones(time, times):
    earlier = sorted((when, n) for n, when in enumerate(times) if when <= time)
    assert [int(memory.id) for memory in seen([asked(time, times)])] == [n for _, n in earlier]


def on_history(tmp_path, name, content, history=None):
    write(tmp_path / name, content)
    return write(tmp_path / "tasks.json", asked("2026-04-01", history or name))


SAID = {"role": "user", "content": "Port 8443."}
NINE = 1772355600


@pytest.mark.parametrize(
    "chat",
    [
        [SAID | {"create_time": NINE + 0.0, "update_time": NINE + 10**8}],
        [SAID | {"updated_at": "2027-01-01", "created_at": "2026-03-01T09:00Z"}],
        [SAID | {"sentAt": NINE * 1000}],
        [SAID | {"timestamp_ms": NINE * 1000}],
        [SAID | {"timestamp": NINE * 10**6}],
        [SAID | {"ts": f"{NINE}.000000"}],
        [SAID | {"date": "2026-03-01", "time": "9:00 AM"}],
        [SAID | {"sent": True, "metadata": {"createdAt": NINE}}],
        {"create_time": NINE, "updated_at": "2027-01-01", "messages": [SAID]},
        {"chat_messages": [{"sender": "user", "text": "Port 8443.", "created_at": NINE}]},
        {
            "current_node": "b",
            "mapping": {
                "root": {"message": None, "parent": None},
                "b": {
                    "parent": "root",
                    "message": {
                        "author": {"role": "user"},
                        "content": {"content_type": "text", "parts": ["Port 8443."]},
                        "create_time": NINE,
                    },
                },
                "edited away": {"parent": "root", "message": SAID},
            },
        },
    ],
)
def test_a_message_is_dated_by_when_it_was_said(tmp_path, chat):
    [memory] = seen(on_history(tmp_path, "chat.json", chat))
    assert (memory.attributed, memory.time) == ("user: Port 8443.", datetime(2026, 3, 1, 9))


@pytest.mark.parametrize(
    "table",
    [
        "text,created_at\na,2026-03-14 09:00",
        "text,Date,Time\na,2026-03-14,09:00",
        "text,time\na,46095.375",
        "text,time\na,3/14/26 9:00",
        "text,time\na,14-Mar-26 9:00",
    ],
)
def test_a_row_is_dated_as_spreadsheets_write_it(tmp_path, table):
    path = on_history(tmp_path, "m.csv", table)
    assert (seen(path)[0].time, notes(path)) == (datetime(2026, 3, 14, 9), [])


def test_one_clear_date_settles_the_order_for_a_sheet(tmp_path):
    write(tmp_path / "questions.csv", "prompt,answer,time\nWhich?,a,4/5/2026")
    write(tmp_path / "memories.csv", "text,time\na,3/4/2026\nb,3/14/2026")
    assert [memory.time.month for memory in seen(tmp_path)] == [3, 3]
    write(tmp_path / "memories.csv", "text,time\na,14/3/2026\nb,3/14/2026")
    assert "ambiguous" in refusal(tmp_path)


@pytest.mark.parametrize(
    ("name", "header"),
    [
        ("2026-03-10.md", ""),
        ("standup_2026_03_10.txt", ""),
        ("2026/03/10.md", ""),
        ("2026-03-10/standup.md", ""),
        ("202603100930 ports.md", ""),
        ("March 10th, 2026.md", ""),
        ("2026-06-01 launch.md", "---\ndate: 2026-03-10\n---\n"),
        ("ports.md", "---\nDate created: 2026-01-01\nDate modified: 2026-03-10\n---\n"),
    ],
)
def test_a_note_is_dated_by_its_front_matter_or_its_name(tmp_path, name, header):
    [memory] = seen(on_history(tmp_path, f"notes/{name}", header + "a", "notes"))
    assert memory.time.date() == date(2026, 3, 10)


def test_a_dated_task_on_an_undated_history_is_reported(tmp_path):
    [note] = notes(on_history(tmp_path, "notes/ticket-20269999.md", "a", "notes"))
    assert "later facts may reach it (s: 1 of 1 undated)" in note
    assert notes([asked(None, [None])]) == []


def test_a_note_keeps_the_text_of_its_front_matter(tmp_path):
    header = "---\ntitle: Ports\ndescription: Staging: 8443 #2\nowner: Al\ndate: 2026-03-01\n---\n"
    path = on_history(tmp_path, "notes/a.md", header, "notes")
    assert seen(path)[0].text == "Ports\nStaging: 8443 #2"
    assert notes(path) == ["front matter that agents do not see (notes: owner)"]
