"""Reaching a service that the user named: its address, certificates and key."""

import os
import ssl
import time
from functools import cache
from typing import Any
from urllib.parse import unquote, urlsplit
from urllib.request import getproxies, proxy_bypass

import httpx
import urllib3
from pydantic_core import to_json

from harness.core.errors import InputError
from harness.models.faults import from_model_service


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


class Endpoint:
    def __init__(self, base_url: str, key: str, timeout: float, at_once: int) -> None:
        self._base = base = urllib3.util.parse_url(base_url)
        self._headers = {"content-type": "application/json"}
        self._headers |= {"authorization": f"Bearer {key}"} if key else {}
        self._headers |= urllib3.make_headers(basic_auth=base.auth and unquote(base.auth))
        self._timeout = timeout
        self._pool = _pool(base, at_once)
        self.path = (base.path or "").rstrip("/")

    def send(self, path: str, body: object = None, timeout: float | None = None) -> bytearray:
        """POST `body`, or GET without one. `path` begins at the server's root."""
        timeout = timeout or self._timeout
        deadline, content = time.monotonic() + timeout, bytearray()
        with self._pool.request(
            "GET" if body is None else "POST",
            self._base._replace(auth=None, path=path).url,
            body=None if body is None else to_json(body),
            headers=self._headers,
            timeout=timeout,
            retries=False,
            preload_content=False,
        ) as response:
            # Each read is timed alone, and some servers send blanks while they work.
            while chunk := response.read1():
                content += chunk
                if time.monotonic() > deadline:
                    raise TimeoutError
        if response.status >= 300:
            said = content.decode(errors="replace")
            raise from_model_service(response.status, said, response.headers)
        return content

    def close(self) -> None:
        self._pool.clear()


def _pool(base: urllib3.util.Url, size: int) -> urllib3.PoolManager:
    context = certificates() if base.scheme == "https" else None
    proxies = getproxies()
    scheme = base.scheme if base.scheme in proxies else "all"
    if scheme not in proxies or proxy_bypass(base.netloc or ""):
        return urllib3.PoolManager(maxsize=size, ssl_context=context)
    proxy = proxies[scheme]
    try:
        via = urllib3.util.parse_url(proxy if "://" in proxy else f"http://{proxy}")
        login = urllib3.make_headers(proxy_basic_auth=via.auth and unquote(via.auth))
        return urllib3.ProxyManager(via.url, proxy_headers=login, maxsize=size, ssl_context=context)
    except ValueError:
        raise InputError(
            f"{scheme}_proxy must name an HTTP proxy, such as http://proxy:3128, and not a SOCKS "
            f"one. To go round it, add {base.host} to no_proxy"
        ) from None
