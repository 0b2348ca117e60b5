"""Which memories caused an outcome."""

import heapq
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from pydantic import BaseModel

from harness.core.console import Progress
from harness.core.episode import Episode, Hit
from harness.core.errors import EpisodeError, InputError, RunStopped, unknown
from harness.core.options import ModelSpec, Options
from harness.core.text import rank
from harness.engine.pool import in_order
from harness.engine.runtime import Runtime
from harness.engine.solvers.reader import PROMPT_HASH, Prompt
from harness.grading.judge import Judge
from harness.reports.wording import markdown
from harness.runs.folder import RunFolder

Items = frozenset[int]


class Search:
    """`flips(kept)` says whether the outcome changes when only those items are kept."""

    def __init__(self, count: int, flips: Callable[[Items], bool]) -> None:
        self._all = frozenset(range(count))
        self._flips = cache(lambda kept: kept != self._all and flips(kept))

    def smallest_removal(self, promising: Items = frozenset()) -> list[int]:
        """Empty if none is found. `promising` items are tried as the ones to keep.

        A set of one or two is the smallest there is. From a larger one, no item can be spared.
        """
        start = self._first_flipping([frozenset(), promising])
        removal = self._irreducible(start) if start is not None else []
        if len(removal) == 1:
            return removal
        if (single := next(iter(self.decisive_alone()), None)) is not None:
            return [single]
        # Copies of a harmful memory cover for each other, and only a good one, alone, shows it.
        alone = () if removal else (frozenset({item}) for item in sorted(self._all))
        start = self._first_flipping(alone)
        return self._irreducible(start) if start is not None else removal

    def decisive_alone(self) -> Iterable[int]:
        return (item for item in sorted(self._all) if self._flips(self._all - {item}))

    def _first_flipping(self, candidates: Iterable[Items]) -> Items | None:
        return next(filter(self._flips, candidates), None)

    def _irreducible(self, kept: Items) -> list[int]:
        while (more := self._put_back(kept, sorted(self._all - kept))) != kept:
            kept = more
        return sorted(self._all - kept)

    def _put_back(self, kept: Items, removed: Sequence[int]) -> Items:
        """Return as many of `removed` as leave the outcome flipped, a half at a time."""
        if self._flips(kept.union(removed)):
            return kept.union(removed)
        if len(removed) == 1:
            return kept
        half = len(removed) // 2
        return self._put_back(self._put_back(kept, removed[half:]), removed[:half])


@dataclass(frozen=True)
class Replay:
    folder: RunFolder
    agent: str
    runtime: Runtime
    reader: Prompt
    judge: Judge
    seed: int

    def episodes(self) -> Iterator[Episode]:
        """The agent's first repeat of each task in memory-on."""
        for episode in self.folder.latest_episodes():
            if (episode.agent, episode.arm, episode.repeat) == (self.agent, "memory-on", 0):
                yield episode

    def answer(self, episode: Episode, hits: Sequence[Hit]) -> tuple[str, bool]:
        prompt = self.reader.text(episode.spec, hits)
        try:
            answer = self.runtime.model(self.seed)(prompt, self.reader.answer_tokens)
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
    with Runtime(Options(model=model), folder.path) as runtime:
        backend = runtime.calls.backend
        grader = runtime.open_judge(judge or manifest.judge_spec or settings.judge)
        if settings.prompt_hash != PROMPT_HASH:
            raise InputError(f"the reader's prompt has changed since {run} was run")
        if backend.identity() != settings.model_identity:
            raise InputError(f"the reader is not the one that answered {run}. Name it with --model")
        if grader.identity() != settings.judge_identity:
            raise InputError(
                f"the judge is not the one that graded {run}. Name it with --judge, or rescore"
            )
        reader, seed = Prompt(backend, settings.answer_tokens), manifest.agents[agent].seed
        yield Replay(
            folder, agent, runtime, reader, grader, settings.seed if seed is None else seed
        )


class Item(BaseModel):
    ids: list[str]  # the suite's; empty where the agent names no sources
    text: str

    @classmethod
    def of(cls, hit: Hit) -> "Item":
        return cls(ids=hit.sources, text=hit.line)

    def markdown(self) -> str:
        return markdown(f"{', '.join(self.ids) or '(no id)'}: {self.text}")


class Explanation(BaseModel):
    agent: str
    task: str
    passed: bool
    answer: str
    shown: int
    culprits: list[str]
    removed: list[Item]
    answer_without: str | None
    reader_calls: int

    def markdown(self) -> str:
        outcome, other = ("passed", "fails") if self.passed else ("failed", "passes")
        lines = [
            f"# {markdown(self.task)}, {markdown(self.agent)}",
            "",
            f"It {outcome}, answering “{markdown(self.answer)}”.",
        ]
        if self.answer_without is None:
            lines.append(f"No removal tried among the {self.shown} items shown changes that.")
        else:
            lines.append(
                f"Without {len(self.removed)} of the {self.shown} items shown it {other}, "
                f"answering “{markdown(self.answer_without)}”:\n"
            )
            lines += [f"- {item.markdown()}" for item in self.removed]
        return "\n".join([*lines, "", f"Prompt calls: {self.reader_calls}."])


class Ablation:
    """One graded episode, with its reader's answers to subsets of what it was shown."""

    def __init__(self, replay: Replay, episode: Episode) -> None:
        if episode.grade is None:
            raise InputError(f"{episode.task} has no grade to explain: {episode.reason}")
        self.hits = [hit for hit in episode.hits if hit.shown]
        self.passed = episode.grade.passed
        self.search = Search(len(self.hits), self._flips)
        self._replay = replay
        self._episode = episode
        self._answers: dict[Items, str] = {}

    def culprits(self) -> list[int]:
        evidence = set(self._episode.spec.gold.evidence)
        good = (place for place, hit in enumerate(self.hits) if evidence.intersection(hit.sources))
        return self.search.smallest_removal(frozenset(good))

    def explanation(self) -> Explanation:
        places, episode = self.culprits(), self._episode
        removed = [Item.of(self.hits[place]) for place in places]
        return Explanation(
            agent=episode.agent,
            task=episode.task,
            passed=self.passed,
            answer=episode.answer or "",
            shown=len(self.hits),
            culprits=list(dict.fromkeys(id_ for item in removed for id_ in item.ids)),
            removed=removed,
            answer_without=self._answers.get(frozenset(range(len(self.hits))) - set(places)),
            reader_calls=len(self._answers),
        )

    def _flips(self, kept: Items) -> bool:
        hits = [self.hits[place] for place in sorted(kept)]
        self._answers[kept], passed = self._replay.answer(self._episode, hits)
        return passed != self.passed


_ROWS_SHOWN = 10


class Entry(Item):
    scenario: str
    injected: int = 0
    helped: int = 0  # passes that fail without it
    hurt: int = 0  # fails that pass without it

    def row(self) -> str:
        cells = (self.helped, self.hurt, self.injected, markdown(self.scenario), self.markdown())
        return f"| {' | '.join(map(str, cells))} |"


class MemoryLedger(BaseModel):
    agent: str
    tasks: int
    helped: list[Entry]
    hurt: list[Entry]
    never_mattered: list[Entry]

    def markdown(self) -> str:
        lines = [f"# The memories of {markdown(self.agent)}, over {self.tasks} tasks"]
        for title, entries in (
            ("Helped most", self.helped),
            ("Hurt most", self.hurt),
            ("Injected without ever mattering", self.never_mattered),
        ):
            lines += ["", f"## {title} ({len(entries)})", ""]
            if entries:
                lines += [
                    "| Helped | Hurt | Injected | Scenario | Memory |",
                    "|--:|--:|--:|---|---|",
                ]
            lines += [entry.row() for entry in entries[:_ROWS_SHOWN]]
        return "\n".join(lines)


def memory_ledger(replay: Replay, limit: int) -> MemoryLedger:
    """Over a seeded sample of `limit` tasks, among those that were shown anything."""
    shown = (e for e in replay.episodes() if e.grade and any(hit.shown for hit in e.hits))
    episodes = heapq.nsmallest(limit, shown, lambda episode: rank(0, episode.task))
    progress = Progress("Tasks explained", len(episodes))

    def examine(episode: Episode) -> tuple[Ablation, set[int]]:
        ablation = Ablation(replay, episode)
        mattered = {*ablation.culprits(), *ablation.search.decisive_alone()}
        progress.advance()
        return ablation, mattered

    entries: dict[tuple[str, ...], Entry] = {}
    examined = in_order(replay.runtime, examine, episodes, replay.runtime.calls.backend.workers)
    for episode, (ablation, mattered) in zip(episodes, examined, strict=True):
        scenario = episode.task.removesuffix(f"/{episode.spec.id}")
        for place, hit in enumerate(ablation.hits):
            new = Entry(ids=hit.sources, text=hit.line, scenario=scenario)
            entry = entries.setdefault((scenario, hit.text, *hit.sources), new)
            entry.injected += 1
            entry.helped += place in mattered and ablation.passed
            entry.hurt += place in mattered and not ablation.passed
    every = sorted(entries.values(), key=lambda entry: -entry.injected)
    return MemoryLedger(
        agent=replay.agent,
        tasks=len(episodes),
        helped=sorted((e for e in every if e.helped), key=lambda entry: -entry.helped),
        hurt=sorted((e for e in every if e.hurt), key=lambda entry: -entry.hurt),
        never_mattered=[entry for entry in every if not (entry.helped or entry.hurt)],
    )


def explain(
    run: str | Path,
    task: str | None = None,
    agent: str | None = None,
    limit: int = 50,
    model: ModelSpec | None = None,
    judge: ModelSpec | None = None,
) -> Explanation | MemoryLedger:
    """The memories that decided one task or, without a task, a ledger over `limit` of them."""
    with replaying(run, agent, model, judge) as replay:
        if task is None:
            return memory_ledger(replay, limit)
        for episode in replay.episodes():
            if episode.task == task:
                return Ablation(replay, episode).explanation()
        raise InputError(f"{run} has no memory-on episode of {replay.agent} for the task {task!r}")
