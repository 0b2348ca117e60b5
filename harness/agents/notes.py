"""Having the model rewrite memories as shorter notes that still name their sources."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby

from harness.digest import digest
from harness.errors import ModelError
from harness.memory import Memory
from harness.models.model import Model

_BREAKS = ["\n", r"(?<=[.!?])\s", "(?<=[。！？])", " ", ""]
_SMALLEST_ROOM = 32


class Writer:
    """Puts memories to the model in groups that fit its prompt, all groups at once."""

    def __init__(self, model: Model, template: str, reply_tokens: int, window: int) -> None:
        self._model = model
        self._template = template
        self._reply_tokens = reply_tokens
        self._window = window

    def size(self, memories: Iterable[Memory]) -> int:
        """Tokens, with a line break after each memory."""
        return sum(self._model.backend.count_tokens(memory.line) + 1 for memory in memories)

    def groups(self, memories: Sequence[Memory], most: int | None = None) -> list[list[Memory]]:
        """Runs of up to `most` memories. One too long for a prompt is split, never cut."""
        room = self._room()
        groups: list[list[Memory]] = []
        used = 0
        for piece in (piece for memory in memories for piece in self._pieces(memory, room)):
            size = self.size([piece])
            if not groups or used + size > room or len(groups[-1]) == most:
                groups.append([])
                used = 0
            groups[-1].append(piece)
            used += size
        return groups

    def write(self, groups: Sequence[Sequence[Memory]]) -> list[str]:
        prompts = [self._template.format(text=_transcript(group)) for group in groups]
        return [reply.strip() for reply in self._model.map(prompts, self._reply_tokens)]

    def _room(self) -> int:
        backend = self._model.backend
        limit = backend.room(self._reply_tokens)
        if limit is None:
            return self._window
        room = limit - backend.count_tokens(self._template)
        if room < _SMALLEST_ROOM:
            raise ModelError(
                f"{backend.name} has no room for a reply of {self._reply_tokens} tokens"
            )
        return min(room, self._window)

    def _pieces(self, memory: Memory, room: int) -> Iterator[Memory]:
        if self.size([memory]) <= room:
            yield memory
            return
        from langchain_text_splitters import RecursiveCharacterTextSplitter

        splitter = RecursiveCharacterTextSplitter(
            _BREAKS,
            is_separator_regex=True,
            chunk_size=max(1, room - self.size([replace(memory, text="")]) - 2),
            chunk_overlap=0,
            length_function=self._model.backend.count_tokens,
        )
        for text in splitter.split_text(memory.text):
            yield replace(memory, text=text)


def sittings(memories: Iterable[Memory]) -> list[list[Memory]]:
    """Runs of memories that share a session, a scope and a day, and so can share a note."""
    runs = groupby(memories, lambda it: (it.session, it.scope, it.time and it.time.date()))
    return [list(run) for _, run in runs]


def note(text: str, origins: Sequence[Memory]) -> Memory:
    """A memory made from others, and dated as the last of them."""
    sources = tuple(dict.fromkeys(id_ for it in origins for id_ in it.sources or [it.id]))
    last = origins[-1]
    return Memory(
        id=digest(text, sources), text=text, time=last.time, scope=last.scope, sources=sources
    )


def _transcript(memories: Sequence[Memory]) -> str:
    return "\n".join(memory.attributed for memory in memories)
