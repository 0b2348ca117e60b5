"""A plain `str -> str` function as the model."""

import inspect
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

from harness.errors import ModelError
from harness.models.backend import Backend, Reply, Request
from harness.models.reasoning import visible_text
from harness.sources import fingerprint
from harness.specs import describe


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
