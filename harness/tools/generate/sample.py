"""The part of the logs that tasks are made from: the newest stretch of the largest histories.

Logs may be gigabytes long, so what cannot be in the sample is dropped as it streams past. A stretch
runs to the end of its history, so that nothing that was dropped can have outdated an answer.
"""

import heapq
import os
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path
from typing import Any

from harness.core.console import Progress
from harness.core.errors import InputError
from harness.core.scenario import Memory
from harness.core.secrets import hide_keys_in_logs
from harness.tasks import benchmarks
from harness.tasks.dates import day_first_in, parse_time
from harness.tasks.exports import find_export
from harness.tasks.exports.files import json_files
from harness.tasks.exports.transcript import LeftOut
from harness.tasks.own import plain_history
from harness.tasks.own.schema import OwnMemory
from harness.tasks.reading import read_start

_OLDER = "older messages (--size takes more)"
_LONG = "messages too long for the sample (--size takes them)"
_OTHERS = "smaller histories (--count takes more)"
_WATCHED = 10  # histories that are followed, for each that is wanted
_HELD = 20  # times the sample's size, over all of those
_LONGEST = 1 / 3  # of a history's room

Conversations = Iterator[tuple[str, list[Memory]]]


@dataclass
class _Stretch:
    """The newest messages of one history."""

    heap: list[tuple[datetime, int, Memory]] = field(default_factory=list)
    characters: int = 0  # that are held
    seen: int = 0  # messages
    last: datetime = datetime.min
    start: datetime = datetime.min  # nothing from before what was dropped is taken later

    def add(self, memory: Memory, room: int) -> None:
        self.seen += 1
        self.last = memory.time or self.last
        if self.last >= self.start:
            heapq.heappush(self.heap, (self.last, self.seen, memory))
            # One huge message must not push out the rest, as it will be passed over.
            self.characters += min(len(memory.text), int(room * _LONGEST))
        while self.characters > room and len(self.heap) > 1:
            self.start, _, oldest = heapq.heappop(self.heap)
            self.characters -= min(len(oldest.text), int(room * _LONGEST))

    def newest(self, room: int, left_out: LeftOut) -> list[Memory]:
        memories = [memory for *_, memory in sorted(self.heap, reverse=True)]
        fits = sum(len(memory.text) for memory in memories) <= room
        kept, used, long = [], 0, 0
        for memory in memories:
            if not fits and len(memory.text) > room * _LONGEST:
                long += 1
            elif (used := used + len(memory.text)) <= room:
                kept.append(memory)
            else:
                break
        left_out.update({_LONG: long, _OLDER: self.seen - long - len(kept)})
        return kept[::-1]


def read_sample(logs: str, most: int, size: int, left_out: LeftOut) -> dict[str, list[Memory]]:
    """At most `most` histories, largest first, of `size` characters in all and without keys."""
    watched: dict[str, _Stretch] = defaultdict(_Stretch)
    dropped: set[str] = set()
    progress = Progress("Messages read")
    for name, memories in _conversations(logs, left_out):
        progress.advance(len(memories))
        if name not in dropped:
            room = min(size, size * _HELD // (len(watched) + 1))
            for memory in memories:
                watched[name].add(memory, room)
        if len(watched) > most * _WATCHED:
            dropped.add(smallest := min(watched, key=lambda name: watched[name].seen))
            del watched[smallest]
    chosen = sorted(watched, key=lambda name: -watched[name].seen)[:most]
    left_out[_OTHERS] = len(dropped) + len(watched) - len(chosen)
    sample: dict[str, list[Memory]] = {}
    # The room that a short history leaves goes to the longer ones.
    for done, name in enumerate(sorted(chosen, key=lambda name: watched[name].characters)):
        sample[name] = watched[name].newest(size // (len(chosen) - done), left_out)
        size -= sum(len(memory.text) for memory in sample[name])
    if not any(sample.values()):
        cause = "no message fits the sample. Give a larger --size"
        raise InputError(f"{logs}: {cause if sample else 'holds no message with text'}")
    raw = [memory.text for name in chosen for memory in sample[name]]
    texts = hide_keys_in_logs(raw)
    left_out["messages' keys and passwords"] = sum(map(str.__ne__, raw, texts))
    rest = iter(texts)
    return {
        name: _with_own_ids([replace(memory, text=next(rest)) for memory in sample[name]])
        for name in chosen
        if sample[name]
    }


def _with_own_ids(memories: list[Memory]) -> list[Memory]:
    """Chats may number their messages anew in each conversation."""
    if len({memory.id for memory in memories}) == len(memories):
        return memories
    return [replace(memory, id=str(number)) for number, memory in enumerate(memories, 1)]


def _conversations(logs: str, left_out: LeftOut) -> Conversations:
    prefix, _, typed = logs.partition(":")
    if prefix not in benchmarks.PREFIXES or os.path.lexists(logs):
        prefix, typed = "", logs
    if not typed or not (path := Path(typed).expanduser()).exists():
        raise InputError(f"{typed or logs}: no such file or folder")
    if not prefix and (export := find_export(path)):
        export.left_out = left_out
        return export.conversations()
    first = next(iter(json_files(path)), None)
    if prefix := prefix or (first and benchmarks.prefix_for(read_start(first))) or "":
        suite = benchmarks.module_of(prefix).load(path)
        return ((scenario.id, list(scenario.memories)) for scenario in suite.scenarios())
    return _plain(path, left_out)


def _plain(path: Path, left_out: LeftOut) -> Conversations:
    """Chats, notes or a table. Each scenario and each user in them has a history."""
    for scenario, documents in plain_history(path).items():
        repairs = {repair for document in documents for repair in document.repairs}
        left_out.update(sorted(repair.kind.removesuffix(" left out") for repair in repairs))
        day_first = day_first_in(document.value.get("time") for document in documents)
        order = {} if day_first is None else {"day_first": day_first}
        for document in documents:
            own = document.read_as(OwnMemory, **order)
            try:
                time = parse_time(own.time, day_first) if own.time else None
            except ValueError:
                time = None
                left_out["dates that are unreadable or ambiguous"] += 1
            memory = Memory(**dict[str, Any](vars(own), time=time))
            yield "-".join(filter(None, [scenario, own.user])) or path.resolve().stem, [memory]
