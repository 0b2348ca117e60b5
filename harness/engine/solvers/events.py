"""What a command-line agent writes to HARNESS_TRAJECTORY, read as it is written."""

import json
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from harness.core import limits
from harness.core.errors import EpisodeError
from harness.core.text import encodable
from harness.engine.solvers.acting import Trial, out_of_steps

_SPOKEN = (None, "text", "message")
_JSON = json.JSONDecoder(strict=False)
_NOT_BLANK = re.compile(r"\S")


def plain_arguments(arguments: object) -> str:
    """A tool's arguments without JSON's escapes, behind which a marker would go unseen."""
    return "\n".join(_leaves("", arguments))


def _leaves(label: str, value: object) -> Iterator[str]:
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _leaves(f"{label}{key}: ", inner)
    elif isinstance(value, list):
        for inner in value:
            yield from _leaves(label, inner)
    elif value is not None:
        yield f"{label}{value}"


class _Lenient(BaseModel):
    model_config = ConfigDict(defer_build=True, coerce_numbers_to_str=True)


class _Hit(_Lenient):
    id: str | None = None
    name: str | None = None
    scope: str | None = None


class _Recall(_Lenient):
    hits: list[_Hit | str] | None = None
    used_chars: int | None = Field(None, ge=0, lt=2**53)
    suppressed: str | bool | None = None
    shadow_hits: list[_Hit | str] | None = None


class _Tool(_Lenient):
    id: str | None = None
    name: str | None = None
    args: Any = None


class _Event(_Lenient):
    kind: str | None = None
    text: str | None = None
    tool: _Tool | None = None


class _Line(_Lenient):
    memory_recall: _Recall | None = None
    event: _Event | None = None


class Events:
    """Passes an episode's events to its trial, and counts each tool call as a step."""

    def __init__(
        self, trial: Trial, ids: Callable[[list[list[str]]], list[str]], hide: Callable[[str], str]
    ) -> None:
        self._trial = trial
        self._ids_of = ids
        self._hide = hide
        self._calls: dict[object, str] = {}
        self._offset = self._unreadable = 0
        self._unfinished = bytearray()

    def follow(self, path: Path) -> None:
        """Take the whole lines that are new."""
        if not path.is_file():
            return
        if path.stat().st_size > limits.RECORD_BYTES:
            raise EpisodeError(f"the agent logged over {limits.RECORD_BYTES:,} bytes of events")
        with path.open("rb") as file:
            file.seek(self._offset)
            *lines, rest = file.read().split(b"\n")
            self._offset = file.tell()
        for line in lines:
            self._unfinished += line + b"\n"
            # An indented event, as jq prints it, runs from a lone { to a } at the margin.
            if not self._unfinished.startswith(b"{\n") or self._unfinished.endswith(b"\n}\n"):
                self._take()
        self._unfinished += rest
        self._hold_to_steps()

    def finish(self, path: Path) -> None:
        """Take all the rest, once the agent has ended."""
        self.follow(path)
        self._take()
        if self._unreadable:
            self._trial.said(f"[lines of HARNESS_TRAJECTORY that are no event: {self._unreadable}]")
        self._offset = self._unreadable = 0
        self._hold_to_steps()

    def _clean(self, text: str) -> str:
        """Fit to write down: JSON can spell half of a surrogate pair, and UTF-8 cannot."""
        return self._hide(encodable(text))

    def _hold_to_steps(self) -> None:
        if (most := self._trial.max_steps) and len(self._calls) > most:
            raise out_of_steps(most)

    def _take(self) -> None:
        """There may be several events, if the agent wrote no line break between them."""
        text, at = self._unfinished.decode("utf-8-sig", errors="replace"), 0
        self._unfinished = bytearray()
        while start := _NOT_BLANK.search(text, at):
            try:
                value, at = _JSON.raw_decode(text, start.start())
            except (ValueError, RecursionError):
                self._unreadable += 1
                return
            try:
                self._pass_on(_Line.model_validate(value))
            except (ValueError, RecursionError):
                self._unreadable += 1

    def _pass_on(self, line: _Line) -> None:
        if line.memory_recall:
            self._recall(line.memory_recall)
        if line.event and line.event.tool:
            self._tool(line.event.tool)
        elif line.event and line.event.text and line.event.kind in _SPOKEN:
            self._trial.said(self._clean(line.event.text))

    def _recall(self, recall: _Recall) -> None:
        ids = self._ids(recall.hits or [])
        shadow_ids = None if recall.shadow_hits is None else self._ids(recall.shadow_hits)
        if shadow_ids and ids[:1] == shadow_ids[:1] == [""]:
            shadow_ids = None  # two hits that name no known memory would always seem to agree
        self._trial.log_recall(
            ids,
            recall.used_chars,
            "suppressed" if recall.suppressed is True else self._clean(recall.suppressed or ""),
            shadow_ids,
        )

    def _ids(self, hits: list[_Hit | str]) -> list[str]:
        return self._ids_of([_names(hit) for hit in hits])

    def _tool(self, tool: _Tool) -> None:
        arguments = self._clean(plain_arguments(_decoded(tool.args)))
        # A call that is logged again under its id, as with its result, is one step.
        call = tool.id or len(self._calls)
        if call not in self._calls or arguments not in ("", self._calls[call]):
            self._calls[call] = arguments
            self._trial.tool(self._clean(tool.name or ""), arguments)


def _names(hit: _Hit | str) -> list[str]:
    if isinstance(hit, str):
        return [hit]
    names = [name for name in (hit.id, hit.name) if name]
    return [*(f"{hit.scope}/{name}" for name in names), *names]


def _decoded(arguments: object) -> object:
    if isinstance(arguments, str) and arguments.startswith(("{", "[")):
        try:
            return json.loads(arguments)
        except (ValueError, RecursionError):
            pass
    return arguments
