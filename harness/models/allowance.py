"""The token cap."""

import threading
from collections.abc import Callable

from harness.errors import CapReached


class Allowance:
    """Work reserves its estimated tokens before it starts, so that pairs are never split."""

    def __init__(self, cap: int | None, spent: Callable[[], int]) -> None:
        self.cap = cap
        self._spent = spent
        self._reserved = 0
        self._changed = threading.Condition()

    def reserve(self, tokens: int) -> None:
        if self.cap is None:
            return
        with self._changed:
            while self._spent() + self._reserved + tokens > self.cap:
                if not self._reserved:
                    raise CapReached(f"stopped at the cap of {self.cap:,} tokens")
                self._changed.wait()  # work in flight may cost less than it reserved
            self._reserved += tokens

    def release(self, tokens: int) -> None:
        if self.cap is not None:
            with self._changed:
                self._reserved -= tokens
                self._changed.notify_all()
