"""Run folders read as columns of numbers, so that 100,000 episodes are small and quick."""

import math
import re
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import chain
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

import numpy as np

from harness.core.episode import Ingest, Markers, Outcome, Record, Retrieval, Status, Usage
from harness.core.errors import InputError
from harness.core.scenario import TaskFolder
from harness.core.text import digest
from harness.reports.figures import (
    CITED,
    CLASS,
    CLASS_AND_PERIOD,
    ON,
    PASS_RATE,
    RECALL,
    SHADOW_AGREEMENT,
    SHADOW_RECALL,
)
from harness.reports.stats import Bools, Floats, Indices
from harness.reports.wording import order
from harness.runs.folder import ArmSample, RunFolder, Sample, read_sample
from harness.runs.manifest import AgentEntry, Manifest

# Ours, and not a user's metric with a name like it.
_OF_EVIDENCE = re.compile(
    r"(shadow_)?recall_(flat|all|any|session|ran_out)|recalled_at_|cited_flat"
)

_PARTS = {
    "outcome": (
        "repeat",
        "answer_hash",
        "judgeable",
        "cut_off",
        "empty",
        "seconds",
        "memory_file_bytes",
        "memories_left_out",
    ),
    "grade": ("passed", "stale_used"),
    "retrieval": tuple(
        field for field in Retrieval.model_fields if field not in ("metrics", "unmeasured")
    ),
    "markers": tuple(Markers.model_fields),
}
_outcome, _grade, _retrieval, _markers = (attrgetter(*fields) for fields in _PARTS.values())
_facts = attrgetter("cluster", "category", "tags", "unanswerable")

_Rows = dict[tuple[str, str], dict[tuple[str, int], "_Kept"]]  # by agent and arm, task and repeat


@dataclass(frozen=True)
class Run:
    manifest: Manifest
    tasks: "Tasks"
    agents: dict[str, dict[str, "Episodes"]]  # by agent, then arm
    ingests: list[Ingest]
    samples: dict[tuple[str, str], tuple[Sample, ArmSample]]  # by agent and arm

    @property
    def arms(self) -> list["Episodes"]:
        return [episodes for arms in self.agents.values() for episodes in arms.values()]

    @property
    def memory_on(self) -> dict[str, "Episodes"]:
        return {name: arms[ON] for name, arms in self.agents.items() if ON in arms}

    @property
    def missing(self) -> int:
        """How many episodes are still to run. Imported answers and a settled sign leave none."""
        complete = self.manifest.imported or self.manifest.stopped == "decided"
        return 0 if complete else sum(map(self.not_run, self.arms))

    def not_run(self, episodes: "Episodes") -> int:
        return max(0, self.manifest.suite.selected * self.manifest.settings.repeats - len(episodes))

    def ingests_of(self, episodes: "Episodes") -> list[Ingest]:
        return [i for i in self.ingests if i.arm == episodes.arm and episodes.agent in i.agents]


def read_run(paths: Sequence[Path | str]) -> Run:
    """One run, from one folder or from several that differ only in their agents and arms."""
    if not paths:
        raise InputError("name at least one run folder")
    folders = [RunFolder(path) for path in paths]
    manifest = reduce(_merged, folders[1:], folders[0].manifest())
    rows: _Rows = {
        (agent, arm): {} for agent, entry in manifest.agents.items() for arm in entry.arms
    }
    facts: dict[str, _TaskFacts] = {}
    for folder in folders:
        for (agent, arm), found in _read(folder, facts).items():
            earlier = rows.setdefault((agent, arm), {})
            if twice := earlier.keys() & found.keys():
                raise InputError(
                    f"{folder.path} repeats an episode of an earlier folder: agent {agent}, "
                    f"arm {arm}, task {min(twice)[0]}. To see what changed between runs, use "
                    "`harness compare`."
                )
            earlier.update(found)
    tasks, graded = Tasks(facts), not manifest.settings.retrieval_only
    agents: dict[str, dict[str, Episodes]] = {}
    for agent, arm in sorted(rows, key=lambda pair: order(*pair)):
        agents.setdefault(agent, {})[arm] = Episodes(agent, arm, rows[agent, arm], tasks, graded)
    ingests = [ingest for folder in folders for ingest in folder.latest_ingests()]
    samples = {
        (part.agent, part.arm): (sample, part)
        for sample in filter(None, map(read_sample, folders))
        for part in sample.arms
    }
    return Run(manifest, tasks, agents, ingests, samples)


def _merged(ours: Manifest, folder: RunFolder) -> Manifest:
    theirs = folder.manifest()
    differences = ours.differences(theirs)
    if ours.prices and theirs.prices and ours.prices != theirs.prices:
        differences.append("prices")
    if differences:
        raise InputError(
            f"{folder.path} cannot share a report with the folders before it. "
            f"They differ in: {'; '.join(differences)}"
        )
    agents = ours.agents | {
        name: _joined(ours.agents.get(name, entry), entry) for name, entry in theirs.agents.items()
    }
    return ours.model_copy(
        update={
            "agents": agents,
            **ours.joined(theirs),
            "stopped": max(filter(None, [ours.stopped, theirs.stopped]), default=None),
            "prices": ours.prices or theirs.prices,
        }
    )


def _joined(first: AgentEntry, second: AgentEntry) -> AgentEntry:
    canary = max(
        first.canary, second.canary, key=[None, "inconclusive", "isolated", "leaked"].index
    )
    return first.model_copy(update={"arms": first.arms | second.arms, "canary": canary})


class _Spec(Record):
    folder: TaskFolder | None = None


class _Line(Outcome):
    """An outcome with its answer, but still without the prompt and the events."""

    spec: _Spec
    answer: str | None = None

    @property
    def judgeable(self) -> bool:
        """Whether a judge decides it, and not a script, a limit or a crash."""
        scripted = self.spec.folder and self.spec.folder.scripted
        return self.status in ("answered", "ungraded") and self.answer is not None and not scripted

    @property
    def answer_hash(self) -> int:
        return zlib.crc32((self.answer or "").encode())

    @property
    def empty(self) -> bool:
        return not (self.answer or "").strip()


class _TaskFacts(NamedTuple):
    cluster: str
    category: str
    tags: dict[str, str]
    unanswerable: bool


class _Kept(NamedTuple):
    """What is kept of an episode while a run is read: a sixth of an Outcome's memory."""

    parts: tuple[tuple[float | None, ...] | None, ...]  # in the order of _PARTS
    metrics: dict[str, float]
    usage: tuple[Usage, Usage, Usage | None]  # recall, answer, judge
    status: str
    reason: str | None
    unreadable: str
    unmeasured: str | None
    judge: str | None


def _kept(outcome: _Line) -> _Kept:
    grade, retrieval, markers = outcome.grade, outcome.retrieval, outcome.markers
    return _Kept(
        (
            _outcome(outcome),
            _grade(grade) if grade else None,
            _retrieval(retrieval) if retrieval else None,
            _markers(markers) if markers else None,
        ),
        (grade.metrics if grade else {}) | (retrieval.metrics if retrieval else {}),
        (outcome.recall_usage, outcome.answer_usage, grade.usage if grade else None),
        outcome.status,
        outcome.reason,
        outcome.unreadable,
        retrieval.unmeasured if retrieval else None,
        grade.judge if grade else None,
    )


def _read(folder: RunFolder, facts: dict[str, _TaskFacts]) -> _Rows:
    rows: _Rows = defaultdict(dict)
    for outcome in folder.episodes.read(_Line):
        task = outcome.task
        rows[outcome.agent, outcome.arm][task, outcome.repeat] = _kept(outcome)  # a retry replaces
        if task not in facts:
            facts[task] = _TaskFacts._make(_facts(outcome))
    return rows


class Tasks:
    """A run's tasks, numbered in the order of their ids."""

    def __init__(self, facts: Mapping[str, _TaskFacts]) -> None:
        self.ids = sorted(facts)
        self.numbers = {task: number for number, task in enumerate(self.ids)}
        ordered = [facts[task] for task in self.ids]
        clusters: dict[str, int] = {}
        self.clusters: Indices = np.array(
            [clusters.setdefault(task.cluster, len(clusters)) for task in ordered], np.intp
        )
        self.answerable: Bools = ~np.array([task.unanswerable for task in ordered], bool)
        self.to_answer: Indices = np.flatnonzero(self.answerable)
        self.all: Indices = np.arange(len(ordered))
        self.groups = _groups(ordered)

    def __len__(self) -> int:
        return len(self.ids)

    def named(self, tasks: Indices) -> list[str]:
        """The id of each, once."""
        return [self.ids[task] for task in dict.fromkeys(tasks.tolist())]


def _groups(tasks: list[_TaskFacts]) -> dict[str, dict[str, Indices]]:
    """The tasks of each class, and of each value of each tag."""
    groups: dict[str, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    for number, task in enumerate(tasks):
        groups[CLASS][task.category].append(number)
        for tag, value in task.tags.items():
            groups[f"tag {tag}" if tag == CLASS else tag][value].append(number)
        if "period" in task.tags:
            groups[CLASS_AND_PERIOD][f"{task.category}/{task.tags['period']}"].append(number)
    return {
        grouping: {name: np.array(members[name], np.intp) for name in sorted(members)}
        for grouping, members in sorted(groups.items())
    }


class Episodes:
    """One agent's episodes in one arm, sorted so that no sum depends on the order of the run.

    `episodes["fired"]` is a field of the records, with true as 1, and NaN for unknown or absent.
    """

    def __init__(
        self,
        agent: str,
        arm: str,
        rows: Mapping[tuple[str, int], _Kept],
        tasks: Tasks,
        graded: bool,
    ) -> None:
        task = np.array([tasks.numbers[task] for task, _ in rows], np.intp)
        in_order = np.lexsort((np.array([repeat for _, repeat in rows]), task))
        self.agent, self.arm, self.tasks = agent, arm, tasks
        self.task: Indices = task[in_order]
        self.rows = list(rows.values())  # left as read, which is far quicker to walk through
        status = np.array([row.status for row in self.rows], object)[in_order]
        self.error: Bools = status == "error"
        self.crashed: Bools = status == "crashed"
        self._columns = {field: values[in_order] for field, values in _columns(self.rows).items()}
        # A limit or a crash has no grade either, on a task that the judge cannot grade.
        fails = self.crashed | (status == "limit")
        self.ungraded: Bools = (status == "ungraded") | (fails & np.isnan(self["passed"]) & graded)
        self.done: Bools = (status != "skipped") & ~self.error  # ungraded ones still have a recall
        self.attempted: Bools = (status != "skipped") & ~self.ungraded
        self.unmeasured = Counter(row.unmeasured for row in self.rows if row.status != "error")
        rewritten = np.array([row.unmeasured == "rewritten" for row in self.rows], bool)[in_order]
        measured = self._measured(in_order)
        # Each task's mean over its repeats, for the pass rate and every metric that applies.
        self.measures = {
            name: means
            for name, values in measured.items()
            if not np.isnan(means := self.by_task(values)).all()
        }
        self._untold = {
            name: self.count_by_task(self.done & rewritten & np.isnan(values)) > 0
            for name, values in measured.items()
            if _OF_EVIDENCE.match(name) or name == "stale_recalled"
        }

    def __str__(self) -> str:
        return f"{self.agent} in {self.arm}"

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, field: str) -> Floats:
        return self._columns[field]

    def total(self, field: str) -> int:
        return int(np.nansum(self[field]))

    def most(self, field: str) -> int:
        return int(self[field].max(initial=0))

    def reasons(self, status: Status) -> list[str | None]:
        return [row.reason for row in self.rows if row.status == status]

    def count_by_task(self, chosen: Bools) -> Indices:
        return np.bincount(self.task[chosen], minlength=len(self.tasks))

    def by_task(self, values: Floats) -> Floats:
        """Each task's mean over the repeats that have a value and no error; NaN if none has."""
        known = self.done & ~np.isnan(values)
        sums = np.bincount(self.task[known], values[known], minlength=len(self.tasks))
        with np.errstate(invalid="ignore"):
            return sums / self.count_by_task(known)

    def measure(self, name: str) -> Floats:
        return self.measures.get(name, np.full(len(self.tasks), np.nan))

    def tells(self, name: str, among: Indices) -> bool:
        """A miss always shows and a rewritten hit does not, so a mean without those is too low."""
        return name not in self._untold or not self._untold[name][among].any()

    @property
    def counts_citations(self) -> bool:
        """Whether an earlier harness measured recall, for which citing the evidence was enough."""
        return RECALL in self.measures and CITED not in self.measures

    @cached_property
    def basis(self) -> str:
        """A digest that changes when an episode is added, retried or graded otherwise."""
        fields = [self[field].tolist() for field in ("repeat", "answer_hash", "passed")]
        judges = sorted({row.judge or "" for row in self.rows})
        return digest([self.tasks.ids[task] for task in self.task], fields, judges)

    @cached_property
    def usage(self) -> list[Usage]:
        """The totals for recall, answer and judge."""
        return [_sum([row.usage[phase] for row in self.rows]) for phase in range(3)]

    def _measured(self, in_order: Indices) -> dict[str, Floats]:
        metrics = [row.metrics for row in self.rows]
        measured = {PASS_RATE: self["passed"]}
        for name in sorted(set(chain.from_iterable(metrics))):
            values = np.array([found.get(name, math.nan) for found in metrics])[in_order]
            if name == "f1" or _OF_EVIDENCE.match(name):
                values[~self.tasks.answerable[self.task]] = np.nan
            measured[name] = values
        measured |= {name: self[name] for name in ("stale_recalled", "stale_used")}
        blind = set(self._untraceable(measured))
        return {name: values for name, values in measured.items() if name not in blind}

    def _untraceable(self, measured: dict[str, Floats]) -> Iterator[str]:
        """Without source ids only silent recalls get a score, and their mean is a false zero."""
        known: dict[str, Bools] = defaultdict(lambda: np.zeros(len(self), bool))
        known.update({name: ~np.isnan(values) for name, values in measured.items()})
        if self.unmeasured["no source ids"]:
            yield from (
                name for name in measured if _OF_EVIDENCE.match(name) and name != SHADOW_RECALL
            )
            if not known["stale_recalled"][self["fired"] == 1].any():
                yield "stale_recalled"
        if (known[SHADOW_AGREEMENT] & known[RECALL] & ~known[SHADOW_RECALL]).any():
            yield SHADOW_RECALL


def _columns(rows: list[_Kept]) -> dict[str, Floats]:
    columns: dict[str, Floats] = {}
    for position, fields in enumerate(_PARTS.values()):
        parts = [row.parts[position] for row in rows]
        present = np.fromiter(map(bool, parts), bool, len(parts))
        values = np.fromiter(chain.from_iterable(filter(None, parts)), float)
        table = np.full((len(fields), len(rows)), np.nan)
        table[:, present] = values.reshape(-1, len(fields)).T
        columns |= zip(fields, table, strict=True)
    return columns


def _sum(usages: list[Usage | None]) -> Usage:
    spent = [usage for usage in usages if usage and usage.calls]
    return Usage(*(sum(map(attrgetter(field), spent)) for field in Usage.__dataclass_fields__))
