"""From logs that have no questions to a task file. No agent has a say in which tasks are kept."""

import heapq
import json
import shlex
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from random import Random

import yaml

from harness.core import limits
from harness.core.errors import InputError, RunStopped
from harness.core.options import ModelSpec, Options
from harness.engine.runtime import Runtime
from harness.reports.wording import count as counted
from harness.tasks.exports.transcript import LeftOut, spell_out
from harness.tasks.reading import refusing_os_errors
from harness.tools.generate.drafts import Draft
from harness.tools.generate.found import add_found
from harness.tools.generate.planted import add_planted
from harness.tools.generate.sample import read_sample
from harness.tools.generate.written import Writer

DEFAULT_COUNT = 60
CHARACTERS_A_TASK = 4000  # of history, which an agent that summarizes must read in full

_SUFFIXES = (".jsonl", ".json", ".yaml", ".yml")
_FEWEST_HISTORIES = 12  # that are taken, where the logs have as many
_TASKS_A_HISTORY = 5
_FULL_HISTORY = 60  # messages; a shorter history gets fewer tasks
_TASKS_FOR_ONE_UNANSWERABLE = 12  # memory-off passes these, so they stay below a tenth
_FEWEST_WITH_UNANSWERABLE = 10


@dataclass(frozen=True)
class Generated:
    """What `generate` wrote."""

    path: Path
    classes: dict[str, int]  # tasks of each
    histories: int
    messages: int  # of the logs, without the planted ones
    left_out: dict[str, int]
    turned_down: dict[str, int]  # a model's questions, by the reason

    @property
    def tasks(self) -> int:
        return sum(self.classes.values())

    def __str__(self) -> str:
        histories = counted(self.histories, "history", "histories")
        lines = [
            f"Wrote {counted(self.tasks, 'task')} on {histories} "
            f"({counted(self.messages, 'message')}) to {self.path}:",
            *(f"{number:>7,} {name}" for name, number in sorted(self.classes.items())),
        ]
        for title, counts in (("Turned down", self.turned_down), ("Left out", self.left_out)):
            most_first = Counter(counts).most_common()
            lines += [f"{title}:", *(f"{n:>7,} {what}" for what, n in most_first)] if counts else []
        if self.histories == 1:
            lines.append("With one history, a verdict holds for that history alone.")
        lines += ["", "Read the tasks, and mend or delete any that are poor. Then:"]
        return "\n".join([*lines, f"  harness run {shlex.quote(str(self.path))}"])


def generate(
    logs: str | Path,
    out: str | Path = "tasks.yaml",
    count: int = DEFAULT_COUNT,
    model: ModelSpec | None = None,
    seed: int = 0,
    size: int | None = None,
) -> Generated:
    """Write `count` tasks about the newest `size` characters of the logs to a new file.

    Without a `model`, the facts are found by rules or planted, and nothing leaves the machine.
    """
    out = Path(out).expanduser()
    _check(out, count, size)
    left_out, turned_down = LeftOut(), Counter[str]()
    most_histories = min(count, max(_FEWEST_HISTORIES, count // _TASKS_A_HISTORY))
    size = size or max(count, DEFAULT_COUNT) * CHARACTERS_A_TASK
    histories = read_sample(str(logs), most_histories, size, left_out)
    drafts = [
        Draft(name, memories, Random(f"{seed} {name}")) for name, memories in histories.items()
    ]
    shares = _shares(count, [min(len(draft.logged), _FULL_HISTORY) for draft in drafts], least=1)
    if model is None:
        _add_exact(drafts, shares)
    else:
        turned_down = _add_written(drafts, shares, model, seed)
    drafts = [draft for draft in drafts if draft.tasks]
    _write(out, [draft.scenario() for draft in drafts])
    classes = Counter(str(task["class"]) for draft in drafts for task in draft.tasks)
    messages = sum(len(draft.logged) for draft in drafts)
    return Generated(out, dict(classes), len(drafts), messages, dict(+left_out), dict(turned_down))


def _check(out: Path, count: int, size: int | None) -> None:
    if count < 1 or (size is not None and size < 1):
        raise InputError("count and size must be above zero")
    limits.enforce(count, limits.GENERATED_TASKS, "tasks", "count")
    if out.suffix.lower() not in _SUFFIXES:
        raise InputError(f"{out}: end the task file's name with one of {', '.join(_SUFFIXES)}")
    if out.exists():
        raise InputError(f"{out} exists, and may hold your edits. Remove it, or give another --out")


def _add_exact(drafts: list[Draft], shares: list[int]) -> None:
    """Found facts make up to half of the answerable tasks, and planted ones the rest."""
    count = sum(shares)
    traps = max(count // _TASKS_FOR_ONE_UNANSWERABLE, int(count >= _FEWEST_WITH_UNANSWERABLE))
    asked: set[str] = set()
    planted = 0
    for draft, share, unanswerable in zip(drafts, shares, _shares(traps, shares, 0), strict=True):
        answerable = share - unanswerable
        add_found(draft, (answerable + 1) // 2, asked)
        rest = answerable - len(draft.tasks)
        add_planted(draft, range(planted, planted := planted + rest), unanswerable)


def _add_written(drafts: list[Draft], shares: list[int], model: ModelSpec, seed: int) -> LeftOut:
    with Runtime(Options(model=model)) as runtime:
        writer, owed = Writer(runtime.model(seed), runtime.open_judge("stance"), sum(shares)), 0
        # What a short history cannot give is asked of the longer ones.
        for draft, share in reversed(list(zip(drafts, shares, strict=True))):
            writer.add(draft, owed := owed + share)
            owed -= len(draft.tasks)
    if owed == sum(shares):
        reasons = spell_out(writer.turned_down) or "no message is long enough to ask about"
        raise RunStopped(f"the model wrote no usable task ({reasons}). Try another, or no --model")
    return writer.turned_down


def _shares(total: int, weights: Sequence[int], least: int) -> list[int]:
    """Whole numbers in proportion to the weights, by Sainte-Laguë's method."""
    shares = [least] * len(weights)
    claims = [(-weight / (2 * least + 1), index) for index, weight in enumerate(weights)]
    heapq.heapify(claims)
    for _ in range(total - sum(shares)):
        index = claims[0][1]
        shares[index] += 1
        heapq.heapreplace(claims, (-weights[index] / (2 * shares[index] + 1), index))
    return shares


def _write(out: Path, scenarios: list[dict[str, object]]) -> None:
    if out.suffix.lower() == ".jsonl":
        records = [json.dumps(scenario, ensure_ascii=False) + "\n" for scenario in scenarios]
    elif out.suffix.lower() == ".json":
        records = [json.dumps(scenarios, ensure_ascii=False, indent=2) + "\n"]
    else:
        records = [yaml.safe_dump(scenarios, allow_unicode=True, sort_keys=False, width=100)]
    data = [record.encode() for record in records]
    what = "bytes that a run reads at once. Give a smaller --size"
    limits.enforce(max(map(len, data)), limits.RECORD_BYTES, what, out)
    with refusing_os_errors(out):
        out.parent.mkdir(parents=True, exist_ok=True)
        with out.open("xb") as file:
            file.writelines(data)
