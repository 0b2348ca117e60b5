"""What a reader must know before trusting a run's numbers, gravest first."""

from collections.abc import Iterator

from harness.reports.columns import Bools, Episodes
from harness.reports.correction import sample_notices
from harness.reports.reading import OFF, ON, Run
from harness.reports.results import Notice, is_control
from harness.reports.wording import amount, commonest, count, some_of
from harness.runs.manifest import RULES

_NEARLY_ALL = 0.9


def unanswered(run: Run) -> list[str]:
    """The agents whose reader gave nearly no answer with memory, and was never seen to work."""
    return [
        name
        for name, arms in run.agents.items()
        if _gave_no_answers(_main(arms)) and not _reader_works(run, name)
    ]


def always_crashed(run: Run) -> list[str]:
    """The agents that never once worked with memory."""
    main = {name: _main(arms) for name, arms in run.agents.items()}
    return [
        name for name, arm in main.items() if 0 < arm.crashed.sum() == (arm.done | arm.error).sum()
    ]


def _main(arms: dict[str, Episodes]) -> Episodes:
    return arms.get(ON, next(iter(arms.values())))


def _gave_no_answers(arm: Episodes) -> bool:
    unusable = (arm["cut_off"] == 1) | (arm["empty"] == 1)
    return _nearly_all(unusable & (arm["passed"] == 0), _asked(arm))


def _reader_works(run: Run, agent: str) -> bool:
    """A reader may ramble, or say nothing, where it does not know. Its passes show that."""
    if _answers_by_itself(run, agent):
        return any(_passes(arm, arm.done) for arm in run.agents[agent].values())
    return any(
        # Without notes, a reader may finish in time and still never do so with them.
        _passes(arm, arm["cut_off"] == 1 if arm_name == OFF or is_control(name) else arm.done)
        for name, arms in run.agents.items()
        if not _answers_by_itself(run, name)
        for arm_name, arm in arms.items()
    )


def _answers_by_itself(run: Run, agent: str) -> bool:
    entry = run.manifest.agents.get(agent)
    return run.manifest.imported or bool(entry and entry.acts)


def _passes(arm: Episodes, among: Bools) -> bool:
    asked = _asked(arm)
    return bool(asked.any()) and not _nearly_all(~(among & (arm["passed"] == 1)), asked)


def _asked(arm: Episodes) -> Bools:
    """Saying nothing may be right on a task to abstain on, so those show nothing."""
    asked: Bools = (arm["judgeable"] == 1) & ~arm.ungraded & arm.tasks.answerable[arm.task]
    return asked


def _nearly_all(chosen: Bools, among: Bools) -> bool:
    return bool((chosen & among).sum() >= _NEARLY_ALL * among.sum() > 0)


_SHOWN = 5


def notices(run: Run) -> list[Notice]:
    return [
        *(Notice("leak", text, grave=True) for text in _leaks(run)),
        *_unanswered(run),
        *_ending(run),
        *_errors(run),
        *_crashes(run),
        *_ungraded(run),
        *sample_notices(run),
        *(Notice("note", text) for text in _notes(run)),
    ]


def missing(run: Run) -> int:
    """How many episodes are still to run. Imported answers and a settled sign leave none."""
    if run.manifest.imported or run.manifest.stopped == "decided":
        return 0
    return sum(max(0, run.planned - len(episodes)) for _, episodes in _arms(run))


def _leaks(run: Run) -> Iterator[str]:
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


def _unanswered(run: Run) -> Iterator[Notice]:
    if agents := unanswered(run):
        yield Notice(
            "unanswered",
            f"Nearly every answer for {some_of(agents, _SHOWN)} was empty or ended at the token "
            "limit, and failed. The figures say nothing about memory. Read a few with "
            "'harness show RUN TASK', then give the reader more tokens or choose another.",
            grave=True,
        )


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
            f"This run is unfinished, with {left} not run. The figures cover the tasks that ran."
            + _how_to(run, "finish it"),
        )


def _errors(run: Run) -> Iterator[Notice]:
    if errors := sum(int(episodes.error.sum()) for _, episodes in _arms(run)):
        yield Notice(
            "errors",
            f"{count(errors, 'episode')} ended in error. An error has no grade and is in no pair."
            + _how_to(run, "retry them"),
            grave=True,
        )


def _how_to(run: Run, goal: str) -> str:
    if run.manifest.imported:
        return ""
    if run.manifest.rules != RULES:
        return " An earlier harness made this folder, so run again in a new one."
    return f" Run the same command again to {goal}."


def _crashes(run: Run) -> Iterator[Notice]:
    broken = always_crashed(run)
    for agent, arms in run.agents.items():
        for arm, episodes in arms.items():
            if reasons := episodes.reasons("crashed"):
                share = f"{len(reasons):,} of {count(len(episodes), 'episode')}"
                yield Notice(
                    "crashes",
                    f"{agent} in {arm} crashed in {share}. A crash counts as a fail. "
                    f"Why: {'; '.join(commonest(reasons))}",
                    grave=agent in broken,
                )


def _ungraded(run: Run) -> Iterator[Notice]:
    arms = [episodes for _, episodes in _arms(run)]
    nothing_left = any(map(len, arms)) and not any(arm.attempted.any() for arm in arms)
    if tasks := {task for arm in arms for task in arm.task[arm.ungraded].tolist()}:
        reasons = commonest(reason for arm in arms for reason in arm.reasons("ungraded"))
        yield Notice(
            "ungraded",
            f"The judge cannot grade {len(tasks):,} of {count(len(run.tasks), 'task')}: "
            f"{'; '.join(reasons).rstrip('.')}. They have no grade in any arm, and are in no pass "
            "rate or delta. Their answers are kept. To grade them: "
            "harness rescore RUN --judge MODEL",
            grave=nothing_left,
        )
    elif nothing_left:
        yield Notice("ungraded", "No arm applied to any task. See the notes.", grave=True)


def _notes(run: Run) -> Iterator[str]:
    if any(episodes.counts_citations for _, episodes in _arms(run)):
        yield (
            "An earlier version of the harness made this run. Its evidence recall counts items "
            "that cite the evidence, whether or not they kept the fact."
        )
    for kind, places in sorted(run.manifest.suite.repairs.items()):
        yield (f"In the suite, {count(len(places), 'time')}: {kind} ({some_of(places, _SHOWN)}).")
    for where, episodes in _arms(run):
        if run.manifest.imported and (left := run.planned - len(episodes)) > 0:
            yield f"{where}: {count(left, 'task')} not run, and in no denominator."
        if cut_off := episodes.total("cut_off"):
            yield f"{where}: {count(cut_off, 'answer')} ended at the token limit."
        if size := episodes.most("memory_file_bytes"):
            yield (
                f"{where}: the memory file held up to {count(size, 'byte')}. If the tool reads "
                "less than that, set --memory-limit."
            )
        if left_out := episodes.most("memories_left_out"):
            memories = count(left_out, "memory", "memories")
            yield f"{where}: --memory-limit left up to {memories} out of the file."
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
