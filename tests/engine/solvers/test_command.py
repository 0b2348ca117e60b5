import json
import shlex
from pathlib import Path

import pytest
from acting_rig import NOTE, alive, episodes, write_task

from harness.core.errors import InputError
from harness.processes import HOME_FOLDERS

ON = {"arms": ["memory-on"]}
RECITE = 'find "$HARNESS_MEMORY_DIR" -type f -exec cat {} +'


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(line, files=(), keys=(), **options):
        task = write_task(tmp_path / "suite/port-task", files, **dict(keys))
        return episodes(task, f"cmd:{line}", tmp_path / "out", **options)

    return run


def logging(*events):
    lines = [event if isinstance(event, str) else json.dumps(event) for event in events]
    return f'printf "%s\\n" {shlex.join(lines)} >> "$HARNESS_TRAJECTORY"'


def recall(*hits, **more):
    return {"memory_recall": {"hits": list(hits), **more}}


def test_memory_is_there_only_in_memory_on(run):
    arms = run(f'ls "$HARNESS_MEMORY_DIR"; {RECITE}')
    assert arms["memory-on"].answer == f"global\nproject\n{NOTE}".strip()
    assert arms["memory-off"].answer == "global\nproject"
    assert arms["memory-on"].grade.passed and not arms["memory-off"].grade.passed


def test_failing_on_an_empty_memory_folder_is_an_error_that_says_what_to_do(run):
    episode = run('cat "$HARNESS_MEMORY_DIR"/*/*.md', arms=["memory-off"])["memory-off"]
    assert episode.status == "error" and 'end the line with "|| true"' in episode.reason


def test_notes_saved_in_memory_on_are_gone_in_memory_off(run):
    places = " ".join(f'"${name}"' for name in HOME_FOLDERS) + " . .. ~"
    line = f'for p in {places}; do touch "$p/saved"; {RECITE} >> "$p/saved"; cat "$p/saved"; done'
    assert run(line, **ON)["memory-on"].grade.passed
    assert run(line, arms=["memory-off"])["memory-off"].answer == ""


def test_the_agent_learns_neither_the_arm_nor_the_task(run, monkeypatch, tmp_path):
    monkeypatch.setenv("NOT_NAMED", "kept-back")
    monkeypatch.setenv("NAMED", "passed-on")
    files = {"verify.sh": "false", "workdir/given": ""}
    arms = ["memory-on", "memory-off", "tuned?MODE=fast"]
    found = run("env; find ..", files, arms=arms, pass_env=["NAMED"])
    for arm, episode in found.items():
        assert "NAMED=passed-on" in episode.answer and "../work/given" in episode.answer
        assert ("MODE=fast" in episode.answer) == (arm == "tuned")
        for secret in ("kept-back", arm, "port-task", str(tmp_path), "verify.sh", "task.toml"):
            assert secret not in episode.answer
    assert len(found) == 3


def test_a_local_script_works_on_the_copy_and_a_change_to_it_is_noticed(run, tmp_path):
    (tmp_path / "agent.sh").write_text('echo "$1" >> given')
    files = {"verify.sh": "test $(grep -c staging given) = 1", "workdir/given": ""}
    assert all(episode.grade.passed for episode in run("sh agent.sh {prompt}", files).values())
    assert (tmp_path / "suite/port-task/workdir/given").read_text() == ""
    (tmp_path / "agent.sh").write_text("true")
    with pytest.raises(InputError):
        run("sh agent.sh {prompt}", files)


def test_turns_share_a_home(run):
    episode = run("cat >> ~/said; cat ~/said", keys={"turns": ["Hello."]}, **ON)["memory-on"]
    assert episode.answer == "Hello.Which port does staging use?"


def test_events_arrive_in_order_and_markers_are_traced(run):
    long_line = 'printf \'{"event": {"tool": {"args": "%3000000s PORT-8443"}}}\' ""'
    line = logging(
        recall(suppressed="too vague"),
        "{torn",
        [1],
        {"memory_recall": {"hits": 7}},
        {"event": {"kind": "reasoning", "text": "PORT-8443"}},
        recall({"id": "port"}, used_chars=29, shadow_hits=[{"id": "fact-7"}, "staging-port"]),
        {"event": {"kind": "text", "text": "half a pair: \ud83d"}},
    )
    keys = {"memory_markers": ["PORT-8443"]}
    episode = run(f'{line}; {long_line} >> "$HARNESS_TRAJECTORY"', keys=keys, **ON)["memory-on"]
    silent, fired, said, call, note = episode.events
    assert (silent.suppressed, fired.injected_chars) == ("too vague", 29)
    assert [hit.sources for hit in fired.hits + fired.shadow_hits] == [["project/port"]] * 3
    assert said.text == "half a pair: ?" and len(call.args) > 3_000_000 and "3]" in note.text
    assert (episode.markers.used, episode.markers.leaked) == (1, 0)


@pytest.mark.parametrize(("indent", "between"), [(None, ""), (2, "\n"), (2, "")])
def test_events_may_be_indented_or_lack_line_breaks(run, indent, between):
    events = [recall("port", suppressed=False), {"event": {"tool": {"args": "PORT-8443"}}}]
    line = logging(between.join(json.dumps(event, indent=indent) for event in events))
    episode = run(line, keys={"memory_markers": ["PORT-8443"]}, **ON)["memory-on"]
    assert [event.kind for event in episode.events] == ["recall", "tool"]
    assert (episode.markers.used, episode.events[0].suppressed) == (1, None)


def test_a_marker_after_an_escaped_line_break_counts(run):
    arguments = json.dumps({"content": "port:\nPORT-8443"})
    line = logging(recall("project/port.md"), {"event": {"tool": {"args": arguments}}})
    assert run(line, keys={"memory_markers": ["PORT-8443"]}, **ON)["memory-on"].markers.used == 1


def test_unknown_hits_do_not_count_as_agreeing_with_the_shadow(run):
    episode = run(logging(recall("db-17", shadow_hits=["db-42"])), **ON)["memory-on"]
    assert episode.retrieval.fired and "shadow_top1_agreement" not in episode.retrieval.metrics


def test_a_name_in_both_scopes(run):
    line = logging(recall("port", "port"), recall({"id": "port", "scope": "global"}, "no-such"))
    hits = run(line, {"memory/global/port.md": "Elsewhere."}, **ON)["memory-on"].hits
    assert [hit.sources for hit in hits] == [["project/port"], *[["global/port"]] * 2, []]


def test_a_time_out_is_a_fail_that_keeps_the_events_and_leaves_no_process(run):
    line = f"{logging(recall('port'))}; sleep 60 & echo $! $$; wait"
    episode = run(line, {"verify.sh": "true"}, {"timeout_sec": 1}, **ON)["memory-on"]
    assert (episode.status, episode.grade.passed, len(episode.hits)) == ("limit", False, 1)
    assert len(pids := episode.events[-1].text.split()) == 2 and alive(pids) == []


@pytest.mark.parametrize(
    ("ids", "then", "status"), [("aab", "true", "answered"), ("abc", "sleep 60", "limit")]
)
def test_tool_calls_are_steps(run, ids, then, status):
    line = logging(*({"event": {"tool": {"id": id_, "args": "x"}}} for id_ in ids))
    episode = run(f"{line}; {then}", keys={"max_steps": 2}, **ON)["memory-on"]
    assert episode.status == status and episode.seconds < 30


def test_a_crash_is_an_error_and_keys_reach_no_file(run, monkeypatch, tmp_path):
    keys = {"TOOL_API_KEY": "open-sesame", "PAT": "ghx_0123456789abcdefABCDEF"}
    for name, value in keys.items():
        monkeypatch.setenv(name, value)
    event = """echo '{"event": {"text": "'$TOOL_API_KEY $PAT'"}}' >> $HARNESS_TRAJECTORY"""
    line = f"{event}; echo PORT-8443; echo bad $TOOL_API_KEY $PAT >&2; exit 3"
    episode = run(line, pass_env=list(keys), **ON)["memory-on"]
    assert (episode.status, episode.grade) == ("error", None)  # it crashes without memory too
    assert "status 3: bad [hidden] [hidden]" in episode.reason
    written = b"".join(path.read_bytes() for path in tmp_path.glob("out/**/*") if path.is_file())
    assert not any(value.encode() in written for value in keys.values())


@pytest.mark.parametrize(
    ("place", "read"),
    [
        ("~/.tool/memory", "cat ~/.tool/memory/project/*"),
        (f"{Path.home()}/.tool/NOTES.md", "cat ~/.tool/NOTES.md"),
        ("CLAUDE.md", "cat CLAUDE.md"),
        ("AGENTS.md", "grep -q Own AGENTS.md && cat AGENTS.md"),
        (".tool", "cat .tool/project/*"),
    ],
)
def test_memory_is_mapped_and_gone_before_the_verifier_looks(run, place, read):
    script = 'test "$(find . -type f ! -name verify.sh -exec cat {} +)" = Own'
    files = {"workdir/AGENTS.md": "Own", "verify.sh": script}
    arms = run(f"{read} || true", files, memory_at=place)
    assert "PORT-8443" in arms["memory-on"].answer and "PORT" not in arms["memory-off"].answer
    assert arms["memory-on"].grade.passed and arms["memory-off"].grade.passed


def test_memories_of_other_suites_become_files(tmp_path):
    memory = {"id": "../x", "text": "Use 8443.", "speaker": "Ana", "time": "2026-03-01"}
    task = {"id": "port", "prompt": "Port?", "answer": "8443", "time": "2026-04-01"}
    line = f"cmd:{logging(recall('note-000001'))}; echo $HARNESS_TIME; {RECITE}"
    suite = [{"id": "ops", "memories": [memory], "tasks": [task]}]
    episode = episodes(suite, line, tmp_path / "out", **ON)["memory-on"]
    assert episode.answer.startswith("2026-04-01") and episode.answer.endswith("Ana: Use 8443.")
    assert "2026-03-01" in episode.answer and episode.hits[0].sources == ["../x"]


@pytest.mark.parametrize(
    ("line", "options", "message"),
    [
        ("", {}, "write the command line"),
        ("no-such-program", {}, "was not found"),
        ("./no-such-script.sh", {}, "was not found"),
        ("echo 'open", {}, "cannot read this"),
        ("cat", {"memory_at": "../x"}, "name a place"),
        ("cat", {"memory_at": "/elsewhere"}, "name a place"),
        ("cat", {"pass_env": ["HOME"]}, "has its own"),
        ("cat", {"pass_env": ["NO_SUCH_NAME"]}, "no such variable"),
    ],
)
def test_what_cannot_work_is_refused(run, tmp_path, line, options, message):
    with pytest.raises(InputError, match=message):
        run(line, **options)
    assert not (tmp_path / "out").exists()
