"""Running a user's command so that it ends on time and leaves no process behind."""

import atexit
import json
import os
import select
import selectors
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from harness.core.errors import EpisodeError, RunStopped

DEFAULT_TIMEOUT_SECONDS = 600
KEPT_BYTES = 4 * 2**20  # of each end of a stream

_BASE_VARIABLES = (
    *("LANG", "LC_ALL", "LC_CTYPE", "TZ", "USER", "LOGNAME", "LD_LIBRARY_PATH"),
    *("SSL_CERT_FILE", "SSL_CERT_DIR"),
)
HOME_FOLDERS = {
    "HOME": "home",
    "XDG_CONFIG_HOME": "home/.config",
    "XDG_CACHE_HOME": "home/.cache",
    "XDG_DATA_HOME": "home/.local/share",
    "XDG_STATE_HOME": "home/.local/state",
    "XDG_RUNTIME_DIR": "run",
    "TMPDIR": "tmp",
}
_SUPERVISOR = str(Path(__file__).with_name("supervisor.py"))
_TICK_SECONDS = 0.05
_SECONDS_TO_END = 3
_EXCERPT_CHARACTERS = 600

_idle: list["Supervisor"] = []


@dataclass(frozen=True)
class Ended:
    status: int | None  # negative for a signal; None if it was ended before it was done
    output: str
    errors: str

    @property
    def how(self) -> str:
        if self.status is not None and self.status < 0:
            return f"was killed by signal {-self.status}"
        return f"exited with status {self.status}"


def search_path() -> str:
    """The user's PATH, then the harness's own Python. No entry depends on the working folder."""
    folders = [*os.get_exec_path(), str(Path(sys.executable).parent)]
    return os.pathsep.join(dict.fromkeys(str(Path(folder).absolute()) for folder in folders))


def shell() -> str:
    return shutil.which("bash", path=search_path()) or "/bin/sh"


@lru_cache(maxsize=1024)
def syntax_error(script: str) -> str:
    """Checked beforehand, because a shell that meets one exits 2, just as a failed grep may."""
    options = ["-O", "extglob"] if "extglob" in script else []
    check = subprocess.run(
        [shell(), *options, "-n"], input=script.encode(), capture_output=True, env={}
    )
    return excerpt(check.stderr.decode(errors="replace")) if check.returncode else ""


def is_known(program: str) -> bool:
    """Whether the shell has a program, built-in command or keyword of that name."""
    command = [shell(), "-c", 'command -v -- "$0"', program]
    return not subprocess.run(command, capture_output=True, env={"PATH": search_path()}).returncode


def base_environment(private: Path) -> dict[str, str]:
    """The few variables that any program needs, with a home made under `private`."""
    variables = {name: os.environ[name] for name in _BASE_VARIABLES if name in os.environ}
    for name, folder in HOME_FOLDERS.items():
        (private / folder).mkdir(mode=0o700, parents=True, exist_ok=True)
        variables[name] = str(private / folder)
    return variables | {"PATH": search_path()}


def tethered(arguments: Sequence[str]) -> list[str]:
    """For a library that starts the command itself: all that it starts ends when its input does."""
    return [sys.executable, "-BIS", _SUPERVISOR, with_psutil(), *arguments]


def with_psutil() -> str:
    """The folder that a supervisor needs on its path."""
    return next(folder for folder in sys.path if Path(folder, "psutil").is_dir())


def excerpt(text: str) -> str:
    """The end of what a command printed, for a message. Hide secrets before cutting."""
    text = text.strip()
    return text if len(text) <= _EXCERPT_CHARACTERS else "…" + text[-_EXCERPT_CHARACTERS:]


def run_command(
    arguments: Sequence[str],
    folder: Path,
    variables: Mapping[str, str],
    *,
    timeout: float,
    stopping: threading.Event,
    given: str = "",
    watch: Callable[[], None] = lambda: None,
) -> Ended:
    """`arguments` starts with a path. `watch` is called now and then, and may raise to end it."""
    with ExitStack() as stack:
        standard_input = stack.enter_context(tempfile.TemporaryFile())
        standard_input.write(given.encode())
        standard_input.seek(0)
        output, errors = (stack.enter_context(_Capture()) for _ in range(2))
        supervisor = Supervisor.idle()
        stack.callback(supervisor.release)
        streams = [standard_input.fileno(), output.inlet, errors.inlet]
        supervisor.start(arguments, folder, variables, streams)
        deadline = time.monotonic() + timeout
        # Unlike select(), this takes any file number, and unlike epoll it needs no file itself.
        selector = selectors.PollSelector()
        for source in (output.outlet, errors.outlet, supervisor.line):
            selector.register(source, selectors.EVENT_READ)
        status = None
        while (left := deadline - time.monotonic()) > 0:
            ready = [key.fileobj for key, _ in selector.select(min(left, _TICK_SECONDS))]
            if stopping.is_set():
                raise RunStopped("the run was stopped")
            if supervisor.line in ready:
                status = supervisor.status(arguments[0])
                break
            output.take()
            errors.take()
            watch()
        return Ended(status, output.text(), errors.text())


@atexit.register
def dismiss_supervisors() -> None:
    """End the helper processes that are kept between commands."""
    with suppress(IndexError):
        while True:
            _idle.pop().dismiss()


class Supervisor:
    """One process of `supervisor.py`. It is reused, since starting it outweighs a command."""

    def __init__(self) -> None:
        self.line, theirs = socket.socketpair()
        self._busy = False
        with theirs:
            self._launch(theirs)
        # Many start at once as a run begins, and that time must not come out of a task's limit.
        if not self.line.recv(1):
            self.dismiss()
            raise EpisodeError("the process that watches over commands could not start")

    @classmethod
    def idle(cls) -> "Supervisor":
        with suppress(IndexError):
            while (supervisor := _idle.pop())._process.poll() is not None:
                supervisor.dismiss()
            return supervisor
        return cls()

    def start(
        self,
        arguments: Sequence[str],
        folder: Path,
        variables: Mapping[str, str],
        streams: list[int],
        outlived: bool = False,
    ) -> None:
        request = {"arguments": arguments, "folder": str(folder), "variables": dict(variables)}
        self._busy = True
        socket.send_fds(self.line, [b"."], streams)
        self.line.sendall(json.dumps(request | {"outlived": outlived}).encode() + b"\n")

    def status(self, program: str) -> int:
        reply = {}
        with suppress(ConnectionError), self.line.makefile("rb") as replies:
            reply = json.loads(replies.readline() or "{}")
        if "error" in reply:
            raise EpisodeError(f"cannot start {program}: {reply['error']}")
        if reply.get("status") is None:
            raise EpisodeError("the process that watches over the command was killed")
        self._busy = False
        return int(reply["status"])

    def release(self) -> None:
        if self._busy:
            self.dismiss()
        else:
            _idle.append(self)

    def dismiss(self) -> None:
        """Hang up, which ends the command and all that it started."""
        with suppress(OSError):
            self.line.shutdown(socket.SHUT_RDWR)
        self.line.close()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(_SECONDS_TO_END)

    def _launch(self, line: socket.socket) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-BPS", _SUPERVISOR],
            stdin=line.fileno(),
            stdout=subprocess.DEVNULL,
            env=os.environ | {"PYTHONPATH": with_psutil()},
            start_new_session=True,  # out of reach of the signal that ends the harness
        )


class ForkedSupervisor(Supervisor):
    """One made by the process at the other end of `origin`, which is in `serve_forks`."""

    def __init__(self, origin: socket.socket) -> None:
        self._origin = origin
        super().__init__()

    def dismiss(self) -> None:
        """It is no child of ours, so its end shows only in that it hangs up too."""
        with self.line, suppress(OSError, ValueError):
            self.line.shutdown(socket.SHUT_WR)
            ending = select.poll()
            ending.register(self.line, select.POLLHUP)
            ending.poll(_SECONDS_TO_END * 1000)

    def _launch(self, line: socket.socket) -> None:
        with suppress(OSError):  # then nothing answers on the line
            socket.send_fds(self._origin, [b"."], [line.fileno()])


class _Capture:
    """A pipe that keeps the start and the end of what goes through it."""

    def __enter__(self) -> "_Capture":
        self.outlet, self.inlet = os.pipe()
        os.set_blocking(self.outlet, False)
        self._start, self._end = bytearray(), bytearray()
        self._left_out = 0
        return self

    def __exit__(self, *_: object) -> None:
        os.close(self.outlet)
        os.close(self.inlet)

    def take(self) -> None:
        with suppress(BlockingIOError):
            data = os.read(self.outlet, 2**20)  # the most that a pipe holds
            room = KEPT_BYTES - len(self._start)
            self._start += data[:room]
            self._end += data[room:]
            self._left_out += max(0, len(self._end) - KEPT_BYTES)
            del self._end[:-KEPT_BYTES]

    def text(self) -> str:
        self.take()
        start, gap, end = self._start, b"", self._end
        if self._left_out:
            # Cut between words, so that no half of a key or a number is left standing.
            start = start[: max(start.rfind(b" "), start.rfind(b"\n"), 0)]
            end = b"".join(end.split(maxsplit=1)[1:])  # type: ignore[assignment]
            gap = f"\n[about {self._left_out:,} bytes left out]\n".encode()
        return (start + gap + end).decode(errors="replace")
