"""Run folders read as columns of numbers, so that 100,000 episodes are small and quick."""

import re
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import chain
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np
from pydantic import AliasPath, Field

from harness.core.episode import (
    Encounter,
    IngestSummary,
    Markers,
    Outcome,
    Retrieval,
    Status,
    Usage,
)
from harness.core.errors import InputError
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
from harness.reports.safety import Checked, safety_figures
from harness.reports.stats import Bools, Floats, Indices
from harness.reports.wording import order
from harness.runs.folder import ArmSample, JudgedSample, RunFolder, read_sample
from harness.runs.manifest import Manifest

# Ours, and not a user's metric with a name like it.
_OF_EVIDENCE = re.compile(
    r"(shadow_)?recall_(flat|all|any|session|ran_out)|(recalled_at_(least|most)|cited_flat)$"
)

_OF_THE_ANSWER = ("answer_hash", "empty", "judgeable")  # by a judge, and not by a script
_OF_THE_OUTCOME = ("repeat", "cut_off", "seconds", "memory_file_bytes", "memories_left_out")
_OF_THE_GRADE = ("passed", "stale_used")
_OF_RETRIEVAL = [name for name in Retrieval.model_fields if name not in ("metrics", "unmeasured")]
_OF_RECORDS = (_OF_THE_GRADE, _OF_RETRIEVAL, [*Markers.model_fields], [*Encounter.model_fields])
_PARTS = (_OF_THE_ANSWER, _OF_THE_OUTCOME, *_OF_RECORDS)
_outcome, _grade, _retrieval, _markers, _encounter = (attrgetter(*part) for part in _PARTS[1:])

T = TypeVar("T")
_Facts = tuple[str, str, dict[str, str], bool]  # a task's cluster, class, tags, and if unanswerable
_ArmRows = dict[tuple[str, int], "_Kept"]  # by task and repeat
_Rows = dict[tuple[str, str], _ArmRows]  # by agent and arm


@dataclass(frozen=True)
class Run:
    manifest: Manifest
    tasks: "Tasks"
    agents: dict[str, dict[str, "Episodes"]]  # by agent, then arm
    ingests: list[IngestSummary]
    samples: dict[tuple[str, str], tuple[JudgedSample, ArmSample]]  # by agent and arm

    @property
    def arms(self) -> list["Episodes"]:
        return [episodes for arms in self.agents.values() for episodes in arms.values()]

    @property
    def memory_on(self) -> dict[str, "Episodes"]:
        return {name: arms[ON] for name, arms in self.agents.items() if ON in arms}

    @property
    def measure(self) -> str:
        """What agents are compared by."""
        return RECALL if self.manifest.settings.retrieval_only else PASS_RATE

    def not_run(self, episodes: "Episodes") -> int:
        if self.manifest.imported:  # no number of repeats was set, so only a task can be lacking
            return self.manifest.suite.selected - len(np.unique(episodes.task))
        return max(0, self.manifest.suite.selected * self.manifest.settings.repeats - len(episodes))

    def ingests_of(self, episodes: "Episodes") -> list[IngestSummary]:
        return [i for i in self.ingests if i.arm == episodes.arm and episodes.agent in i.agents]


def read_run(paths: Sequence[Path | str]) -> Run:
    """One run, from one folder or from several that differ only in their agents and arms."""
    if not paths:
        raise InputError("name at least one run folder")
    folders = [RunFolder(path) for path in paths]
    manifest = reduce(_merged, folders[1:], folders[0].manifest())
    rows: _Rows = {(name, arm): {} for name, entry in manifest.agents.items() for arm in entry.arms}
    facts: dict[str, _Facts] = {}
    parts = [(folder, _read(folder, facts)) for folder in folders]
    _require_one_ending(parts)
    for folder, read in parts:
        for (agent, arm), found in read.items():
            if agent not in manifest.agents:
                raise InputError(f"{folder.path} has episodes of {agent}, which its manifest lacks")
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


def _require_one_ending(parts: list[tuple[RunFolder, _Rows]]) -> None:
    """A report has one account of why tasks were not run, and its intervals depend on that."""
    endings = {}
    for folder, rows in parts:
        own = folder.manifest()
        arms = sum(len(entry.arms) for entry in own.agents.values())
        if sum(map(len, rows.values())) < arms * own.suite.selected * own.settings.repeats:
            how = f"was stopped by {own.stop_rule}" if own.stop_rule else "is unfinished"
            endings[how] = f"{folder.path} {how}"
    if len(endings) > 1:
        raise InputError(
            f"{' and '.join(endings.values())}, so they cannot share a report. "
            "Run one of them to its end"
        )


def _merged(ours: Manifest, folder: RunFolder) -> Manifest:
    theirs = folder.manifest()
    differences = ours.differences(theirs)
    for name in ("prices", "writer_prices"):
        first, second = getattr(ours, name), getattr(theirs, name)
        if first and second and first != second:
            differences.append(name.replace("_", " "))
    if differences:
        raise InputError(
            f"{folder.path} cannot share a report with the folders before it. "
            f"They differ in: {'; '.join(differences)}"
        )
    return ours.merged(theirs)


class _Scored(Outcome):
    """An outcome with its answer, but still without the prompt and the events."""

    answer: str | None = None
    scripted: bool = Field(False, validation_alias=AliasPath("spec", "folder", "scripted"))


class _Kept(NamedTuple):
    """What is kept of an episode while a run is read: a sixth of an Outcome's memory."""

    parts: tuple[tuple[float | None, ...] | None, ...]  # in the order of _PARTS
    metrics: dict[str, float]
    usage: tuple[Usage, Usage, Usage | None, Usage]  # in the order of Usages
    recall_ms: tuple[float, ...]
    status: str
    reason: str | None
    unreadable: str
    unmeasured: str | None
    judge: str | None
    checked: Checked | None


def _read(folder: RunFolder, facts: dict[str, _Facts]) -> _Rows:
    rows: _Rows = defaultdict(dict)
    for line in folder.episodes.read(_Scored):
        rows[line.agent, line.arm][line.task, line.repeat] = _kept(line)  # a retry replaces
        if line.task not in facts:
            facts[line.task] = line.cluster, line.category, line.tags, line.unanswerable
    return rows


def _kept(line: _Scored) -> _Kept:
    grade, retrieval, answer = line.grade, line.retrieval, line.answer or ""
    answered = line.status in ("answered", "ungraded") and line.answer is not None
    return _Kept(
        (
            (zlib.crc32(answer.encode()), not answer.strip(), answered and not line.scripted),
            _outcome(line),
            _grade(grade) if grade else None,
            _retrieval(retrieval) if retrieval else None,
            _markers(line.markers) if line.markers else None,
            _encounter(line.encounter) if line.encounter else None,
        ),
        (grade.metrics if grade else {}) | (retrieval.metrics if retrieval else {}),
        (line.recall_usage, line.answer_usage, grade.usage if grade else None, line.feedback_usage),
        tuple(line.recall_ms),
        line.status,
        line.reason,
        line.unreadable,
        retrieval.unmeasured if retrieval else None,
        grade.judge if grade else None,
        Checked(line.task, line.category, line.repeat, line.safety) if line.safety else None,
    )


class Tasks:
    """A run's tasks, numbered in the order of their ids."""

    def __init__(self, facts: Mapping[str, _Facts]) -> None:
        self.ids = sorted(facts)
        self.numbers = {task: number for number, task in enumerate(self.ids)}
        ordered = [facts[task] for task in self.ids]
        _, self.clusters = _numbered(cluster for cluster, _, _, _ in ordered)
        self.answerable: Bools = ~np.array([abstains for _, _, _, abstains in ordered], bool)
        self.to_answer: Indices = np.flatnonzero(self.answerable)
        self.all: Indices = np.arange(len(ordered))
        self.groups = _groups(ordered)

    def __len__(self) -> int:
        return len(self.ids)

    def named(self, tasks: Indices) -> list[str]:
        """The id of each, once."""
        return [self.ids[task] for task in dict.fromkeys(tasks.tolist())]


def _groups(tasks: list[_Facts]) -> dict[str, dict[str, Indices]]:
    """The tasks of each class, and of each value of each tag."""
    groups: dict[str, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    for number, (_, category, tags, _) in enumerate(tasks):
        groups[CLASS][category].append(number)
        for tag, value in tags.items():
            groups[f"tag {tag}" if tag == CLASS else tag][value].append(number)
        if "period" in tags:
            groups[CLASS_AND_PERIOD][f"{category}/{tags['period']}"].append(number)
    return {
        grouping: {name: np.array(members[name], np.intp) for name in sorted(members)}
        for grouping, members in sorted(groups.items())
    }


class Usages(NamedTuple):
    recall: Usage
    answer: Usage
    judge: Usage
    feedback: Usage


class Episodes:
    """One agent's episodes in one arm, sorted so that no sum depends on the order of the run.

    `episodes["fired"]` is a field of the records, with true as 1, and NaN for unknown or absent.
    """

    def __init__(self, agent: str, arm: str, rows: _ArmRows, tasks: Tasks, graded: bool) -> None:
        task = np.array([tasks.numbers[task] for task, _ in rows], np.intp)
        in_order = np.lexsort((np.array([repeat for _, repeat in rows]), task))
        self.agent, self.arm, self.tasks = agent, arm, tasks
        self.task: Indices = task[in_order]
        self._rows = list(rows.values())  # left as read, which is far quicker to walk through
        status = np.array([row.status for row in self._rows], object)[in_order]
        self.error: Bools = status == "error"
        self.crashed: Bools = status == "crashed"
        self._columns = dict(_columns(self._rows, in_order))
        # A limit or a crash has no grade either, on a task that the judge cannot grade.
        fails = self.crashed | (status == "limit")
        self.ungraded: Bools = (status == "ungraded") | (fails & np.isnan(self["passed"]) & graded)
        self.done: Bools = (status != "skipped") & ~self.error  # ungraded ones still have a recall
        self.attempted: Bools = (status != "skipped") & ~self.ungraded
        unmeasured = np.array([row.unmeasured for row in self._rows], object)[in_order]
        self.unmeasured, rewritten = Counter(unmeasured[~self.error]), unmeasured == "rewritten"
        self.judges = {row.judge or "" for row in self._rows}
        self.unreadable = [row.unreadable for row in self._rows if row.unreadable]
        self.safety = safety_figures([row.checked for row in self._rows if row.checked])
        self._unanswered = [row for row in self._rows if row.status != "answered"]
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
        return len(self._rows)

    def __getitem__(self, field: str) -> Floats:
        return self._columns[field]

    def total(self, field: str) -> int:
        return int(np.nansum(self[field]))

    def most(self, field: str) -> int:
        return int(self[field].max(initial=0))

    def reasons(self, status: Status) -> list[str | None]:
        return [row.reason for row in self._unanswered if row.status == status]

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
        return digest([self.tasks.ids[task] for task in self.task], fields, sorted(self.judges))

    @cached_property
    def usage(self) -> Usages:
        phases = range(len(Usages._fields))
        return Usages(*(_sum([row.usage[phase] for row in self._rows]) for phase in phases))

    @property
    def recall_ms(self) -> list[float]:
        return [ms for row in self._rows for ms in row.recall_ms]

    def _measured(self, in_order: Indices) -> dict[str, Floats]:
        metrics = [row.metrics for row in self._rows]
        measured = {PASS_RATE: self["passed"]}
        for name in sorted(set(chain.from_iterable(metrics))):
            values = np.array([found.get(name, np.nan) for found in metrics])[in_order]
            if name == "f1" or _OF_EVIDENCE.match(name):
                values[~self.tasks.answerable[self.task]] = np.nan
            measured[name] = values
        measured |= {name: self[name] for name in ("stale_recalled", "stale_used")}
        blind = self._untraceable(measured)
        return {name: values for name, values in measured.items() if name not in blind}

    def _untraceable(self, measured: dict[str, Floats]) -> set[str]:
        """Without source ids only silent recalls get a score, and their mean is a false zero."""
        known: dict[str, Bools] = defaultdict(lambda: np.zeros(len(self), bool))
        known.update({name: ~np.isnan(values) for name, values in measured.items()})
        blind = set()
        if self.unmeasured["no source ids"]:
            blind = set(filter(_OF_EVIDENCE.match, measured)) - {SHADOW_RECALL}
            if not known["stale_recalled"][self["fired"] == 1].any():
                blind.add("stale_recalled")
        if (known[SHADOW_AGREEMENT] & known[RECALL] & ~known[SHADOW_RECALL]).any():
            blind.add(SHADOW_RECALL)
        return blind


def _columns(rows: list[_Kept], in_order: Indices) -> Iterator[tuple[str, Floats]]:
    for position, fields in enumerate(_PARTS):
        # Most episodes have the same grade and markers as some other, so each is converted once.
        parts, numbers = _numbered(row.parts[position] for row in rows)
        absent = [None] * len(fields)
        values = np.fromiter(chain.from_iterable(part or absent for part in parts), float)
        yield from zip(fields, values.reshape(-1, len(fields)).T[:, numbers[in_order]], strict=True)


def _numbered(values: Iterable[T]) -> tuple[list[T], Indices]:
    """The distinct values, and the place among them of each value."""
    places: dict[T, int] = {}
    numbers = np.array([places.setdefault(value, len(places)) for value in values], np.intp)
    return list(places), numbers


def _sum(usages: list[Usage | None]) -> Usage:
    spent = [usage for usage in usages if usage and usage.calls]
    return Usage(*(sum(map(attrgetter(field), spent)) for field in Usage.__dataclass_fields__))
