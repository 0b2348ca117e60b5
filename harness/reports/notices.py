"""What a reader must know before trusting a run's numbers, gravest first."""

from collections.abc import Iterator

from harness.reports.figures import OFF, Notice, is_control
from harness.reports.knockout import missing
from harness.reports.pairing import opinions
from harness.reports.reading import Episodes, Run
from harness.reports.reasons import commonest
from harness.reports.stats import Bools
from harness.reports.verdict import safety_faults
from harness.reports.wording import amount, count, some_of
from harness.runs.manifest import RULES

_NEARLY_ALL = 0.9


def notices(run: Run) -> list[Notice]:
    return [
        *(Notice("unsafe", text, grave=True) for text in _unsafe(run)),
        *(Notice("leak", text, grave=True) for text in _leaks(run)),
        *_unanswered(run),
        *_ending(run),
        *_errors(run),
        *_crashes(run),
        *_ungraded(run),
        *_samples(run),
        *(Notice("note", text) for text in _notes(run)),
    ]


def _unsafe(run: Run) -> Iterator[str]:
    for name, on in run.memory_on.items():
        yield from (f"{name}: {fault}" for fault in safety_faults(on.safety))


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
    for episodes in run.arms:
        for field, (noun, what) in signs.items():
            if total := episodes.total(field):
                ids = some_of(run.tasks.named(episodes.task[episodes[field] > 0]))
                yield f"{episodes}: {count(total, noun)} {what} ({ids})."


def _unanswered(run: Run) -> Iterator[Notice]:
    if agents := unanswered(run):
        yield Notice(
            "unanswered",
            f"Nearly every answer for {some_of(agents)} was empty or ended at the token "
            "limit, and failed. The figures say nothing about memory. Read a few with "
            "'harness show RUN TASK', then give the reader more tokens or choose another.",
            grave=True,
        )


def _ending(run: Run) -> Iterator[Notice]:
    left = count(to_run := missing(run), "episode")
    if run.manifest.stopped == "decided":
        yield Notice(
            "stopped",
            "The run stopped early, once the sign of the delta was settled. The utility interval "
            "is valid however often it was looked at, and covers this suite's delta only, not "
            "other histories. Other figures describe the tasks that ran and do not allow for the "
            "early stop.",
        )
    elif to_run and run.manifest.stopped == "best":
        yield Notice(
            "unfinished",
            f"This run is unfinished, with {left} not run. --find-best stopped agents that the "
            "results no longer rule out. Run it again to finish it.",
        )
    elif run.manifest.stopped == "best":
        yield Notice(
            "stopped",
            "Agents stopped early, once they were clearly not the best on this suite or were the "
            "last one left. The chance of dropping the best is at most 5%. Their utility "
            "intervals allow for the early stop, and cover this suite only. Their other figures "
            "describe the tasks that each one ran, and cannot be compared. What the whole suite "
            "would cost them is unknown.",
        )
    elif to_run and run.manifest.stopped == "token cap":
        yield Notice(
            "stopped",
            f"The run stopped at the token cap and is unfinished, with {left} not run. The figures "
            "cover the tasks that ran. Run it again to go on.",
        )
    elif to_run:
        yield Notice(
            "unfinished",
            f"This run is unfinished, with {left} not run. The figures cover the tasks that ran."
            + _how_to(run, "finish it"),
        )


def _errors(run: Run) -> Iterator[Notice]:
    if errors := sum(int(episodes.error.sum()) for episodes in run.arms):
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
    for episodes in run.arms:
        if reasons := episodes.reasons("crashed"):
            yield Notice(
                "crashes",
                f"{episodes} crashed in {len(reasons):,} of {count(len(episodes), 'episode')}. "
                f"A crash counts as a fail. Why: {'; '.join(commonest(reasons))}",
                grave=episodes.agent in broken,
            )


def _ungraded(run: Run) -> Iterator[Notice]:
    arms = run.arms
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


def _samples(run: Run) -> Iterator[Notice]:
    found = {str(episodes): opinions(run, episodes) for episodes in run.arms if run.samples}
    if lacking := [where for where, each in found.items() if not each]:
        yield Notice(
            "sample",
            f"No second judge's grades are used for {some_of(lacking)}: the episodes or "
            "their grades are not those that were sampled. Run harness rescore --sample again, or "
            "delete sample.json.",
        )
    used = [each for each in found.values() if each]
    if any(each.judge != used[0].judge for each in used):
        yield Notice(
            "sample",
            "The folders' samples have different judges. A delta is corrected only where both "
            "arms have the same one.",
        )
    errors = {each.sample.judge: each.sample.errors for each in used if each.sample.errors}
    for judge, reasons in errors.items():
        yield Notice(
            "errors",
            f"The second judge, {judge}, failed on {count(len(reasons), 'answer')}: "
            f"{'; '.join(commonest(reasons)).rstrip('.')}. The same rescore command retries them.",
            grave=True,
        )
    if gaps := sum(each.unlabelled for each in used):
        yield Notice(
            "sample",
            f"The sample lacks a label for {count(gaps, 'episode')}. The corrected interval allows "
            "for either label, and narrows once they have one.",
        )


def _notes(run: Run) -> Iterator[str]:
    if any(episodes.counts_citations for episodes in run.arms):
        yield (
            "An earlier version of the harness made this run. Its evidence recall counts items "
            "that cite the evidence, whether or not they kept the fact."
        )
    for kind, places in sorted(run.manifest.suite.repairs.items()):
        yield f"In the suite, {count(len(places), 'time')}: {kind} ({some_of(places)})."
    for episodes in run.arms:
        if run.manifest.imported and (left := run.not_run(episodes)):
            yield f"{episodes}: {count(left, 'task')} not run, and in no denominator."
        if cut_off := episodes.total("cut_off"):
            yield f"{episodes}: {count(cut_off, 'answer')} ended at the token limit."
        if size := episodes.most("memory_file_bytes"):
            yield (
                f"{episodes}: the memory file held up to {count(size, 'byte')}. If the tool reads "
                "less than that, set --memory-limit."
            )
        if left_out := episodes.most("memories_left_out"):
            memories = count(left_out, "memory", "memories")
            yield f"{episodes}: --memory-limit left up to {memories} out of the file."
        if unread := episodes.unreadable:
            characters = some_of(sorted(set().union(*unread)), 12)
            yield (
                f"{episodes}: {amount(len(unread))} of the prompts held characters that the "
                f"reader's vocabulary lacks ({characters})."
            )


def unanswered(run: Run) -> list[str]:
    """The agents whose reader gave nearly no answer with memory, and was never seen to work."""
    return [
        arm.agent
        for arm in _main_arms(run)
        if _nearly_all(((arm["cut_off"] == 1) | (arm["empty"] == 1)) & (arm["passed"] == 0), arm)
        and not _reader_works(run, arm.agent)
    ]


def always_crashed(run: Run) -> list[str]:
    """The agents that never once worked with memory."""
    arms = _main_arms(run)
    return [arm.agent for arm in arms if 0 < arm.crashed.sum() == (arm.done | arm.error).sum()]


def _main_arms(run: Run) -> list[Episodes]:
    """Each agent's memory-on, or else its first arm."""
    return [next(iter(arms.values())) for arms in run.agents.values()]


def _reader_works(run: Run, agent: str) -> bool:
    """A reader may ramble, or say nothing, where it does not know. Its passes show that."""
    if _answers_by_itself(run, agent):
        return any(_passes(arm, arm.done) for arm in run.agents[agent].values())
    return any(
        # Without notes, a reader may finish in time and still never do so with them.
        _passes(arm, arm["cut_off"] == 1 if arm.arm == OFF or is_control(arm.agent) else arm.done)
        for arm in run.arms
        if not _answers_by_itself(run, arm.agent)
    )


def _answers_by_itself(run: Run, agent: str) -> bool:
    return run.manifest.imported or run.manifest.agents[agent].acts


def _passes(arm: Episodes, among: Bools) -> bool:
    return bool(_asked(arm).any()) and not _nearly_all(~(among & (arm["passed"] == 1)), arm)


def _nearly_all(chosen: Bools, arm: Episodes) -> bool:
    asked = _asked(arm)
    return bool((chosen & asked).sum() >= _NEARLY_ALL * asked.sum() > 0)


def _asked(arm: Episodes) -> Bools:
    """Saying nothing may be right on a task to abstain on, so those show nothing."""
    asked: Bools = (arm["judgeable"] == 1) & ~arm.ungraded & arm.tasks.answerable[arm.task]
    return asked
