"""What the formats share: the memories of one conversation, and the count of what is left out."""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Annotated, Any, NamedTuple

from pydantic import BaseModel, BeforeValidator, ConfigDict

from harness.core.scenario import Memory
from harness.core.text import encodable
from harness.tasks.dates import parse_time
from harness.tasks.reading import File

LeftOut = Counter[str]  # by what it was, in the plural

REASONING = "passages of reasoning"
INJECTED = "system and injected messages"
ABANDONED = "messages on abandoned branches"
CALLS = "tool calls"
MEDIA = "images and other files"
SUBAGENTS = "messages of subagents"
COPIES = "copies of earlier messages"
TOOL, ASSISTANT, ATTACHMENT = "tool", "assistant", "attachment"

_LONGEST_RESULT = 2000  # characters
_LONGEST_CALL = 200
# Their results tell of the agent's own housekeeping, and not of the user's world.
_HOUSEKEEPING = frozenset(
    ("TodoWrite", "ToolSearch", "Skill", "EnterPlanMode", "update_plan", "artifacts", "bio")
)
_FOR_TERMINALS = re.compile(r"\x1b\[[\d;?]*[A-Za-z]|\x00")
_MAIN_ARGUMENTS = ("command", "cmd", "file_path", "path", "pattern", "query", "url")

# Exports write null and 0 for a time that they do not know.
When = Annotated[datetime | None, BeforeValidator(lambda it: parse_time(it) if it else None)]


class Record(BaseModel):
    """The part of a maker's record that is read. Makers add keys freely, so others are ignored."""

    model_config = ConfigDict(defer_build=True, coerce_numbers_to_str=True)


class Block(Record):
    """A piece of a message, as Anthropic's and OpenAI's APIs have it."""

    type: str = "text"
    text: Any = None
    id: str | None = None
    name: str | None = None
    input: Any = None
    tool_use_id: str | None = None
    content: Any = None


def _as_blocks(content: object) -> object:
    return [{"text": content}] if isinstance(content, str) else content or []


Blocks = Annotated[list[Block], BeforeValidator(_as_blocks)]


@dataclass
class Transcript:
    """One conversation. A message without a time takes that of the one before it."""

    left_out: LeftOut
    session: str
    time: datetime | None = None
    project: str = ""
    account: str = ""
    memories: list[Memory] = field(default_factory=list)
    _calls: dict[str | None, tuple[str, str]] = field(default_factory=dict)

    def said(self, id_: str, speaker: str, text: str, time: datetime | None) -> None:
        self.time = time or self.time
        # Tools cut text in the middle of an emoji, which leaves half of a surrogate pair.
        if text := encodable(_FOR_TERMINALS.sub("", text)).strip():
            memory = Memory(
                id=id_, text=text, time=self.time, speaker=speaker, session=self.session
            )
            self.memories.append(memory)

    def called(self, call: str | None, tool: str, arguments: object) -> None:
        """A call is no memory, but it heads its result."""
        self.left_out[CALLS] += 1
        self._calls[call] = tool, _main_argument(arguments)

    def returned(self, id_: str, call: str | None, text: str, time: datetime | None) -> None:
        tool, argument = self._calls.get(call, ("", ""))
        if tool in _HOUSEKEEPING or not text.strip():
            self.left_out["empty and housekeeping tool results"] += 1
        else:
            self.quoted(id_, TOOL, f"{tool} {argument}".strip(), text, time)

    def quoted(self, id_: str, speaker: str, title: str, text: str, time: datetime | None) -> None:
        """A result or a file. A long one keeps its start and its end, where the outcome is."""
        if len(text) > _LONGEST_RESULT:
            self.left_out["middles of long tool results and attachments"] += 1
            # Whole words only: half of a key could no longer be recognised and hidden.
            start, end = text[: _LONGEST_RESULT // 2], text[-_LONGEST_RESULT // 2 :]
            start, end = _whole_words(start), _whole_words(end[::-1])[::-1]
            excess = len(text) - len(start) - len(end)
            text = f"{start}\n[{excess:,} characters left out]\n{end}"
        self.said(id_, speaker, f"{title}\n{text}", time)

    def text_in(self, content: object) -> str:
        """The text of a tool's result, however deep in blocks it lies."""
        if isinstance(content, list):
            return "\n".join(filter(None, map(self.text_in, content)))
        if isinstance(content, Mapping):
            if (inner := content.get("text", content.get("content"))) is None:
                self.left_out[MEDIA] += 1
            return self.text_in(inner)
        return "" if content is None else str(content)

    def blocks(
        self,
        id_: str,
        speaker: str,
        blocks: list[Block],
        time: datetime | None,
        own_words: Callable[[str], str],
    ) -> None:
        """A message in blocks. `own_words` takes out of a text what the product put there."""

        def clean(content: object) -> str:
            text = self.text_in(content)
            if (own := own_words(text)) != text:
                self.left_out[INJECTED] += 1
            return own.strip()

        texts = []
        for number, block in enumerate(blocks, 1):
            if block.type.endswith("tool_use"):
                self.called(block.id, block.name or "", block.input)
            elif block.type.endswith("tool_result"):
                self.returned(f"{id_}.{number}", block.tool_use_id, clean(block.content), time)
            elif block.type.endswith("thinking"):
                self.left_out[REASONING] += 1
            elif block.text is not None:
                texts.append(clean(block.text))
            elif block.type != "token_budget":
                self.left_out[MEDIA] += 1
        self.said(id_, speaker, "\n".join(filter(None, texts)), time)


class Format(NamedTuple):
    name: str
    telltales: tuple[bytes, ...]  # patterns that are all in the start of a file
    file_name: str  # the pattern of the names that its maker gives
    own_path: str  # the end of a file's path that the maker chose; what is left tells users apart
    read: Callable[[list[File], LeftOut], Iterator[Transcript]]
    repeats_ids: bool = False  # whether one message can be in several conversations


def spell_out(left_out: LeftOut) -> str:
    return "; ".join(f"{what}: {number:,}" for what, number in (+left_out).most_common())


def way_to(last: str | None, parents: Mapping[str, str | None]) -> list[str]:
    """The nodes of a tree from its root to `last`. A circle ends the way."""
    way: dict[str, None] = {}
    while last is not None and last in parents and last not in way:
        way[last] = None
        last = parents[last]
    return list(reversed(way))


def as_object(text: object) -> dict[str, Any]:
    """The object that a tool's argument or output spells in JSON, if it does."""
    try:
        value = json.loads(text) if isinstance(text, str) and text.startswith("{") else text
    except (ValueError, RecursionError):
        return {}
    return value if isinstance(value, dict) else {}


def _main_argument(arguments: object) -> str:
    given = as_object(arguments)
    value = next((given[key] for key in _MAIN_ARGUMENTS if given.get(key)), "")
    line = " ".join((" ".join(map(str, value)) if isinstance(value, list) else str(value)).split())
    return line if len(line) <= _LONGEST_CALL else f"{_whole_words(line[:_LONGEST_CALL])} …"


def _whole_words(start: str) -> str:
    """Without the last word, which may have been cut. Text without spaces stays as it is."""
    gap = max(start.rfind(" "), start.rfind("\n"))
    return start[:gap] if gap > 0 else start
