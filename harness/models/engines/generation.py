"""What both engines that write text are given."""

from dataclasses import dataclass
from pathlib import Path

from harness.models.snapshot import read_json


@dataclass(frozen=True, slots=True)
class Prompt:
    """An engine answers with at most `max_tokens` ids, the last a stop id unless it ran out."""

    ids: list[int]
    max_tokens: int

    @property
    def tokens(self) -> int:
        return len(self.ids)


def stop_ids(folder: Path) -> list[int]:
    """The tokens that end a reply. Chat models often list more in one file than in the other."""
    found: set[int] = set()
    for name in ("config.json", "generation_config.json"):
        stated = read_json(folder / name).get("eos_token_id")
        found.update([stated] if isinstance(stated, int) else stated or [])
    return sorted(found)
