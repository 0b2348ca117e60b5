"""Fetching a benchmark's data from its makers, once."""

import zipfile
from dataclasses import dataclass
from http import HTTPStatus
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import cast

from harness.core import limits
from harness.core.console import Progress, say
from harness.core.errors import InputError
from harness.core.text import digest

_MEGABYTE = 10**6
_TIMEOUT_SEC = 60


@dataclass(frozen=True)
class Source:
    name: str
    licence: str
    url: str  # at a pinned revision
    folder: str | None = None  # where the data lies, if the URL is a repository's zip archive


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
