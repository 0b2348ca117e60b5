"""From `provider:name?options` to a LangChain client that has a time-out and never retries."""

import os
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import Field, PositiveInt, SecretStr, ValidationError

from harness.errors import InputError
from harness.models.access import check_url, read_key
from harness.models.faults import first_problem
from harness.secrets import keys_in
from harness.specs import split_options, typed_options

if TYPE_CHECKING:
    from langchain_core.language_models import BaseChatModel

_KEY_VARIABLES = {"openai": "OPENAI_API_KEY", "anthropic": "ANTHROPIC_API_KEY"}
_URL_VARIABLES = {
    "openai": ("OPENAI_BASE_URL", "OPENAI_API_BASE"),
    "ollama": ("OLLAMA_HOST",),
}
_URL_FIELDS = ("azure_endpoint", "openai_api_base", "anthropic_api_url", "api_base", "base_url")

# Ollama drops the start of a longer prompt without a word, so its window is always stated.
_OLLAMA_WINDOW = 4096


@dataclass(frozen=True, kw_only=True)
class Options:
    temperature: Annotated[float, Field(ge=0, le=2)] | Literal["default"] | None = None
    max_tokens: PositiveInt | None = None
    top_p: Annotated[float, Field(gt=0, le=1)] | None = None
    seed: int | None = None
    reasoning_effort: str | None = None
    window: PositiveInt | None = None
    base_url: str | None = None
    api_key_env: str | None = None
    timeout: Annotated[float, Field(gt=0, le=86_400)] = 120
    retries: Annotated[int, Field(ge=0, le=100)] = 6


class Provider:
    """A parsed spec, and the endpoint and key that go with it."""

    def __init__(self, spec: str) -> None:
        self.label, given = split_options(spec)
        self.kind, _, self.model = self.label.partition(":")
        if not self.model:
            raise InputError(f"name a model after {self.kind}:")
        if self.kind == "huggingface":
            raise InputError(f"write hf:{self.model} to run this model locally")
        if "api_key" in given:
            raise InputError("keep the key in a variable, and name that with ?api_key_env=NAME")
        self.options = Options(**typed_options(Options, given))
        self.window = self.options.window or (_OLLAMA_WINDOW if self.kind == "ollama" else None)
        self.base_url = self._base_url()
        self.own_server = bool(self.base_url) or self.kind == "ollama"
        self.key = self._key()

    def parameters(self, takes_temperature: bool = True) -> dict[str, Any]:
        """The settings that shape a reply, by their names in OpenAI's API."""
        names = ("temperature", "max_tokens", "top_p", "seed", "reasoning_effort")
        chosen = {name: getattr(self.options, name) for name in names}
        if self.options.temperature is None and takes_temperature:
            chosen["temperature"] = 0.0
        return {name: value for name, value in chosen.items() if value not in (None, "default")}

    def client(self) -> "BaseChatModel":
        client = self._build(self.parameters())
        takes_temperature = (client.profile or {}).get("temperature", True)
        wanted = self.options.temperature
        if isinstance(wanted, float) and getattr(client, "temperature", wanted) != wanted:
            raise InputError(f"{self.label} takes no temperature; leave the option out")
        return client if takes_temperature else self._build(self.parameters(False))

    def endpoint(self, client: "BaseChatModel") -> str:
        found = (getattr(client, name, None) for name in _URL_FIELDS)
        return self.base_url or str(next(filter(None, found), ""))

    def keys(self, client: "BaseChatModel | None") -> list[str]:
        """All that the service could echo and that must not be written down."""
        fields = vars(client).values() if client else ()
        held = [value.get_secret_value() for value in fields if isinstance(value, SecretStr)]
        return [self.key, *keys_in(self.base_url), *held]

    def _build(self, parameters: dict[str, Any]) -> "BaseChatModel":
        from langchain.chat_models import init_chat_model

        settings: dict[str, Any] = parameters | (
            {"base_url": self.base_url} if self.base_url else {}
        )
        if self.kind == "ollama":
            settings["num_predict"] = settings.pop("max_tokens", None)
            settings["reasoning"] = settings.pop("reasoning_effort", None)
            settings |= {"num_ctx": self.window, "client_kwargs": {"timeout": self.options.timeout}}
        else:
            settings |= {"timeout": self.options.timeout, "max_retries": 0}
        if self.key or self.kind in _KEY_VARIABLES:
            settings["api_key"] = self.key or "none"
        try:
            client: BaseChatModel = init_chat_model(
                self.model, model_provider=self.kind, cache=False, **settings
            )
        except ValidationError as error:
            raise InputError(f"{self.label}: {first_problem(error)}") from None
        except Exception as error:
            raise InputError(f"{self.label}: {' '.join(str(error).split())}") from None
        return client

    def _base_url(self) -> str:
        ambient = map(os.environ.get, _URL_VARIABLES.get(self.kind, ()))
        url = (self.options.base_url or next(filter(None, ambient), "")).strip().rstrip("/")
        if url and self.kind != "ollama":
            check_url(url, f"{self.label}: the base URL")
        return url

    def _key(self) -> str:
        variable = self.options.api_key_env or _KEY_VARIABLES.get(self.kind)
        if variable is None:
            return ""
        return read_key(variable, required=bool(self.options.api_key_env) or not self.base_url)
