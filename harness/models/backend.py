"""What a kind of model must provide. Caching and counting are added around it, by `Model`."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from dataclasses import dataclass

from harness.core.text import estimate_tokens


@dataclass(frozen=True, slots=True)
class Request:
    """`max_tokens` is the length of reply that the caller plans for.

    Local models stop there. Hosted ones keep their own limit, which must leave room to reason.
    """

    prompt: str
    max_tokens: int


@dataclass(frozen=True, slots=True)
class Reply:
    """The visible text, without any reasoning. Token counts are None when unknown."""

    text: str
    input_tokens: int | None = None
    output_tokens: int | None = None
    cut_off: bool = False
    served: str = ""  # the model that wrote it, as its service names it
    cached: bool = False  # another run folder paid for it


class Backend(ABC):
    """Making one is cheap and touches no network. All methods may be called from any thread."""

    name: str  # as reports show it, free of secrets
    workers: int  # how many calls to keep waiting on it
    tokens_wasted = 0  # paid for in replies that were of no use
    setbacks = 0  # attempts that failed, so far
    shares_cache = True  # false where `identity` cannot tell two models apart
    remote = False  # whether the model can be replaced while `identity` stays as it is

    @abstractmethod
    def identity(self) -> dict[str, str]:
        """All that decides a reply: revision, endpoint, settings. No secrets; loads no weights."""

    @abstractmethod
    def submit(self, request: Request) -> Future[Reply]:
        """Queue a call. The future fails with `ModelError`, or `RunStopped` if all calls would."""

    @property
    def samples(self) -> bool:
        """Whether one prompt may get different replies, so that each seed draws its own."""
        return True

    def proves(self, served: str) -> bool:
        """Whether two replies that both say `served` are known to come from one model."""
        return True

    def room(self, max_tokens: int, material: Iterable[str] = ()) -> int | None:
        """How many tokens, by `counter`, a prompt may have. None when unknown.

        If the `material` for the prompt is long, a server may be asked.
        """
        return None

    def count_tokens(self, text: str) -> int:
        return estimate_tokens(text)

    def counter(self, share: float = 1) -> Callable[[str], int]:
        """How to count text against a budget that is this share of `room`, so that it fits both."""
        return self.count_tokens

    def unreadable(self, text: str) -> str:
        """The distinct characters of `text` that the vocabulary cannot represent."""
        return ""

    def close(self) -> None:  # noqa: B027
        """Cancel what is queued and let go of threads."""


class Waits:
    """Counts the `with` blocks that are under way."""

    def __init__(self) -> None:
        self.count = 0
        self._lock = threading.Lock()

    def __enter__(self) -> None:
        with self._lock:
            self.count += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self.count -= 1
