from itertools import groupby

from pydantic import PositiveInt

from harness.agents.env import Env
from harness.agents.notes import Writer, note, sittings
from harness.memory import Memory, Query, Silence

_PROMPT = "{text}\n\nSummarize the text above in at most %d words. Keep names, numbers and dates."
_FOLDED_AT_ONCE = 4


class Summarizing:
    """The model summarizes each session, and folds old summaries together to stay in a budget."""

    model_passes = 1.2

    def __init__(
        self,
        env: Env,
        capacity: PositiveInt = 2000,
        length: PositiveInt = 64,
        window: PositiveInt = 3000,
    ) -> None:
        self._writer = Writer(env.model, _PROMPT % (length * 2 // 3), length, window)
        self._store = env.stores.open()
        self._k = env.k
        self._capacity = capacity
        self._length = length
        self._waiting: list[Memory] = []
        self._kept: list[Memory] = []  # oldest first

    def remember(self, memories: list[Memory]) -> None:
        self._waiting += memories

    def flush(self) -> None:
        if not self._waiting:
            return
        groups = [group for run in sittings(self._waiting) for group in self._writer.groups(run)]
        long = [n for n, group in enumerate(groups) if self._writer.size(group) > self._length]
        kept = self._folded(self._kept + self._summarize(groups, long))
        self._store.remove(memory.id for memory in self._kept)
        self._store.add(kept)
        self._store.flush()
        self._kept, self._waiting = kept, []

    def recall(self, query: Query) -> list[Memory] | Silence:
        self.flush()
        return self._store.search(query.text, self._k) or Silence("nothing is stored")

    def dump(self) -> list[Memory]:
        self.flush()
        return list(self._kept)

    def _folded(self, kept: list[Memory]) -> list[Memory]:
        size = self._writer.size
        while (excess := size(kept) - self._capacity) > 0:
            groups = [
                group
                for _, run in groupby(kept, lambda memory: memory.scope)
                for group in self._writer.groups(list(run), _FOLDED_AT_ONCE)
            ]
            oldest = []
            for n, group in enumerate(groups):
                if excess > 0:
                    oldest.append(n)
                    excess -= size(group) - min(self._length, size(group) // len(group))
            shorter = self._summarize(groups, oldest)
            if size(shorter) >= size(kept):
                break
            kept = shorter
        return kept

    def _summarize(self, groups: list[list[Memory]], chosen: list[int]) -> list[Memory]:
        texts = self._writer.write([groups[n] for n in chosen])
        summaries = {
            n: [note(text, groups[n])] for n, text in zip(chosen, texts, strict=True) if text
        }
        return [memory for n, group in enumerate(groups) for memory in summaries.get(n, group)]
