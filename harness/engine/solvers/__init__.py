"""The ways in which a task gets its answer: the reader, or an agent that acts."""

from typing import TYPE_CHECKING

from harness.agents import Agent

if TYPE_CHECKING:
    from harness.engine.solvers.acting import Acting


def acting_solver(agent: Agent) -> "type[Acting]":
    # Imported here, so that a tool which needs only the reader loads none of them.
    from harness.engine.solvers.acting import OwnCode
    from harness.engine.solvers.command import Command
    from harness.engine.solvers.tool_loop import ToolLoop

    solvers: dict[str, type[Acting]] = {"own": OwnCode, "tool-loop": ToolLoop, "command": Command}
    return solvers[agent.solver]
