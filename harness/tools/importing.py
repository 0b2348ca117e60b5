"""Grading answers that were produced elsewhere."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from harness.core.episode import Episode
from harness.core.errors import InputError
from harness.core.options import JudgeSpec, Options
from harness.core.scenario import Suite
from harness.core.stream import with_histories
from harness.core.text import digest
from harness.engine.runtime import Runtime
from harness.engine.survey import survey
from harness.engine.witness import describe_suite
from harness.reports.formats import write_report
from harness.reports.summary import Report
from harness.runs.ledger import Ledger
from harness.runs.manifest import AgentEntry, Manifest, Settings, as_typed
from harness.runs.stamp import Stamp
from harness.tasks import load_suite
from harness.tools.answers import ImportedAnswer, read_answers
from harness.tools.judging import graded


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
    plan = survey(loaded, seed)
    known = survey(loaded.whole, seed) if loaded.whole else plan
    ids = dict.fromkeys(known.selected)
    given = read_answers(Path(answers), loaded.whole or loaded, ids, agent, arm)
    chosen = set(plan.selected)
    if not (given := [answer for answer in given if answer.task in chosen]):
        raise InputError(f"{answers} has no answer to a task of the classes chosen")
    if plan.scripted_tasks:
        raise InputError(f"scripts verify the tasks of {suite}, so answers alone cannot be graded")
    with Runtime(Options(), Path(out)) as runtime:
        grader = runtime.open_judge(judge or loaded.judge)
        grader.require_gradable(episode.spec for episode in _episodes(loaded, given))
        settings = Settings(
            data_hash=plan.data_hash, judge=grader.name, judge_identity=grader.identity(), seed=seed
        )
        manifest = Manifest(
            stamp=Stamp.now(None),
            suite=describe_suite(suite, loaded, plan),
            settings=settings,
            agents=_agents(given),
            imported=True,
            judge_spec=as_typed(judge or loaded.judge),
        )
        with Ledger.open(Path(out), manifest) as ledger:
            left = (e for e in _episodes(loaded, given) if e.key not in ledger.settled)
            for episode in graded(runtime, grader, left):
                ledger.add_episode(episode)
            ledger.finish()
            return write_report(Path(out))


def _agents(answers: Iterable[ImportedAnswer]) -> dict[str, AgentEntry]:
    """Each arm is known by its answers, so that changed ones never join an earlier import."""
    texts: dict[tuple[str, str], list[tuple[str, int, str]]] = {}
    for answer in answers:
        row = (answer.task, answer.repeat, answer.answer or "")
        texts.setdefault((answer.agent, answer.arm), []).append(row)
    agents: dict[str, AgentEntry] = {}
    for (agent, arm), rows in texts.items():
        agents.setdefault(agent, AgentEntry(spec=agent)).arms[arm] = digest(sorted(rows))
    return agents


def _episodes(suite: Suite, answers: Iterable[ImportedAnswer]) -> Iterator[Episode]:
    by_task: dict[str, list[ImportedAnswer]] = {}
    for answer in answers:
        by_task.setdefault(answer.task, []).append(answer)
    for scenario in suite.scenarios():
        for task, timeline in with_histories(scenario):
            for answer in by_task.get(scenario.full_id(task), ()):
                episode = Episode.begin(timeline, task, answer.agent, answer.arm, answer.repeat)
                episode.answer = answer.answer
                if answer.answer is None:
                    episode.status, episode.reason = "error", "the answer is reasoning alone"
                yield episode
