"""Language models, embedders and cross-encoders."""

from collections.abc import Callable

from harness.errors import InputError
from harness.models.backend import Backend

DEFAULT_MODEL = "hf:google/flan-t5-base"
DEFAULT_EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"

ModelSpec = str | Callable[[str], str]


def open_backend(spec: ModelSpec, workers: int | None = None) -> Backend:
    """The backend for `hf:NAME`, `provider:name` or a function. Nothing is loaded yet."""
    if callable(spec):
        from harness.models.function import FunctionBackend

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
