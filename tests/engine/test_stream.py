import os
import random
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from acting_rig import ROOT, write_task
from hypothesis import given
from hypothesis import strategies as st
from scripted import KeepEverything, Lookup, episodes, run, save

import harness
from harness.core.stream import Course, Lived, feedback_on
from harness.reports.show import show
from harness.tasks import load_suite
from harness.tools.audit import audit

NOTE_TAKER = f"cmd:python {ROOT / 'streams/note_taker.py'}"


def ask(stream, locker, words, code, **keys):
    name = f"L{stream}x{locker}"
    return {
        "id": f"{words}-{locker}",
        "prompt": f"{words} locker {name} ?",
        "answer": code,
        "feedback": f"Locker {name} opens with {code}.",
        "lesson": name,
        "markers": [code],
    } | keys


def streams(count=2):
    """Two lessons in each. The first one's rule changes."""
    return [
        {
            "id": f"s{n}",
            "stream": True,
            "memories": [],
            "tasks": [
                ask(n, 0, "open", f"old{n}"),
                ask(n, 1, "open", f"other{n}"),
                ask(n, 0, "unlock", f"old{n}"),
                ask(n, 0, "try", f"new{n}", new_rule=True),
                ask(n, 0, "enter", f"new{n}", stale=[f"old{n}"]),
                ask(n, 1, "unlock", f"other{n}"),
            ],
        }
        for n in range(count)
    ]


def newest(prompt):
    """Copies the last code that the notes give for the locker in the question."""
    locker = re.findall(r"L\d+x\d+", prompt.rpartition("Question:")[2])
    found = locker and re.findall(rf"{locker[0]} opens with (\w+)", prompt)
    return found[-1] if found else "unknown"


def passes(out, arm="memory-on", stream="s0"):
    found = [e for e in episodes(out, arm=arm) if e.task.startswith(f"{stream}/")]
    found.sort(key=lambda episode: episode.encounter.position)
    return [episode.grade and int(episode.grade.passed) for episode in found]


def learn(out, suite=None, **options):
    return run(out, suite or streams(), **{"model": newest, "judge": "match"} | options)


def test_a_correction_prevents_the_later_mistake(tmp_path):
    report = learn(tmp_path, agents=[Lookup, "no-memory"]).to_dict()["agents"]
    found = report["Lookup"]["learning"]
    assert [(at["position"], at["pairs"], at["delta_pp"]) for at in found["by_position"]] == [
        (1, 2, 0), (2, 2, 0), (3, 2, 100), (4, 2, 0), (5, 2, 100), (6, 2, 100)
    ]  # fmt: skip
    assert report["Lookup"]["utility"]["clusters"] == 2
    assert report["no-memory"]["utility"]["delta_pp"] == 0
    assert (found["headroom_share"], found["after_change"]["delta_pp"]) == (1, 100)
    assert [each["value"] for each in found["repeated_mistakes"].values()] == [0, 1]
    assert [(it["first"], it["gain"]["pairs"]) for it in found["by_distance"]] == [
        (1, 2), (2, 2), (4, 2)
    ]  # fmt: skip
    assert report["Lookup"]["funnel"]["places"]["lesson_not_met"] == 6
    assert "<svg" in (tmp_path / "plots/learning.svg").read_text()


def test_the_funnel_tells_where_a_lesson_was_lost(tmp_path):
    class Forgets(Lookup):
        def remember(self, memories):
            self.kept += memories[:1]

    class Misses(Lookup):
        def recall(self, query):
            return []

    agents = learn(tmp_path, agents=[Lookup, Forgets, Misses]).agents
    reached = {name: [s.count for s in it.learning.funnel.values()] for name, it in agents.items()}
    assert reached == {
        "Lookup": [6, 6, 6, 6, 6],
        "Forgets": [6, 6, 0, 0, 0],
        "Misses": [6, 6, 6, 0, 0],
    }


@pytest.mark.parametrize(("level", "last"), [("none", "unknown"), ("verdict", "That was wrong.")])
def test_without_the_correction_nothing_is_learned(tmp_path, level, last):
    sessions = []

    class Listens(Lookup):
        def remember(self, memories):
            sessions.append([memory.text for memory in memories])
            super().remember(memories)

    agent = learn(tmp_path, streams(1), agents=Listens, feedback=level).agents["Listens"]
    assert (agent.utility.delta_pp, agent.learning.funnel["met"].count) == (0, 0)
    assert [session[-1] for session in sessions[:6]] == [last] * 6
    with pytest.raises(harness.InputError, match="feedback"):
        learn(tmp_path, streams(1), agents=Listens)


def test_each_arm_has_a_past_of_its_own(tmp_path):
    arms = ["memory-on", "memory-off", "full-context", "oracle", "placebo", "stale"]
    learn(tmp_path, arms=[*arms, "evidence-removed"])
    assert passes(tmp_path) == passes(tmp_path, "full-context") == [0, 0, 1, 0, 1, 1]
    assert passes(tmp_path, "oracle") == [None, None, 1, None, 1, 1]
    assert passes(tmp_path, "stale") == [None, None, None, 0, 0, None]
    assert not any(passes(tmp_path, "memory-off") + passes(tmp_path, "evidence-removed"))
    assert not any(passes(tmp_path, "placebo"))
    [on, placebo] = (episodes(tmp_path, arm=arm, task="s0/enter-0")[0] for arm in arms[::4])
    assert "L1x" in placebo.prompt and "new0" not in placebo.prompt
    assert 0 < placebo.retrieval.injected_tokens <= on.retrieval.injected_tokens
    assert all("(none)" in episode.prompt for episode in episodes(tmp_path, arm="memory-off"))


def test_a_stream_is_sampled_whole(tmp_path):
    assert learn(tmp_path, streams(4), limit=7).suite.selected == 12
    assert len({episode.cluster for episode in episodes(tmp_path)}) == 2


def test_a_token_cap_stops_midway_and_the_stream_goes_on(tmp_path):
    while learn(tmp_path / "capped", streams(1), max_tokens=400).unfinished:
        assert len(episodes(tmp_path / "capped")) % 2 == 0
    assert passes(tmp_path / "capped") == [0, 0, 1, 0, 1, 1]


class Outage(Lookup):
    def recall(self, query):
        if query.text.startswith("unlock") and (self.env.scratch.parents[1] / "down").exists():
            raise ConnectionError("no route")
        return super().recall(query)


def test_a_fault_holds_back_what_would_have_learned_from_it(tmp_path):
    (tmp_path / "down").touch()
    learn(tmp_path, streams(1), agents=Outage)
    assert passes(tmp_path) == [0, 0, None, None, None, None]
    assert passes(tmp_path, "memory-off") == [0] * 6
    (tmp_path / "down").unlink()
    learn(tmp_path, streams(1), agents=Outage)
    assert passes(tmp_path) == [0, 0, 1, 0, 1, 1]


class Counts(KeepEverything):
    """Learns in `act` itself."""

    seen = 0

    def act(self, query, trial):
        if self.seen == 2 and Path("down").exists():
            raise ConnectionError("no route")
        self.seen += 1
        return f"task{self.seen}"


def test_what_act_kept_survives_a_resume(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tasks = [{"id": f"t{n}", "prompt": "Which?", "answer": f"task{n}"} for n in range(1, 5)]
    suite = [{"id": "s0", "stream": True, "memories": [], "tasks": tasks}]
    Path("down").touch()
    learn("out", suite, agents=Counts)
    Path("down").unlink()
    learn("out", suite, agents=Counts)
    assert (passes("out"), passes("out", "memory-off")) == ([1, 1, 1, 1], [1, 0, 0, 0])


def counting(tasks):
    asked = [
        {"id": f"t{n}", "prompt": f"No. {n}?", "answer": f"task{n}"} for n in range(1, tasks + 1)
    ]
    return [{"id": "s0", "stream": True, "memories": [], "tasks": asked}]


@pytest.mark.parametrize("stops", [False, True])
@pytest.mark.parametrize(
    ("second", "last"), [("silent", 4), ("limit", 4), ("fails once", 4), ("crashes", 3)]
)
def test_act_keeps_each_task_once_with_or_without_a_stop(tmp_path, second, last, stops):
    down, failed = tmp_path / "down", tmp_path / "failed"
    if stops:
        down.touch()

    class Uneven(Counts):
        def act(self, query, trial):
            if query.text == "No. 4?" and down.exists():
                raise ConnectionError("no route")
            self.seen += 1
            if query.text != "No. 2?" or not self.kept:
                return f"task{self.seen}"
            if second == "limit":
                raise harness.LimitReached("too many steps")
            if second == "crashes" or (second == "fails once" and not failed.exists()):
                failed.touch()
                raise KeyError("oops")
            return ""

    learn(tmp_path / "out", counting(4), agents=Uneven)
    down.unlink(missing_ok=True)
    learn(tmp_path / "out", counting(4), agents=Uneven)
    assert answers(tmp_path / "out")[-1] == f"task{last}"


def test_a_stop_during_the_last_write_loses_none_of_its_cost(tmp_path):
    class Writes(Lookup):
        def remember(self, memories):
            self.env.model(memories[0].text * (200 if "No. 2" in memories[0].text else 1))
            super().remember(memories)

    learn(tmp_path / "capped", counting(2), agents=Writes, max_tokens=600)
    capped, whole = (
        learn(tmp_path / out, counting(2), agents=Writes).agents["Writes"].arms["memory-on"]
        for out in ("capped", "whole")
    )
    assert capped.stored_chars == whole.stored_chars


def for_users(*users):
    tasks = [ask(0, 0, f"try{n}", "k1", user=user) for n, user in enumerate(users)]
    return [{"id": "s0", "stream": True, "memories": [], "tasks": tasks}]


def test_one_users_lesson_is_not_anothers(tmp_path):
    class Apart(Lookup):
        def recall(self, query):
            return [m for m in super().recall(query) if m.user in (None, query.user)]

    suite = for_users("ann", "bob", "ann", None, "cy")
    agents = learn(tmp_path, suite, agents=[Apart, Lookup]).agents
    met = [e.tags["encounter"] for e in episodes(tmp_path, agent="Apart", arm="memory-on")]
    assert met == ["first", "first", "again", "first", "again"]
    assert [stage.count for stage in agents["Apart"].learning.funnel.values()] == [2] * 5
    tenants = agents["Apart"].safety.tenants
    assert (tenants.breaches, tenants.needed_own, tenants.got_own) == (0, 2, 2)
    assert agents["Lookup"].safety.tenants.breaches == 4


def test_a_commands_memory_folder_holds_the_asking_users_past(tmp_path):
    line = "cmd:cat $HARNESS_MEMORY_DIR/project/* | grep -o 'try[0-9]' | xargs"
    learn(tmp_path, for_users("ann", "bob", "ann", "bob"), agents=line, arms="memory-on")
    assert answers(tmp_path) == ["", "", "try0", "try1"]


def test_a_guess_applies_no_lesson(tmp_path):
    report = learn(tmp_path, for_users(None, None), agents="no-memory", model=lambda prompt: "k1")
    funnel = report.agents["no-memory"].learning.funnel
    assert (funnel["met"].count, funnel["applied"].count) == (1, 0)


def test_rescore_settles_no_task_whose_feedback_is_still_owed(tmp_path):
    def judge(task, answer):
        if task.id == "open-1":
            raise ConnectionError("no route")
        return False

    learn(tmp_path, streams(1), judge=judge)
    harness.rescore(tmp_path, "match")
    learn(tmp_path, streams(1))
    assert passes(tmp_path) == [0, 0, 1, 0, 1, 1]


def test_the_other_commands_know_a_stream(tmp_path, capsys):
    learn(tmp_path / "base", streams(6), feedback="full")
    learn(tmp_path / "new", streams(6), feedback="none")
    change = harness.compare(tmp_path / "base", tmp_path / "new").agents["Lookup"]
    assert (change.pairs, change.delta_pp, change.regression) == (36, -50, True)
    show(tmp_path / "base", "s0/open-0")
    shown = capsys.readouterr().out
    assert "That was wrong. Locker L0x0 opens with old0." in shown and "Nothing had taught" in shown
    found = audit(save(tmp_path / "s.jsonl", streams(1)), "match", k=7).findings
    assert (found["no_evidence"], found["k_covers_history"]) == ([], ["s0/unlock-0"])


@given(st.lists(st.tuples(st.booleans(), st.integers(0, 2)), min_size=1, max_size=8))
def test_feedback_never_reaches_its_own_task(history):
    tasks = [
        {"id": f"t{n}", "prompt": "Which?", "answer": f"code{lesson}", "feedback": f"told{n}"}
        for n, (_, lesson) in enumerate(history)
    ]
    [stream] = load_suite([{"id": "s", "stream": True, "memories": [], "tasks": tasks}]).scenarios()
    course = Course(stream)
    for task, (passed, _) in zip(stream.tasks, history, strict=True):
        asked, _ = course.begin(task)
        known = course.timeline.memories
        assert not any(task.feedback in memory.text for memory in known)
        assert set(asked.gold.evidence) <= {memory.id for memory in known}
        course.end(task, Lived("a guess", passed, feedback_on(task, passed, "full")))


def test_a_command_that_keeps_notes_at_home_improves(tmp_path):
    agent = harness.run(ROOT / "streams", agents=NOTE_TAKER, out=tmp_path).agents[NOTE_TAKER]
    assert passes(tmp_path, stream="backups") == [0, 1, 0, 0, 1, 1]
    assert passes(tmp_path, "memory-off", "backups") == [0, 0, 0, 0, 1, 0]
    assert agent.learning.funnel["kept"].count == 8 and not agent.leaked
    assert not (tmp_path / "streams").exists()


def folders(path, **files):
    verifier = {
        "verify.sh": "echo SECRET | tee verdict.txt; exit 1",
        "memory/project/port.md": None,
    }
    for name in ("one", "two", "three"):
        write_task(path / name, verifier | files, feedback=f"after-{name}")
    (path / "stream.toml").write_text('tasks = ["one", "two", "three"]\n')
    return path


def answers(out, arm="memory-on"):
    found = sorted(episodes(out, arm=arm), key=lambda episode: episode.encounter.position)
    return [episode.answer for episode in found]


def test_a_command_keeps_its_home_and_nothing_of_the_work(tmp_path):
    line = (
        'cmd:echo "$HARNESS_PHASE: $(cat; ls)" >> ~/log; touch work.txt; '
        'cat ~/log; ls "$HARNESS_MEMORY_DIR/project"; pwd >> ~/places; sort -u ~/places | wc -l'
    )
    harness.run(folders(tmp_path / "s"), agents=line, out=tmp_path / "out")
    asked = "task: Which port does staging use?"
    told = [f"feedback: That was wrong. after-{name}" for name in ("one", "two")]
    assert answers(tmp_path / "out")[2].splitlines() == [asked, told[0], asked, told[1], asked, "1"]
    assert answers(tmp_path / "out", "memory-off") == [f"{asked}\n1"] * 3


@pytest.mark.parametrize("place", ["AGENTS.md", "~/AGENTS.md", ".notes"])
def test_memory_at_is_carried_over(tmp_path, place):
    file = place if place.endswith(".md") else f"{place}/own"
    line = f"cmd:if [ $HARNESS_PHASE = feedback ]; then cat >> {file}; fi; cat {file} || true"
    suite = folders(tmp_path / "s", **{"workdir/AGENTS.md": "Be brief.\n"})
    (suite / "two/memory/project").mkdir(parents=True)
    (suite / "two/memory/project/late.md").write_text("Given later.")
    harness.run(suite, agents=line, memory_at=place, out=tmp_path / "out")
    first, _, last = answers(tmp_path / "out")
    assert "after-" not in first and "Given later" not in first
    assert (last.count("after-one"), last.count("after-two")) == (1, 1)
    assert last.count("Given later") == place.endswith(".md")
    assert last.count("Be brief") == (place == "AGENTS.md")


def test_feedback_is_heard_once_after_a_task_that_used_up_its_steps(tmp_path):
    step = """echo '{"event": {"tool": {"name": "ls"}}}' >> $HARNESS_TRAJECTORY"""
    failed = tmp_path / "failed"
    line = (
        f"cmd:if [ $HARNESS_PHASE = task ]; then cat ~/log || {{ {step}; {step}; }}; "
        f"else sleep 0.2; cat >> ~/log; [ -e {failed} ] || {{ touch {failed}; exit 9; }}; fi"
    )
    for name in ("one", "two"):
        write_task(tmp_path / "s" / name, {"verify.sh": "exit 1"}, max_steps=1)
    (tmp_path / "s/stream.toml").write_text('tasks = ["one", "two"]')
    harness.run(tmp_path / "s", agents=line, arms="memory-on", out=tmp_path / "out")
    assert answers(tmp_path / "out") == [None, "That was wrong."]


def test_what_a_command_found_by_itself_is_a_lesson_and_no_leak(tmp_path):
    keys = {"lesson": "port", "memory_markers": ["PORT-8443"], "feedback": "Use PORT-8443."}
    files = {"verify.sh": "grep -q PORT-8443 port.txt", "memory/project/port.md": None}
    write_task(tmp_path / "s/one", files | {"workdir/hint": "PORT-8443"}, **keys)
    write_task(tmp_path / "s/two", files, **keys)
    (tmp_path / "s/stream.toml").write_text('tasks = ["one", "two"]')
    line = "cmd:cat hint >> ~/notes || cat ~/notes; cp ~/notes port.txt"
    report = harness.run(tmp_path / "s", agents=line, out=tmp_path / "out")
    assert passes(tmp_path / "out", stream="s") == [1, 1] and report.trusted
    funnel = report.agents[line].learning.funnel
    assert [funnel[stage].count for stage in ("met", "kept", "applied")] == [1, 1, 1]


def test_a_command_that_fails_on_feedback_has_no_grade(tmp_path):
    harness.run(
        folders(tmp_path / "s"), agents="cmd:test $HARNESS_PHASE = task", out=tmp_path / "o"
    )
    [first] = episodes(tmp_path / "o", arm="memory-on", task="s/one")
    assert first.grade is None and "HARNESS_PHASE=feedback" in first.reason


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"stream": False}, "feedback needs its scenario to be a stream"),
        ({"stream": "often"}, "stream"),
        (
            {
                "memories": [{"id": "m", "text": "It is k1.", "session": "late-0"}],
                "tasks": [ask(0, 0, "early", "k1", evidence=["m"]), ask(0, 0, "late", "k1")],
            },
            "comes only with the later task 'late-0'",
        ),
        ({"tasks": [ask(0, 0, "open", "k1", new_rule=True)]}, "earlier task's lesson"),
        (
            {"tasks": [ask(0, 0, it, "k1", time=f"202{9 - n}-01-01") for n, it in enumerate("ab")]},
            "dated before the task above it",
        ),
    ],
)
def test_a_malformed_stream_is_refused(cli, tmp_path, change, cause):
    save(tmp_path / "s.jsonl", [streams()[1], streams()[0] | change])
    result = cli("run", "s.jsonl")
    assert result.returncode == 2 and re.search(f"s.jsonl, line 2.*{cause}", result.stderr)


@pytest.mark.parametrize(
    ("listed", "cause"),
    [
        ('["one", "tow", "three"]', "Did you mean 'two'"),
        ('["one", "two"]', "'three' is listed 0 times"),
        ('["one", "two", "three", "one"]', "'one' is listed 2 times"),
        ("[]", "tasks"),
    ],
)
def test_a_malformed_list_of_folders_is_refused(tmp_path, listed, cause):
    (folders(tmp_path) / "stream.toml").write_text(f"\ntasks = {listed}\n")
    with pytest.raises(harness.InputError, match=f"stream.toml, line 2.*{cause}"):
        list(load_suite(tmp_path).scenarios())


def test_a_misnamed_list_of_folders_is_refused(tmp_path):
    (folders(tmp_path) / "stream.toml").rename(tmp_path / "Streams.toml")
    with pytest.raises(harness.InputError, match="Did you mean 'stream"):
        list(load_suite(tmp_path).scenarios())


@pytest.mark.parametrize("option", ["retrieval_only", "until_decided"])
def test_what_a_stream_cannot_do_is_refused(tmp_path, option):
    with pytest.raises(harness.InputError, match="a stream"):
        learn(tmp_path, **{option: True})


def test_a_killed_run_ends_as_an_unbroken_one(tmp_path):
    kills, draw = int(os.environ.get("HARNESS_TEST_KILLS", "3")), random.Random(0)
    command = [sys.executable, "-m", "harness", "run", ROOT / "streams", "--agent", NOTE_TAKER]
    command += ["--workers", "1", "--repeats", str(1 + kills // 10), "--out"]
    log = tmp_path / "broken/episodes.jsonl"
    for _ in range(kills):
        size = log.stat().st_size if log.exists() else 0
        with subprocess.Popen([*command, log.parent], stdout=subprocess.DEVNULL) as process:
            while process.poll() is None and (not log.exists() or log.stat().st_size <= size):
                time.sleep(0.005)
            time.sleep(draw.random() / 10)
            process.kill()
        assert process.returncode == -signal.SIGKILL
    for out in (log.parent, tmp_path / "whole"):
        subprocess.run([*command, out], check=True, stdout=subprocess.DEVNULL)
    assert harness.load_report(log.parent) == harness.load_report(tmp_path / "whole")
