"""The ways in which a task gets its answer."""

from harness.agents import Agent
from harness.engine.solvers.acting import Acting, OwnCode
from harness.engine.solvers.command import Command
from harness.engine.solvers.reader import Reader
from harness.engine.solvers.solver import Solver as Solver
from harness.engine.solvers.tool_loop import ToolLoop

ACTING: dict[str, type[Acting]] = {"own": OwnCode, "tool-loop": ToolLoop, "command": Command}


def solver_for(agent: Agent) -> type[Solver]:
    return ACTING[agent.solver] if agent.acts else Reader
