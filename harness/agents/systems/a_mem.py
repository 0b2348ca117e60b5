"""A-Mem, which its user installs from https://github.com/WujiangXu/A-mem-sys."""

import os
from importlib.metadata import version
from typing import Any

from harness.agents.contract import About, Env
from harness.agents.swallowed import Swallowed
from harness.agents.wrappers import memory_from, metadata_of
from harness.core.scenario import Memory, Query


class AMem:
    """A-Mem: notes that the model describes and links. Name its interpreter with ?python=PATH."""

    own_process = True  # a second instance in a process would wipe the first
    uses_embedder = False
    model_passes = None

    def __init__(self, env: Env, infer: bool = True) -> None:
        os.environ.update(OPENAI_BASE_URL=env.gateway.url, LITELLM_LOCAL_MODEL_COST_MAP="True")
        from agentic_memory.memory_system import AgenticMemorySystem

        self._k = env.k
        self._infer = infer
        self._origins: dict[str, dict[str, str]] = {}
        self._swallowed = Swallowed("A-Mem", "agentic_memory")
        model = env.gateway.model if infer else "none"
        self._system = AgenticMemorySystem(llm_model=model, api_key=env.gateway.key)
        if not infer:
            self._system.analyze_content = lambda content: {}
            self._system.process_memory = lambda note: (False, note)

    @classmethod
    def about(cls, infer: bool = True) -> About:
        departures = [
            "it has no users, so all users' notes are searched together",
            "an undated note has no time, and not the clock's",
        ]
        if not infer:
            departures += [
                "no model describes or links the notes, which leaves only its vector search "
                "(its makers offer no such mode)"
            ]
        return About(
            system="A-Mem",
            version=version("agentic-memory"),
            departures=tuple(departures),
            without_model=not infer,
        )

    def remember(self, memories: list[Memory]) -> None:
        for memory in memories:
            self._origins[memory.id] = metadata_of([memory])
            has_neighbours = bool(self._system.memories)
            # Without a time it would show the model the clock's.
            time = f"{memory.time:%Y%m%d%H%M}" if memory.time else "unknown"
            with self._swallowed.raising(reads_replies=self._infer):
                self._system.add_note(memory.attributed, time, id=memory.id)
            if self._infer:
                note = self._system.read(memory.id)
                self._swallowed.replies += 1 + has_neighbours
                # A failed analysis is not logged, and leaves the note as it came.
                self._swallowed.unreadable += not note.keywords and note.context == "General"

    def flush(self) -> None:
        self._swallowed.require_readable()

    def recall(self, query: Query) -> list[Memory]:
        with self._swallowed.raising():
            found = self._system.search_agentic(query.text, self._k)
        return [self._memory(hit) for hit in found]

    def forget(self, ids: list[str]) -> None:
        for id_ in ids:
            self._system.delete(id_)

    def dump(self) -> list[Memory]:
        return [self._memory(vars(note)) for note in self._system.memories.values()]

    def _memory(self, note: dict[str, Any]) -> Memory:
        # A search hit's content is no longer text if it looks like JSON or a number.
        lines = [self._system.read(note["id"]).content]
        described = {
            "context": note["context"] != "General" and note["context"],
            "keywords": ", ".join(map(str, note["keywords"] or ())),
            "tags": ", ".join(map(str, note["tags"] or ())),
        }
        lines += [f"({name}: {value})" for name, value in described.items() if value]
        return memory_from(" ".join(lines), self._origins[note["id"]])
