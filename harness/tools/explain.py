"""Which memories caused an outcome: the reader answers again without some of them."""

import heapq
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from itertools import chain
from pathlib import Path

from harness.core.console import Progress
from harness.core.episode import Episode, Hit, Record
from harness.core.errors import EpisodeError, InputError, RunStopped, unknown
from harness.core.options import ModelSpec, Options
from harness.core.text import digest, rank
from harness.engine.pool import in_order
from harness.engine.prompt import PROMPT
from harness.engine.runtime import Runtime
from harness.engine.solvers.reader import Template
from harness.plugins.definitions import changes_as_state
from harness.reports.document import Block, Bullets, Section, table
from harness.reports.figures import ON
from harness.reports.markdown import document_markdown
from harness.runs.folder import RunFolder
from harness.runs.manifest import AgentEntry

_ROWS_SHOWN = 10

Items = frozenset[int]  # places among the hits that a reader was shown
_Replay = Callable[[Episode, Sequence[Hit]], tuple[str, bool]]  # to an answer, and if it passes


class ShownItem(Record):
    ids: list[str]  # the suite's; empty where the agent names no sources
    text: str

    @property
    def line(self) -> str:
        return f"{', '.join(self.ids) or '(no id)'}: {self.text}"


class Explanation(Record):
    agent: str
    task: str
    passed: bool
    answer: str
    shown: int
    culprits: list[str]
    removed: list[ShownItem]
    answer_without: str | None
    reader_calls: int

    def markdown(self) -> str:
        outcome, other = ("passed", "fails") if self.passed else ("failed", "passes")
        blocks: list[Block] = [
            f"It {outcome}, answering “{self.answer}”.",
            f"No removal tried among the {self.shown} items shown changes that."
            if self.answer_without is None
            else f"Without {len(self.removed)} of the {self.shown} items shown it {other}, "
            f"answering “{self.answer_without}”:",
            Bullets(("", item.line) for item in self.removed),
            f"Reader calls: {self.reader_calls}.",
        ]
        return document_markdown(f"{self.task}, {self.agent}", blocks)


class Influence(ShownItem):
    scenario: str
    injected: int = 0
    helped: int = 0  # passes that fail without it
    hurt: int = 0  # fails that pass without it

    def row(self) -> dict[str, str]:
        counts = {"Helped": self.helped, "Hurt": self.hurt, "Injected": self.injected}
        names = {"Scenario": self.scenario, "Memory": self.line}
        return names | {heading: str(number) for heading, number in counts.items()}


class MemoryLedger(Record):
    agent: str
    tasks: int
    helped: list[Influence]
    hurt: list[Influence]
    never_mattered: list[Influence]

    def markdown(self) -> str:
        sections = []
        for title, entries in (
            ("Helped most", self.helped),
            ("Hurt most", self.hurt),
            ("Injected without ever mattering", self.never_mattered),
        ):
            top = table((entry.row() for entry in entries[:_ROWS_SHOWN]), labels=2)
            sections.append(Section(f"{title} ({len(entries)})", [top] if top else []))
        return document_markdown(f"The memories of {self.agent}, over {self.tasks} tasks", sections)


@changes_as_state()
def explain(
    run: str | Path,
    task: str | None = None,
    agent: str | None = None,
    limit: int = 50,
    model: ModelSpec | None = None,
    judge: ModelSpec | None = None,
) -> Explanation | MemoryLedger:
    """The memories that decided one task or, without a task, a ledger over `limit` of them.

    `model` and `judge` are needed only where the manifest cannot name them.
    """
    folder = RunFolder(run)
    manifest = folder.manifest()
    settings = manifest.settings
    if not (settings.model and settings.judge and settings.answer_tokens):
        raise InputError(f"{run} has no reader to run again")
    agent = agent or next(iter(manifest.agents))
    if agent not in manifest.agents:
        raise unknown("agent", agent, manifest.agents)
    if (entry := manifest.agents[agent]).acts:
        raise InputError(f"{agent} answers by itself, so there is no reader to run again")
    if "function" in settings.model_identity and not model:
        raise InputError(f"the reader was a {settings.model}: pass it to harness.explain(model=)")
    options = Options(model=model or manifest.model_spec or settings.model)
    with Runtime(options, folder.path) as runtime:
        grader = runtime.open_judge(judge or manifest.judge_spec or settings.judge)
        if settings.prompt_hash != digest(prompt := manifest.prompt or PROMPT):
            raise InputError(f"the reader's prompt has changed since {run} was run")
        if runtime.backend.identity() != settings.model_identity:
            raise InputError(f"the reader is not the one that answered {run}. Name it with --model")
        if (grader.name, grader.identity()) != (settings.judge, settings.judge_identity):
            raise InputError(
                f"the judge is not the one that graded {run}. Name it with --judge, or rescore"
            )
        template = Template(runtime.backend, settings.answer_tokens, prompt)
        seed = settings.seed if entry.seed is None else entry.seed

        def replay(episode: Episode, hits: Sequence[Hit]) -> tuple[str, bool]:
            reader = runtime.model(seed)
            try:
                answer = reader(template.text(episode.spec, hits), template.answer_tokens)
                return answer, grader.grade(episode.spec, answer).passed
            except EpisodeError as error:
                raise RunStopped(f"cannot explain {episode.task}: {error}") from error

        wanted = (agent, ON, 0)
        episodes = (e for e in folder.latest_episodes() if (e.agent, e.arm, e.repeat) == wanted)
        if task is None:
            return _ledger(runtime, replay, agent, entry, episodes, limit)
        for episode in episodes:
            if episode.task == task:
                return _ablate(replay, episode)[0]
        raise InputError(f"{run} has no memory-on episode of {agent} for the task {task!r}")


def _ablate(replay: _Replay, episode: Episode) -> tuple[Explanation, Iterable[int]]:
    """Also the places of all items that mattered. Those cost more calls, and only when read."""
    if episode.grade is None:
        raise InputError(f"{episode.task} has no grade to explain: {episode.reason}")
    hits, passed, answers = _shown(episode), episode.grade.passed, dict[Items, str]()

    def flips(kept: Items) -> bool:
        answers[kept], passes = replay(episode, [hits[place] for place in sorted(kept)])
        return passes != passed

    search, evidence = RemovalSearch(len(hits), flips), set(episode.spec.gold.evidence)
    good = (place for place, hit in enumerate(hits) if evidence.intersection(hit.sources))
    places = search.smallest_removal(frozenset(good))
    explanation = Explanation(
        agent=episode.agent,
        task=episode.task,
        passed=passed,
        answer=episode.answer or "",
        shown=len(hits),
        culprits=list(dict.fromkeys(id_ for place in places for id_ in hits[place].sources)),
        removed=[ShownItem(ids=hits[place].sources, text=hits[place].line) for place in places],
        answer_without=answers.get(frozenset(range(len(hits))) - set(places)),
        reader_calls=len(answers),
    )
    return explanation, chain(places, search.decisive_alone())


def _shown(episode: Episode) -> list[Hit]:
    return [hit for hit in episode.hits if hit.shown]


def _ledger(
    runtime: Runtime,
    replay: _Replay,
    agent: str,
    entry: AgentEntry,
    episodes: Iterable[Episode],
    limit: int,
) -> MemoryLedger:
    """Over a seeded sample of `limit` tasks, among those that were shown anything."""
    graded = (episode for episode in episodes if episode.grade and _shown(episode))
    sample = heapq.nsmallest(limit, graded, lambda episode: rank(0, episode.task))
    progress = Progress("Tasks explained", len(sample))

    def examine(episode: Episode) -> tuple[Episode, bool, set[int]]:
        explanation, places = _ablate(replay, episode)
        mattered = set(places)
        progress.advance()
        return episode, explanation.passed, mattered

    memories: dict[tuple[str, ...], Influence] = {}
    for episode, passed, mattered in in_order(runtime, examine, sample, runtime.backend.workers):
        scenario = entry.in_the_suite(episode.task).removesuffix(f"/{episode.spec.id}")
        for place, hit in enumerate(_shown(episode)):
            new = Influence(ids=hit.sources, text=hit.line, scenario=scenario)
            memory = memories.setdefault((scenario, hit.text, *hit.sources), new)
            memory.injected += 1
            memory.helped += place in mattered and passed
            memory.hurt += place in mattered and not passed
    every = sorted(memories.values(), key=lambda each: -each.injected)
    return MemoryLedger(
        agent=agent,
        tasks=len(sample),
        helped=sorted((e for e in every if e.helped), key=lambda each: -each.helped),
        hurt=sorted((e for e in every if e.hurt), key=lambda each: -each.hurt),
        never_mattered=[each for each in every if not (each.helped or each.hurt)],
    )


class RemovalSearch:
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
