"""Telling when a caller waits for the harness. An adapter's time limit does not run then."""

import threading


class Waits:
    """Counts the `with` blocks that are under way."""

    def __init__(self) -> None:
        self.count = 0
        self._lock = threading.Lock()

    def __enter__(self) -> None:
        with self._lock:
            self.count += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self.count -= 1
