"""Keeping keys out of everything that is written down."""

import os
import re

_SECRET_NAME = r"key|token|secret|passw(?:or)?d|credential|auth|signature"
# Not GIT_AUTHOR_NAME or KEYBOARD, whose values an answer may rightly hold.
_SECRET_VARIABLE = re.compile(rf"(?:{_SECRET_NAME}|authorization)s?(?![a-z])", re.IGNORECASE)
_SHORTEST_SECRET = 8
_HIDDEN = "[hidden]"
_IN_PLACE = re.compile(
    rf"(?P<before>://)[^/\s]+(?=@)"
    rf"|(?P<name>(?<![\w-])[\w-]{{0,40}}?(?:{_SECRET_NAME})=)[^&\s'\"]+"
    rf"|(?P<scheme>\bBearer |--[\w-]{{0,40}}?(?:{_SECRET_NAME}) ['\"]?)\w[\w.~+/=-]{{7,}}"
    rf"|\bsk-[\w*-]{{8,}}",
    re.IGNORECASE,
)
# Such as `sort_key=time`, which is part of an agent's name.
_MERE_OPTION = re.compile(r"(?!.*api)[\w-]*key=.{1,7}", re.IGNORECASE)


def hide_known_secrets(text: str) -> str:
    """The text without the value of any environment variable that is named like a key."""
    for name, value in os.environ.items():
        if len(value) >= _SHORTEST_SECRET and value in text and _SECRET_VARIABLE.search(name):
            text = text.replace(value, _HIDDEN)
    return text


def redact(text: str) -> str:
    """A message, spec or URL without known secrets or anything that is shaped like one."""
    return _IN_PLACE.sub(_hidden, hide_known_secrets(text))


def _hidden(found: re.Match[str]) -> str:
    if _MERE_OPTION.fullmatch(found[0]):
        return found[0]
    return (found["before"] or found["name"] or found["scheme"] or "") + _HIDDEN
