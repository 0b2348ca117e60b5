"""Which memories caused an outcome."""

from pathlib import Path

from harness.causes.ledger import MemoryLedger, memory_ledger
from harness.causes.replay import replaying
from harness.causes.task import Ablation, Explanation
from harness.errors import InputError
from harness.models import ModelSpec


def explain(
    run: str | Path,
    task: str | None = None,
    agent: str | None = None,
    limit: int = 50,
    model: ModelSpec | None = None,
    judge: ModelSpec | None = None,
) -> Explanation | MemoryLedger:
    """The memories that decided one task or, without a task, a ledger over `limit` of them."""
    with replaying(run, agent, model, judge) as replay:
        if task is None:
            return memory_ledger(replay, limit)
        for episode in replay.episodes():
            if episode.task == task:
                return Ablation(replay, episode).explanation()
        raise InputError(f"{run} has no memory-on episode of {replay.agent} for the task {task!r}")
