"""What model calls cost."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Usage:
    """Calls and tokens, cached or not."""

    calls: int = 0
    input: int = 0
    output: int = 0
    unmetered: int = 0  # calls whose tokens are unknown
    cached: int = 0  # calls answered by a reply that another run folder paid for

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            self.calls + other.calls,
            self.input + other.input,
            self.output + other.output,
            self.unmetered + other.unmetered,
            self.cached + other.cached,
        )
