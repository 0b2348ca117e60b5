"""The reader's call and the judge's, for an episode whose prompt is ready."""

from collections.abc import Sequence

from harness.engine.injection import notes
from harness.engine.setup import Setup
from harness.grading.judge import Judge
from harness.grading.keyless import KEYLESS
from harness.grading.markers import Holds, trace_markers
from harness.memory import Memory
from harness.models.model import Model
from harness.runs.records import Episode
from harness.scenario import Task
from harness.text import fold


def answer(setup: Setup, episode: Episode, given: Sequence[Memory], holds: Holds) -> None:
    task = episode.spec
    if episode.prompt is not None:
        model = Model(setup.services.calls, episode.repeat, seed=setup.design.seed + episode.repeat)
        reply = model.reply(episode.prompt, setup.reader.answer_tokens)
        episode.answer, episode.cut_off = reply.text, reply.cut_off
        episode.answer_usage = model.usage
        episode.unreadable = setup.backend.unreadable(episode.prompt)
    episode.markers = trace_markers(
        task.gold, given, episode.events, episode.answer or "", acts=False, holds=holds
    )
    if setup.judge:
        grade(setup.judge, episode)


def grade(judge: Judge, episode: Episode) -> None:
    """Grade an answer from the trajectory alone."""
    recalled = notes(episode.hits) if episode.recalls else None
    episode.grade = judge.grade(episode.spec, episode.answer or "", recalled)
    if episode.status in ("limit", "crashed"):
        episode.grade.passed = False
    else:
        episode.status, episode.reason = "answered", None


def estimated_tokens(setup: Setup, episode: Episode) -> int:
    """What to reserve against a token cap. The cap itself goes by what calls really cost."""
    if setup.allowance.cap is None:
        return 0
    return setup.reader.count(episode.prompt or episode.spec.question) + setup.reader.answer_tokens


def unwritable(setup: Setup, task: Task) -> str:
    """The characters that keep the reader from ever matching the answer, if there are any."""
    if not (setup.reader.backend and str(setup.design.judge) in KEYLESS) or task.choices:
        return ""
    gold = task.gold
    wordings = [" ".join(gold.parts) or gold.answer or "", *gold.aliases]
    return min((setup.backend.unreadable(fold(wording)) for wording in wordings), key=len)
