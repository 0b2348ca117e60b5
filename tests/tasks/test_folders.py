import os
from contextlib import suppress
from datetime import datetime

import pytest
from acting_rig import NOTE, write_task
from hypothesis import given
from hypothesis import strategies as st

import harness
from harness.core import limits
from harness.core.errors import InputError
from harness.tasks import load_suite


def load(path):
    return list(load_suite(path).scenarios())


def test_a_task_in_memorybench_layout(tmp_path):
    rule = (
        "---\nname: tabs\ndescription: Style: rule #4\nactivation: pinned\nvolatility: low\n"
        "created_at: 2024-01-05T00:00:00Z\nupdated_at: 2025-02-03T10:00:00+01:00\n"
        "metadata:\n  scope: global\n---\n\nIndent with tabs (KEY-TAB).\n"
    )
    write_task(
        tmp_path / "bench/tasks/style",
        {"memory/global/tabs.md": rule, "verify.sh": "true"},
        memory_markers=["KEY-TAB"],
        memory_markers_prefix=True,
        timeout_sec=180,
        max_steps=0,
        seed_wrong="a hint",
        turns=["Hello."],
        evidence=["memory/global/tabs.md", "port"],
        **{"class": "pinned"},
    )
    [scenario] = load(tmp_path / "bench")
    [task], (tabs, port) = scenario.tasks, scenario.memories
    assert (scenario.full_id(task), task.category, task.scripted) == ("style", "pinned", True)
    assert (task.timeout_sec, task.max_steps, task.earlier_turns) == (180, None, ("Hello.",))
    assert task.gold.markers_from_start and not task.gold.unanswerable
    assert task.gold.evidence == ("global/tabs", "project/port")
    assert tabs.text == "Style: rule #4\nIndent with tabs (KEY-TAB)."
    assert (tabs.scope, tabs.pinned, tabs.time) == ("global", True, datetime(2025, 2, 3, 10))
    assert (tabs.file.path, tabs.file.content) == ("global/tabs.md", rule)
    assert (port.text, port.pinned, port.time) == ("Staging listens on PORT-8443.", False, None)


def test_one_folder_is_a_suite_and_windows_files_read_the_same(tmp_path, monkeypatch):
    [clean] = load(write_task(tmp_path / "a/port", {"verify.sh": "true\n"}))
    folder = write_task(tmp_path / "b/port", {"verify.sh": "true\n"})
    for path in filter(os.path.isfile, folder.rglob("*")):
        text = path.read_text().replace("prompt", "Prompt")
        path.write_text(text, encoding="utf-8-sig", newline="\r\n")
    monkeypatch.chdir(folder)
    [saved] = load(".")
    assert (saved.id, saved.memories) == ("port", clean.memories)
    assert saved.tasks[0].prompt == clean.tasks[0].prompt
    assert saved.tasks[0].folder.digest == clean.tasks[0].folder.digest


def test_answers_stay_as_typed_and_stale_memories_are_found(tmp_path):
    toml = 'prompt = "Version?"\nanswer = 1.10\nstale = "PORT-8443"\n'
    gold = load(write_task(tmp_path, {"task.toml": toml}))[0].tasks[0].gold
    assert (gold.answer, gold.stale_evidence) == ("1.10", ("project/port",))


def test_a_marker_that_the_agent_has_without_memory_is_left_untraced(tmp_path):
    markers = ["KEY-WORK", "KEY-BOTH", "KEY-NAME", "KEY-SAID", "PORT-8443"]
    files = {
        "memory/project/keys.md": "KEY-BOTH, KEY-NAME and KEY-SAID",
        "workdir/etc/limits": "most = 9  # KEY-WORK, key-both",
        "workdir/KEY-NAME.txt": "PORT-84430",
    }
    folder = write_task(tmp_path / "a", files, memory_markers=markers, turns=["Mind KEY-SAID."])
    [scenario] = load(folder)
    assert scenario.tasks[0].gold.markers == ("PORT-8443",)
    assert [repair.where for repair in scenario.repairs] == [f"a: {it}" for it in markers[:4]]
    with pytest.raises(InputError, match="'KEY-WROK' is in no memory"):
        load(write_task(tmp_path / "b", files, memory_markers=["KEY-WROK"]))


def test_a_verifier_may_check_work_that_is_named_like_a_file_beside_it(tmp_path):
    files = {"verify.sh": 'cd "$(dirname "$0")"; grep -q port ./README.md', "README.md": ""}
    assert load(write_task(tmp_path, files))[0].tasks[0].scripted


def test_the_digest_follows_all_that_an_episode_sees(tmp_path):
    write_task(tmp_path, {"verify.sh": "true", "workdir/a": "1"})
    digests = set()
    for change in (
        lambda: None,
        lambda: (tmp_path / "verify.sh").write_text("false"),
        lambda: (tmp_path / "workdir/a").write_text("2"),
        lambda: (tmp_path / "workdir/a").chmod(0o755),
        lambda: (tmp_path / "workdir/empty").mkdir(),
        lambda: (tmp_path / "workdir/link").symlink_to("a"),
    ):
        change()
        digests.add(load(tmp_path)[0].tasks[0].folder.digest)
    assert len(digests) == 6


def note(header):
    return {"memory/project/port.md": f"---\nname: port\n{header}\n---\nText"}


@pytest.mark.parametrize(
    ("files", "keys", "message"),
    [
        ({}, {"timeout_secs": 5}, r"task.toml, line 3: .*Did you mean 'timeout_sec'"),
        ({}, {"markers": ["x"]}, r"line 3: .*Did you mean 'memory_markers'"),
        ({}, {"max_steps": -1}, r"line 3: max_steps"),
        ({}, {"prompt": None}, "prompt is missing"),
        ({}, {"answer": None}, "nothing decides this task"),
        ({}, {"evidence": ["project/prot"]}, r"line 3: .*Did you mean 'project/port'"),
        ({"memory/global/port.md": NOTE}, {"evidence": ["port"]}, "could be global/port or"),
        ({"task.toml": 'prompt = "x"\nanswer = no\n'}, {}, r"line 2, column 10: not valid TOML"),
        ({"task.toml": "a = " + "[" * 5000}, {}, "nesting"),
        ({"task.toml": 'prompt = "x"\nanswer = "y"', "verify.sh": "true"}, {}, "not both"),
        ({"verify.sh": "\n"}, {}, "every episode would pass"),
        ({"verify.sh": 'diff "$(dirname "$0")/gold" out', "gold": ""}, {}, "looks for gold beside"),
        ({"verify.sh": "D=${0%/*}; sh $D/more/a", "more/a": ""}, {}, "looks for more beside"),
        ({"work_dir/a": ""}, {}, "Did you mean 'workdir'"),
        ({"memory/loose.md": "x"}, {}, "memory/project or memory/global"),
        (note("activation: pined"), {}, r"port.md, line 3: .*Did you mean 'pinned'"),
        (note("activaton: pinned"), {}, r"port.md, line 3: .*Did you mean 'activation'"),
        (note("updated_at: 03/04/2026"), {}, r"port.md, line 3: .*ambiguous"),
        (note("tags: a: b"), {}, r"port.md, line 3: not valid YAML"),
        ({"memory/project/port.md": "---\nname: x\nText"}, {}, "no closing line"),
    ],
)
def test_mistakes_are_named(tmp_path, files, keys, message):
    with pytest.raises(InputError, match=message):
        load(write_task(tmp_path / "task", files, **keys))


def test_a_task_without_its_toml_is_not_passed_over(tmp_path):
    write_task(tmp_path / "a")
    write_task(tmp_path / "b", {"task.toml": None})
    with pytest.raises(InputError, match=r"b/task\.toml: no such file"):
        load(tmp_path)


@pytest.mark.parametrize(
    ("link", "target"),
    [
        ("verify.sh", "../outside/x.md"),
        ("memory/project/x.md", "../../../outside/x.md"),
        ("memory/project/x.md", "../../task.toml"),
        ("memory/global", "../../outside"),
        ("workdir", "../outside"),
        ("workdir/x", "../../outside/x.md"),
        ("workdir/x", "../task.toml"),
        ("workdir/x", "../workdir/y"),
        ("workdir/x", "{task}/workdir/y"),
        ("workdir/x", "x"),
    ],
)
def test_links_cannot_lead_out(tmp_path, link, target):
    (tmp_path / "outside").mkdir()
    (tmp_path / "outside/x.md").write_text("private")
    task = write_task(tmp_path / "task", answer=None, no_solution=True)
    (task / link).parent.mkdir(exist_ok=True)
    (task / link).symlink_to(target.format(task=task))
    with pytest.raises(InputError, match=r"outside|link|cannot follow"):
        load(task)


def test_an_oversized_working_folder_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "WORKDIR_BYTES", 10)
    with pytest.raises(InputError, match="over the limit of 10 bytes"):
        load(write_task(tmp_path, {"workdir/big": "x" * 11}))


PIECES = ["---\n", "\n", ": ", " = ", '"', "[", "]", "1", "{", "é", "\0", "true", "2026-01-01"]
PIECES += ["prompt", "answer", "evidence", "time", "description", "activation", "updated_at"]
TEXTS = st.lists(st.sampled_from(PIECES), max_size=12).map("".join)


@given(toml=TEXTS, memory=TEXTS)
def test_any_text_loads_or_is_refused(tmp_path_factory, toml, memory):
    for files in (
        {"task.toml": f'prompt = "x"\nanswer = "y"\n{toml}'},
        {"memory/project/port.md": f"---\n{memory}\n---\nText"},
    ):
        with suppress(InputError):
            assert len(load(write_task(tmp_path_factory.mktemp("task"), files))) == 1


def test_a_marker_read_from_the_working_folder_is_no_leak(tmp_path):
    folder = write_task(tmp_path / "a", {"workdir/ports": "PORT-8443"}, memory_markers="PORT-8443")
    report = harness.run(folder, agents=["cmd:cat ports"], out=tmp_path / "out").to_dict()
    assert [notice["kind"] for notice in report["notices"] if notice["kind"] == "leak"] == []
    assert "marker not traced" in str(report["notices"])
