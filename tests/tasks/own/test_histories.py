from datetime import datetime

import pytest
from task_files import ops, refusal, scenarios, write

CHAT = [
    {"role": "system", "content": "Be brief."},
    {"Role": "user", "Content": "Staging is on 8443.", "timestamp": 1772355600},
    {"role": "assistant", "content": None, "tool_calls": []},
    {"role": "assistant", "content": [{"type": "text", "text": "Noted."}, {"type": "image"}]},
]


def tasks_on(tmp_path, history):
    return write(tmp_path / "tasks.json", ops(memories=history, task={"evidence": []}))


def test_a_folder_of_notes(tmp_path):
    write(
        tmp_path / "notes/ops/port.md", "---\r\nDate: 2026-03-01\r\npinned: yes\r\n---\r\n8443\r\n"
    )
    write(tmp_path / "notes/rule.txt", "---\nA rule, not front matter.\n---\nMore.")
    for name in ("blank.md", ".obsidian/hidden.md", "photo.png"):
        write(tmp_path / "notes" / name, " " if name == "blank.md" else "left out")
    [scenario] = scenarios(tasks_on(tmp_path, "notes"))
    port, rule = scenario.memories
    assert [repair.where for repair in scenario.repairs] == [
        "blank.md",
        "photo.png",
        "ops: 1 of 2 undated",
    ]
    assert (port.id, port.text, port.pinned) == ("ops/port", "8443", True)
    assert port.time == datetime(2026, 3, 1)
    assert (rule.id, rule.time, "A rule" in rule.text) == ("rule", None, True)


@pytest.mark.parametrize(
    ("name", "content"),
    [("chat.json", CHAT), ("chat.jsonl", CHAT), ("chat.json", {"messages": CHAT})],
)
def test_a_chat_export(tmp_path, name, content):
    write(tmp_path / name, content)
    [scenario] = scenarios(tasks_on(tmp_path, name))
    assert [repair.where for repair in scenario.repairs[:3]] == [f"message {n}" for n in (1, 3, 4)]
    assert [(memory.id, memory.line) for memory in scenario.memories] == [
        ("2", "[1 March 2026] user: Staging is on 8443."),
        ("4", "assistant: Noted."),
    ]


def test_each_conversation_is_a_session(tmp_path):
    write(tmp_path / "chat.jsonl", [{"messages": CHAT[3:], "created_at": "2 Jan 2026"}, CHAT[3:]])
    first, second = scenarios(tasks_on(tmp_path, "chat.jsonl"))[0].memories
    assert (first.session, first.time, second.session) == ("1", datetime(2026, 1, 2), "2")


def test_a_chat_with_nothing_said_is_refused(tmp_path):
    write(tmp_path / "chat.json", CHAT[:1])
    assert "holds no message with text" in refusal(tasks_on(tmp_path, "chat.json"))


def test_a_message_without_content_is_named(tmp_path):
    write(tmp_path / "chat.jsonl", [CHAT[1], {"role": "user", "contnet": "Hello"}])
    assert "chat.jsonl, line 2: a message needs" in refusal(tasks_on(tmp_path, "chat.jsonl"))


@pytest.mark.parametrize("history", ["../secret.json", "link.json", "notes", "absolute"])
def test_a_task_file_cannot_read_outside_its_folder(tmp_path, history):
    secret, suite = write(tmp_path / "secret.json", CHAT), tmp_path / "suite"
    (suite / "notes").mkdir(parents=True)
    (suite / "link.json").symlink_to(secret)
    (suite / "notes" / "link.md").symlink_to(secret)
    assert "leads outside" in refusal(tasks_on(suite, history.replace("absolute", str(secret))))


@pytest.mark.parametrize(
    ("other", "text"), [("Port 8443.", "Port 8443."), ("---\ntitle: B\n---", "A")]
)
def test_a_header_alone_yields_to_a_note_with_the_same_id(tmp_path, other, text):
    write(tmp_path / "notes" / "a.md", "---\ntitle: A\n---\n")
    write(tmp_path / "notes" / "a.txt", other)
    [scenario] = scenarios(
        write(tmp_path / "t.json", ops(memories="notes", task={"evidence": "a"}))
    )
    assert [(memory.id, memory.text) for memory in scenario.memories] == [("a", text)]
    assert "file that is blank or no note left out" in dict(scenario.repairs)


@pytest.mark.parametrize(("other", "users"), [("bo", ["ana", "ana", "bo"]), ("ana", [None] * 3)])
def test_chats_of_several_users_stay_theirs(tmp_path, other, users):
    chats = [[CHAT[3], CHAT[1] | {"userId": "ana"}], {"user_id": other, "messages": CHAT[3:]}]
    write(tmp_path / "chat.jsonl", chats)
    write(tmp_path / "chat.csv", f"text,Tenant ID\n8443,ana\nb,ana\nc,{other}\n")
    for name in ("chat.jsonl", "chat.csv"):
        [scenario] = scenarios(tasks_on(tmp_path, name))
        assert [memory.user for memory in scenario.memories] == users


def test_messages_and_sessions_may_be_counted_from_zero(tmp_path):
    write(tmp_path / "chat.jsonl", [CHAT[1] | {"id": n, "session": n} for n in (0, 1)])
    [scenario] = scenarios(tasks_on(tmp_path, "chat.jsonl"))
    assert [(memory.id, memory.session) for memory in scenario.memories] == [("0", "0"), ("1", "1")]


@pytest.mark.parametrize(
    ("typed", "users"),
    [
        ([1.0, None, 2.0], ["1", "1", "2"]),  # as pandas writes a column that has blanks
        ([True, False, True], [None] * 3),
        ([{"ID": 7, "name": "Ana"}, {}, {"name": "Bo"}], ["7", "7", "Bo"]),
    ],
)
def test_a_user_is_known_by_a_number_or_a_record_but_not_by_a_flag(tmp_path, typed, users):
    write(tmp_path / "chat.jsonl", [CHAT[1] | {"user": user} for user in typed])
    [scenario] = scenarios(tasks_on(tmp_path, "chat.jsonl"))
    assert [memory.user for memory in scenario.memories] == users


def test_a_note_whose_user_is_no_one_person_is_reported(tmp_path):
    write(tmp_path / "notes/a.md", "---\nuser: [ana, bo]\n---\n8443")
    [scenario] = scenarios(tasks_on(tmp_path, "notes"))
    assert ("front matter that agents do not see", "notes: user") in scenario.repairs


@pytest.mark.parametrize("line", ["activation: Pinned", "pinned: on"])
def test_a_note_and_a_memory_file_are_pinned_alike(tmp_path, line):
    write(tmp_path / "t/memory/project/a.md", f"---\n{line}\n---\n8443")
    write(tmp_path / "t/task.toml", 'prompt = "Which port?"\nanswer = "8443"')
    for spec in (tmp_path / "t", tasks_on(tmp_path, "t/memory")):
        assert scenarios(spec)[0].memories[0].pinned
    write(tmp_path / "t/memory/project/a.md", "---\npinned: ture\n---\n8443")
    for spec in (tmp_path / "t", tasks_on(tmp_path, "t/memory")):
        assert "a.md: memories[0].pinned must be true or false" in refusal(spec)
