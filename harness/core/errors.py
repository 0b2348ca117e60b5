"""Every way that things go wrong, sorted by what it costs: the command, the run or one episode."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(Exception):
    """Bad usage or bad input. Nothing runs, and the command exits 2."""


class RunStopped(Exception):
    """No episode can succeed until the user acts: a wrong key, a spent quota, a full disk."""


class CapReached(RunStopped):
    """The next call would pass the user's token cap."""


class EpisodeError(Exception):
    """A fault outside the agent's answer. The episode has no grade, and a resume retries it."""


class ModelError(EpisodeError):
    """The model gave no usable reply."""


class JudgeError(EpisodeError):
    """The judge gave no usable verdict."""


class AdapterError(EpisodeError):
    """An agent raised, hung or returned nonsense. Whether it is to blame is still open."""


class Crashed(EpisodeError):
    """The agent's own failure recurred while all else was well. It counts as a fail."""


class ServiceError(EpisodeError):
    """A store, or a service behind an adapter, failed. The agent is never blamed for it."""


class Ungradable(Exception):
    """The judge cannot grade this task, whatever the answer. It has no grade in any arm."""


class LimitReached(Exception):
    """An acting agent ran out of the task's time or steps, which is a fail."""


def unknown(kind: str, name: str, known: Iterable[str]) -> InputError:
    """The error for a mistyped name, with the likely fix."""
    choices = list(known)
    closest = get_close_matches(name.lower(), choices, n=1)
    hint = f"Did you mean {closest[0]!r}?" if closest else f"Choose from: {', '.join(choices)}."
    return InputError(f"unknown {kind} {name!r}. {hint}")


def causes(error: BaseException | None) -> list[BaseException]:
    """An exception and all that led to it."""
    chain: list[BaseException] = []
    while error is not None and error not in chain:
        chain.append(error)
        error = error.__cause__ or error.__context__
    return chain


def comes_from_outside(error: BaseException | None) -> bool:
    """Whether the machine, the network or a server's reply is behind an exception."""
    return any(
        isinstance(cause, OSError | MemoryError)
        or hasattr(cause, "response")
        or hasattr(cause, "status_code")
        for cause in causes(error)
    )
