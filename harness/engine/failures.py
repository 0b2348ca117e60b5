"""Keeping faults apart from wrong answers."""

import time
from collections.abc import Callable
from typing import TypeVar

from harness.arms import NotApplicable
from harness.errors import AdapterError, Crashed, EpisodeError, InputError, RunStopped, Ungradable
from harness.runs.records import Episode
from harness.secrets import redact
from harness.specs import describe

T = TypeVar("T")

_LONGEST_REASON = 2000
_TRIES = 3


def attempt(episode: Episode, step: Callable[[], T]) -> T | None:
    """Do a step of an episode. If it fails, the episode says why and has no grade."""
    started = time.perf_counter()
    try:
        return step()
    except NotApplicable as why:
        episode.status, episode.reason = "skipped", str(why)
    except Ungradable as why:
        episode.grade = None
        if episode.status not in ("limit", "crashed"):  # which any later judge must fail
            episode.status, episode.reason = "ungraded", str(why)
    except (RunStopped, InputError):
        raise
    except Exception as error:
        episode.status, episode.reason, episode.grade = "error", reason_of(error), None
    finally:
        episode.seconds = round(episode.seconds + time.perf_counter() - started, 4)
    return None


def reason_of(error: Exception) -> str:
    reason = str(error) if isinstance(error, EpisodeError) else describe(error)
    return redact(reason)[:_LONGEST_REASON].encode(errors="replace").decode()


def blamed(work: Callable[[], T], control: Callable[[], object]) -> T:
    """The result of an agent's work, or `Crashed` if it fails each time that the control does not.

    The control needs the same set-up and services, but not the same memories. Leaving out a
    failure that those memories cause would flatter the agent.
    """
    for _ in range(_TRIES - 1):
        try:
            return work()
        except AdapterError as failure:
            try:
                control()
            except EpisodeError:
                raise failure from None
    try:
        return work()
    except AdapterError as failure:
        raise Crashed(str(failure)) from failure
