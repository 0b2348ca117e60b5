"""Grading answers that were produced elsewhere."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from harness.digest import digest
from harness.engine.describing import describe_suite
from harness.engine.plan import survey
from harness.engine.services import Services
from harness.errors import InputError
from harness.grading import JudgeSpec
from harness.grading.answers import Answer, read_answers, require_tasks
from harness.regrading import graded
from harness.reports.files import write_report
from harness.reports.summary import Report
from harness.runs.ledger import Ledger
from harness.runs.manifest import AgentEntry, Manifest, Settings, as_typed
from harness.runs.records import Episode
from harness.scenario import Suite
from harness.tasks import load_suite
from harness.timeline import Timeline


def import_answers(
    suite: str | Path,
    answers: str | Path,
    out: str | Path,
    judge: JudgeSpec | None = None,
    seed: int = 0,
    agent: str | None = None,
    arm: str | None = None,
) -> Report:
    """Grade a file of answers into a run folder. `agent` and `arm` are for those that name none."""
    loaded = load_suite(suite, seed)
    given = read_answers(Path(answers), loaded.whole or loaded, agent, arm)
    plan = survey(loaded, seed)
    known = survey(loaded.whole, seed) if loaded.whole else plan
    require_tasks(Path(answers), given, dict.fromkeys(known.selected))
    chosen = set(plan.selected)
    if not (given := [answer for answer in given if answer.task in chosen]):
        raise InputError(f"{answers} has no answer to a task of the classes chosen")
    if plan.scripted_tasks:
        raise InputError(f"scripts verify the tasks of {suite}, so answers alone cannot be graded")
    with Services(cache_path=Path(out, "calls.sqlite")) as services:
        grader = services.open_judge(judge or loaded.judge)
        grader.require_gradable(episode.spec for episode in _episodes(loaded, given))
        settings = Settings(
            data_hash=plan.data_hash, judge=grader.name, judge_identity=grader.identity(), seed=seed
        )
        manifest = Manifest(
            suite=describe_suite(suite, loaded, plan),
            settings=settings,
            agents=_agents(given),
            imported=True,
            judge_spec=as_typed(judge or loaded.judge),
        )
        with Ledger.open(Path(out), manifest) as ledger:
            left = (e for e in _episodes(loaded, given) if e.key not in ledger.settled)
            for episode in graded(left, grader, services):
                ledger.add_episode(episode)
            ledger.finish()
            return write_report(Path(out))


def _agents(answers: Iterable[Answer]) -> dict[str, AgentEntry]:
    """Each arm is known by its answers, so that changed ones never join an earlier import."""
    texts: dict[tuple[str, str], list[tuple[str, int, str]]] = {}
    for answer in answers:
        row = (answer.task, answer.repeat, answer.answer or "")
        texts.setdefault((answer.agent, answer.arm), []).append(row)
    agents: dict[str, AgentEntry] = {}
    for (agent, arm), rows in texts.items():
        agents.setdefault(agent, AgentEntry(spec=agent)).arms[arm] = digest(sorted(rows))
    return agents


def _episodes(suite: Suite, answers: Iterable[Answer]) -> Iterator[Episode]:
    by_task: dict[str, list[Answer]] = {}
    for answer in answers:
        by_task.setdefault(answer.task, []).append(answer)
    for scenario in suite.scenarios():
        timeline = Timeline(scenario)
        for task in scenario.tasks:
            for answer in by_task.get(scenario.full_id(task), ()):
                episode = Episode.begin(timeline, task, answer.agent, answer.arm, answer.repeat)
                episode.answer = answer.answer
                if answer.answer is None:
                    episode.status, episode.reason = "error", "the answer is reasoning alone"
                yield episode
