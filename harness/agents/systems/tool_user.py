from harness.agents.systems.flat import Flat
from harness.core.scenario import Memory
from harness.models.backend import Backend


class ToolUser(Flat):
    """A tool loop with file tools and a memory search, for a model that can call tools."""

    solver = "tool-loop"

    @classmethod
    def preflight(cls, backend: Backend, **_: object) -> None:
        from harness.models.chat import require_tools

        require_tools(backend)

    def remember(self, memories: list[Memory]) -> None:
        # Pinned memories are in the loop's instructions from the start.
        super().remember([memory for memory in memories if not memory.pinned])
