"""An adapter in a Python that has no packages gives the results, and gets the guards, of any."""

import json
import os
import re
import subprocess
import sys
import textwrap
import time

import psutil
import pytest
from acting_rig import alive
from scripted import Lookup, episodes, lockers, run, save

from harness import InputError
from harness.core.errors import RunStopped
from harness.core.options import Options
from harness.engine import runner
from harness.engine.canary import plant_canaries
from harness.engine.places import PLACES
from harness.tools.check import check_agent

LOOKUP = """
import json, os, re, signal, subprocess, sys, time
from pathlib import Path
from typing import Literal
from harness import About, Env, InputError, Memory, Query, Silence, Trial

class Base:
    def __init__(self, env: Env):
        self.env, self.kept = env, []

    def remember(self, memories):
        self.kept += memories

    def recall(self, query: Query):
        locker = re.search(r"L\\d+x\\d+", query.text)
        return [m for m in self.kept if locker and f"{locker[0]} " in m.text]

    def dump(self):
        return self.kept

class Mine(Base):
"""


@pytest.fixture(autouse=True)
def no_canaries(monkeypatch):
    """They take three more processes in each run, and have a test of their own."""
    monkeypatch.setattr(runner, "plant_canaries", lambda *_: None)


@pytest.fixture
def adapter(tmp_path, bare_python, monkeypatch):
    """Saves the body of a class, and gives the agent's spec. `HERE` is the test's folder."""
    monkeypatch.chdir(tmp_path)

    def write(body="pass", options=""):
        body = textwrap.indent(textwrap.dedent(body), "    ")
        (tmp_path / "mine.py").write_text(f"{LOOKUP}{body}\nHERE = Path(__file__).parent\n")
        return f"mine.py:Mine?python={bare_python}{options}"

    return write


def test_it_gives_the_episodes_of_the_same_adapter_in_this_process(adapter, tmp_path):
    agent = adapter("""
        async def remember(self, memories):
            print("noise", flush=True)
            os.write(1, b'{"number": 0}\\n')
            assert sys.stdin.read() == "" and all(m.id.startswith("mem_") for m in memories)
            self.kept += memories
    """)
    run(tmp_path / "there", lockers(2, 2), agents=agent)
    run(tmp_path / "here", lockers(2, 2), agents=Lookup)
    there, here = (
        [(e.task, e.arm, e.prompt, e.answer, e.retrieval, e.markers) for e in episodes(out)]
        for out in (tmp_path / "there", tmp_path / "here")
    )
    assert there == here and len(here) == 8
    files = [getattr(module, "__file__", None) for module in list(sys.modules.values())]
    assert str(tmp_path / "mine.py") not in files


def test_global_state_stays_in_each_instance_and_the_check_passes(adapter):
    agent = adapter("""
        shared = []
        def remember(self, memories):
            self.shared += memories
        def recall(self, query):
            yield from (m for m in self.shared if m.user in (None, query.user))
        def forget(self, ids):
            self.shared[:] = [m for m in self.shared if m.id not in ids]
    """)
    assert [each for each in check_agent(agent, Options())[1] if each.status != "ok"] == []


def test_state_that_is_shared_through_a_file_is_caught(adapter, tmp_path, monkeypatch):
    monkeypatch.setattr(runner, "plant_canaries", plant_canaries)
    agent = adapter("""
        def remember(self, memories):
            with (HERE / "all.txt").open("a") as file:
                file.writelines(m.text + "\\n" for m in memories)
        def recall(self, query):
            return (HERE / "all.txt").read_text().splitlines()[::-1]
    """)
    run(tmp_path / "out", lockers(1, 1), agents=agent)
    [entry] = json.loads((tmp_path / "out/manifest.json").read_text())["agents"].values()
    assert entry["canary"] == "leaked"


def test_it_gets_typed_options_the_model_and_only_the_variables_passed(
    adapter, tmp_path, monkeypatch, capfd
):
    monkeypatch.setenv("MY_API_KEY", "never-shown-1234")
    monkeypatch.setenv("REGION", "north")
    body = """
        def __init__(self, env, size: int = 1, fast=False, mode: Literal["a", "b"] | None = None):
            super().__init__(env)
            self.seen = [size, fast, mode, env.k, os.getenv("MY_API_KEY"), os.getenv("REGION")]
            assert Path.home().parent == env.scratch.parent and not list(env.scratch.iterdir())
        def recall(self, query):
            said = self.env.model("Question: L0x0 opens with one"), self.env.model.map(["?"])
            text = json.dumps([self.seen, said, query.time.year, query.user])
            return [{"text": text, "time": query.time.date()}]
        @classmethod
        def about(cls, size=1, **_):
            return About(system="Mine", version=f"{size + 1}", departures=("none",))
    """
    [scenario] = lockers(1, 1)
    scenario["tasks"][0] |= {"time": "2024-01-01", "user": "Ann"}
    agent = adapter(body, "&size=3&fast=yes&mode=b&k=2")
    run(tmp_path / "out", [scenario], agents=agent, pass_env="REGION")
    [episode] = episodes(tmp_path / "out", arm="memory-on")
    seen = json.loads(episode.recalls[0].hits[0].text)
    assert seen == [[3, True, "b", 2, None, "north"], ["one", ["unknown"]], 2024, "Ann"]
    assert episode.recalls[0].hits[0].time.year == 2024
    assert "gets only with --pass-env MY_API_KEY" in capfd.readouterr().err
    [entry] = json.loads((tmp_path / "out/manifest.json").read_text())["agents"].values()
    assert (entry["about"]["version"], entry["about"]["departures"]) == ("4", ["none"])


def test_starting_is_no_write_latency_and_a_method_may_be_declined(adapter, tmp_path):
    agent = adapter("""
        time.sleep(0.5)
        def dump(self):
            raise NotImplementedError
    """)
    report = run(tmp_path / "out", lockers(1, 1), agents=agent)
    arm = report.agents[agent].arms["memory-on"]
    assert not report.errors and arm.stored_chars is None
    assert arm.latency.remember_ms.p95 < 500


def test_it_may_act(adapter, tmp_path):
    agent = adapter("""
        def act(self, query, trial: Trial):
            assert trial.workdir.is_dir()
            trial.tool("search", query.text)
            notes = trial.inject(query.text, (m for m in self.recall(query)))
            return self.env.model(f"{notes}\\nQuestion: {query.text}")
    """)
    [result] = run(tmp_path / "out", lockers(1, 1), agents=agent).agents.values()
    assert result.utility.delta_pp == 100
    [episode] = episodes(tmp_path / "out", arm="memory-on")
    assert episode.recalls[0].hits[0].sources == ["gold-0"]


@pytest.mark.parametrize(
    ("body", "options", "message"),
    [
        ("pass", "/nowhere", "no such interpreter"),
        ("import pydantic", "", r"No module named 'pydantic' \(mine.py, line \d+"),
        ("from harness.models import chat", "", "not offered in another interpreter"),
        ("os._exit(3)", "", "exited with status 3"),
        ("time.sleep(60)", "", "no answer within 2 s"),
        ("def remember(self, memories): yield", "", "is a generator"),
        ("def __init__(self, env, size=1): pass", "&size=many", "option size=many"),
        ("def __init__(self, env, size=1): pass", "&sise=2", "Did you mean 'size'"),
        ("def __init__(self, env, size: set = None): pass", "&size=2", "its type must be"),
        (
            "@classmethod\ndef preflight(cls, backend): raise InputError(f'not {backend.name}')",
            "",
            "not .*reader",
        ),
    ],
)
def test_what_cannot_work_is_refused_before_the_run(adapter, tmp_path, body, options, message):
    with pytest.raises(InputError, match=message):
        run(tmp_path / "out", agents=adapter(body, options), timeout=2 if "sleep" in body else 60)
    assert not (tmp_path / "out/episodes.jsonl").exists()


@pytest.mark.parametrize(
    ("fault", "status", "reason"),
    [
        ("raise KeyError('sk-abcdefgh12345678')", "crashed", "KeyError: '[hidden]' (mine.py, line"),
        ("return object()", "crashed", "returned object, not a list"),
        ("print('last words'); os._exit(3)", "crashed", "exited with status 3: last words"),
        ("raise ConnectionError('down')", "error", "ConnectionError: down"),
        ("os.kill(os.getpid(), signal.SIGKILL)", "error", "killed by signal 9"),
    ],
)
def test_a_fault_is_blamed_rightly_and_costs_one_task(adapter, tmp_path, fault, status, reason):
    agent = adapter(f"""
        def recall(self, query):
            if "L0x0" in query.text:
                {fault}
            return super().recall(query)
    """)
    run(tmp_path / "out", lockers(1, 2), agents=agent)
    first, second = episodes(tmp_path / "out", arm="memory-on")
    assert (first.status, second.grade.passed) == (status, True)
    assert reason in first.reason


def test_a_recall_that_changes_the_memory_and_then_fails_leaves_no_mark(adapter, tmp_path):
    agent = adapter("""
        def recall(self, query):
            if "L0x0" in query.text:
                self.kept, self.spent = [], True
                raise ConnectionError("down")
            return super().recall(query)
    """)
    run(tmp_path / "out", lockers(1, 2), agents=agent)
    first, second = episodes(tmp_path / "out", arm="memory-on")
    assert (first.status, second.grade.passed) == ("error", True)


def test_a_run_in_waves_keeps_no_more_processes_than_there_are_places(
    adapter, tmp_path, monkeypatch
):
    monkeypatch.setattr(PLACES, "most", 2)
    agent = adapter("""
        def remember(self, memories):
            if not self.kept:
                with (HERE / "pids").open("a") as log:
                    print(os.getpid(), file=log)
                pids = (HERE / "pids").read_text().split()
                assert sum(Path("/proc", pid).exists() for pid in pids) <= 2
            super().remember(memories)
    """)
    report = run(tmp_path / "out", lockers(3, 12), agents=agent, max_tokens=10**6, workers=3)
    assert (report.agents[agent].utility.pairs, report.agents[agent].utility.delta_pp) == (36, 100)
    # Two waves, in the second of which at least one history is still open.
    assert 4 <= len((tmp_path / "pids").read_text().split()) <= 5


def test_a_hang_kills_it_and_all_that_it_started(adapter, tmp_path):
    agent = adapter("""
        def remember(self, memories):
            if "L0x0" in memories[0].text:
                daemon = subprocess.Popen(["sleep", "60"], start_new_session=True)
                (HERE / "pids").write_text(f"{os.getpid()} {daemon.pid}")
                time.sleep(60)
    """)
    run(tmp_path / "out", lockers(1, 1), agents=agent, timeout=2)
    [episode] = episodes(tmp_path / "out", arm="memory-on")
    assert "did not return within 2 s" in episode.reason
    assert not alive(map(int, (tmp_path / "pids").read_text().split()))


def test_a_system_killed_midway_costs_only_its_own_history_and_the_run_resumes(adapter, tmp_path):
    agent = adapter("""
        def remember(self, memories):
            with (HERE / "writes").open("a") as log:
                log.write(memories[0].text[7:9] + " ")
            if "L1x2" in memories[0].text and (HERE / ".." / f"{HERE.name}.doom").exists():
                os.kill(os.getpid(), signal.SIGKILL)
            super().remember(memories)
    """)
    (doom := tmp_path.with_suffix(".doom")).touch()
    out, agents = tmp_path / "out", [agent, Lookup]
    assert run(out, agents=agents).errors == 4
    failed = [e for e in episodes(out) if e.status != "answered"]
    assert {(e.agent, e.task[:5], e.status, e.grade) for e in failed} == {
        (agent, "site1", "error", None)
    }
    doom.unlink()
    (tmp_path / "writes").unlink()
    report = run(out, agents=agents)
    assert re.findall(r"L\d", (tmp_path / "writes").read_text()) == ["L1", "L1"]
    assert [(a.utility.pairs, a.utility.delta_pp) for a in report.agents.values()] == [
        (12, 100)
    ] * 2


FORKING = """
    @classmethod
    def before_fork(cls, folder):
        with (HERE / "origins").open("a") as log:
            print(os.getpid(), file=log)
        cls.seen, cls.home = [], Path.home()
"""
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="only there are instances forked")


@on_linux
def test_forks_are_prepared_once_and_share_nothing(adapter, tmp_path):
    agent = adapter(f"""{FORKING}
    def remember(self, memories):
        import random, tempfile
        self.seen += memories
        assert not self.home.is_dir() and Path.home().parent == self.env.scratch.parent
        assert Path(tempfile.gettempdir()).parent == self.env.scratch.parent
        assert len({{m.text[7:9] for m in self.seen}}) == 1
        with (HERE / "draws").open("a") as log:
            print(random.random(), file=log)
        super().remember(memories)
    """)
    report = run(tmp_path / "out", lockers(3, 2), agents=agent)
    assert (report.errors, report.agents[agent].utility.delta_pp) == (0, 100)
    [origin] = (tmp_path / "origins").read_text().split()
    assert len(set((tmp_path / "draws").read_text().split())) == 3
    assert not alive([int(origin)])


@on_linux
@pytest.mark.parametrize(
    ("fault", "lost", "origins"),
    [
        ("os.kill(os.getpid(), signal.SIGKILL)", {"site1"}, 1),
        ("time.sleep(60)", {"site1"}, 1),
        ("os.kill(int((HERE / 'origins').read_text()), signal.SIGKILL); time.sleep(0.3)", set(), 2),
    ],
)
def test_a_fork_or_its_origin_ends_alone(adapter, tmp_path, fault, lost, origins):
    agent = adapter(f"""{FORKING}
    def remember(self, memories):
        if "L1x0" in memories[0].text:
            daemon = subprocess.Popen(["sleep", "60"], start_new_session=True)
            (HERE / "pids").write_text(f"{{os.getpid()}} {{daemon.pid}}")
            {fault}
        elif "L2x0" in memories[0].text:
            assert not any(Path("/proc", p).exists() for p in (HERE / "pids").read_text().split())
        super().remember(memories)
    """)
    run(tmp_path / "out", lockers(3, 1), agents=agent, workers=1, timeout=2)
    assert {e.task[:5] for e in episodes(tmp_path / "out") if e.status != "answered"} == lost
    assert len((tmp_path / "origins").read_text().split()) == origins


@on_linux
def test_a_thread_that_forks_would_lack_is_refused(adapter, tmp_path):
    agent = adapter(f"""{FORKING}
        import threading
        threading.Thread(target=time.sleep, args=[60], name="pool", daemon=True).start()
    """)
    run(tmp_path / "out", lockers(1, 1), agents=agent)
    [episode] = episodes(tmp_path / "out", arm="memory-on")
    assert episode.status == "error" and "left the thread pool" in episode.reason


@on_linux
@pytest.mark.parametrize(
    ("free_gb", "container", "most_at_once"),
    [
        (64, ("", "memory.max", "max", "anon"), 3),
        (4, ("", "memory.max", "max", "anon"), 2),
        (64, ("", "memory.max", 6 * 2**30, "anon"), 2),
        (64, ("memory", "memory.limit_in_bytes", 6 * 2**30, "total_rss"), 2),
    ],
)
def test_forks_get_more_places_while_memory_is_free(
    adapter, tmp_path, monkeypatch, free_gb, container, most_at_once
):
    controller, file, limit, held = container
    (group := tmp_path / "groups" / controller / "job").mkdir(parents=True)
    (group / file).write_text(f"{limit}\n")
    (group / "memory.stat").write_text(f"{held} {2 * 2**30}\nfile 4096\n")
    (tmp_path / "ours").write_text(f"1:cpu:/\n0:{controller}:/job/step\n")
    monkeypatch.setattr("harness.engine.places._GROUPS", tmp_path / "groups")
    monkeypatch.setattr("harness.engine.places._OUR_GROUPS", tmp_path / "ours")
    monkeypatch.setattr(PLACES, "most", 2)
    memory = psutil.virtual_memory()._replace(available=free_gb * 2**30)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: memory)
    agent = adapter(f"""{FORKING}
    def remember(self, memories):
        (HERE / f"{{os.getpid()}}.open").touch()
        time.sleep(1)
        (HERE / f"{{len(list(HERE.glob('*.open')))}}.seen").touch()
    def close(self):
        (HERE / f"{{os.getpid()}}.open").unlink()
    """)
    run(tmp_path / "out", lockers(3, 1), agents=agent, workers=3)
    assert max(int(file.stem) for file in tmp_path.glob("*.seen")) == most_at_once


SERVING = """
    def __init__(self, env):
        super().__init__(env)
        from harness.agents.remote.child import serve
        from urllib.request import urlopen
        line = 'echo $$ > pid; exec "$0" -m http.server --bind 127.0.0.1 {port}'
        pids = [
            urlopen(serve(["sh", "-c", line, sys.executable], ready="/", shared=shared) + "/pid")
            .read().decode().strip()
            for shared in (True, False)
        ]
        with (HERE / "pids").open("a") as log:
            print(*pids, os.getpid(), file=log)
"""


def test_a_shared_server_starts_once_and_all_end_with_the_run(adapter, tmp_path):
    run(tmp_path / "out", lockers(2, 1), agents=adapter(SERVING))
    rows = [list(map(int, line.split())) for line in (tmp_path / "pids").read_text().splitlines()]
    shared, own, workers = map(set, zip(*rows, strict=True))
    assert (len(shared), len(own)) == (1, len(rows))
    assert not alive(shared | own | workers)


def test_a_server_that_dies_is_no_empty_memory_and_is_started_again(adapter, tmp_path):
    agent = adapter(f"""{SERVING}
    def recall(self, query):
        if "L0x0" in query.text:
            os.kill(int((HERE / "pids").read_text().split()[0]), signal.SIGKILL)
            time.sleep(1)
            return []
        return super().recall(query)
    """)
    run(tmp_path / "out", lockers(1, 2), agents=agent)
    first, second = episodes(tmp_path / "out", arm="memory-on")
    assert (first.status, second.grade.passed) == ("error", True)
    assert "server was killed by signal 9" in first.reason


def test_a_server_that_cannot_start_says_why_and_is_no_fail(adapter, tmp_path):
    agent = adapter("""
        def __init__(self, env):
            from harness.agents.remote.child import serve
            serve([sys.executable, "-c", "raise SystemExit('no licence')"])
    """)
    run(tmp_path / "out", lockers(1, 1), agents=agent)
    [episode] = episodes(tmp_path / "out", arm="memory-on")
    assert episode.status == "error" and "status 1: no licence" in episode.reason


@pytest.mark.parametrize("forking", ["", FORKING])
def test_nothing_outlives_a_harness_that_is_killed(adapter, tmp_path, forking):
    agent, pids = adapter(forking + SERVING + "        time.sleep(60)"), tmp_path / "pids"
    tasks = save(tmp_path / "tasks.jsonl", lockers(1, 1))
    line = [sys.executable, "-m", "harness", "run", tasks, "--retrieval-only", "--agent", agent]
    with subprocess.Popen(line, env=os.environ | {"TMPDIR": str(tmp_path)}) as harness:
        while harness.poll() is None and not (pids.exists() and pids.read_text().endswith("\n")):
            time.sleep(0.1)
        family = {each.pid for each in psutil.Process(harness.pid).children(recursive=True)}
        harness.kill()
    assert family >= set(map(int, pids.read_text().split()))
    assert not alive(family, patience=10)


@pytest.mark.parametrize("changed", ["helper.py", "words.txt", "package"])
def test_a_resume_is_refused_after_a_change(adapter, tmp_path, bare_python, changed):
    (tmp_path / "helper.py").write_text("")
    (tmp_path / "words.txt").write_text("")
    agent = adapter("import helper\nwords = Path('words.txt').read_text()")
    run(tmp_path / "out", lockers(1, 1), agents=agent)
    if changed == "package":
        [packages] = bare_python.parents[1].glob("lib/*/site-packages")
        (packages / "package-2.dist-info").mkdir()
        (packages / "package-2.dist-info/METADATA").write_text("Name: package\nVersion: 2\n")
    else:
        (tmp_path / changed).write_text("# other")
    with pytest.raises(InputError, match=changed):
        run(tmp_path / "out", lockers(1, 1), agents=agent)


def test_an_edit_during_a_run_stops_it(adapter, tmp_path):
    agent = adapter("""
        def close(self):
            with open(__file__, "a") as own:
                own.write("# edited")
    """)
    with pytest.raises((RunStopped, InputError), match=r"mine\.py was changed during the run"):
        run(tmp_path / "out", lockers(3, 1), agents=agent, workers=1)
