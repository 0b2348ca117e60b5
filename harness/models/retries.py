"""How often to try a failed call again, and how many calls a service gets at once."""

import random
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count
from typing import TypeVar

from harness.models.faults import Fault, FaultKind, Unsupported, diagnose

T = TypeVar("T")

FIRST_PAUSE = 0.25
LONGEST_PAUSE = 120.0
_RATE_LIMIT_FACTOR = 4  # so that six pauses outlast a limit that is counted by the minute
_GROWTH = 0.25  # more calls at once for each success
_FAILURES_WITH_NO_SUCCESS = 20


class Retrier:
    """Guards one service. Once a fault dooms every request, all calls raise it at once."""

    def __init__(self, most_at_once: int, retries: int) -> None:
        self.at_once = float(most_at_once)
        self._most_at_once = most_at_once
        self._retries = retries
        self._running = 0
        self._slowdowns = 0
        self._failures = 0
        self._has_answered = False
        self._doom = ""
        self._stopped = threading.Event()
        self._room = threading.Condition()

    def call(self, attempt: Callable[[], T]) -> T:
        """What `attempt` returns, or the `Fault` that it kept meeting."""
        for retried in count():
            with self._turn() as slowdowns:
                try:
                    result = attempt()
                except Unsupported:
                    raise
                except Exception as error:
                    fault = diagnose(error)
                    self._note(fault, slowdowns)
                else:
                    self._speed_up()
                    return result
            if retried >= self._retries_for(fault):
                break
            self._pause(fault, retried)
        raise self._give_up(fault, retried + 1)

    def stop(self, reason: str) -> None:
        with self._room:
            self._doom = self._doom or reason
            self._stopped.set()
            self._room.notify_all()

    @contextmanager
    def _turn(self) -> Iterator[int]:
        with self._room:
            self._room.wait_for(lambda: self._doom or self._running < int(self.at_once))
            if self._doom:
                raise Fault(FaultKind.EVERY_REQUEST, self._doom)
            self._running += 1
            slowdowns = self._slowdowns
        try:
            yield slowdowns
        finally:
            with self._room:
                self._running -= 1
                self._room.notify(2)  # one for this place, one in case the limit grew

    def _speed_up(self) -> None:
        with self._room:
            self._has_answered = True
            self.at_once = min(self.at_once + _GROWTH, self._most_at_once)

    def _note(self, fault: Fault, slowdowns_at_start: int) -> None:
        with self._room:
            self._has_answered |= fault.kind in (FaultKind.THIS_REQUEST, FaultKind.EMPTY)
            if fault.kind is FaultKind.EVERY_REQUEST:
                self.stop(str(fault))
            # Calls that were refused together count as one sign.
            pushed_back = fault.kind in (FaultKind.RATE_LIMIT, FaultKind.OVERLOAD)
            if pushed_back and slowdowns_at_start == self._slowdowns:
                self._slowdowns += 1
                self.at_once = max(self.at_once / 2, 1)

    def _retries_for(self, fault: Fault) -> int:
        if fault.kind in (FaultKind.REJECTED, FaultKind.THIS_REQUEST, FaultKind.EVERY_REQUEST):
            return 0
        if fault.kind is FaultKind.EMPTY or (
            fault.kind is FaultKind.UNREACHABLE and not self._has_answered
        ):
            return min(self._retries, 1)
        return self._retries

    def _pause(self, fault: Fault, retried: int) -> None:
        seconds = fault.wait
        if seconds is None:
            factor = _RATE_LIMIT_FACTOR if fault.kind is FaultKind.RATE_LIMIT else 1
            seconds = min(FIRST_PAUSE * factor * 2**retried, LONGEST_PAUSE)
        elif seconds > LONGEST_PAUSE:
            self.stop(f"the service asks for a wait of {seconds:,.0f} s: {fault}")
        self._stopped.wait(seconds * random.uniform(1, 1.25))

    def _give_up(self, fault: Fault, attempts: int) -> Fault:
        with self._room:
            self._failures += 1
            if fault.kind is FaultKind.UNREACHABLE:
                self.stop(str(fault))
            elif self._failures >= _FAILURES_WITH_NO_SUCCESS and not self._has_answered:
                self.stop(f"the first {self._failures} calls all failed: {fault}")
            if self._doom:
                return Fault(FaultKind.EVERY_REQUEST, self._doom)
        return Fault(fault.kind, f"{fault}, in {attempts} attempts") if attempts > 1 else fault
