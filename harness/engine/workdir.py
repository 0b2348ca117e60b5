"""An episode's working folder: made in private, filled from the task, and removed at the end."""

import os
import shutil
import stat
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from uuid import uuid4

from harness.core.errors import EpisodeError, RunStopped
from harness.core.scenario import TaskFolder
from harness.processes import (
    shell,
)

_SHARED_TEMPORARY_FOLDERS = ("/tmp", "/var/tmp", "/dev/shm")
_OURS = uuid4().hex[:12]  # starts the name of each folder of this process, or marks a named one
# A named folder is moved away at once, since the next worker will make another of that name.
_SWEEP = """read -r _
for mark in "$0"*/"$1"; do mv "${mark%/*}" "$0$1$RANDOM"; done
sleep 1; chmod -R u+rwx "$0$1"*; rm -rf "$0$1"*"""


class FolderElsewhere(TaskFolder):
    """Its `path` is another machine's. Each part is fetched when it is needed, and never stored."""

    copy_workdir: Callable[[Path], None]
    read_verifier: Callable[[], str]


@contextmanager
def private_folder(name: str = "") -> Iterator[Path]:
    """A fresh folder outside any repository, whose root is where many agents keep notes."""
    folder = temporary_folder() / f"harness-{name or _OURS + uuid4().hex[:20]}"
    remove(folder)  # a killed run may have left it
    folder.mkdir(mode=0o700)
    if name:
        (folder / _OURS).touch()
    try:
        yield folder
    finally:
        with suppress(OSError, RecursionError):
            remove(folder)


def sweeper() -> subprocess.Popen[bytes]:
    """While this is held, a kill of this process leaves none of its private folders behind."""
    return subprocess.Popen(
        [shell(), "-c", _SWEEP, temporary_folder() / "harness-", _OURS],
        stdin=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )


def lay_out(folder: TaskFolder | None, workdir: Path) -> None:
    """Make `workdir` a writable copy of the task's. Its links were checked when it was loaded."""
    try:
        if isinstance(folder, FolderElsewhere):
            folder.copy_workdir(workdir)
        elif folder and (folder.path / "workdir").is_dir():
            shutil.copytree(folder.path / "workdir", workdir, symlinks=True, copy_function=_copy)
            _open_up(workdir)
        else:
            workdir.mkdir(parents=True)
    except OSError as error:
        raise EpisodeError(f"cannot lay out the working folder: {error}") from None


def copy_tree(source: Path, target: Path) -> None:
    """An agent's files as they are, with their times. Sockets and pipes die with their program."""

    def copy(file: str, to: str) -> None:
        if Path(file).is_file():
            shutil.copy2(file, to)

    shutil.copytree(source, target, symlinks=True, copy_function=copy, dirs_exist_ok=True)


def temporary_folder() -> Path:
    for name in (tempfile.gettempdir(), *_SHARED_TEMPORARY_FOLDERS):
        folder = Path(name).resolve()
        in_repository = any(os.path.lexists(above / ".git") for above in (folder, *folder.parents))
        if not in_repository and os.access(folder, os.W_OK):
            return folder
    raise RunStopped("every temporary folder is in a git repository. Set TMPDIR to one that is not")


def _copy(source: str, target: str) -> None:
    shutil.copyfile(source, target)
    Path(target).chmod(0o755 if Path(source).stat().st_mode & stat.S_IXUSR else 0o644)


def _open_up(folder: Path) -> None:
    """Let the owner into every folder of a tree, without following links."""
    folder.chmod(0o755)
    for parent, names, _ in os.walk(folder):
        for name in names:
            if not Path(parent, name).is_symlink():
                Path(parent, name).chmod(0o755)


def remove(path: Path) -> None:
    if path.is_symlink() or not path.is_dir():
        path.unlink(missing_ok=True)
        return
    try:
        shutil.rmtree(path)
    except PermissionError:
        _open_up(path)
        shutil.rmtree(path)
