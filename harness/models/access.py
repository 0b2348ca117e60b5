"""Reaching a service that the user named: its address, certificates and key."""

import os
from collections.abc import Iterable
from functools import cache
from urllib.parse import parse_qsl, unquote, urlsplit

import httpx

from harness.errors import InputError

certificates = cache(httpx.create_ssl_context)  # slow to load, so all clients share them


def check_url(url: str, what: str) -> None:
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and parts.port != 0 and httpx.URL(url).host
    except (ValueError, httpx.InvalidURL):
        valid = False
    if not valid:
        raise InputError(f"{what} must look like http://localhost:8000/PATH")


def read_key(variable: str, required: bool) -> str:
    key = os.environ.get(variable, "").strip()
    if required and not key:
        raise InputError(f"no key: set the environment variable {variable}")
    if not (key.isascii() and key.isprintable()):
        raise InputError(f"{variable} holds characters that no key has")
    return key


def keys_in(url: str) -> list[str]:
    parts = urlsplit(url)
    in_query = [value for name, value in parse_qsl(parts.query) if "version" not in name]
    return [unquote(parts.password or parts.username or ""), *in_query]


def hide(text: str, keys: Iterable[str]) -> str:
    """The text without these keys. A placeholder such as "anything" is a word, and stays."""
    for key in keys:
        if len(key) >= (16 if key.isalpha() else 8):
            text = text.replace(key, "[hidden]")
    return text
