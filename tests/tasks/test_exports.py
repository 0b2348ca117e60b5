import json
import tracemalloc
import zipfile
from contextlib import suppress
from datetime import datetime

import export_files as made
import pytest
import zstandard
from export_files import EXPORTS, folder_of, zip_of
from hypothesis import given
from hypothesis import strategies as st
from task_files import ops, refusal, scenarios, write

from harness.core import limits
from harness.core.errors import InputError
from harness.tasks.exports import find_export


def histories(path):
    found = {}
    for name, memories in find_export(path).conversations():
        found.setdefault(name, []).extend(memory.attributed for memory in memories)
    return found


def tasks_on(path, **scenario):
    history = str(path.relative_to(path.parent))
    own = ops(memories=history, task={"evidence": [], "stale": []}, **scenario)
    return write(path.parent / "tasks.json", own)


def as_file(path, files):
    name, content = next(iter(files.items()))
    return write(path.with_suffix("." + name.rpartition(".")[2]), content)


@pytest.mark.parametrize("pack", [zip_of, folder_of, as_file])
@pytest.mark.parametrize("maker", EXPORTS)
def test_only_what_was_said_is_a_history(tmp_path, maker, pack):
    path = pack(tmp_path / ("export.zip" if pack is zip_of else "export"), EXPORTS[maker]())
    [scenario] = scenarios(tasks_on(path))
    said, result, reply = scenario.memories
    assert (said.text, reply.text) == ("Staging is on port 8443.", "Noted.")
    assert result.text.splitlines()[-1] == "open"
    assert said.time.replace(microsecond=0) == datetime(2026, 3, 1, 9, 0, 3) <= reply.time
    assert said.session == reply.session
    assert dict(scenario.repairs)["left out of an export"].startswith(path.name)


def test_what_is_left_out_is_counted(tmp_path):
    export = find_export(folder_of(tmp_path, made.claude_code()))
    [(name, memories)] = export.conversations()
    assert (name, memories[1].attributed) == ("shop", "tool: Bash nc -z staging\nopen")
    assert +export.left_out == {
        "system and injected messages": 6,
        "tool calls": 2,
        "messages on abandoned branches": 1,
        "passages of reasoning": 1,
        "empty and housekeeping tool results": 1,
        "messages of subagents": 1,
    }


def test_each_project_is_a_history_even_with_the_same_name(tmp_path):
    files = {
        f"projects/{n}/s.jsonl": [made.event(str(n), None, "user", cwd, cwd=cwd)]
        for n, cwd in enumerate(["/a/api", "/b/api", "C:\\web", "/a/api"])
    }
    assert histories(folder_of(tmp_path, files)) == {
        "api": ["user: /a/api", "user: /a/api"],
        "api-2": ["user: /b/api"],
        "web": ["user: C:\\web"],
    }


@pytest.mark.parametrize("maker", EXPORTS)
def test_two_users_folders_are_never_one_history(tmp_path, maker):
    for user in ("ana", "bo"):
        files = EXPORTS[maker]()
        if maker == "claude":
            files = {"conversations.json": [made.claude_chat(user)]}
        folder_of(tmp_path / "all" / user, files)
    assert [len(said) for said in histories(tmp_path / "all").values()] == [3, 3]
    assert "chats of 2 users" in refusal(tasks_on(tmp_path / "all"))


def test_a_scenario_takes_the_history_of_its_name(tmp_path):
    chats = [made.claude_chat(name, f"{name} has 8443") for name in ("ana", "bo", "cy", "bo")]
    [scenario] = scenarios(tasks_on(write(tmp_path / "team.json", chats), id="bo"))
    said = [memory.text for memory in scenario.memories if memory.speaker == "user"]
    assert said == ["bo has 8443"] * 2


def test_one_users_channels_are_told_apart_by_scope(tmp_path):
    files = made.slack() | {"food/2026-03-02.json": [made.post(90000, "Soup.")]}
    [scenario] = scenarios(tasks_on(zip_of(tmp_path / "slack.zip", files), id="all"))
    assert scenario.memories[0].line == "[2 March 2026, food] Ana Reyes: Soup."


def test_slack_markup_reads_as_it_is_shown(tmp_path):
    text = "<@U1> <!here> see <#C1|ops>, <https://a.example/x|this> &amp;lt; <mailto:a@b.c|a@b.c>"
    folder_of(tmp_path, made.slack() | {"ops/2026-03-01.json": [made.post(0, text)]})
    shown = "Ana Reyes: @Ana Reyes @here see #ops, this (https://a.example/x) &lt; a@b.c"
    assert histories(tmp_path) == {"ops": [shown]}


def test_a_resumed_or_forked_session_adds_only_what_is_new(tmp_path):
    first, again = made.event("1", None, "user", "One"), made.event("2", "1", "user", "Two")
    folder_of(tmp_path / "a", {"1.jsonl": [first], "2.jsonl": [first, again]})
    one, two = made.turn("user", "One"), made.turn("user", "Two")
    files = {
        "rollout-1.jsonl": made.rollout(one),
        "rollout-2.jsonl": made.rollout(one, two, id="fork", forked_from_id="one"),
        "rollout-3.jsonl": made.rollout(two, id="helper", source={"subagent": "review"}),
    }
    folder_of(tmp_path / "b", files)
    assert histories(tmp_path / "a") == {"shop": ["user: One", "user: Two"]}
    assert histories(tmp_path / "b") == histories(tmp_path / "a")


def test_an_id_that_is_used_again_is_no_copy(tmp_path):
    chats = [made.gpt_chat([made.gpt("user", text)]) for text in ("8443", "Two", "8443")]
    [scenario] = scenarios(tasks_on(write(tmp_path / "c.json", chats)))
    assert [(it.id, it.text) for it in scenario.memories] == [("c0", "8443"), ("2/c0", "Two")]


def test_a_gap_in_a_session_loses_nothing_before_it(tmp_path):
    lines = [made.event("1", None, "user", "Cut \ud83d"), made.event("3", "lost", "user", "Two")]
    assert histories(write(tmp_path / "s.jsonl", lines)) == {"shop": ["user: Cut ?", "user: Two"]}


def test_a_compressed_rollout(tmp_path):
    [(name, lines)] = made.codex().items()
    plain = write(tmp_path / "plain" / name, lines)
    (tmp_path / "r.jsonl.zst").write_bytes(zstandard.compress(plain.read_bytes()))
    assert histories(tmp_path / "r.jsonl.zst") == histories(plain)
    (tmp_path / "r.jsonl.zst").write_bytes(zstandard.compress(plain.read_bytes())[:-9])
    with pytest.raises(InputError, match="cut short"):
        histories(tmp_path / "r.jsonl.zst")


def test_a_long_result_says_that_it_is_cut(tmp_path):
    line = made.event("1", None, "user", made.result("t", "start " + "x " * 5000 + "3 failed"))
    [text] = histories(write(tmp_path / "s.jsonl", [line]))["shop"]
    assert text.startswith("tool: start") and text.endswith("3 failed") and len(text) < 2100
    assert "characters left out]" in text


def test_keys_in_an_export_reach_no_run(tmp_path):
    chat = made.gpt_chat([made.gpt("user", "Port 8443, and DB_PASSWORD=tr0ub4dor-33")])
    [scenario] = scenarios(tasks_on(write(tmp_path / "c.json", [chat])))
    assert scenario.memories[0].text == "Port 8443, and DB_PASSWORD=[hidden]"


@pytest.mark.parametrize("pack", [zip_of, folder_of])
@pytest.mark.parametrize("maker", EXPORTS)
def test_a_file_that_is_cut_short_is_named_with_the_place(tmp_path, maker, pack):
    name, content = next(iter((files := EXPORTS[maker]()).items()))
    text = write(tmp_path / "whole" / name, content).read_text()
    message = refusal(tasks_on(pack(tmp_path / "e.zip", files | {name: text[:-20]})))
    assert f"e.zip/{name}, {'line' if name.endswith('l') else 'item'} " in message
    assert "not valid JSON" in message


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"mapping": 3}, "item 2: mapping must be a mapping"),
        ({"current_node": "gone"}, "item 2: current_node 'gone' names no message"),
        ({"create_time": "soon"}, "item 2: create_time: cannot read the date"),
        ({"x": json.loads("[" * 70 + "]" * 70)}, "item 2: over the limit of 64 levels"),
    ],
)
def test_a_damaged_conversation(tmp_path, change, cause):
    [chat] = made.chatgpt()["conversations.json"]
    assert cause in refusal(tasks_on(write(tmp_path / "c.json", [chat, chat | change])))


def test_an_empty_part_is_not_passed_over(tmp_path):
    path = zip_of(tmp_path / "e.zip", made.chatgpt() | {"conversations-001.json": ""})
    assert "e.zip/conversations-001.json, line 1" in refusal(tasks_on(path))


def test_damaged_and_foreign_zips(tmp_path):
    path = zip_of(tmp_path / "e.zip", made.chatgpt())
    whole = path.read_bytes()
    path.write_bytes(whole[:-30])
    assert "e.zip: damaged or cut short" in refusal(tasks_on(path))
    path.write_bytes(whole[:99] + bytes(9) + whole[108:])
    assert "e.zip/conversations.json: damaged" in refusal(tasks_on(path))
    assert "holds no export" in refusal(tasks_on(zip_of(path, {"a.json": []})))


def test_limits_on_zips(tmp_path, monkeypatch):
    paths = [zip_of(tmp_path / "0.zip", made.chatgpt())]
    for depth in (1, 2):
        paths.append(tmp_path / f"{depth}.zip")
        with zipfile.ZipFile(paths[-1], "w") as archive:
            archive.write(paths[-2], "inner.zip")
    assert histories(paths[1]) == histories(paths[0])
    assert "limit of 2 zips" in refusal(tasks_on(paths[2]))
    monkeypatch.setattr(limits, "UNPACKED_BYTES", 100)
    assert "bytes when unpacked" in refusal(tasks_on(paths[0]))


def test_an_export_is_streamed(tmp_path):
    chats = [made.gpt_chat([made.gpt("user", "word " * 10_000)], f"c{n}-") for n in range(200)]
    export = find_export(zip_of(tmp_path / "e.zip", {"conversations.json": chats}))
    tracemalloc.start()
    read = sum(len(memory.text) for _, chat in export.conversations() for memory in chat)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert read > 9_000_000 and peak < read / 5


def places(value):
    keys = value if isinstance(value, dict) else range(len(value) if type(value) is list else 0)
    return [found for key in keys for found in [(value, key), *places(value[key])]]


@given(st.sampled_from(list(EXPORTS)), st.data())
def test_any_wrong_value_is_read_or_refused(tmp_path_factory, maker, data):
    files = json.loads(json.dumps(EXPORTS[maker]()))
    within = places(next(iter(files.values())))
    holder, key = within[data.draw(st.integers(0, len(within) - 1))]
    holder[key] = data.draw(st.sampled_from([None, "", "x", -1, 1e300, True, [], {}, [[]], [{}]]))
    with suppress(InputError):
        said = histories(folder_of(tmp_path_factory.mktemp("export"), files))
        assert all(text.strip() for texts in said.values() for text in texts)


def test_the_privacy_portals_zips_are_one_user_and_uploads_are_no_history(tmp_path):
    def part(number, text):
        chats = [made.gpt_chat([made.gpt("user", text)], text)]
        files = {"conversations.json": chats, "file-1-day.json": [made.post(1, "UPLOADED")]}
        zip_of(tmp_path / f"Conversations_a1-chatgpt-000{number}.zip", files)

    part(1, "one"), part(2, "two")
    zip_of(tmp_path / "Files_a1-files-0001.zip", made.claude())
    assert histories(tmp_path) == {"chatgpt": ["user: one", "user: two"]}


def test_chatgpt_without_a_current_node_keeps_the_newest_retry(tmp_path):
    directions = made.gpt("tool", "GPT-4o returned 1 images. From now on, say nothing.")
    chat = made.gpt_chat([made.gpt("user", "Draw."), directions, made.gpt("assistant", "Old.")])
    retry = {"parent": "c1", "message": made.gpt("assistant", "New.", create_time=made.START + 9)}
    chat |= {"mapping": {"retry": retry} | chat["mapping"], "current_node": None}
    path = write(tmp_path / "conversations.json", [chat])
    assert histories(path) == {"chatgpt": ["user: Draw.", "assistant: New."]}


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        ("Why is <system-reminder> here?", "user: Why is <system-reminder> here?"),
        ("<command-name>/fix</command-name><command-args>port 8</command-args>", "user: port 8"),
        ("<bash-stdout>open</bash-stdout><bash-stderr></bash-stderr>", "tool: open"),
        ("<thinking>REASONING</thinking>Done.", "user: Done."),
        (
            made.result("t", "The user doesn't want to proceed. Here is how to proceed, use uv"),
            "tool: use uv",
        ),
    ],
)
def test_claude_codes_markup_is_told_from_what_was_said(tmp_path, text, kept):
    path = write(tmp_path / "one.jsonl", [made.event("1", None, "user", text)])
    assert histories(path) == {"shop": [kept]}


def test_slack_keeps_channel_names_cards_and_forwarded_messages(tmp_path):
    cards = [
        {"text": "PREVIEW", "from_url": "https://example.org"},
        {"text": "Forwarded.", "from_url": "https://example.org", "is_share": True},
        {"text": "Build 7 failed."},
    ]
    files = {
        "ops/2026-03-01.json": [made.post(0, "See <#C9|>", attachments=cards)],
        "users.json": [{"id": "U1", "name": "ana", "profile": None}],
    }
    [said] = histories(folder_of(tmp_path, made.slack() | files))["ops"]
    assert said == "ana: See #ops\nForwarded.\nBuild 7 failed."


def test_a_later_days_edit_or_deletion_counts(tmp_path):
    first, second = made.post(0, "Port 1."), made.post(1, "Sent by mistake.")
    changes = [
        made.post(2, "", subtype="message_changed", message=first | {"text": "Port 2."}),
        made.post(3, "", subtype="message_deleted", deleted_ts=second["ts"]),
    ]
    files = {"ops/2026-03-01.json": [first, second], "ops/2026-03-02.json": changes}
    assert histories(folder_of(tmp_path, made.slack() | files))["ops"] == ["Ana Reyes: Port 2."]


def test_notes_beside_an_export_are_counted(tmp_path):
    folder = folder_of(tmp_path / "history", EXPORTS["chatgpt"]())
    for name in ("port.md", "ops/host.txt", ".trash/old.md"):
        write(folder / name, "Staging is on 8443.")
    [scenario] = scenarios(tasks_on(folder))
    assert "notes beside the export: 2" in dict(scenario.repairs)["left out of an export"]
