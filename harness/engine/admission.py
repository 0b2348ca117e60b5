"""Letting tasks start under a token cap."""

import threading
from collections.abc import Sequence

from harness.models.allowance import Allowance
from harness.runs.records import Episode
from harness.usage import Usage


class Admission:
    """Reserves an episode's estimate, plus the most by which any has passed its own so far.

    A judge, long reasoning or an agent's steps can cost many times the estimate, so the first
    task runs alone.
    """

    def __init__(self, allowance: Allowance) -> None:
        self._allowance = allowance
        self._overrun = 0
        self._first = threading.Lock()  # taken once, and never released
        self._measured = threading.Event()
        self._lock = threading.Lock()

    def admit(self, estimates: Sequence[int]) -> list[int]:
        """Wait for room for all of a task's episodes, and return what each has reserved."""
        if any(estimates) and not self._first.acquire(blocking=False):
            self._measured.wait()
        reserved = [estimate and estimate + self._overrun for estimate in estimates]
        try:
            self._allowance.reserve(sum(reserved))
        except BaseException:
            self._measured.set()
            raise
        return reserved

    def settle(self, episode: Episode, estimate: int, reserved: int) -> None:
        if estimate:
            usage = episode.answer_usage + (episode.grade.usage if episode.grade else Usage())
            cost = usage.input + usage.output + usage.unmetered * estimate
            with self._lock:
                self._overrun = max(self._overrun, cost - estimate)
            self._measured.set()
            self._allowance.release(reserved)
