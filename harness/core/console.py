"""Messages and progress, on standard error so that standard output holds only results."""

import os
import sys
import threading
import time
from typing import TextIO

_SECONDS_BETWEEN_LINES = 10
_results: TextIO | None = None


def say(message: str) -> None:
    sys.stderr.write(f"{message}\n")  # one write, so that the lines of threads stay whole


def emit(result: str) -> None:
    """Print the result of a command that runs a user's code."""
    print(result, file=_results, flush=True)


def reserve_stdout() -> None:
    """Send all but what is emitted to standard error, even from C or a child process."""
    global _results
    _results = os.fdopen(os.dup(1), "w", encoding=sys.stdout.encoding, errors=sys.stdout.errors)
    os.dup2(2, 1)
    sys.stdout = sys.stderr


class Progress:
    """A count of long work. Work that ends within seconds prints nothing."""

    def __init__(self, label: str, total: int | None = None) -> None:
        self._label = label
        self._total = total
        self._done = 0
        self._started = self._printed = time.monotonic()
        self._lock = threading.Lock()

    def advance(self, steps: int = 1) -> None:
        with self._lock:
            self._done += steps
            now = time.monotonic()
            if now - self._printed >= _SECONDS_BETWEEN_LINES:
                self._printed = now
                of_total = f" of {self._total:,}" if self._total else ""
                say(f"{self._label}: {self._done:,}{of_total} ({now - self._started:.0f} s)")
