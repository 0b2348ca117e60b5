"""An episode of an agent that answers by itself, on a fresh instance in a private folder."""

from contextlib import closing
from dataclasses import replace

from harness.arms import Arm, Exposure, Route
from harness.engine.answering import grade
from harness.engine.histories import Histories
from harness.engine.injection import Budget
from harness.engine.instance import Instance
from harness.engine.recalling import Shadow
from harness.engine.setup import Setting, Setup
from harness.engine.trial import Trial
from harness.engine.workdir import VERIFIER, lay_out, private_folder, verify
from harness.errors import LimitReached
from harness.grading.evidence import Evidence
from harness.grading.markers import trace_markers
from harness.memory import Query
from harness.runs.records import Episode, Grade, Retrieval
from harness.text import estimate_tokens
from harness.usage import Usage


def act(
    histories: Histories,
    episode: Episode,
    arm: Arm,
    exposure: Exposure,
    setting: Setting,
    shadow: Shadow | None,
) -> None:
    setup, task, memories = histories.setup, episode.spec, exposure.memories
    if exposure.route is Route.SHOWN_LIKE_RECALL:
        own = histories.timeline.known_at(task)
        memories = [replace(memory, id=f"placebo {memory.id}") for memory in memories[:own]]
    with private_folder() as folder:
        lay_out(task.folder, folder / "work")
        with closing(histories.fresh(episode, memories, folder / "agent")) as history:
            instance = history.at(len(memories))
            trial = Trial(
                workdir=folder / "work",
                timeout=task.timeout_sec,
                max_steps=task.max_steps,
                variables=arm.variables,
                stopping=setup.services.stopping,
                k=setting.k,
                budget=Budget(setting.budget, estimate_tokens),
                blinding=instance.blinding,
            )
            limit = _converse(instance, trial, episode)
        if histories.agent.is_command:
            episode.answer_usage = Usage(calls=1, unmetered=1)
        if shadow and episode.recalls:
            shadow.note_on(episode.recalls[0], setting.k)
        if exposure.route is not Route.NONE:
            episode.retrieval = _retrieval(histories, episode)
        episode.markers = trace_markers(
            task.gold, memories, episode.events, episode.answer or "", acts=True
        )
        _grade(setup, episode, trial, limit)


def _converse(instance: Instance, trial: Trial, episode: Episode) -> LimitReached | None:
    """Put each turn to the agent. The last reply is its answer."""
    task = episode.spec
    episode.prompt = "\n\n".join([*task.earlier_turns, task.question])
    try:
        for turn in task.earlier_turns:
            trial.said(instance.act(Query(turn, task.time), trial))
        episode.answer = instance.act(Query(task.question, task.time), trial)
    except LimitReached as limit:
        return limit
    finally:
        episode.events = list(trial.events)
        episode.answer_usage = instance.env.model.take_usage()
    return None


def _retrieval(histories: Histories, episode: Episode) -> Retrieval:
    if not episode.recalls:  # it may have read its memory without saying so
        return Retrieval(fired=None, unmeasured="no source ids")
    return Evidence(episode.spec, histories.timeline).measure(episode.recalls)


def _grade(setup: Setup, episode: Episode, trial: Trial, limit: LimitReached | None) -> None:
    task = episode.spec
    if task.folder and task.scripted:
        passed, reason = False, ""
        if not limit:
            passed, reason = verify(task.folder, trial.workdir, task.timeout_sec, trial.stopping)
        episode.status, episode.grade = (
            "answered",
            Grade(passed=passed, judge=VERIFIER, reason=reason),
        )
    elif setup.judge:
        grade(setup.judge, episode)
    if limit and episode.grade:
        episode.status, episode.reason, episode.grade.passed = "limit", str(limit), False
