"""Running a finished episode's reader again, on part of what it was shown."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from harness.engine.reader import PROMPT_HASH, Reader
from harness.engine.services import Services
from harness.errors import EpisodeError, InputError, RunStopped, unknown
from harness.grading.judge import Judge
from harness.models import ModelSpec
from harness.models.model import Model
from harness.runs.folder import RunFolder
from harness.runs.records import Episode, Hit


@dataclass(frozen=True)
class Replay:
    folder: RunFolder
    agent: str
    services: Services
    reader: Reader
    judge: Judge
    seed: int

    def episodes(self) -> Iterator[Episode]:
        """The agent's first repeat of each task in memory-on."""
        for episode in self.folder.latest_episodes():
            if (episode.agent, episode.arm, episode.repeat) == (self.agent, "memory-on", 0):
                yield episode

    def answer(self, episode: Episode, hits: Sequence[Hit]) -> tuple[str, bool]:
        prompt = self.reader.prompt(episode.spec, hits)
        try:
            answer = Model(self.services.calls, seed=self.seed)(prompt, self.reader.answer_tokens)
            return answer, self.judge.grade(episode.spec, answer).passed
        except EpisodeError as error:
            raise RunStopped(f"cannot explain {episode.task}: {error}") from error


@contextmanager
def replaying(
    run: str | Path, agent: str | None, model: ModelSpec | None, judge: ModelSpec | None
) -> Iterator[Replay]:
    """`model` and `judge` are needed only where the manifest cannot name them."""
    folder = RunFolder(run)
    manifest = folder.manifest()
    settings = manifest.settings
    if not (settings.model and settings.judge and settings.answer_tokens):
        raise InputError(f"{run} has no reader to run again")
    agent = agent or next(iter(manifest.agents))
    if agent not in manifest.agents:
        raise unknown("agent", agent, manifest.agents)
    if manifest.agents[agent].acts:
        raise InputError(f"{agent} answers by itself, so there is no reader to run again")
    if "function" in settings.model_identity and not model:
        raise InputError(f"the reader was a {settings.model}: pass it to harness.explain(model=)")
    model = model or manifest.model_spec or settings.model
    with Services(model, cache_path=folder.path / "calls.sqlite") as services:
        backend = services.calls.backend
        grader = services.open_judge(judge or manifest.judge_spec or settings.judge)
        if settings.prompt_hash != PROMPT_HASH:
            raise InputError(f"the reader's prompt has changed since {run} was run")
        if backend.identity() != settings.model_identity:
            raise InputError(f"the reader is not the one that answered {run}. Name it with --model")
        if grader.identity() != settings.judge_identity:
            raise InputError(
                f"the judge is not the one that graded {run}. Name it with --judge, or rescore"
            )
        reader, seed = Reader(backend, settings.answer_tokens), manifest.agents[agent].seed
        yield Replay(
            folder, agent, services, reader, grader, settings.seed if seed is None else seed
        )
