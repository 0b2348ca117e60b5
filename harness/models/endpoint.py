"""JSON requests to one server, on urllib3, which takes half the CPU of httpx for each call."""

import time
from urllib.parse import unquote
from urllib.request import getproxies, proxy_bypass

import urllib3
from pydantic_core import to_json

from harness.errors import InputError
from harness.models.access import certificates
from harness.models.faults import from_model_service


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
