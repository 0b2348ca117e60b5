"""The one prompt from which every agent and arm is answered."""

from collections.abc import Iterable
from dataclasses import dataclass

from harness.digest import digest
from harness.engine.injection import Budget, notes
from harness.memory import Memory, spell_date
from harness.models.backend import Backend
from harness.runs.records import Hit
from harness.scenario import Task
from harness.text import estimate_tokens

_PROMPT = """\
Notes from memory:
{notes}

{today}Answer the question briefly. Use the notes if they help. \
If you cannot know the answer, say "unknown".
{turns}Question: {question}
Answer:"""

PROMPT_HASH = digest(_PROMPT)

ASSUMED_ROOM = 100_000  # for a hosted model whose window is not known


@dataclass(frozen=True)
class Reader:
    backend: Backend | None  # None when nothing is read, and tokens are only estimated
    answer_tokens: int

    @property
    def room(self) -> int | None:
        return self.backend.room(self.answer_tokens) if self.backend else None

    def count(self, text: str) -> int:
        return self.backend.count_tokens(text) if self.backend else estimate_tokens(text)

    def prompt(self, task: Task, hits: Iterable[Hit]) -> str:
        return _PROMPT.format(
            notes=notes(hits) or "(none)",
            today=f"Today is {spell_date(task.time)}.\n" if task.time else "",
            turns="".join(f"Earlier message: {turn}\n" for turn in task.earlier_turns),
            question=task.question,
        )

    def budget(self, task: Task, tokens: int | None, offered: Iterable[Memory] = ()) -> Budget:
        """`tokens` for memory, or as many as fit beside the task if that is fewer."""
        backend, bare = self.backend, self.prompt(task, [])
        room = backend.room(self.answer_tokens, (m.line for m in offered)) if backend else None
        if backend is None or room is None:
            return Budget(tokens or max(0, ASSUMED_ROOM - self.count(bare)), self.count)
        free = max(0, room - backend.counter()(bare))
        tokens = min(tokens or free, free)
        return Budget(tokens, backend.counter(tokens / (free or 1)))
