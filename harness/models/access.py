"""Reaching a service that the user named: its address, certificates and key."""

import os
import ssl
from functools import cache
from typing import Any
from urllib.parse import urlsplit

import httpx

from harness.errors import InputError


@cache  # slow to load, so all clients share them
def certificates() -> ssl.SSLContext:
    try:
        return httpx.create_ssl_context()
    except OSError as error:
        raise InputError(f"cannot read the certificates in SSL_CERT_FILE: {error}") from None


def http_client(**settings: Any) -> httpx.Client:
    try:
        return httpx.Client(verify=certificates(), **settings)
    except (ImportError, ValueError, httpx.InvalidURL) as error:
        raise InputError(f"cannot use http_proxy, https_proxy or all_proxy: {error}") from None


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
