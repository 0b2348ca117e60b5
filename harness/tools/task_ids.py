"""From the id of a task in a run back to its id in the suite."""

from harness.runs.manifest import AgentEntry


def in_the_suite(task: str, agent: AgentEntry) -> str:
    """A sweep of seeds adds a tag, which keeps the tasks of each seed apart."""
    return task if agent.seed is None else task.removesuffix(f"@seed{agent.seed}")
