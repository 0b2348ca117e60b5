"""Which memories helped most, hurt most, and never mattered, over many tasks."""

import heapq

from pydantic import BaseModel

from harness.causes.replay import Replay
from harness.causes.task import Ablation, Item
from harness.console import Progress
from harness.engine.plan import rank
from harness.reports.escaping import markdown
from harness.runs.records import Episode

_ROWS_SHOWN = 10


class Entry(Item):
    scenario: str
    injected: int = 0
    helped: int = 0  # passes that fail without it
    hurt: int = 0  # fails that pass without it

    def row(self) -> str:
        cells = (self.helped, self.hurt, self.injected, markdown(self.scenario), self.markdown())
        return f"| {' | '.join(map(str, cells))} |"


class MemoryLedger(BaseModel):
    agent: str
    tasks: int
    helped: list[Entry]
    hurt: list[Entry]
    never_mattered: list[Entry]

    def markdown(self) -> str:
        lines = [f"# The memories of {markdown(self.agent)}, over {self.tasks} tasks"]
        for title, entries in (
            ("Helped most", self.helped),
            ("Hurt most", self.hurt),
            ("Injected without ever mattering", self.never_mattered),
        ):
            lines += ["", f"## {title} ({len(entries)})", ""]
            if entries:
                lines += [
                    "| Helped | Hurt | Injected | Scenario | Memory |",
                    "|--:|--:|--:|---|---|",
                ]
            lines += [entry.row() for entry in entries[:_ROWS_SHOWN]]
        return "\n".join(lines)


def memory_ledger(replay: Replay, limit: int) -> MemoryLedger:
    """Over a seeded sample of `limit` tasks, among those that were shown anything."""
    shown = (e for e in replay.episodes() if e.grade and any(hit.shown for hit in e.hits))
    episodes = heapq.nsmallest(limit, shown, lambda episode: rank(0, episode.task))
    progress = Progress("Tasks explained", len(episodes))

    def examine(episode: Episode) -> tuple[Ablation, set[int]]:
        ablation = Ablation(replay, episode)
        mattered = {*ablation.culprits(), *ablation.search.decisive_alone()}
        progress.advance()
        return ablation, mattered

    entries: dict[tuple[str, ...], Entry] = {}
    examined = replay.services.map(examine, episodes, replay.services.calls.backend.workers)
    for episode, (ablation, mattered) in zip(episodes, examined, strict=True):
        scenario = episode.task.removesuffix(f"/{episode.spec.id}")
        for place, hit in enumerate(ablation.hits):
            new = Entry(ids=hit.sources, text=hit.line, scenario=scenario)
            entry = entries.setdefault((scenario, hit.text, *hit.sources), new)
            entry.injected += 1
            entry.helped += place in mattered and ablation.passed
            entry.hurt += place in mattered and not ablation.passed
    every = sorted(entries.values(), key=lambda entry: -entry.injected)
    return MemoryLedger(
        agent=replay.agent,
        tasks=len(episodes),
        helped=sorted((e for e in every if e.helped), key=lambda entry: -entry.helped),
        hurt=sorted((e for e in every if e.hurt), key=lambda entry: -entry.hurt),
        never_mattered=[entry for entry in every if not (entry.helped or entry.hurt)],
    )
