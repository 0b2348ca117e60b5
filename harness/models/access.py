"""Reaching a service that the user named: its address, certificates and key."""

import os
from functools import cache
from urllib.parse import urlsplit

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
