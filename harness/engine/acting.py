"""An episode of an agent that answers by itself, on a fresh instance in a private folder."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial

from harness.arms import Arm, Exposure, Route
from harness.engine.answering import grade
from harness.engine.failures import blamed, reason_of
from harness.engine.histories import Histories
from harness.engine.injection import Budget
from harness.engine.instance import Instance
from harness.engine.reader import ASSUMED_ROOM
from harness.engine.recalling import Shadow
from harness.engine.setup import Setting
from harness.engine.trial import Trial
from harness.engine.workdir import VERIFIER, lay_out, private_folder, verify
from harness.errors import Crashed, LimitReached
from harness.grading.evidence import Evidence
from harness.grading.markers import Holds, trace_markers
from harness.memory import Memory, Query
from harness.models.reasoning import answer_in, visible_text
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
    task, memories = episode.spec, exposure.memories
    history = histories.timeline.memories[: histories.timeline.known_at(task)]
    if exposure.route is Route.SHOWN_LIKE_RECALL:
        memories = [replace(m, id=f"placebo {m.id}") for m in memories[: len(history)]]
    work = partial(_work, histories, arm, setting)
    control = episode.model_copy(update={"arm": ""})
    try:
        holds = blamed(
            partial(work, episode, memories), partial(work, control, () if memories else history)
        )
    except Crashed as crash:
        episode.status, episode.reason, episode.answer = "crashed", reason_of(crash), None
        holds = dict.fromkeys(task.gold.markers)
    if histories.agent.is_command:
        episode.answer_usage = Usage(calls=1, unmetered=1)
    if shadow and episode.recalls:
        shadow.note_on(episode.recalls[0], setting.k, _budget(setting))
    if exposure.route is not Route.NONE or any(recall.foreign for recall in episode.recalls):
        episode.retrieval = _retrieval(histories, episode)
    episode.markers = trace_markers(
        task.gold, memories, episode.events, episode.answer or "", acts=True, holds=holds
    )
    if task.scripted:
        episode.grade = episode.grade or Grade(passed=False, judge=VERIFIER)
    elif histories.setup.judge:
        grade(histories.setup.judge, episode)


def _work(
    histories: Histories, arm: Arm, setting: Setting, episode: Episode, memories: Sequence[Memory]
) -> Holds:
    """One try at the task, which a script then verifies if the task has one."""
    task = episode.spec
    with private_folder() as folder:
        lay_out(task.folder, folder / "work")
        with closing(histories.fresh(episode, memories, folder / "agent")) as history:
            instance = history.at(len(memories))
            trial = Trial(
                workdir=folder / "work",
                timeout=task.timeout_sec,
                max_steps=task.max_steps,
                variables=arm.variables,
                stopping=histories.setup.services.stopping,
                k=setting.k,
                budget=_budget(setting),
                blinding=instance.blinding,
            )
            _converse(instance, trial, episode)
            kept = history.holdings(len(memories)) if task.gold.markers else None
        if task.folder and task.scripted and episode.status != "limit":
            passed, reason = verify(task.folder, trial.workdir, task.timeout_sec, trial.stopping)
            episode.status = "answered"
            episode.grade = Grade(passed=passed, judge=VERIFIER, reason=reason)
    return {marker: kept.mentions(marker) if kept else None for marker in task.gold.markers}


def _converse(instance: Instance, trial: Trial, episode: Episode) -> None:
    """Put each turn to the agent. The last reply is its answer."""
    task = episode.spec
    episode.prompt = "\n\n".join([*task.earlier_turns, task.question])
    episode.answer = None
    try:
        for turn in task.earlier_turns:
            trial.said(instance.act(Query(turn, task.time), trial))
        reply = instance.act(Query(task.question, task.time), trial)
        # Where a script verifies the work, it needs no answer after the reasoning.
        episode.answer = (answer_in(reply) or "") if task.scripted else visible_text(reply)
    except LimitReached as limit:
        episode.status, episode.reason = "limit", str(limit)
    finally:
        episode.events = list(trial.events)
        episode.answer_usage = instance.env.model.take_usage()
        episode.memory_file_bytes = trial.memory_file_bytes
        episode.memories_left_out = trial.memories_left_out


def _retrieval(histories: Histories, episode: Episode) -> Retrieval:
    if not episode.recalls:  # it may have read its memory without saying so
        return Retrieval(fired=None, unmeasured="no source ids")
    return Evidence(episode.spec, histories.timeline).measure(episode.recalls)


def _budget(setting: Setting) -> Budget:
    return Budget(setting.budget or ASSUMED_ROOM, estimate_tokens)
