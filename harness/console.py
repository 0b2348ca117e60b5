"""Messages and progress, on standard error so that standard output holds only results."""

import threading
import time

from rich.console import Console

console = Console(stderr=True, highlight=False, markup=False, emoji=False, soft_wrap=True)

_SECONDS_BETWEEN_LINES = 10


def say(message: str) -> None:
    console.print(message)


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
