"""Reading and writing a run folder, so that a kill at any moment loses no finished line."""

import os
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

from filelock import FileLock, Timeout
from pydantic import BaseModel, ValidationError

from harness.console import say
from harness.errors import InputError, RunStopped
from harness.runs.manifest import FORMAT, Manifest
from harness.runs.records import Episode, Ingest, Key
from harness.runs.texts import Texts

R = TypeVar("R", bound=BaseModel)

_OVERWRITTEN = (
    "episodes.jsonl",
    "ingests.jsonl",
    "report.md",
    "report.json",
    "plots",
    "scratch",
    "texts",
)


class _Versioned(BaseModel):
    format: int | None = None


class Journal:
    """An append-only JSONL file. A last line without its line break was torn, and is ignored."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._texts = Texts(path.with_name("texts"), write_atomically)
        self._lock = threading.Lock()

    def lines(self) -> Iterator[bytes]:
        if self.path.exists():
            with self.path.open("rb", buffering=1 << 20) as file:
                yield from (line for line in file if line.endswith(b"\n"))

    def read(self, shape: type[R]) -> Iterator[R]:
        has_texts = "prompt" in shape.model_fields
        for number, line in enumerate(self.lines(), 1):
            if not line.isspace():
                whole = self._texts.put_back(line) if has_texts else line
                yield parse(shape, whole, f"{self.path}, line {number}")

    def append(self, records: Iterable[BaseModel]) -> None:
        with self._lock, _writing(self.path), self.path.open("ab", buffering=0) as file:
            data = b"".join(map(self._line, records))
            end = file.tell()
            if file.write(data) != len(data):
                file.truncate(end)
                raise OSError("no space left on the device")

    def drop_torn_line(self) -> None:
        if self.path.exists():
            os.truncate(self.path, sum(map(len, self.lines())))

    def replace(self, records: Iterable[BaseModel]) -> None:
        write_atomically(self.path, map(self._line, records))

    def _line(self, record: BaseModel) -> bytes:
        return self._texts.taken_out(record.model_dump_json(exclude_defaults=True).encode() + b"\n")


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

    def latest_ingests(self) -> list[Ingest]:
        """Each ingestion once, for all the settings that shared it, without its list of writes."""
        latest: dict[str, Ingest] = {}
        for ingest in self.ingests.read(Ingest):
            agents = dict.fromkeys([*latest.get(ingest.id, ingest).agents, *ingest.agents])
            latest[ingest.id] = ingest.model_copy(update={"writes": [], "agents": list(agents)})
        return list(latest.values())

    def require_unused(self) -> None:
        """Refuse to start a run where it would overwrite or delete something."""
        for path in (self.path / name for name in (self.manifest_path.name, *_OVERWRITTEN)):
            if path.is_dir() or (path.exists() and path.stat().st_size):
                raise InputError(f"{path} is in the way of a new run. Choose another --out")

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
