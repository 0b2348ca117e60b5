"""No fault turns into a score."""

import sys
import threading
import time
from contextlib import suppress

import pytest
from loopback import FATAL, Loopback, error
from scripted import KeepEverything, Lookup, episodes, lockers, reader, run, save

from harness import InputError


def served(asked):
    return reader(asked.prompt)


@pytest.mark.parametrize(
    ("misbehave", "reason"),
    [
        (lambda: 1 / 0, "ZeroDivisionError: division by zero (test_faults.py, line"),
        (lambda: sys.exit(3), "SystemExit"),
        (lambda: threading.Event().wait(5), "did not return within 0.5 s"),
        (lambda: None, "returned NoneType"),
        (lambda: "one string", "returned str"),
        (lambda: [42], "returned 42"),
        (lambda: ["\ud800"], "neither a memory nor a string"),
        (lambda: (1 / n for n in [0]), "ZeroDivisionError"),
    ],
)
def test_a_failure_that_recurs_counts_against_its_own_agent(tmp_path, misbehave, reason):
    class Bad(Lookup):
        def recall(self, query):
            return misbehave() if "L1x3" in query.text else super().recall(query)

    report = run(tmp_path, agents=[Bad, Lookup], timeout=0.5)
    [failed] = episodes(tmp_path, status="crashed")
    assert (failed.key, failed.grade.passed) == (("Bad", "memory-on", "site1/q3", 0), False)
    assert reason in failed.reason
    utilities = [agent.utility for agent in report.agents.values()]
    assert [(each.pairs, each.passed_on) for each in utilities] == [(12, 11), (12, 12)]


def test_an_async_adapter_is_awaited(tmp_path):
    class Async(Lookup):
        async def remember(self, memories):
            super().remember(memories)

        async def recall(self, query):
            return super().recall(query)

    assert run(tmp_path, agents=Async).agents["Async"].utility.delta_pp == 100


def test_a_history_that_failed_to_ingest_is_not_graded_even_if_the_adapter_hid_it(tmp_path):
    class Hides(Lookup):
        def remember(self, memories):
            with suppress(Exception):
                self.env.model(f"Note: {memories[0].text}")
                super().remember(memories)

    def model(prompt):
        return 1 / 0 if prompt.startswith("Note: Locker L1x2") else reader(prompt)

    utility = run(tmp_path, agents=Hides, model=model).agents["Hides"].utility
    assert (utility.pairs, utility.delta_pp) == (8, 100)
    assert {e.task[:5] for e in episodes(tmp_path, status="error")} == {"site1"}


def test_two_429s_during_a_write_store_it_exactly_once(tmp_path):
    refusals = [error(429, "Slow down.", headers={"retry-after-ms": "20"})] * 2

    class Rewrites(KeepEverything):
        def remember(self, memories):
            self.kept += self.env.model.map([f"Copy: {memory.text}" for memory in memories])

    def script(asked):
        if not asked.prompt.startswith("Copy"):
            return served(asked)
        return refusals.pop() if refusals else asked.prompt

    with Loopback(script) as server:
        run(tmp_path, lockers(1, 1), agents=Rewrites, model=server.spec())
    [episode] = episodes(tmp_path, arm="memory-on")
    assert (len(episode.hits), episode.grade.passed, refusals) == (1, True, [])


def test_recall_waits_for_late_writes_or_fails_on_a_time_out(tmp_path):
    class Late(Lookup):
        delay = 0.05

        def remember(self, memories):
            self.timer = threading.Timer(self.delay, super().remember, [memories])
            self.timer.daemon = True
            self.timer.start()

        def flush(self):
            self.timer.join()

    class Never(Late):
        delay = 5

    run(tmp_path, lockers(1, 1), agents=[Late, Never], timeout=0.3)
    late, never = episodes(tmp_path, arm="memory-on")
    assert (late.grade.passed, never.grade) == (True, None)
    assert "flush() did not return" in never.reason


def test_waiting_for_the_model_does_not_count_against_an_adapter(tmp_path):
    class Patient(Lookup):
        def flush(self):
            self.env.model("slow")

    def model(prompt):
        time.sleep(0.6 * (prompt == "slow"))
        return reader(prompt)

    assert run(tmp_path, lockers(1, 1), agents=Patient, model=model, timeout=0.3).errors == 0


@pytest.mark.parametrize("reply", ["<think>key0z0", "<think>key0z0</think>"])
def test_reasoning_alone_is_an_error_that_names_the_limit(tmp_path, reply):
    run(tmp_path, lockers(1, 1), model=lambda prompt: reply)
    assert all("token limit" in e.reason and not e.markers for e in episodes(tmp_path))


def test_reasoning_is_neither_graded_nor_scanned(tmp_path):
    run(tmp_path, lockers(1, 1), model=lambda prompt: "<think>key0z0</think>No idea.")
    outcomes = [(e.grade.passed, e.markers.used, e.markers.leaked) for e in episodes(tmp_path)]
    assert outcomes == [(False, 0, 0)] * 2


def test_a_server_that_fails_30_percent_of_requests_changes_no_grade(tmp_path):
    options = {"suite": lockers(25, 4), "agents": KeepEverything, "k": 2, "workers": 32}
    run(tmp_path / "clean", **options)
    clean = {e.key: e.grade.passed for e in episodes(tmp_path / "clean")}
    with Loopback(served, fail=0.3) as server:
        run(tmp_path / "faulty", model=server.spec(timeout=1), **options)
        faulty = episodes(tmp_path / "faulty")
        assert 0 < sum(e.status == "error" for e in faulty) < len(faulty) == len(clean)
        assert all(e.grade is None or e.grade.passed == clean[e.key] for e in faulty)
        server.fail = 0
        run(tmp_path / "faulty", model=server.spec(timeout=1), **options)
    assert {e.key: e.grade.passed for e in episodes(tmp_path / "faulty")} == clean


@pytest.mark.parametrize("fault", FATAL)
def test_a_hopeless_service_stops_the_run_and_does_not_block_the_corrected_one(tmp_path, fault):
    with Loopback(FATAL[fault]) as server, pytest.raises(InputError):
        run(tmp_path, lockers(50, 4), model=server.spec(), workers=4)
    assert len(server.requests) <= 8
    assert run(tmp_path).errors == 0


def test_keys_reach_no_file_and_no_message(tmp_path, cli, private_cache):
    key, in_url = "tok-7f3a9c1e5b", "hunter2hunter2"

    def script(asked):
        return error(400, f"{key} is not welcome") if "L0x0" in asked.prompt else f"it is {key}"

    with Loopback(script) as server:
        url = server.url.replace("://", f"://me:{in_url}@")
        done = cli(
            *("run", save(tmp_path / "t.jsonl", lockers(1, 2)), "--agent", "no-memory"),
            *("--model", f"openai:m?base_url={url}"),
            OPENAI_API_KEY=key,
        )
    assert done.returncode == 1, done.stderr
    files = [
        path for root in (tmp_path, private_cache) for path in root.rglob("*") if path.is_file()
    ]
    everything = (done.stdout + done.stderr).encode() + b"".join(
        path.read_bytes() for path in files
    )
    assert b"not welcome" in everything
    assert key.encode() not in everything
    assert in_url.encode() not in everything


@pytest.mark.parametrize(
    ("hangs_on", "crashed", "errors"),
    [("L0x1", 1, 0), ("L0x", 3, 3), ("What", 0, 6), ("dump", 0, 0)],
)
def test_a_hang_does_not_cost_the_later_tasks_of_its_history(tmp_path, hangs_on, crashed, errors):
    hangs, never = [], threading.Event()

    class Hangs(KeepEverything):
        def recall(self, query):
            self.maybe_hang(query.text)
            return []

        def dump(self):
            self.maybe_hang("dump")
            return self.kept

        def maybe_hang(self, text):
            if hangs_on in text:
                hangs.append(text)
                never.wait(30)

    assert run(tmp_path, lockers(1, 6), agents=Hangs, timeout=0.3).errors == errors
    assert len(episodes(tmp_path, status="crashed")) == crashed
    assert len(hangs) <= 9
    never.set()


def test_a_misuse_of_the_model_while_writing_fails_the_whole_history(tmp_path):
    class Misuses(Lookup):
        def remember(self, memories):
            self.env.model(object())

    run(tmp_path, lockers(1, 3), agents=Misuses)
    assert [e.status for e in episodes(tmp_path, arm="memory-on")] == ["error"] * 3
