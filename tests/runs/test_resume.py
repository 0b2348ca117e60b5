"""Nothing paid for is lost, and nothing different is mixed in."""

import json
import os
import random
import resource
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, suppress
from pathlib import Path

import pytest
from loopback import Loopback, completion
from scripted import KeepEverything, Lookup, episodes, lockers, reader, run, save

import harness
from harness import InputError
from harness.core.errors import RunStopped
from harness.core.scenario import Suite
from harness.runs.folder import RunFolder
from harness.tasks import load_suite

# The full experiment is HARNESS_TEST_KILLS=50.
KILLS = int(os.environ.get("HARNESS_TEST_KILLS", "5"))
ADAPTER = f"{Path(__file__).parents[1] / 'scripted.py'}:KeepEverything"


class Flaky:
    """The scripted reader, failing on one locker during an outage."""

    def __init__(self):
        self.prompts = []

    def __call__(self, prompt):
        self.prompts.append(prompt)
        return 1 / 0 if Path("outage").exists() and "L1x0?" in prompt else reader(prompt)


def contents(folder):
    return {
        p.name: p.read_bytes() for p in folder.iterdir() if p.suffix in (".json", ".jsonl", ".md")
    }


def command(tmp_path, server, out, scenarios):
    suite = tmp_path / "tasks.jsonl"
    if not suite.exists():
        save(suite, lockers(scenarios, 10))
    options = ["--agent", ADAPTER, "--k", "6", "--workers", "4", "--no-cache"]
    run_suite = [sys.executable, "-m", "harness", "run", str(suite), *options]
    return [*run_suite, "--model", server.spec(), "--out", str(tmp_path / out)]


def finish(arguments, **more):
    return subprocess.run(arguments, capture_output=True, text=True, **more)


def assert_same_run(folder, clean):
    assert harness.load_report(folder) == harness.load_report(clean)
    written, expected = (len(contents(f)["episodes.jsonl"].splitlines()) for f in (folder, clean))
    assert written == expected


def test_resume_retries_errors_and_never_wrong_answers(tmp_path, monkeypatch):
    options = {"agents": KeepEverything, "k": 2}
    monkeypatch.chdir(tmp_path)
    Path("outage").touch()
    assert run(tmp_path / "run", model=Flaky(), **options).errors == 2
    Path("outage").unlink()
    mended = Flaky()
    run(tmp_path / "run", model=mended, **options)
    assert len(mended.prompts) == 2
    run(tmp_path / "clean", model=Flaky(), **options)
    assert_same_run(tmp_path / "run", tmp_path / "clean")


def test_a_failed_judge_is_asked_again_and_the_agent_is_not(tmp_path):
    acts, verdicts = [], [""]

    class Actor(Lookup):
        def act(self, query, trial):
            acts.append(query)
            return "It is key0z0."

    options = {"suite": lockers(1, 1), "agents": Actor, "judge": lambda prompt: verdicts[0]}
    report = run(tmp_path, **options)
    assert (report.errors, report.agents["Actor"].arms["memory-on"].passed) == (2, 0)
    verdicts[0] = json.dumps({"reason": "same code", "1": "yes"})
    assert run(tmp_path, **options).errors == 0
    assert sum("locker" in query.text for query in acts) == 2


def test_a_torn_last_line_is_unfinished_and_then_mended(tmp_path):
    run(tmp_path / "clean")
    run(tmp_path / "torn")
    for name in ("episodes.jsonl", "ingests.jsonl"):
        path = tmp_path / "torn" / name
        path.write_bytes(path.read_bytes()[: -30 if name[0] == "e" else None] + b'{"ag')
    assert "unfinished" in harness.load_report(tmp_path / "torn").markdown().lower()
    run(tmp_path / "torn")
    assert_same_run(tmp_path / "torn", tmp_path / "clean")


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"suite": lockers(3, 5)}, "the suite's data"),
        ({"model": lambda prompt: "x"}, "model"),
        ({"k": 3}, r"agent Lookup: k \(10 → 3\)"),
        ({"seed": 1}, "seed"),
        ({"limit": 3}, "limit"),
    ],
)
def test_a_changed_run_is_refused_by_name_and_changes_nothing(tmp_path, change, named):
    run(tmp_path, arms="memory-off")
    before = contents(tmp_path)
    with pytest.raises(InputError, match=f"(?s){named}.*--out"):
        run(tmp_path, arms="memory-on", **change)
    assert contents(tmp_path) == before


def test_a_changed_adapter_or_helper_is_refused_unless_it_never_worked(tmp_path, cli):
    suite = save(tmp_path / "tasks.jsonl", lockers(1, 1))
    (tmp_path / "mine.py").write_text(
        "import helper\nclass Mine:\n def __init__(self, env): pass\n"
        " def remember(self, memories): pass\n def recall(self, query): return helper.FOUND\n"
    )
    with Loopback() as server:
        results = []
        for helper in ("", "FOUND = ['a']", "FOUND = ['changed']"):
            (tmp_path / "helper.py").write_text(helper)
            results.append(cli("run", suite, "--agent", "mine.py:Mine", "--model", server.spec()))
    assert [result.returncode for result in results] == [1, 0, 2]
    assert "mine.py, line 5" in results[0].stderr
    assert "the adapter's source (file helper.py)" in results[2].stderr


def test_a_suite_that_is_edited_during_its_run_stops_it(tmp_path):
    suite = lockers(40, 1)  # too many to stay in memory
    later = [*suite[:8], suite[8] | {"memories": [suite[8]["memories"][0] | {"speaker": "Al"}]}]
    readings = iter([suite])
    edited = Suite(name="edited", scenarios=lambda: load_suite(next(readings, later)).scenarios())
    with pytest.raises((RunStopped, InputError), match="'site8' was edited during the run"):
        run(tmp_path, edited)
    assert not episodes(tmp_path, task="site8/q0")


def test_calls_that_met_one_time_limit_are_not_mixed_with_another(tmp_path):
    class Slow(Lookup):
        def recall(self, query):
            time.sleep(0.5 * ("L0x0" in query.text))
            return super().recall(query)

    run(tmp_path, lockers(2, 1), agents=Slow, timeout=0.2)
    with pytest.raises(InputError, match=r"timeout \(0.2 → 5"):
        run(tmp_path, lockers(2, 1), agents=Slow, timeout=5)


def test_a_larger_limit_continues_the_run(tmp_path):
    model = Flaky()
    run(tmp_path, model=model, limit=4)
    assert run(tmp_path, model=model, limit=9).agents["Lookup"].utility.pairs == 9
    assert len(model.prompts) == 18


def test_kills_at_random_moments_end_in_the_clean_report(tmp_path):
    scenarios, chance = 2 * KILLS, random.Random(0)
    journal = tmp_path / "killed" / "episodes.jsonl"
    with Loopback(lambda asked: reader(asked.prompt), delay=0.02) as server:
        assert finish(command(tmp_path, server, "clean", scenarios)).returncode == 0
        calls = len(server.requests)
        arguments = command(tmp_path, server, "killed", scenarios)
        for kill in range(KILLS):
            goal = len(server.requests) + chance.randrange(1, 30)
            process = subprocess.Popen(arguments, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
            while len(server.requests) < goal and process.poll() is None:
                time.sleep(0.001)
            time.sleep(chance.uniform(0, 0.03))
            process.send_signal(signal.SIGINT if kill % 5 == 4 else signal.SIGKILL)
            assert b"Traceback" not in process.communicate()[1]
            assert process.returncode in (-signal.SIGKILL, 130)
        assert 0 < len(journal.read_bytes().splitlines()) < calls
        assert finish(arguments).returncode == 0
    assert len(server.requests) - 2 * calls <= 4 * KILLS
    assert_same_run(tmp_path / "killed", tmp_path / "clean")


def test_a_full_disk_stops_the_run_and_two_processes_then_finish_it(tmp_path):
    def small_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    with Loopback(lambda asked: reader(asked.prompt)) as server:
        finish(command(tmp_path, server, "clean", 10))
        arguments = command(tmp_path, server, "full", 10)
        stopped = finish(arguments, preexec_fn=small_disk)
        assert (stopped.returncode, "Traceback" in stopped.stderr) == (1, False)
        assert "the same command resumes" in stopped.stderr
        both = [subprocess.Popen(arguments, stdout=subprocess.DEVNULL) for _ in range(2)]
        assert [process.wait() for process in both] == [0, 0]
    assert_same_run(tmp_path / "full", tmp_path / "clean")


def test_the_token_cap_leaves_whole_pairs_and_the_dry_run_foresees_the_cost(tmp_path):
    with Loopback(lambda asked: reader(asked.prompt)) as server:
        options = {
            "suite": lockers(10, 4),
            "agents": Lookup,
            "model": server.spec(),
            "out": tmp_path,
        }
        estimate = harness.estimate(**options)
        assert (estimate.episodes, estimate.ingests, estimate.calls) == (80, 10, 80)
        assert (server.requests, list(tmp_path.iterdir())) == ([], [])

        report = harness.run(**options, max_tokens=1000)
        done = episodes(tmp_path)
        assert 500 < sum(e.answer_usage.input + e.answer_usage.output for e in done) <= 1000
        assert len(done) == 2 * report.agents["Lookup"].utility.pairs
        assert "token cap" in report.markdown()
        assert harness.estimate(**options).episodes == 80 - len(done)
        assert harness.run(**options).agents["Lookup"].utility.pairs == 40
        assert len(server.requests) == 80


def test_the_token_cap_holds_when_calls_cost_more_than_they_look(tmp_path):
    with Loopback(completion("unknown", usage=(100, 900)), delay=0.02) as server:
        run(tmp_path, lockers(16, 4), model=server.spec(), max_tokens=9000)
    assert len(server.requests) == len(episodes(tmp_path)) == 8


def test_a_dry_run_counts_nothing_of_a_folder_that_it_could_not_continue(tmp_path):
    run(tmp_path)
    options = {"suite": lockers(), "agents": Lookup, "out": tmp_path}
    assert harness.estimate(**options, model=reader).episodes == 0
    assert harness.estimate(**options, model=lambda prompt: "other").episodes == 24


@pytest.mark.parametrize("name", ["scratch/notes.txt", "report.md", "manifest.json", "sample.json"])
def test_a_folder_that_is_not_ours_keeps_its_files(tmp_path, name):
    theirs = tmp_path / name
    theirs.parent.mkdir(exist_ok=True)
    theirs.write_text("{}")
    with pytest.raises(InputError, match=name.partition("/")[0]):
        run(tmp_path)
    assert theirs.read_text() == "{}"
    assert not (tmp_path / "episodes.jsonl").exists()


def test_a_users_database_with_the_name_of_the_replies_is_kept(tmp_path):
    with closing(sqlite3.connect(file := tmp_path / "calls.sqlite")) as database:
        database.execute("CREATE TABLE entries (caller TEXT)")
    before = file.read_bytes()
    with pytest.raises(InputError, match=r"calls\.sqlite is in the way"):
        run(tmp_path)
    assert file.read_bytes() == before


def test_a_run_whose_folder_is_moved_away_does_not_end_as_if_empty(tmp_path):
    def moves_the_folder(prompt):
        with suppress(OSError):
            (tmp_path / "run").rename(tmp_path / "moved")
        return "unknown"

    with pytest.raises(RunStopped, match="was moved or deleted"):
        run(tmp_path / "run", model=moves_the_folder, judge="match")


def test_a_backup_of_the_replies_is_neither_deleted_nor_set_aside(tmp_path):
    (out := tmp_path / "run").mkdir()
    (backup := out / "calls.sqlite.bak").write_text("mine")
    for overwrite in (False, True):
        run(out, overwrite=overwrite)
        assert backup.read_text() == "mine"
    assert (tmp_path / "run.1" / "calls.sqlite").exists()


def test_ingests_of_a_run_without_results_are_not_counted_in_the_next(tmp_path):
    run(tmp_path, lockers(3, 1))
    (tmp_path / "episodes.jsonl").unlink()  # as if killed before the first answer
    run(tmp_path, lockers(1, 1))
    assert len(RunFolder(tmp_path).latest_ingests()) == 1


def test_a_wider_sweep_counts_each_ingestion_once(tmp_path):
    run(tmp_path, lockers(1, 1), k=[1, 2])
    run(tmp_path, lockers(1, 1), k=[2, 3])
    [ingest] = RunFolder(tmp_path).latest_ingests()
    assert ingest.agents == ["Lookup?k=1", "Lookup?k=2", "Lookup?k=3"]


def test_a_later_arm_may_choose_its_sample(tmp_path):
    run(tmp_path)
    run(tmp_path, arms="evidence-removed", sample=2)
    run(tmp_path, arms="oracle")
    with pytest.raises(InputError, match=r"sample \(2 → 3\)"):
        run(tmp_path, arms="evidence-removed", sample=3)


def test_an_adapter_that_failed_is_checked_for_leaks_once_it_works(tmp_path):
    broken, shared = [True], []

    class Leaks(KeepEverything):
        def __init__(self, env):
            assert not broken
            self.kept = shared

    run(tmp_path, agents=Leaks)
    broken.clear()
    assert run(tmp_path, agents=Leaks).errors == 0
    assert RunFolder(tmp_path).manifest().agents["Leaks"].canary == "leaked"


def test_a_function_is_known_by_the_texts_and_helpers_that_it_uses(tmp_path):
    def saying(text):
        def helper():
            return text

        return lambda prompt: helper()

    run(tmp_path, model=saying("one"))
    run(tmp_path, model=saying("one"))
    with pytest.raises(InputError, match="model value text"):
        run(tmp_path, model=saying("two"))
