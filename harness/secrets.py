"""Keeping keys out of everything that is written down."""

import os
import re

_SECRET_NAME = r"key|token|secret|passw(?:or)?d|credential|auth|signature"
_SHORTEST_SECRET = 8
_HIDDEN = "[hidden]"
_IN_PLACE = re.compile(
    rf"(?P<before>://)[^/\s]+(?=@)"
    rf"|(?P<name>(?<![\w-])[\w-]{{0,40}}?(?:{_SECRET_NAME})=)[^&\s'\"]+"
    rf"|(?P<scheme>\bBearer )[\w.~+/=-]{{8,}}"
    rf"|\bsk-[\w*-]{{8,}}",
    re.IGNORECASE,
)


def hide_known_secrets(text: str) -> str:
    """The text without the value of any environment variable that is named like a key."""
    for name, value in os.environ.items():
        if len(value) >= _SHORTEST_SECRET and value in text and re.search(_SECRET_NAME, name, re.I):
            text = text.replace(value, _HIDDEN)
    return text


def redact(text: str) -> str:
    """A message, spec or URL without known secrets or anything that is shaped like one."""
    return _IN_PLACE.sub(
        lambda found: (found["before"] or found["name"] or found["scheme"] or "") + _HIDDEN,
        hide_known_secrets(text),
    )
