"""The JSON files of a zip or folder, and the records in them. Nothing is unpacked to disk."""

import codecs
import re
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import cast

from harness.core import limits
from harness.tasks.reading import (
    File,
    inside,
    read_start,
    refusing_damage,
    refusing_os_errors,
    stream_array,
    unhidden,
)
from harness.tasks.shapes import Document, at, read_document, read_lines

_LINES = (".jsonl", ".ndjson", ".jsonl.zst")
_JSON = (".json", *_LINES)
_ZIP_OF_UPLOADS = re.compile(r"Files_.*-files-\d+\.zip")  # from OpenAI's privacy portal
_UPLOAD = re.compile(r"file[-_].*|.*\.zip", re.IGNORECASE)  # where it lies beside conversations


def is_zip(file: File) -> bool:
    return file.name.lower().endswith(".zip") and not file.is_dir()


def folder_of(file: File) -> File:
    return cast(File, file.parent)  # zipfile's types promise only a path


def json_files(path: Path) -> list[File]:
    """In the order of their paths. A folder's hidden files are not looked at."""
    if not path.is_dir():
        return _unpacked([path], depth=0)
    with refusing_os_errors(path):
        wanted: list[File] = [
            inside(file, path, path)
            for file in unhidden(path, limits.FILES_IN_AN_EXPORT)
            if file.name.lower().endswith((*_JSON, ".zip")) and file.is_file()
        ]
    return _unpacked(wanted, depth=0)


def records(file: File) -> Iterator[Document]:
    """Each line of a JSONL file, each item of an array, or else the file's one value."""
    if file.name.lower().endswith(_LINES):
        yield from read_lines(file)
    elif read_start(file).removeprefix(codecs.BOM_UTF8).lstrip().startswith(b"["):
        yield from (at(*item) for item in stream_array(file))
    else:
        whole = read_document(file)
        is_wrapped = isinstance(whole.value, dict) and "conversations" in whole.value
        yield from whole["conversations"].each() if is_wrapped else [whole]


def _unpacked(files: list[File], depth: int) -> list[File]:
    files = _without_uploads(files)
    found = [file for file in files if file.name.lower().endswith(_JSON)]
    for file in filter(is_zip, files):
        limits.enforce(depth + 1, limits.NESTED_ZIPS, "zips within one another", file)
        found += _unpacked(_members(file), depth + 1)
    return found


def _without_uploads(files: list[File]) -> list[File]:
    """An export also holds what its user uploaded, which may itself be somebody's export."""
    chats = (it for it in files if re.fullmatch(r"conversations.*\.json", it.name))
    exports = tuple(str(it).removesuffix(it.name) for it in chats)
    return [
        file
        for file in files
        if not _ZIP_OF_UPLOADS.fullmatch(file.name)
        if not (_UPLOAD.fullmatch(file.name) and str(file).startswith(exports))
    ]


def _members(file: File) -> list[File]:
    with refusing_damage(file):
        # It stays open while its members are in use.
        archive = zipfile.ZipFile(file if isinstance(file, Path) else file.open("rb"))
    archive.filename = str(file)
    limits.enforce(len(archive.infolist()), limits.FILES_IN_AN_EXPORT, "files", file)
    wanted = {
        member.filename: member
        for member in archive.infolist()
        if member.filename.lower().endswith((*_JSON, ".zip"))
        if not member.filename.startswith(("__MACOSX/", "/"))
    }
    # No member gives more bytes than it declares.
    size = sum(member.file_size for member in wanted.values())
    limits.enforce(size, limits.UNPACKED_BYTES, "bytes when unpacked", file)
    root = zipfile.Path(archive)
    return [root / name for name in sorted(wanted)]
