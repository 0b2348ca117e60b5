"""Reading and writing a run folder, so that a kill at any moment loses no finished line."""

import os
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any, TypeVar

from filelock import FileLock, Timeout
from pydantic import BaseModel, ValidationError
from pydantic_core import from_json, to_json

from harness.cache import is_cache
from harness.core.console import say
from harness.core.episode import Episode, Ingest, IngestSummary, Key, Record
from harness.core.errors import InputError, RunStopped
from harness.core.text import digest
from harness.runs.manifest import FORMAT, Manifest

R = TypeVar("R", bound=BaseModel)

_SAMPLE_FILE = "sample.json"
_OWN_FILES = (
    *("manifest.json", "episodes.jsonl", "ingests.jsonl", "report.md", "report.json"),
    *("plots", "scratch", "streams", "texts", _SAMPLE_FILE),
)
_REPLIES = [f"calls.sqlite{suffix}" for suffix in ("", "-wal", "-shm", ".lock")]
_LONGEST_IN_A_LINE = 100_000  # characters
_PIECE = 20_000  # prompts that start alike share all their pieces but the last


class RunFolder:
    def __init__(self, path: Path | str) -> None:
        self.path = Path(path)
        self.manifest_path = self.path / "manifest.json"
        self.episodes = Journal(self.path / "episodes.jsonl")
        self.ingests = Journal(self.path / "ingests.jsonl")

    def manifest(self) -> Manifest:
        if not self.manifest_path.is_file():
            raise InputError(f"{self.path} is not a run folder: it has no manifest.json")
        data, where = self.manifest_path.read_bytes(), str(self.manifest_path)
        if (found := parse(_Versioned, data, where).format) is None:
            raise InputError(f"{self.path} is not a run folder: its manifest.json has no format")
        if found != FORMAT:
            raise InputError(f"{where}: format {found} needs a newer harness; this reads {FORMAT}")
        manifest = parse(Manifest, data, where)
        if "rules" not in manifest.model_fields_set:
            manifest.rules = 0
        return manifest

    def save_manifest(self, manifest: Manifest) -> None:
        write_atomically(self.manifest_path, [manifest.model_dump_json(indent=2).encode(), b"\n"])

    def latest_episodes(self) -> Iterator[Episode]:
        """Each episode once: a retry replaces the error before it."""
        errors: dict[Key, Episode] = {}
        for episode in self.episodes.read(Episode):
            if episode.status == "error":
                errors[episode.key] = episode
            else:
                errors.pop(episode.key, None)
                yield episode
        yield from errors.values()

    def latest_ingests(self) -> list[IngestSummary]:
        """Each ingestion once, for all the settings that shared it."""
        latest: dict[str, IngestSummary] = {}
        for stretch in map(IngestSummary.of, self.ingests.read(Ingest)):
            agents = dict.fromkeys([*latest.get(stretch.id, stretch).agents, *stretch.agents])
            latest[stretch.id] = stretch._replace(agents=list(agents))
        return list(latest.values())

    def require_unused(self) -> None:
        """Refuse to start a run where it would overwrite, delete or misread something."""
        # Replies that a deleted run left behind are ours to discard.
        foreign = [] if is_cache(self.path / _REPLIES[0]) else _REPLIES[:1]
        for path in (self.path / name for name in (*_OWN_FILES, *foreign)):
            if path.is_dir() or (path.exists() and path.stat().st_size):
                raise InputError(f"{path} is in the way of a new run. Choose another --out")

    def discard_replies(self) -> None:
        for name in _REPLIES:
            (self.path / name).unlink(missing_ok=True)

    def copy_to(self, target: "RunFolder") -> None:
        """The records as they are, and the long texts that their lines refer to."""
        with target.locked():
            if (self.path / "texts").exists():
                shutil.copytree(self.path / "texts", target.path / "texts")
            write_atomically(target.episodes.path, self.episodes.lines())
            write_atomically(target.ingests.path, self.ingests.lines())
            target.save_manifest(self.manifest())

    def set_aside(self) -> Path:
        """Move the run to a new folder beside this one. Files that are not the run's stay."""
        self.manifest()  # refuses another program's manifest.json
        here = self.path.resolve()
        names = (here.with_name(f"{here.name}.{number}") for number in count(1))
        aside = next(name for name in names if not os.path.lexists(name))
        parts = filter(Path.exists, map(here.joinpath, (*_OWN_FILES, *_REPLIES, "report.html")))
        with _writing(aside):
            aside.mkdir()
            for path in sorted(parts, key=lambda path: path.name == self.manifest_path.name):
                shutil.move(path, aside)
        return aside

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Be the folder's only writer, after waiting for any other."""
        lock = FileLock(self.path / ".lock")
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            lock.acquire(blocking=False)
        except Timeout:
            say(f"Waiting for another process that is writing to {self.path}")
            lock.acquire()
        except OSError as error:
            raise InputError(f"cannot write in {self.path}: {error.strerror}") from error
        try:
            yield
        finally:
            lock.release()


class Journal:
    """An append-only JSONL file. A last line without its line break was torn, and is ignored.

    A long text is kept once, under texts/. Its line has `{"pieces": [NAME, ...], "end": TEXT}`.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._texts = path.with_name("texts")

    def lines(self) -> Iterator[bytes]:
        if self.path.exists():
            with self.path.open("rb", buffering=1 << 20) as file:
                yield from (line for line in file if line.endswith(b"\n"))

    def read(self, shape: type[R]) -> Iterator[R]:
        has_texts = "prompt" in shape.model_fields
        for number, line in enumerate(self.lines(), 1):
            if has_texts and b'{"pieces":' in line:
                with suppress(ValueError, TypeError, KeyError, AttributeError):  # `parse` says why
                    line = _with_texts(line, self._load_text)
            if not line.isspace():
                yield parse(shape, line, f"{self.path}, line {number}")

    @contextmanager
    def appending(self) -> Iterator[Callable[[BaseModel], None]]:
        """A function that adds a record, for one thread at a time."""

        def append(record: BaseModel) -> None:
            with _writing(self.path):
                line = self._line(record)
                if (written := file.write(line)) != len(line):
                    file.truncate(file.seek(0, os.SEEK_END) - written)
                    raise OSError("no space left on the device")

        with _writing(self.path):
            file = self.path.open("ab", buffering=0)
        with file:
            file.truncate(sum(map(len, self.lines())))  # a torn line
            yield append

    def replace(self, records: Iterable[BaseModel]) -> None:
        write_atomically(self.path, map(self._line, records))

    def _line(self, record: BaseModel) -> bytes:
        """The pieces are on disk before the line that names them is."""
        line = record.model_dump_json(exclude_defaults=True).encode() + b"\n"
        return _with_texts(line, self._store_text) if len(line) > _LONGEST_IN_A_LINE else line

    def _store_text(self, text: str) -> object:
        if len(text) <= _LONGEST_IN_A_LINE:
            return text
        *pieces, end = (text[start : start + _PIECE] for start in range(0, len(text), _PIECE))
        names = list(map(digest, pieces))
        self._texts.mkdir(exist_ok=True)
        for name, piece in zip(names, pieces, strict=True):
            if not (path := self._texts / f"{name}.txt").exists():
                write_atomically(path, [piece.encode()])
        return {"pieces": names, "end": end}

    def _load_text(self, text: object) -> object:
        if not isinstance(text, dict):
            return text
        return "".join([*map(self._load_piece, text["pieces"]), text["end"]])

    def _load_piece(self, name: str) -> str:
        path = self._texts / f"{name}.txt"
        data = path.read_bytes() if name.isalnum() and path.exists() else b""
        if digest(piece := data.decode(errors="replace")) != name:
            raise InputError(f"{path} is missing or damaged")
        return piece


def _with_texts(line: bytes, change: Callable[[Any], object]) -> bytes:
    record = from_json(line)
    events = record.get("events", ())
    hits = [hit for e in events for name in ("hits", "shadow_hits") for hit in e.get(name, ())]
    for holder, name in ((record, "prompt"), *((hit, "text") for hit in hits)):
        if name in holder:
            holder[name] = change(holder[name])
    return to_json(record, inf_nan_mode="null") + b"\n"


class _Versioned(BaseModel):
    format: int | None = None


def parse(shape: type[R], data: bytes, where: str) -> R:
    try:
        return shape.model_validate_json(data)
    except ValidationError as error:
        first = error.errors()[0]
        field = ".".join(map(str, first["loc"]))
        raise InputError(f"{where} is damaged: {field} {first['msg']}") from None


def write_atomically(path: Path, chunks: Iterable[bytes]) -> None:
    draft = path.with_name(f".{path.name}.draft")
    try:
        with _writing(path):
            with draft.open("wb") as file:
                file.writelines(chunks)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise RunStopped(f"cannot write {path}: {error.strerror or error}") from error


class ArmSample(Record):
    agent: str
    arm: str
    basis: str  # a digest of the episodes and grades that the sample was drawn from
    labels: dict[str, dict[int, bool]]  # by task and repeat


class JudgedSample(Record):
    judge: str
    judge_identity: dict[str, str] = {}
    drawn: list[str]  # tasks, in the order of the draw
    left_out: list[str] = []  # tasks that this judge cannot grade, which were not drawn from
    errors: list[str] = []  # a reason for each answer on which the judge failed
    arms: list[ArmSample]


def read_sample(folder: RunFolder) -> JudgedSample | None:
    path = folder.path / _SAMPLE_FILE
    return parse(JudgedSample, path.read_bytes(), str(path)) if path.exists() else None


def save_sample(folder: RunFolder, sample: JudgedSample) -> None:
    write_atomically(folder.path / _SAMPLE_FILE, [sample.model_dump_json().encode(), b"\n"])
