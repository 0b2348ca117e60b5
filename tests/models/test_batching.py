import subprocess
import sys
import threading
from concurrent.futures import wait
from dataclasses import dataclass

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.core.errors import ModelError, RunStopped
from harness.models.batching import Batcher
from harness.models.inference import Engine


@dataclass(frozen=True)
class Job:
    tokens: int
    name: object = None


class Echo(Engine):
    """An engine that records its batches, and fails those that `fault` objects to."""

    def __init__(self, batch_tokens=100, lanes=1, fault=lambda jobs: None):
        self.batch_tokens, self.lanes, self.fault = batch_tokens, lanes, fault
        self.batches = []

    def run(self, jobs):
        self.batches.append(jobs)
        if error := self.fault(jobs):
            raise error
        return jobs


class Gate:
    def __init__(self):
        self.reached, self.opened = threading.Event(), threading.Event()

    def __call__(self, jobs):
        if jobs[0].name == "held":
            self.reached.set()
            assert self.opened.wait(10)


def batcher(engine):
    return Batcher("echo", lambda: engine)


@given(st.lists(st.integers(1, 150), max_size=60), st.integers(1, 3))
def test_each_job_runs_once_in_an_even_batch_within_the_budget(lengths, lanes):
    engine = Echo(lanes=lanes)
    jobs = [Job(length, index) for index, length in enumerate(lengths)]
    assert [future.result() for future in batcher(engine).submit(jobs)] == jobs
    assert sum(map(len, engine.batches)) == len(jobs)
    for batch in engine.batches:
        sizes = [job.tokens for job in batch]
        assert len(batch) == 1 or max(sizes) * len(batch) <= 100
        assert max(sizes) <= min(sizes) * 1.25 + 8


def test_jobs_that_arrive_during_a_batch_form_the_next():
    engine = Echo(fault=(gate := Gate()))
    queue = batcher(engine)
    queue.submit([Job(5, "held")])
    assert gate.reached.wait(10)
    later = [queue.submit([Job(5)])[0] for _ in range(7)]
    gate.opened.set()
    wait(later)
    assert list(map(len, engine.batches)) == [1, 7]


def test_a_batch_is_delivered_before_the_next_ends_and_cancel_drops_the_rest():
    queue = batcher(Echo(fault=(gate := Gate())))
    first, held, last = queue.submit([Job(90), Job(80, "held"), Job(70)])
    assert gate.reached.wait(10)
    queue.cancel()
    assert (first.done(), held.done(), last.cancelled()) == (True, False, True)
    gate.opened.set()
    assert held.result().tokens == 80


def test_lanes_work_at_once():
    together = threading.Barrier(3, timeout=10)
    engine = Echo(lanes=3, fault=lambda jobs: together.wait() and None)
    assert [job.result().tokens for job in batcher(engine).submit([Job(90)] * 3)] == [90] * 3


def test_only_the_bad_job_fails():
    engine = Echo(fault=lambda jobs: Job(5, 11) in jobs and IndexError("no such token"))
    futures = batcher(engine).submit(Job(5, index) for index in range(16))
    assert [index for index, future in enumerate(futures) if future.exception()] == [11]
    with pytest.raises(ModelError, match="echo failed: IndexError: no such token"):
        futures[11].result()


@pytest.mark.parametrize("error", [MemoryError(), RuntimeError("CUDA out of memory. Tried to")])
def test_batches_shrink_for_good_when_memory_runs_out(error):
    engine = Echo(fault=lambda jobs: len(jobs) > 3 and error)
    queue = batcher(engine)
    assert all(future.result() for future in queue.submit([Job(10)] * 20))
    engine.batches.clear()
    wait(queue.submit([Job(10)] * 20))
    assert 1 < max(map(len, engine.batches)) <= 3


def test_a_model_that_cannot_load_stops_the_run_and_is_not_tried_for_every_job():
    attempts = []

    def load():
        attempts.append(1)
        raise OSError("no space left")

    queue = Batcher("broken", load)
    for _ in range(3):
        for future in queue.submit([Job(1), Job(2)]):
            with pytest.raises(RunStopped, match="cannot load broken: no space left"):
                future.result()
    assert len(attempts) == 1


def test_python_can_exit_while_threads_wait_for_batches():
    script = """
import threading, time, types
from harness.models.batching import Batcher

slow = types.SimpleNamespace(
    batch_tokens=1, spread=1, lanes=2, run=lambda jobs: time.sleep(0.05) or jobs
)
futures = Batcher("slow", lambda: slow).submit([types.SimpleNamespace(tokens=1)] * 9999)
threading.Thread(target=lambda: [future.result() for future in futures]).start()
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=30)
    assert b"CancelledError" in done.stderr
