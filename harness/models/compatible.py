"""Plain prompts to a server that speaks OpenAI's chat completions, such as vLLM or llama.cpp.

These skip LangChain, which takes seconds to import and several times the CPU for each call.
"""

import re
from collections.abc import Mapping

from pydantic import BaseModel

from harness.models.completion import OLLAMAS_FINGERPRINT, Completion
from harness.models.endpoint import Endpoint
from harness.models.faults import Fault, Kind, from_error_in_reply

_WANTS_THE_NEW_NAME = re.compile(
    r"use \W*max_completion_tokens|unsupported\W+\w*\W*max_tokens|max_tokens\W+is not supported",
    re.IGNORECASE,
)


class _Part(BaseModel):
    type: str = "text"
    text: str = ""


class _Message(BaseModel):
    content: str | list[_Part] | None = None
    refusal: str | None = None
    reasoning: object = None
    reasoning_content: object = None


class _Choice(BaseModel):
    message: _Message = _Message()
    finish_reason: str | None = None
    error: object = None


class _Usage(BaseModel):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None


class _Response(BaseModel):
    choices: list[_Choice] | None = None
    error: object = None
    system_fingerprint: object = None
    usage: _Usage | None = None
    model: str | None = None


class CompatibleServer:
    def __init__(self, endpoint: Endpoint, parameters: Mapping[str, object]) -> None:
        self._endpoint = endpoint
        self._parameters = parameters

    def complete(self, prompt: str) -> Completion:
        response = _Response.model_validate_json(self._post(prompt))
        if error := response.error or (response.choices and response.choices[0].error):
            raise from_error_in_reply(error)
        if not response.choices:
            raise Fault(Kind.PASSING, "the reply was broken (it has no choices)")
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
            by_ollama=response.system_fingerprint == OLLAMAS_FINGERPRINT,
        )

    def _post(self, prompt: str) -> bytearray:
        parameters = dict(self._parameters)
        body = {**parameters, "messages": [{"role": "user", "content": prompt}]}
        try:
            return self._endpoint.send(f"{self._endpoint.path}/chat/completions", body)
        except Fault as fault:
            # Reasoning models refuse the old name. Ollama and others ignore the new one.
            if "max_tokens" not in parameters or not _WANTS_THE_NEW_NAME.search(str(fault)):
                raise
        parameters["max_completion_tokens"] = parameters.pop("max_tokens")
        self._parameters = parameters
        return self._post(prompt)
