"""Run folders written straight from records, for testing what reads them."""

from collections import defaultdict

from harness.core.episode import Episode, Grade, Retrieval
from harness.core.scenario import Gold, Task
from harness.runs.folder import RunFolder
from harness.runs.manifest import FORMAT, AgentEntry, Manifest, Settings, SuiteInfo

ON, OFF = "memory-on", "memory-off"


def episode(task, arm, passed, *, agent="flat", metrics=None, stale_used=None, **fields):
    """An episode that passed, failed or, with None, ended in error."""
    grade = None
    if passed is not None:
        grade = Grade(passed=passed, judge="match", metrics=metrics or {}, stale_used=stale_used)
    usual = {
        "cluster": task.partition("/")[0],
        "status": "error" if passed is None else "answered",
        "retrieval": None if arm == OFF else Retrieval(fired=True, hits=1),
        "spec": Task(id=task, prompt="Which port?", gold=Gold(answer="8443")),
    }
    return Episode(agent=agent, arm=arm, task=task, grade=grade, **usual | fields)


def pair(task, on, off, **fields):
    return [episode(task, ON, on, **fields), episode(task, OFF, off, **fields)]


def pairs(outcomes, **fields):
    """One single-task scenario for each (on, off)."""
    return [each for n, both in enumerate(outcomes) for each in pair(f"t{n:03}", *both, **fields)]


def write_run(path, episodes, *, ingests=(), selected=None, settings=None, entry=None, **fields):
    arms = defaultdict(dict)
    for each in episodes:
        arms[each.agent][each.arm] = ""
    tasks = selected or len({each.task for each in episodes})
    usual = {"data_hash": "0" * 32, "model": "hf:reader", "judge": "match"}
    manifest = Manifest(
        format=FORMAT,
        versions={},
        suite=SuiteInfo(spec="ops.jsonl", name="ops", tasks=tasks, selected=tasks, scenarios=1),
        settings=Settings(**usual | (settings or {})),
        agents={name: AgentEntry(spec=name, arms=arms[name], **entry or {}) for name in arms},
    )
    path.mkdir(parents=True)
    folder = RunFolder(path)
    folder.save_manifest(manifest.model_copy(update=fields))
    folder.episodes.replace(episodes)
    folder.ingests.replace(ingests)
    return path
