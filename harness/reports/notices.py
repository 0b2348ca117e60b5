"""What a reader must know before trusting a run's numbers, gravest first."""

from collections.abc import Iterator

from harness.reports.columns import Episodes
from harness.reports.reading import Run
from harness.reports.results import Notice
from harness.reports.wording import amount, count, some_of

_SHOWN = 5


def notices(run: Run) -> list[Notice]:
    return [
        *(Notice("leak", text) for text in leaks(run)),
        *_ending(run),
        *_errors(run),
        *(Notice("note", text) for text in _notes(run)),
    ]


def missing(run: Run) -> int:
    """How many episodes are still to run. Imported answers and a settled sign leave none."""
    if run.manifest.imported or run.manifest.stopped == "decided":
        return 0
    return sum(max(0, run.planned - len(episodes)) for _, episodes in _arms(run))


def leaks(run: Run) -> Iterator[str]:
    for agent, entry in sorted(run.manifest.agents.items()):
        if entry.canary == "leaked":
            yield (
                f"{agent} recalled a canary that was written to another instance: it shares state "
                "between scenarios or arms. Run harness check on it."
            )
    signs = {
        "leaked": ("marker", "appeared without having been injected"),
        "foreign": ("recalled item", "came from another history"),
    }
    for where, episodes in _arms(run):
        for field, (noun, what) in signs.items():
            if total := episodes.total(field):
                tasks = dict.fromkeys(episodes.task[episodes[field] > 0].tolist())
                ids = some_of([run.tasks.ids[task] for task in tasks], _SHOWN)
                yield f"{where}: {count(total, noun)} {what} ({ids})."


def _ending(run: Run) -> Iterator[Notice]:
    left = count(missing(run), "episode")
    if run.manifest.stopped == "decided":
        yield Notice(
            "stopped",
            "The run stopped early, once the sign of the delta was settled. The utility interval "
            "is valid however often it was looked at, and covers this suite's delta only, not "
            "other histories. Other figures describe the tasks that ran and do not allow for the "
            "early stop.",
        )
    elif missing(run) and run.manifest.stopped == "token cap":
        yield Notice(
            "stopped",
            f"The run stopped at the token cap and is unfinished, with {left} not run. The figures "
            "cover the tasks that ran. Raise --max-tokens to go on.",
        )
    elif missing(run):
        yield Notice(
            "unfinished",
            f"This run is unfinished, with {left} not run. The figures cover the tasks that ran. "
            "Run the same command again to finish it.",
        )


def _errors(run: Run) -> Iterator[Notice]:
    if errors := sum(int(episodes.error.sum()) for _, episodes in _arms(run)):
        yield Notice(
            "errors",
            f"{count(errors, 'episode')} ended in error. An error has no grade and is in no pair. "
            "Running the same command again retries them.",
        )


def _notes(run: Run) -> Iterator[str]:
    for kind, places in sorted(run.manifest.suite.repairs.items()):
        yield (
            f"Repaired or left out in the suite, {count(len(places), 'time')}: {kind} "
            f"({some_of(places, _SHOWN)})."
        )
    for where, episodes in _arms(run):
        if run.manifest.imported and (left := run.planned - len(episodes)) > 0:
            yield f"{where}: {count(left, 'task')} not run, and in no denominator."
        if cut_off := episodes.total("cut_off"):
            yield f"{where}: {count(cut_off, 'answer')} ended at the token limit."
        if unread := [row.unreadable for row in episodes.rows if row.unreadable]:
            characters = some_of(sorted(set().union(*unread)), 12)
            yield (
                f"{where}: {amount(len(unread))} of the prompts held characters that the reader's "
                f"vocabulary lacks ({characters})."
            )


def _arms(run: Run) -> Iterator[tuple[str, Episodes]]:
    for agent, arms in run.agents.items():
        for arm, episodes in arms.items():
            yield f"{agent} in {arm}", episodes
