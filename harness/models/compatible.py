"""Plain prompts to a server that speaks OpenAI's chat completions, such as vLLM or llama.cpp.

These skip LangChain, which takes seconds to import and several times the CPU for each call.
"""

import time
from collections.abc import Mapping
from urllib.parse import unquote
from urllib.request import getproxies, proxy_bypass

import urllib3
from pydantic import BaseModel, Field
from pydantic_core import to_json

from harness.models.access import certificates
from harness.models.completion import Completion
from harness.models.faults import from_model_service


class _Part(BaseModel):
    type: str = "text"
    text: str = ""


class _Message(BaseModel):
    content: str | list[_Part] | None = None
    refusal: str | None = None
    reasoning: object = None
    reasoning_content: object = None


class _Choice(BaseModel):
    message: _Message
    finish_reason: str | None = None


class _Usage(BaseModel):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None


class _Response(BaseModel):
    choices: list[_Choice] = Field(min_length=1)
    usage: _Usage | None = None
    model: str | None = None


class CompatibleServer:
    """On urllib3, which takes half the CPU of httpx for each call."""

    def __init__(
        self,
        base_url: str,
        key: str,
        timeout: float,
        parameters: Mapping[str, object],
        at_once: int,
    ) -> None:
        base = urllib3.util.parse_url(base_url)
        path = f"{(base.path or '').rstrip('/')}/chat/completions"
        self._url = base._replace(auth=None, path=path).url
        self._headers = {"content-type": "application/json"}
        self._headers |= {"authorization": f"Bearer {key}"} if key else {}
        self._headers |= urllib3.make_headers(basic_auth=base.auth and unquote(base.auth))
        self._timeout = timeout
        self._parameters = parameters
        self._pool = _pool(base, at_once)

    def complete(self, prompt: str) -> Completion:
        body = {**self._parameters, "messages": [{"role": "user", "content": prompt}]}
        response = _Response.model_validate_json(self._post(body))
        choice, usage = response.choices[0], response.usage or _Usage()
        message, text = choice.message, choice.message.content or ""
        if isinstance(text, list):
            text = "".join(part.text for part in text if part.type == "text")
        return Completion(
            text=text,
            stop_reason="refusal" if message.refusal else choice.finish_reason or "",
            reasoned=bool(message.reasoning or message.reasoning_content),
            input_tokens=usage.prompt_tokens,
            output_tokens=usage.completion_tokens,
            model=response.model or "",
        )

    def close(self) -> None:
        self._pool.clear()

    def _post(self, body: object) -> bytearray:
        deadline, content = time.monotonic() + self._timeout, bytearray()
        with self._pool.request(
            "POST",
            self._url,
            body=to_json(body),
            headers=self._headers,
            timeout=self._timeout,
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


def _pool(base: urllib3.util.Url, size: int) -> urllib3.PoolManager:
    context = certificates() if base.scheme == "https" else None
    proxy = getproxies().get(base.scheme or "")
    if proxy and not proxy_bypass(base.netloc or ""):
        via = urllib3.util.parse_url(proxy)
        login = urllib3.make_headers(proxy_basic_auth=via.auth and unquote(via.auth))
        return urllib3.ProxyManager(proxy, proxy_headers=login, maxsize=size, ssl_context=context)
    return urllib3.PoolManager(maxsize=size, ssl_context=context)
