"""What model calls cost."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Usage:
    """Calls and tokens, cached or not. `unmetered` calls are those whose tokens are unknown."""

    calls: int = 0
    input: int = 0
    output: int = 0
    unmetered: int = 0

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            self.calls + other.calls,
            self.input + other.input,
            self.output + other.output,
            self.unmetered + other.unmetered,
        )
