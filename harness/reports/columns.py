"""Episodes as columns of numbers, so that a hundred thousand of them are small and quick."""

import math
import re
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from functools import cached_property
from itertools import chain
from operator import attrgetter
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from harness.core.episode import Markers, Outcome, Record, Retrieval, Status, Usage
from harness.core.scenario import TaskFolder
from harness.core.text import digest
from harness.reports.stats import Floats, Indices

Bools = NDArray[np.bool_]

CLASS = "class"
CLASS_AND_PERIOD = "class/period"
FLOOR = "fama_floor"  # the same in every arm, so nothing is subtracted from it
PASS_RATE = "pass_rate"
RECALL = "recall_flat"
CITED = "cited_flat"
RECALL_AT_LEAST, RECALL_AT_MOST = "recalled_at_least", "recalled_at_most"
SHADOW_RECALL = "shadow_recall_flat"
SHADOW_AGREEMENT = "shadow_top1_agreement"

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


class _Spec(Record):
    folder: TaskFolder | None = None


class Answered(Outcome):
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


class TaskFacts(NamedTuple):
    cluster: str
    category: str
    tags: dict[str, str]
    unanswerable: bool


class Row(NamedTuple):
    """What is kept of an episode while a run is read: a sixth of an Outcome's memory."""

    parts: tuple[tuple[float | None, ...] | None, ...]  # in the order of _PARTS
    metrics: dict[str, float]
    usage: tuple[Usage, Usage, Usage | None]  # recall, answer, judge
    status: str
    reason: str | None
    unreadable: str
    unmeasured: str | None
    judge: str | None


def row(outcome: Answered) -> Row:
    grade, retrieval, markers = outcome.grade, outcome.retrieval, outcome.markers
    return Row(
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


class Tasks:
    """A run's tasks, numbered in the order of their ids."""

    def __init__(self, facts: Mapping[str, TaskFacts]) -> None:
        self.ids = sorted(facts)
        self.numbers = {task: number for number, task in enumerate(self.ids)}
        ordered = [facts[task] for task in self.ids]
        clusters: dict[str, int] = {}
        self.clusters: Indices = np.array(
            [clusters.setdefault(task.cluster, len(clusters)) for task in ordered], np.intp
        )
        self.answerable: Bools = ~np.array([task.unanswerable for task in ordered], bool)
        self.all: Indices = np.arange(len(ordered))
        self.groups = _groups(ordered)

    def __len__(self) -> int:
        return len(self.ids)


def _groups(tasks: list[TaskFacts]) -> dict[str, dict[str, Indices]]:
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

    def __init__(self, rows: Mapping[tuple[str, int], Row], tasks: Tasks, graded: bool) -> None:
        task = np.array([tasks.numbers[task] for task, _ in rows], np.intp)
        order = np.lexsort((np.array([repeat for _, repeat in rows]), task))
        self.tasks = tasks
        self.task: Indices = task[order]
        self.rows = list(rows.values())  # left as read, which is far quicker to walk through
        status = np.array([row.status for row in self.rows], object)[order]
        self.error: Bools = status == "error"
        self.crashed: Bools = status == "crashed"
        self._columns = {field: values[order] for field, values in _columns(self.rows).items()}
        # A limit or a crash has no grade either, on a task that the judge cannot grade.
        fails = self.crashed | (status == "limit")
        self.ungraded: Bools = (status == "ungraded") | (fails & np.isnan(self["passed"]) & graded)
        self.done: Bools = (status != "skipped") & ~self.error  # ungraded ones still have a recall
        self.attempted: Bools = (status != "skipped") & ~self.ungraded
        self.unmeasured = Counter(row.unmeasured for row in self.rows if row.status != "error")
        self.rewritten: Bools = np.array(
            [row.unmeasured == "rewritten" for row in self.rows], bool
        )[order]
        measured = self._measured(order)
        # Each task's mean over its repeats, for the pass rate and every metric that applies.
        self.measures = {
            name: means
            for name, values in measured.items()
            if not np.isnan(means := self.by_task(values)).all()
        }
        self._untold = {
            name: self.count_by_task(self.done & self.rewritten & np.isnan(values)) > 0
            for name, values in measured.items()
            if _OF_EVIDENCE.match(name) or name == "stale_recalled"
        }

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

    def usage(self) -> list[Usage]:
        """The totals for recall, answer and judge."""
        return [_sum([row.usage[phase] for row in self.rows]) for phase in range(3)]

    def _measured(self, order: Indices) -> dict[str, Floats]:
        metrics = [row.metrics for row in self.rows]
        measured = {PASS_RATE: self["passed"]}
        for name in sorted(set(chain.from_iterable(metrics))):
            values = np.array([found.get(name, math.nan) for found in metrics])[order]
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


def _columns(rows: list[Row]) -> dict[str, Floats]:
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
