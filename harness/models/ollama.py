"""What an Ollama server can say about a model. It cuts a long prompt short without a word."""

import json
import re
import threading
from contextlib import suppress
from typing import Any

import httpx
from urllib3.exceptions import HTTPError

from harness.models.completion import Completion
from harness.models.endpoint import Endpoint
from harness.models.faults import Fault, Kind

SMALLEST_WINDOW = 2048  # the least that any version sets by default

_SECONDS_TO_GREET = 5
_NOT_OLLAMAS_ANSWER = (ValueError, LookupError, TypeError, AttributeError)
_SYLLABLE_OR_SIGN = re.compile(
    rb" ?[A-Z]?[b-df-hj-np-tv-xz]{0,2}[aeiouy]{1,2}[b-df-hj-np-tv-xz]{0,2}| ?[A-Za-z]|.", re.DOTALL
)


def most_tokens(text: str) -> int:
    """A high estimate, for open models: a token for each syllable, digit, sign and other byte."""
    return len(_SYLLABLE_OR_SIGN.findall(text.encode(errors="replace")))


def never_cut(request: httpx.Request) -> httpx.Request:
    """The request, asking for an error in place of a cut. Ollama's client has no such option."""
    body = json.loads(request.content) | {"truncate": False, "shift": False}
    headers = {name: value for name, value in request.headers.items() if name != "content-length"}
    return httpx.Request(
        request.method, request.url, headers=headers, json=body, extensions=request.extensions
    )


class Ollama:
    """`native` is false for an OpenAI-compatible server, which may or may not be Ollama."""

    def __init__(self, endpoint: Endpoint, model: str, native: bool) -> None:
        self.recognised = native
        self.window: int | None = None  # the most that the server gives the model, once asked
        self._endpoint = endpoint
        self._api = endpoint.path.removesuffix("/v1") + "/api"
        self._model = model
        self._native = native
        self._may_be_ollama = endpoint.path.endswith("/v1")
        self._asked = False
        self._lock = threading.Lock()

    def digest(self) -> str:
        """What the model's tag points to now, or nothing if the server does not say."""
        with suppress(*_NOT_OLLAMAS_ANSWER):
            return str(self._listed("tags")["digest"])[:12]
        return ""

    def ask_window(self) -> None:
        with self._lock:
            if self._may_be_ollama and not self.recognised:
                self._may_be_ollama = False
                with suppress(Fault, HTTPError, OSError, *_NOT_OLLAMAS_ANSWER):
                    greeting = self._ask("version", timeout=_SECONDS_TO_GREET)
                    self.recognised = set(greeting) == {"version"}
            if self.recognised and not self._asked:
                self.window = self._trained_window() if self._native else self._loaded_window()
                self._asked = True

    def has_cut(self, prompt: str, completion: Completion) -> bool:
        """By the server's own count, for where it could not be told not to cut."""
        if self._native or not self.recognised:
            return False
        self.ask_window()
        window, read = self.window or SMALLEST_WINDOW, completion.input_tokens or 0
        # It keeps a whole window of the prompt or half of one, depending on its version.
        halved = abs(read - window / 2) <= 4 and most_tokens(prompt) > 0.75 * window
        return halved or completion.tokens >= window

    def _trained_window(self) -> int | None:
        """A larger `num_ctx` is lowered to this."""
        with suppress(*_NOT_OLLAMAS_ANSWER):
            facts = self._ask("show", {"model": self._model})["model_info"]
            return int(facts[f"{facts['general.architecture']}.context_length"])
        return None

    def _loaded_window(self) -> int:
        with suppress(*_NOT_OLLAMAS_ANSWER):
            self._ask("generate", {"model": self._model})  # with no prompt, this only loads it
            return int(self._listed("ps")["context_length"])
        return SMALLEST_WINDOW

    def _listed(self, path: str) -> Any:
        models = {each["name"].lower(): each for each in self._ask(path)["models"]}
        return models.get(self._model.lower()) or models[f"{self._model.lower()}:latest"]

    def _ask(self, path: str, body: object = None, timeout: float | None = None) -> Any:
        """None where the server refuses. A fault that may pass is raised, to be tried again."""
        try:
            return json.loads(self._endpoint.send(f"{self._api}/{path}", body, timeout))
        except Fault as fault:
            if fault.kind in (Kind.EVERY_REQUEST, Kind.REJECTED):
                return None
            raise
