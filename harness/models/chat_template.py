"""A prompt as the tokens that a model was trained on: a user's turn, if it is a chat model."""

import re
from datetime import date
from typing import NoReturn

from harness.errors import InputError
from harness.models.reasoning import left_open
from harness.models.tokenizer import Tokenizer

_SLOT = "\ue000"
_TRAINING_MARK = re.compile(r"{%(-?)\s*(?:end)?generation\s*(-?)%}")
# Some templates print the date. The clock's would make one prompt give different replies.
_FIXED_DATE = date(2025, 1, 1)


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
