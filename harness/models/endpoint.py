"""Plain HTTP to a service that the user named: its address, key, proxy and certificates.

libcurl does the work outside Python's lock, which otherwise bounds a run against a fast service.
"""

import os
import resource
import threading
from base64 import b64encode
from collections.abc import Callable, Mapping
from io import BytesIO
from math import ceil
from typing import cast
from urllib.parse import unquote_to_bytes
from urllib.request import getproxies, proxy_bypass

import certifi
import pycurl
from pydantic_core import to_json
from urllib3.util import parse_url

from harness.core.errors import InputError
from harness.models.faults import Fault, from_transfer

Explain = Callable[[int, str, Mapping[str, str]], Fault]

_FILES_A_CALL = 4  # libcurl's three, and the gateway's one
_OTHER_FILES = 256


class Endpoint:
    """JSON to and from one server. `explain` makes a fault of a status, a body and its headers."""

    def __init__(
        self,
        url: str,
        key: str,
        timeout: float,
        explain: Explain,
        at_once: int = 1,
    ) -> None:
        base = parse_url(url)
        self._timeout = timeout
        self._explain = explain
        self._options = curl_options(url)
        self._idle: list[pycurl.Curl] = []  # each keeps its connection open
        self._origin = f"{base.scheme}://{base.netloc}"
        self._query = f"?{base.query}" if base.query else ""
        self.path = (base.path or "").rstrip("/")
        self.headers = {"content-type": "application/json", "expect": ""}  # blank leaves it out
        if base.auth:
            login = unquote_to_bytes(base.auth)
            self.headers["authorization"] = f"Basic {b64encode(login).decode()}"
        elif key:
            self.headers["authorization"] = f"Bearer {key}"
        _allow_open_files(at_once * _FILES_A_CALL + _OTHER_FILES)

    def send(
        self,
        method: str,
        path: str,
        body: object = None,
        timeout: float | None = None,
        headers: Mapping[str, str] = {},
        explain: Explain | None = None,
    ) -> bytes:
        """The body of the answer, or a `Fault`. `path` begins at the server's root."""
        lines = [f"{name}: {value}" for name, value in {**self.headers, **headers}.items()]
        if not all(map(str.isprintable, lines)):  # libcurl would send a line break as it is
            raise ValueError("a header holds a control character")
        curl, exchange = self._take_client(), _Exchange()
        try:
            curl.setopt(pycurl.URL, self._origin + path + self._query)
            curl.setopt(pycurl.HTTPHEADER, [line.encode() for line in lines])
            curl.setopt(pycurl.POSTFIELDS, b"" if body is None else to_json(body))
            curl.setopt(pycurl.HTTPGET if method == "GET" else pycurl.POST, True)
            curl.setopt(pycurl.CUSTOMREQUEST, method)
            curl.setopt(pycurl.TIMEOUT_MS, ceil((timeout or self._timeout) * 1000))
            status = exchange.perform(curl)
        finally:
            self._idle.append(curl)
        content = exchange.content.getvalue()
        if status >= 300:
            said = content.decode(errors="replace")
            raise (explain or self._explain)(status, said, exchange.headers())
        return content

    def close(self) -> None:
        self._idle.clear()

    def _take_client(self) -> pycurl.Curl:
        try:
            return self._idle.pop()
        except IndexError:
            return new_curl(self._options)


class _Exchange:
    """One request, sent at most once, and what came back."""

    def __init__(self) -> None:
        self.content = BytesIO()
        self._head: list[bytes] = []
        self._sent = False

    def perform(self, curl: pycurl.Curl) -> int:
        curl.setopt(pycurl.WRITEDATA, self.content)
        curl.setopt(pycurl.HEADERFUNCTION, self._head.append)
        curl.setopt(pycurl.PREREQFUNCTION, self._let_send)
        # Ctrl-C reaches the main thread only when libcurl calls back.
        curl.setopt(pycurl.NOPROGRESS, threading.current_thread() is not threading.main_thread())
        try:
            curl.perform()
        except pycurl.error as error:
            code, said = cast(tuple[int, str], error.args)
            raise from_transfer(code, said, self._sent) from None
        return int(curl.getinfo(pycurl.RESPONSE_CODE))

    def headers(self) -> dict[str, str]:
        fields = (line.decode("latin-1").partition(":") for line in self._head)
        return {name.lower(): value.strip() for name, _, value in fields}

    def _let_send(self, *_: object) -> int:
        """libcurl would repeat a request whose kept connection drops, and so might write twice."""
        again, self._sent = self._sent, True
        return pycurl.PREREQFUNC_ABORT if again else pycurl.PREREQFUNC_OK


def curl_options(url: str) -> dict[int, object]:
    """How to reach `url`, with the proxy and the certificates that the environment names."""
    base, proxies = parse_url(url), getproxies()
    proxy = proxies.get(base.scheme or "") or proxies.get("all", "")
    folder = os.environ.get("SSL_CERT_DIR") or None
    file = os.environ.get("SSL_CERT_FILE") or (None if folder else certifi.where())
    return {
        pycurl.PROXY: "" if proxy_bypass(base.netloc or "") else proxy,
        pycurl.NOPROXY: "",
        **dict.fromkeys((pycurl.CAINFO, pycurl.PROXY_CAINFO), file and os.fsencode(file)),
        **dict.fromkeys((pycurl.CAPATH, pycurl.PROXY_CAPATH), folder and os.fsencode(folder)),
        pycurl.PROTOCOLS: pycurl.PROTO_HTTP | pycurl.PROTO_HTTPS,
        pycurl.HTTP_VERSION: pycurl.CURL_HTTP_VERSION_1_1,
        pycurl.ACCEPT_ENCODING: "identity",  # and what is compressed all the same is unpacked
        pycurl.NOSIGNAL: True,
        pycurl.XFERINFOFUNCTION: lambda *_: None,
    }


def new_curl(options: Mapping[int, object]) -> pycurl.Curl:
    curl = pycurl.Curl()
    for option, value in options.items():
        curl.setopt(option, value)
    return curl


def check_url(url: str, what: str) -> None:
    try:
        parts = parse_url(url)
        valid = parts.scheme in ("http", "https") and parts.port != 0 and parts.host
    except ValueError:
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


def _allow_open_files(count: int) -> None:
    """The usual soft limit, of 256 or 1,024, is too low for many calls at once."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft < count:
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(count, hard), hard))
