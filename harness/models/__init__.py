"""Language models, embedders and cross-encoders."""

import inspect
import os
import sys
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

from harness.core.errors import InputError, ModelError
from harness.core.options import ModelSpec
from harness.models.backend import Backend, Reply, Request
from harness.models.reasoning import visible_text
from harness.plugins.sources import fingerprint
from harness.plugins.specs import describe

_TRACING_SWITCHES = (
    *("LANGSMITH_TRACING", "LANGSMITH_TRACING_V2", "LANGCHAIN_TRACING", "LANGCHAIN_TRACING_V2"),
    *("LANGCHAIN_HANDLER", "LANGSMITH_GATEWAY"),
)


def open_backend(spec: ModelSpec, workers: int | None = None) -> Backend:
    """The backend for `hf:NAME`, `provider:name` or a function. Nothing is loaded yet."""
    if callable(spec):
        return FunctionBackend(spec, workers)
    provider, _, name = spec.partition(":")
    if not provider or not name:
        raise InputError(
            f"unknown model {spec!r}. Write hf:NAME_OR_FOLDER for a local model, "
            "or provider:name, such as openai:gpt-4o-mini"
        )
    if provider == "hf":
        from harness.models.local import LocalBackend

        return LocalBackend(name, workers)
    from harness.models.hosted import HostedBackend

    return HostedBackend(spec, workers)


def stop_tracing() -> None:
    """For the whole process, so that it holds in users' adapters too. Imports nothing."""
    for name in _TRACING_SWITCHES:
        os.environ.pop(name, None)
    # Once imported, it may have read the variables for good.
    if langsmith := sys.modules.get("langsmith"):
        langsmith.configure(enabled=False)


class FunctionBackend(Backend):
    # It may ask a service that nothing here can name, so replies are kept with the run alone.
    shares_cache = False

    def __init__(self, function: Callable[[str], str], workers: int | None = None) -> None:
        self._function = function
        definition = function if inspect.isroutine(function) else type(function)
        self.name = f"function {definition.__name__}"
        self._identity = {"function": definition.__qualname__} | fingerprint(function)
        self.workers = workers or 1  # nothing says that the function is safe in threads
        self._pool = ThreadPoolExecutor(self.workers, "model")

    def identity(self) -> dict[str, str]:
        return self._identity

    def submit(self, request: Request) -> Future[Reply]:
        return self._pool.submit(self._complete, request.prompt)

    def close(self) -> None:
        self._pool.shutdown(wait=False, cancel_futures=True)

    def _complete(self, prompt: str) -> Reply:
        try:
            text: object = self._function(prompt)
        except (Exception, SystemExit) as error:
            raise ModelError(f"{self.name} raised {describe(error)}") from error
        if not isinstance(text, str):
            raise ModelError(f"{self.name} returned {type(text).__name__}, not text")
        return Reply(visible_text(text))
