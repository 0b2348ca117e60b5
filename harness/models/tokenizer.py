"""What a model can read, and how much: all from its JSON files, with no weights loaded."""

import re
import unicodedata
from datetime import date
from functools import cache, cached_property
from pathlib import Path
from typing import NoReturn

import tokenizers

from harness.core.errors import InputError
from harness.models.inference import Encoded, Texts
from harness.models.reasoning import left_open, marks_reasoning
from harness.models.snapshot import Snapshot, read_json

_LIMITS = ("n_positions", "max_position_embeddings", "seq_length", "max_seq_len")
_NO_LIMIT = 10**9  # tokenizer files say 1e30 for "none"
_ACCENT_OR_VARIANT = re.compile("[\u0300-\u036f\ufe00-\ufe0f]")
_SENTENCE_END = re.compile(r"""[.!?]["'”’)]*\s|[。！？\n]""")
_SPACE = re.compile(r"\s")
_SLOT = "\ue000"
_TRAINING_MARK = re.compile(r"{%(-?)\s*(?:end)?generation\s*(-?)%}")
# Some templates print the date. The clock's would make one prompt give different replies.
_FIXED_DATE = date(2025, 1, 1)


class Tokenizer:
    """Never cuts or pads. Text that spells a control token, such as [SEP], stays text."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.folder = _tokenizer_folder(snapshot)
        self.settings = read_json(self.folder / "tokenizer_config.json")
        self._plain = self._load()
        self._plain.encode_special_tokens = True
        self._readable: dict[str, bool] = {}

    @property
    def limit(self) -> int | None:
        """The most tokens that the model was made for."""
        config = read_json(self.folder / "config.json")
        config = config.get("text_config") or config
        stated = [self.settings.get("model_max_length"), *map(config.get, _LIMITS)]
        return min((int(n) for n in stated if n and 0 < n < _NO_LIMIT), default=None)

    def encode(self, text: str, pair: str | None = None) -> tokenizers.Encoding:
        """The tokens that the model gets, with those that it expects around a text."""
        return self._plain.encode(text, pair)

    def joined(self, texts: Texts) -> Encoded:
        encoding = self.encode("".join(texts))
        return Encoded(texts, encoding.ids, encoding.type_ids)

    def paired(self, texts: Texts) -> Encoded:
        encoding = self.encode(*texts)
        return Encoded(texts, encoding.ids, encoding.type_ids)

    def ids(self, text: str, controls: bool = False) -> list[int]:
        """The tokens of the text alone. `controls` is for templates, never for users' text."""
        tokenizer = self._with_controls if controls else self._plain
        return list(tokenizer.encode(text, add_special_tokens=False).ids)

    def count(self, text: str) -> int:
        return len(self._plain.encode(text, add_special_tokens=False))

    def decode(self, ids: list[int]) -> str:
        """The text without control tokens, but for those that mark reasoning."""
        shown = [
            id_ for id_ in ids if id_ not in self._controls or marks_reasoning(self._controls[id_])
        ]
        return str(self._plain.decode(shown, skip_special_tokens=False))

    def spells_a_control(self, text: str) -> bool:
        return any(control in text for control in self._controls.values())

    def unreadable(self, text: str) -> str:
        """The distinct characters that would become the unknown token, or vanish."""
        characters = dict.fromkeys(text)
        for character in characters.keys() - self._readable.keys():
            self._readable[character] = self._reads(character)
        return "".join(character for character in characters if not self._readable[character])

    def split(self, text: str, room: int) -> list[str]:
        """Passages of at most `room` tokens that add up to the text, by sentences if possible."""
        if text.isascii() and len(text) < room:
            return [text]
        starts = [start for start, _ in self._plain.encode(text, add_special_tokens=False).offsets]
        if len(starts) <= room:
            return [text]
        passages, begin, token = [], 0, 0
        while len(starts) - token > room or self.count(text[begin:]) > room:
            end = self._passage_end(text, begin, starts[min(token + room, len(starts) - 1)], room)
            passages.append(text[begin:end])
            begin = end
            while token < len(starts) and starts[token] < begin:
                token += 1
        return [passage for passage in (*passages, text[begin:]) if passage]

    def _passage_end(self, text: str, begin: int, end: int, room: int) -> int:
        while end > begin + 1:
            end = _last_break(text, begin, end)
            # A word that is cut in two may take more tokens than it did whole.
            if self.count(text[begin:end]) <= room:
                return end
            end -= 1
        return begin + 1

    def _reads(self, character: str) -> bool:
        category = unicodedata.category(character)
        if category == "Cs":
            return False
        if character.isspace() or category in ("Cc", "Cf") or _ACCENT_OR_VARIANT.match(character):
            return True  # carries no content of its own
        shown = self.decode(self.ids(character)).strip()
        return bool(shown) and ("\ufffd" not in shown or character == "\ufffd")

    @cached_property
    def _with_controls(self) -> tokenizers.Tokenizer:
        return self._load()

    @cached_property
    def _controls(self) -> dict[int, str]:
        added = self._plain.get_added_tokens_decoder()
        return {id_: token.content for id_, token in added.items() if token.special}

    def _load(self) -> tokenizers.Tokenizer:
        path = self.folder / "tokenizer.json"
        try:
            loaded = tokenizers.Tokenizer.from_file(str(path)) if path.exists() else self._derive()
        except Exception as error:  # tokenizers raises nothing more specific
            raise InputError(f"{self.folder}: cannot read the tokenizer: {error}") from None
        loaded.no_truncation()
        loaded.no_padding()
        return loaded

    def _derive(self) -> tokenizers.Tokenizer:
        """Older models come with a vocabulary alone."""
        from transformers import AutoTokenizer

        return AutoTokenizer.from_pretrained(self.folder, trust_remote_code=False).backend_tokenizer


@cache
def tokenizer_of(snapshot: Snapshot) -> Tokenizer:
    return Tokenizer(snapshot)


def _tokenizer_folder(snapshot: Snapshot) -> Path:
    # Some sentence-transformers models keep it in their first module's folder.
    for pattern in ("tokenizer*.json", "*/tokenizer*.json"):
        for path in sorted(snapshot.folder.glob(pattern)):
            return path.parent
    raise InputError(f"{snapshot.name} has no tokenizer.json")


def _last_break(text: str, begin: int, end: int) -> int:
    """The last end of a sentence, else of a word, that leaves the passage a third full."""
    for pattern in (_SENTENCE_END, _SPACE):
        if found := list(pattern.finditer(text, begin + (end - begin) // 3, end)):
            return found[-1].end()
    return end


class ChatTemplate:
    def __init__(self, source: str, tokenizer: Tokenizer) -> None:
        from jinja2 import TemplateError
        from jinja2.sandbox import ImmutableSandboxedEnvironment

        self._tokenizer = tokenizer
        sandbox = ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
        )
        names = {
            name: token["content"] if isinstance(token, dict) else token
            for name, token in tokenizer.settings.items()
            if name.endswith("_token") and isinstance(token, str | dict)
        }
        names |= {"raise_exception": _refuse, "strftime_now": _FIXED_DATE.strftime}
        try:
            self._template = sandbox.from_string(_TRAINING_MARK.sub(r"{#\1 \2#}", source), names)
            self._before, self._after = self._render(_SLOT).split(_SLOT)
        except (TemplateError, ValueError) as error:
            raise InputError(f"{tokenizer.folder}: cannot use the chat template: {error}") from None
        self.reply_start = left_open(self._after)
        self.opening = len(tokenizer.ids(self._before, controls=True))  # tokens before the prompt

    def ids(self, prompt: str) -> list[int]:
        ids = self._tokenizer.ids
        if self._tokenizer.spells_a_control(prompt):
            return ids(self._before, controls=True) + ids(prompt) + ids(self._after, controls=True)
        return ids(self._render(prompt), controls=True)

    def _render(self, prompt: str) -> str:
        messages = [{"role": "user", "content": prompt}]
        return self._template.render(messages=messages, add_generation_prompt=True, tools=None)


def find_chat_template(tokenizer: Tokenizer) -> ChatTemplate | None:
    file = tokenizer.folder / "chat_template.jinja"
    source = file.read_text("utf-8") if file.exists() else tokenizer.settings.get("chat_template")
    if isinstance(source, list):
        source = next((each["template"] for each in source if each["name"] == "default"), None)
    return ChatTemplate(source, tokenizer) if source else None


def _refuse(message: str) -> NoReturn:
    raise ValueError(message)
