"""Greedy decoding with an 8-bit model that `quantize.py` wrote, in ONNX Runtime.

Rounding to 8 bits magnifies any change in the order of a sum, so a reply must be computed the same
way in any company. No row is padded, each token is scaled by itself, and a prompt is read in pieces
whose ends depend on that prompt alone.
"""

import threading
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np

from harness.models.inference import Engine, PromptIds, Rows
from harness.models.native import ONNX_FILE, onnx_session
from harness.models.snapshot import stop_ids

_PIECE = 256  # tokens
_STATE_BYTES = 768 * 2**20  # for the replies that are written side by side; one may need more
_MOST_SLOTS = 32  # more are no faster


@dataclass
class _Writing:
    """A reply under way."""

    index: int
    job: PromptIds
    logits: Rows  # of its newest token
    length: int = 1


class _Slots:
    """Attention's keys and values for some prompts, in place for ONNX Runtime to add to."""

    def __init__(self, tensors: int, heads: int, width: int, tokens: int) -> None:
        fitting = _STATE_BYTES // (tensors * heads * tokens * width * 4)
        self.count, self.tokens = min(max(fitting, 1), _MOST_SLOTS), tokens
        self.states = np.zeros((tensors, self.count, heads, tokens, width), np.float32)
        self.pieces: list[list[list[int]]] = [[] for _ in range(self.count)]  # that each has read

    def copy(self, source: int, target: int, tokens: int) -> None:
        for tensor in self.states:
            tensor[target, :, :tokens] = tensor[source, :, :tokens]

    def begin(self, slot: int, pieces: list[list[int]]) -> int:
        """Give a slot as many of the first pieces as any slot has read. Returns how many."""
        shared = [_in_common(pieces, read) for read in self.pieces]
        count = max(shared)
        self.copy(shared.index(count), slot, sum(map(len, pieces[:count])))
        self.pieces[slot] = pieces[:count]
        return count


class OnnxGenerator(Engine[PromptIds, list[int]]):
    batch_tokens = 4096
    spread = 4  # a short prompt beside a long one wastes memory, but no time

    def __init__(self, folder: Path, converted: Path) -> None:
        self._model = onnx_session(converted / ONNX_FILE)
        self._stop_ids = stop_ids(folder)
        states = [each for each in self._model.get_inputs() if each.name.startswith("past")]
        _, heads, _, width = states[0].shape
        self._layout = (len(states), heads, width)
        self._slots = _Slots(*self._layout, tokens=1)
        self._lock = threading.Lock()  # a reader and a judge may share the engine

    def run(self, jobs: Sequence[PromptIds]) -> list[list[int]]:
        replies: list[list[int]] = [[] for _ in jobs]
        with self._lock:
            for index, logits in self.steps(jobs):
                replies[index].append(int(logits.argmax()))
        return replies

    def steps(self, jobs: Sequence[PromptIds]) -> Iterator[tuple[int, Rows]]:
        """A job's index and logits, for each token written. A job starts when a slot is free."""
        needed = max(job.tokens + job.max_tokens for job in jobs)
        if not needed <= self._slots.tokens <= needed * 1.25:
            self._slots = _Slots(*self._layout, tokens=needed + needed // 16)
        waiting = deque(enumerate(jobs))
        active: list[_Writing] = []  # by slot
        while waiting or active:
            if waiting and len(active) < self._slots.count:
                index, job = waiting.popleft()
                active.append(_Writing(index, job, self._read(job, slot=len(active))))
                yield index, active[-1].logits
            else:
                self._write(active)
                yield from ((each.index, each.logits) for each in active)
            self._drop_finished(active)

    def _read(self, job: PromptIds, slot: int) -> Rows:
        starts = sorted({min(job.opening, job.tokens - 1), *range(0, job.tokens, _PIECE)})
        pieces = [job.ids[start:end] for start, end in pairwise([*starts, job.tokens])]
        known = self._slots.begin(slot, pieces[:-1])  # the last is needed for its logits
        for start, piece in zip(starts[known:], pieces[known:], strict=True):
            logits: Rows = self._forward([piece], [start], slot)[0]
            self._slots.pieces[slot].append(piece)
        return logits

    def _write(self, active: list[_Writing]) -> None:
        newest = [[int(each.logits.argmax())] for each in active]
        places = [each.job.tokens + each.length - 1 for each in active]
        for each, logits in zip(active, self._forward(newest, places, 0), strict=True):
            each.logits, each.length = logits, each.length + 1

    def _drop_finished(self, active: list[_Writing]) -> None:
        """The last reply moves into a finished one's slot, so that those in use stay adjacent."""
        for slot, each in reversed(list(enumerate(active))):
            if each.length == each.job.max_tokens or each.logits.argmax() in self._stop_ids:
                last = active.pop()
                if last is not each:
                    active[slot] = last
                    self._slots.copy(len(active), slot, last.job.tokens + last.length)
                    self._slots.pieces[slot] = list(self._slots.pieces[len(active)])

    def _forward(self, ids: list[list[int]], starts: list[int], slot: int) -> Rows:
        """The logits after each row of ids, which continue the slots from `slot` on."""
        positions = np.add.outer(starts, range(len(ids[0])), dtype=np.int64)
        inputs = {
            "ids": np.array(ids, np.int64),
            "positions": positions,
            "last": positions[:, -1].astype(np.int32),
            "longest": np.array([positions.max() + 1], np.int32),
        }
        binding = self._model.io_binding()
        for name, values in inputs.items():
            binding.bind_cpu_input(name, values)
        binding.bind_output("logits")
        for number, state in enumerate(self._slots.states[:, slot : slot + len(ids)]):
            memory = ("cpu", 0, np.float32, state.shape, state.ctypes.data)
            binding.bind_input(f"past{number}", *memory)
            binding.bind_output(f"present{number}", *memory)
        self._model.run_with_iobinding(binding)
        logits: Rows = binding.get_outputs()[0].numpy()[:, -1].copy()
        if np.isnan(logits).any():
            raise ArithmeticError("its scores for the next token are not numbers")
        return logits


def _in_common(one: list[list[int]], other: list[list[int]]) -> int:
    unequal = (at for at, (a, b) in enumerate(zip(one, other, strict=False)) if a != b)
    return next(unequal, min(len(one), len(other)))
