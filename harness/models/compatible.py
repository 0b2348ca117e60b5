"""Plain prompts to a server that speaks OpenAI's chat completions, such as vLLM or llama.cpp.

These skip LangChain, which takes seconds to import and several times the CPU for each call.
"""

import threading
import time
from collections.abc import Mapping

import httpx
from pydantic import BaseModel, Field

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


class CompatibleServer:
    def __init__(
        self, base_url: str, key: str, timeout: float, parameters: Mapping[str, object]
    ) -> None:
        base = httpx.URL(base_url)
        self._url = base.copy_with(path=f"{base.path.rstrip('/')}/chat/completions")
        self._headers = {"authorization": f"Bearer {key}"} if key else {}
        self._timeout = timeout
        self._parameters = parameters
        self._certificates = certificates()
        # A client for each thread: a shared pool scans all its connections on every call.
        self._clients: dict[int, httpx.Client] = {}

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
        )

    def disconnect_this_thread(self) -> None:
        if client := self._clients.pop(threading.get_ident(), None):
            client.close()

    def _post(self, body: object) -> bytearray:
        deadline, content = time.monotonic() + self._timeout, bytearray()
        with self._client().stream("POST", self._url, json=body) as response:
            # httpx times each read alone, and some servers send blanks while they work.
            for chunk in response.iter_bytes():
                content += chunk
                if time.monotonic() > deadline:
                    raise TimeoutError
        if not response.is_success:
            said = content.decode(errors="replace")
            raise from_model_service(response.status_code, said, response.headers)
        return content

    def _client(self) -> httpx.Client:
        thread = threading.get_ident()
        if thread not in self._clients:
            self._clients[thread] = httpx.Client(
                headers=self._headers, timeout=self._timeout, verify=self._certificates
            )
        return self._clients[thread]
