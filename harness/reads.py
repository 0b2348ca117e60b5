"""Which files a user's code really opens, as Python's audit hook tells it."""

import os
import sys
import sysconfig
from contextlib import suppress
from functools import cache
from importlib.util import source_from_cache
from pathlib import Path
from types import FrameType
from typing import Any, NamedTuple

PACKAGE = Path(__file__).parent

Reader = tuple[str, str]  # a function, by its file and its qualified name
Stamp = tuple[int, int] | None  # the time of a file's last change and its size; None if missing

_OURS = f"{PACKAGE}{os.sep}"
_IMPORTER = str(PACKAGE / "scopes.py")
_STANDARD = str(Path(sysconfig.get_path("stdlib")).with_name("python3"))  # its folder and its zip
_LIBRARIES = (_OURS, _STANDARD, "<frozen ")
_SYSTEM = ("/proc/", "/sys/", "/dev/", "/etc/", "/usr/share/", "/usr/lib/", "/usr/bin/")


class Opening(NamedTuple):
    reader: Reader
    path: str
    writes: bool


log: list[Opening] = []  # each once, in order
stamps: dict[Opening, Stamp] = {}  # the file when it was last opened; gone for code since replaced


def is_users_file(path: str) -> bool:
    return not (path.startswith(_LIBRARIES) or "site-packages" in path or "dist-packages" in path)


def is_users_data(path: str) -> bool:
    return is_users_file(path) and not path.startswith(_SYSTEM)


def stamp(path: str | Path) -> Stamp:
    with suppress(OSError, ValueError):
        status = Path(path).stat()
        return status.st_ctime_ns, status.st_size
    return None


@cache
def start_watching() -> None:
    sys.addaudithook(_audit)


def note(name: str, writes: bool = False) -> None:
    """Count a file as opened by every function of the user's that led here."""
    frame: FrameType | None = sys._getframe(1)
    readers = []
    while frame:
        file = frame.f_code.co_filename
        if file.startswith(_OURS) and file not in (__file__, _IMPORTER):
            break  # what the harness opens for an adapter, the manifest names in other ways
        if is_users_file(file):
            readers.append((file, frame.f_code.co_qualname))
        frame = frame.f_back
    if not (readers and is_users_data(path := os.path.realpath(name))):
        return
    for opening in (Opening(reader, path, writes) for reader in readers):
        is_new, stamps[opening] = opening not in stamps, stamp(path)
        if is_new:
            log.append(opening)


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if event == "open":
        name, writes = arguments[0], bool(arguments[2] & (os.O_WRONLY | os.O_RDWR))
    elif event == "os.rename":
        name, writes = arguments[1], True
    else:
        return
    # An error here would be raised by the user's own call of open().
    with suppress(TypeError, ValueError, OSError):
        name = os.fsdecode(name)
        if "__pycache__" in name:  # stands for its source, even while it is being written
            name, writes = source_from_cache(name), False
        if is_users_file(name):
            note(name, writes)
