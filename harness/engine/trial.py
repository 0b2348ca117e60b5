"""What an agent that answers by itself is handed for one episode."""

import threading
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from harness.engine.blinding import Blinding
from harness.engine.injection import Budget, inject, notes
from harness.memory import Memory, Silence
from harness.models.reasoning import answer_in
from harness.runs.records import Event, Recall, Said, ToolCall
from harness.secrets import hide_known_secrets
from harness.text import BYTES_A_TOKEN, estimate_tokens


@dataclass(kw_only=True)
class Trial:
    """The episode's limits and working folder, and its log. Log things as they happen."""

    workdir: Path
    timeout: float | None = None
    max_steps: int | None = None
    variables: dict[str, str] = field(default_factory=dict)
    stopping: threading.Event = field(default_factory=threading.Event)
    k: int = 10
    budget: Budget = field(default_factory=lambda: Budget(2000, estimate_tokens))
    blinding: Blinding = field(default_factory=lambda: Blinding("", keep_files=False))
    events: list[Event] = field(default_factory=list)
    memory_file_bytes: int = 0
    memories_left_out: int = 0
    saw_canary: bool = False

    def inject(self, query: str, recalled: Iterable[Memory | str] | Silence) -> str:
        """Log a recall, and return the text for the prompt, within k and the budget.

        The budget is the episode's: each recall gets what the earlier ones left.
        """
        items = recalled if isinstance(recalled, Silence) else list(recalled)
        pinned = []
        if isinstance(items, list):
            pinned = [
                self.blinding.hit_for(m.id) for m in items if isinstance(m, Memory) and m.pinned
            ]
            items = [m for m in items if not (isinstance(m, Memory) and m.pinned)]
        spent = sum(event.injected_tokens for event in self.events if isinstance(event, Recall))
        left = replace(self.budget, tokens=max(0, self.budget.tokens - spent))
        revealed = self.blinding.reveal(items, self.k)
        self.saw_canary |= revealed.canary
        recall = inject(hide_known_secrets(query), pinned, revealed, self.k, left)
        if pinned and not items:  # nothing was searched for
            recall.suppressed = None
        self.events.append(recall)
        return notes(recall.hits)

    def log_recall(
        self,
        ids: Sequence[str],
        used_chars: int | None = None,
        suppressed: str | None = None,
        shadow_ids: Sequence[str] | None = None,
    ) -> None:
        """Log a recall that the agent put into its prompt by itself."""
        hits = [self.blinding.hit_for(id_) for id_ in ids]
        if used_chars == 0:
            hits = [hit.model_copy(update={"cut_chars": len(hit.text)}) for hit in hits]
        chars = len(notes(hits)) if used_chars is None else used_chars
        self.events.append(
            Recall(
                kind="recall",
                hits=hits,
                injected_chars=chars,
                injected_tokens=-(-chars // BYTES_A_TOKEN),
                suppressed=suppressed or None,
                shadow_hits=None
                if shadow_ids is None
                else list(map(self.blinding.hit_for, shadow_ids)),
            )
        )

    def tool(self, name: str, args: str) -> None:
        self.events.append(ToolCall(kind="tool", name=name, args=hide_known_secrets(args)))

    def said(self, text: str) -> None:
        self.events.append(Said(kind="text", text=hide_known_secrets(answer_in(text) or "")))
