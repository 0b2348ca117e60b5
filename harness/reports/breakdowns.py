"""Runs in which so little worked that the grades say nothing of memory."""

from harness.reports.columns import Bools, Episodes
from harness.reports.reading import OFF, ON, Run
from harness.reports.results import is_control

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
