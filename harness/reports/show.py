"""`harness show`: a task's episodes on a terminal, in panels side by side."""

from collections import defaultdict
from difflib import get_close_matches
from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from harness.core.episode import Episode
from harness.core.errors import InputError, unknown
from harness.reports.passages import HEADINGS, Panel, Passage, panel, task_parts
from harness.reports.wording import order, printable
from harness.runs.folder import RunFolder

_STYLES = {
    "evidence": "bold green",
    "lost": "yellow",
    "stale": "bold red",
    "marker": "bold magenta",
    "cut": "dim strike",
    "passed": "green",
    "failed": "red",
    "crashed": "red",
    "error": "yellow",
    "ungraded": "yellow",
}
_COLUMN_WIDTH = 36
_PIPED_WIDTH = 160


def show(run_path: Path, task: str, agent: str | None = None) -> None:
    # Text objects are never read as markup, so "[red]" in an answer stays as it is.
    console = Console()
    if not console.is_terminal:
        console.width = max(console.width, _PIPED_WIDTH)
    episodes = _episodes(RunFolder(run_path), task, agent)
    console.print(Text(printable(episodes[0].task), "bold"))
    for heading, passages in task_parts(episodes[0].spec).items():
        console.print(Text.assemble((f"{heading}: ", "bold"), _text(passages)))
    panels = defaultdict(list)
    for episode in episodes:
        panels[episode.agent].append(panel(episode))
    across = max(2, console.width // _COLUMN_WIDTH)
    for name, arms in panels.items():
        console.print(Text(f"\nAgent {printable(name)}", "bold"))
        for first in range(0, len(arms), across):
            console.print(_side_by_side(arms[first : first + across]))


def _episodes(folder: RunFolder, task: str, agent: str | None) -> list[Episode]:
    agents = folder.manifest().agents
    if agent is not None and agent not in agents:
        raise unknown("agent", agent, agents)
    found, tasks = [], set()
    for episode in folder.latest_episodes():
        if agent in (None, episode.agent):
            tasks.add(episode.task)
            if episode.task == task:
                found.append(episode)
    if not tasks:
        raise InputError(f"{folder.path} has no episodes yet")
    if not found:
        raise unknown("task", task, _likely(task, sorted(tasks)))
    return sorted(found, key=lambda episode: (order(episode.agent, episode.arm), episode.repeat))


def _likely(typed: str, tasks: list[str]) -> list[str]:
    """A few ids to suggest, since a run may have thousands."""
    holding = [task for task in tasks if typed.lower() in task.lower()]
    return (holding or get_close_matches(typed, tasks, n=1) or tasks)[:10]


def _side_by_side(panels: list[Panel]) -> Table:
    table = Table(box=box.ROUNDED, show_lines=True, expand=True)
    table.add_column(style="bold")
    for each in panels:
        title = Text.assemble(f"{each.title}: ", (each.outcome, _STYLES.get(each.outcome, "")))
        table.add_column(title, ratio=1, overflow="fold")
    for heading in HEADINGS:
        if any(heading in each.parts for each in panels):
            table.add_row(heading, *(_text(each.parts.get(heading, [])) for each in panels))
    return table


def _text(passages: list[Passage]) -> Text:
    lines = []
    for passage in passages:
        if passage.caption:
            lines.append(Text(passage.caption, _STYLES.get(passage.mark, "dim")))
        for_terminal = (
            (f" (cut: {text})" if kind == "cut" else text, _STYLES.get(kind, ""))
            for text, kind in passage.spans
        )
        lines.append(Text.assemble(*for_terminal))
    return Text("\n").join(lines)
