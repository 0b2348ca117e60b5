"""Parting a reply's answer from its reasoning, which is never graded or scanned."""

import re

from harness.errors import ModelError

_TAG = "think|thinking|reasoning"
_UP_TO_THE_LAST_CLOSING = re.compile(rf"\A.*</(?:{_TAG})>", re.DOTALL | re.IGNORECASE)
_OPENING = re.compile(rf"<(?:{_TAG})>", re.IGNORECASE)


def visible_text(reply: str, token_limit: int | None = None) -> str:
    """The reply after its reasoning. A chat template may have opened the tag already."""
    answer, reasoned = _UP_TO_THE_LAST_CLOSING.subn("", reply)
    if _OPENING.search(answer) or (reasoned and not answer.strip()):
        raise only_reasoning(token_limit)
    return answer.strip()


def only_reasoning(token_limit: int | None) -> ModelError:
    limit = f"token limit of {token_limit}" if token_limit else "token limit"
    return ModelError(f"the model gave reasoning but no answer; raise its {limit} (max_tokens)")
