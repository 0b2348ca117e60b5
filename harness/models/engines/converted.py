"""The folder of converted models, which processes share."""

import shutil
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory

from filelock import FileLock

from harness.cache import cache_folder
from harness.console import say
from harness.digest import digest
from harness.models.snapshot import Snapshot, files_digest

REFUSAL = "refused.txt"


class NotConvertible(Exception):
    """CTranslate2 does not know the architecture, or computes something else."""


def converted(snapshot: Snapshot, role: str) -> Path:
    """The model in CTranslate2's format. It is made once, and again if it is damaged."""
    key = digest(snapshot.revision, role, version("ctranslate2"))[:16]
    folder = cache_folder() / "models" / f"{Path(snapshot.name).name}-{key}"
    folder.parent.mkdir(parents=True, exist_ok=True)
    seal = Path(f"{folder}.digest")
    with FileLock(f"{folder}.lock"):
        if not (seal.exists() and seal.read_bytes() == _contents(folder)):
            _convert(snapshot, role, folder)
            seal.write_bytes(_contents(folder))
    if (folder / REFUSAL).exists():
        reason = (folder / REFUSAL).read_text("utf-8")
        raise NotConvertible(f"CTranslate2 cannot run it: {reason}")
    return folder


def _contents(folder: Path) -> bytes:
    return files_digest(folder, sorted(file.name for file in folder.glob("*"))).encode()


def _convert(snapshot: Snapshot, role: str, folder: Path) -> None:
    snapshot.download()
    say(f"preparing {snapshot.name} for this machine (once)")
    # A killed run may leave its files behind, and its converter still writing to them.
    for abandoned in (folder, *folder.parent.glob(f"{folder.name}.partial-*")):
        shutil.rmtree(abandoned, ignore_errors=True)
    with TemporaryDirectory(prefix=f"{folder.name}.partial-", dir=folder.parent) as scratch:
        partial = Path(scratch, "model")
        partial.mkdir()
        # -P: a file in the user's folder must not stand in for a library.
        command = [sys.executable, "-P", "-m", "harness.models.engines.convert", role]
        done = subprocess.run(
            [*command, snapshot.folder, partial], capture_output=True, text=True, errors="replace"
        )
        if done.returncode:
            last_line = done.stderr.strip().rpartition("\n")[2]
            raise RuntimeError(last_line or f"converting it ended with code {done.returncode}")
        partial.rename(folder)
