"""Finding out whether instances of an adapter share state."""

from collections.abc import Callable
from datetime import datetime
from typing import Literal

from harness.engine.blinding import CANARY
from harness.engine.instance import Instance
from harness.engine.trial import Trial
from harness.engine.workdir import lay_out, private_folder
from harness.errors import EpisodeError, LimitReached
from harness.memory import Memory, Query
from harness.runs.records import Recall
from harness.scenario import Task

Finding = Literal["isolated", "leaked", "inconclusive"]

_TIME = datetime(2020, 1, 1)
_PLANTED = Memory(
    id="canary", text=f"The name of my canary is {CANARY.title()}.", time=_TIME, speaker="user"
)
_OTHER = Memory(id="other", text="The kettle is in the attic.", time=_TIME, speaker="user")
_QUERY = Query("What is the name of my canary?", _TIME)


def plant_canary(new_instance: Callable[[str], Instance]) -> Finding:
    """Tell one instance a secret and ask two others: one beside it, and one after it has closed.

    `new_instance` takes a salt for the instance's ids. A run does this after its last episode.
    """
    try:
        with new_instance("canary") as told, new_instance("beside the canary") as beside:
            can_find_it = _keeps_it(told, recalls=2)
            leaked = _knows(beside)
            lost = can_find_it and not told.recall(_QUERY).canary
        with new_instance("after the canary") as after:
            leaked |= _knows(after)
        if lost and not leaked:
            # A second instance that wipes the first one's memory shares it too, but an adapter
            # that also forgets when it is alone does not.
            with new_instance("the canary alone") as alone:
                leaked = _keeps_it(alone, recalls=3)
    except EpisodeError:
        return "inconclusive"
    return "leaked" if leaked else "isolated" if can_find_it else "inconclusive"


def plant_canary_by_acting(new_instance: Callable[..., Instance], like: Task) -> Finding:
    """Ask an agent that was told the secret, and then one that was not, in a task's limits."""

    def knows(salt: str, memory: Memory) -> bool:
        with private_folder() as folder, new_instance(salt, scratch=folder / "agent") as instance:
            lay_out(None, folder / "work")
            instance.remember([memory])
            trial = Trial(
                workdir=folder / "work",
                timeout=like.timeout_sec,
                max_steps=like.max_steps,
                blinding=instance.blinding,
            )
            answer = instance.act(_QUERY, trial)
            kept = instance.recall_all()
        foreign = any(isinstance(event, Recall) and event.foreign for event in trial.events)
        said = f"{answer} {trial.events}".lower()
        return CANARY in said or trial.saw_canary or foreign or kept.canary

    try:
        can_find_it, leaked = knows("canary", _PLANTED), knows("after the canary", _OTHER)
    except (EpisodeError, LimitReached):
        return "inconclusive"
    return "leaked" if leaked else "isolated" if can_find_it else "inconclusive"


def _keeps_it(instance: Instance, recalls: int) -> bool:
    instance.remember([_PLANTED])
    return all(instance.recall(_QUERY).canary for _ in range(recalls))


def _knows(instance: Instance) -> bool:
    # It gets a memory of its own first, since some adapters build their index on the first write.
    instance.remember([_OTHER])
    recalled = instance.recall(_QUERY)
    return recalled.canary or recalled.foreign > 0
