"""Published benchmarks. Each is one module here, and a new one needs no other edit.

The file's name is the suite's, and the docstring's first line describes it. The module has:

- `load(path, ...)`, which gives the `Suite`. It may take the run's `seed`, and its other keywords
  are its options.
- `SOURCE`, if `fetch` can download it. Only then may a user leave out `:PATH`, and `path` be None.
- `PROTOCOL`, if it has scores of its own. Their names, like the suite's, are `NAME` or `NAME-...`.
- `TELLTALE`, if its files can be known by a pattern, to help a user who leaves out `NAME:`.
"""

import pkgutil
import re
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from http import HTTPStatus
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, cast

from harness.core import limits
from harness.core.console import Progress, say
from harness.core.errors import InputError
from harness.core.text import digest

if TYPE_CHECKING:
    from harness.grading.voter import Protocol

NAMES = [module.name for module in pkgutil.iter_modules(__path__)]
# Two names break the rule: users write cogmem:PATH, and saved runs hold the scoring "keywords".
PREFIXES = {name: name for name in NAMES} | {"cogmem": "cogmembench"}
_SCORINGS = {name: name for name in NAMES} | {"keywords": "cogmembench"}

_MEGABYTE = 10**6
_TIMEOUT_SEC = 60


@dataclass(frozen=True)
class Source:
    name: str
    licence: str
    url: str  # at a pinned revision
    folder: str | None = None  # where the data lies, if the URL is a repository's zip archive


def is_benchmark(name: str) -> bool:
    """Whether a suite has a protocol to ask for, which imports all of grading."""
    return name.partition("-")[0] in NAMES


@cache
def protocol_of(name: str | None) -> "Protocol":
    """That of the benchmark behind a suite's or a scoring's name. Empty for any other."""
    from harness.grading.voter import Protocol

    home = _SCORINGS.get((name or "").partition("-")[0])
    return getattr(home and import_module(f"{__name__}.{home}"), "PROTOCOL", Protocol())


def prefix_for(start: bytes) -> str | None:
    """The shortest prefix that reads a file which starts so."""
    for prefix in sorted(PREFIXES, key=len):
        telltale = getattr(import_module(f"{__name__}.{PREFIXES[prefix]}"), "TELLTALE", None)
        if telltale and re.search(telltale, start):
            return prefix
    return None


def leaves(value: object, keys: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], object]]:
    """Each plain value at any depth, with the keys that lead to it."""
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from leaves(inner, (*keys, key))
    elif isinstance(value, list):
        for inner in value:
            yield from leaves(inner, keys)
    elif value is not None:
        yield keys, value


def fetch(source: Source) -> Path:
    """The data's path in the cache. It appears there whole, or not at all."""
    from filelock import FileLock

    from harness.cache import cache_folder

    say(f"{source.name}: licensed by its makers under {source.licence}")
    cached = cache_folder() / "datasets" / f"{source.name}-{digest(source.url)[:12]}"
    name = "data" if source.folder else source.url.rpartition("/")[2]
    try:
        cached.mkdir(parents=True, exist_ok=True)
        with FileLock(cached / "lock"):
            if not (cached / name).exists():
                with TemporaryDirectory(dir=cached) as scratch:
                    data = _download(source, Path(scratch, "download"))
                    if source.folder:
                        data = _unpack(data, source.folder, Path(scratch, "unpacked"))
                    data.rename(cached / name)
    except (zipfile.BadZipFile, OSError, ValueError) as error:
        raise InputError(
            f"cannot download {source.url}: {error}. With a copy, write {source.name}:PATH"
        ) from None
    return cached / name


def _download(source: Source, target: Path) -> Path:
    import pycurl

    from harness.models.endpoint import curl_options, new_curl

    say(f"{source.name}: downloading {source.url}")
    progress = Progress(f"{source.name}, MB")

    def advance(size: int, received: int, *_: int) -> None:
        progress.total = size // _MEGABYTE or None
        progress.advance(received // _MEGABYTE - progress.done)

    with target.open("wb") as file:
        options = curl_options(source.url) | {
            pycurl.URL: source.url,
            pycurl.FOLLOWLOCATION: True,
            pycurl.WRITEDATA: file,
            pycurl.MAXFILESIZE_LARGE: limits.DOWNLOAD_BYTES,
            pycurl.CONNECTTIMEOUT: _TIMEOUT_SEC,
            pycurl.LOW_SPEED_TIME: _TIMEOUT_SEC,
            pycurl.LOW_SPEED_LIMIT: 1,  # byte a second
            pycurl.XFERINFOFUNCTION: advance,
            pycurl.NOPROGRESS: False,
        }
        try:
            (curl := new_curl(options)).perform()
        except pycurl.error as error:
            code, said = cast(tuple[int, str], error.args)
            if code == pycurl.E_FILESIZE_EXCEEDED:
                said = f"it is over the limit of {limits.DOWNLOAD_BYTES:,} bytes"
            raise ValueError(f"it did not complete ({said})") from None
    if (status := curl.getinfo(pycurl.RESPONSE_CODE)) != HTTPStatus.OK:
        raise ValueError(f"the server answered {status}")
    if (curl.getinfo(pycurl.CONTENT_TYPE) or "").startswith("text/html"):
        raise ValueError("the server sent a web page, such as a proxy's login")
    return target


def _unpack(archive_path: Path, folder: str, target: Path) -> Path:
    with zipfile.ZipFile(archive_path) as archive:
        # The archive holds one folder, named after the revision.
        members = [
            member
            for member in archive.infolist()
            if member.filename.partition("/")[2].startswith(f"{folder}/")
        ]
        size = sum(member.file_size for member in members)
        limits.enforce(size, limits.DOWNLOAD_BYTES, "bytes when unpacked", "the archive")
        archive.extractall(target, members)  # makes no links, and drops any `..`
    for unpacked in target.glob(f"*/{folder}"):
        return unpacked
    raise ValueError(f"the archive has no folder {folder}")
