"""Refusing text in a script that a model's vocabulary would turn into blanks."""

import re
from collections.abc import Callable, Iterable

from harness.scenario import Scenario, Task

MULTILINGUAL_EMBEDDER = "--embedder sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
MULTILINGUAL_READER = "--model hf:ibm-granite/granite-4.0-350m, or better a hosted model"

_NOT_LATIN_LETTER = re.compile(r"[^\W\d\x00-\u024f]")
_FOREIGN_SHARE_OF_A_TEXT = 0.2
_FOREIGN_SHARE_OF_MEMORIES = 0.05  # a stray turn in another script is counted, not refused
_UNREADABLE_SHARE = 0.05
_SAMPLE_CHARS = 4000


class ForeignText:
    """A sample of a suite's text in scripts other than Latin."""

    def __init__(self) -> None:
        self._sample = ""
        self._memories = self._foreign_memories = self._foreign_tasks = 0

    def add(self, scenario: Scenario) -> None:
        self._memories += len(scenario.memories)
        self._foreign_memories += sum(self._note(memory.text) for memory in scenario.memories)
        self.add_tasks(scenario.tasks)

    def add_tasks(self, tasks: Iterable[Task]) -> None:
        self._foreign_tasks += sum(self._note(task.question) for task in tasks)

    @property
    def sample(self) -> str:
        """Empty unless enough of the suite is in another script to matter."""
        many = self._foreign_memories > _FOREIGN_SHARE_OF_MEMORIES * self._memories
        return self._sample if many or self._foreign_tasks else ""

    def refusal(self, model: str, unreadable: Callable[[str], str], remedy: str) -> str | None:
        """Why `model` must not be used on this suite, if it must not."""
        letters = set(_NOT_LATIN_LETTER.findall(self.sample))
        lost = sorted(letters & set(unreadable(self.sample))) if letters else []
        if len(lost) <= _UNREADABLE_SHARE * len(letters):
            return None
        examples = "".join(lost[:8])
        return f"{model} cannot read this suite: its vocabulary lacks {examples}. Use {remedy}"

    def _note(self, text: str) -> bool:
        if text.isascii():
            return False
        foreign = len(_NOT_LATIN_LETTER.findall(text)) > _FOREIGN_SHARE_OF_A_TEXT * len(text)
        if foreign and len(self._sample) < _SAMPLE_CHARS:
            self._sample += text[:_SAMPLE_CHARS] + "\n"
        return foreign
