"""Keeping faults apart from wrong answers."""

import time
from collections.abc import Callable
from typing import TypeVar

from harness.arms import NotApplicable
from harness.errors import EpisodeError, InputError, RunStopped, Ungradable
from harness.runs.records import Episode
from harness.secrets import redact
from harness.specs import describe

T = TypeVar("T")

_LONGEST_REASON = 2000


def attempt(episode: Episode, step: Callable[[], T]) -> T | None:
    """Do a step of an episode. If it fails, the episode says why and has no grade."""
    started = time.perf_counter()
    try:
        return step()
    except NotApplicable as why:
        episode.status, episode.reason = "skipped", str(why)
    except Ungradable as why:
        episode.status, episode.reason, episode.grade = "ungraded", str(why), None
    except (RunStopped, InputError):
        raise
    except Exception as error:
        reason = str(error) if isinstance(error, EpisodeError) else describe(error)
        episode.status, episode.grade = "error", None
        episode.reason = redact(reason)[:_LONGEST_REASON].encode(errors="replace").decode()
    finally:
        episode.seconds = round(episode.seconds + time.perf_counter() - started, 4)
    return None
