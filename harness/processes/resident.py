"""Programs that stay while they are needed: a worker, or a server on a loopback port."""

import os
import socket
import threading
import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from http.client import HTTPConnection, HTTPException
from pathlib import Path

from harness.core.errors import EpisodeError, ServiceError
from harness.core.secrets import keys_among, redact
from harness.processes import Ended, Supervisor, excerpt

_LOOPBACK = "127.0.0.1"
_KEPT_LINES = 40
_LONGEST_LINE = 2**16
_SECONDS_TO_END = 3
_SECONDS_BETWEEN_KNOCKS = 0.1


class Resident:
    """It ends, with all that it started, at `end()` or when the harness does, however that does.

    `arguments` starts with a path. What it prints goes to `echo`, unless `stdout` takes it.
    If it may be `outlived`, what it started does not end with it, but only at `end()`.
    """

    def __init__(
        self,
        arguments: Sequence[str],
        folder: Path,
        variables: Mapping[str, str],
        *,
        stdin: int | None = None,
        stdout: int | None = None,
        echo: Callable[[str], None] = lambda line: None,
        outlived: bool = False,
        supervisor: Supervisor | None = None,
    ) -> None:
        self._keys = keys_among(variables)
        self._lines: deque[str] = deque(maxlen=_KEPT_LINES)
        self._how = "was ended"
        self.status: int | None = None
        self._supervisor = supervisor or Supervisor()
        outlet, inlet = os.pipe()
        with Path(os.devnull).open() as nothing:
            streams = [stdin or nothing.fileno(), stdout or inlet, inlet]
            self._supervisor.start(arguments, folder, variables, streams, outlived)
        os.close(inlet)
        self._watcher = threading.Thread(
            target=self._watch, args=(arguments[0], outlet, echo), daemon=True
        )
        self._watcher.start()

    @property
    def running(self) -> bool:
        return self._watcher.is_alive()

    def obituary(self) -> str:
        """How it ended, and the last that it printed. For when it has stopped answering."""
        self._watcher.join(_SECONDS_TO_END)
        said = excerpt(redact("".join(self._lines.copy()), self._keys))
        return ("stopped answering" if self.running else self._how) + (said and f": {said}")

    def end(self) -> None:
        self._supervisor.dismiss()

    def _watch(self, program: str, outlet: int, echo: Callable[[str], None]) -> None:
        with open(outlet, errors="replace") as printed:
            while line := printed.readline(_LONGEST_LINE):
                self._lines.append(line)
                echo(line)
        with suppress(OSError, ValueError):  # which `end()` causes
            try:
                self.status = self._supervisor.status(program)
                self._how = Ended(self.status, "", "").how
            except EpisodeError as error:
                self._how = f"ended ({error})"


class Server(Resident):
    """In its arguments and variables, `{port}` becomes a free port and `{home}` its folder."""

    def __init__(self, arguments: Sequence[str], home: Path, variables: Mapping[str, str]) -> None:
        with socket.create_server((_LOOPBACK, 0)) as probe:
            self._port: int = probe.getsockname()[1]
        self.url = f"http://{_LOOPBACK}:{self._port}"

        def filled(text: str) -> str:
            return text.replace("{port}", str(self._port)).replace("{home}", str(home))

        variables = {name: filled(value) for name, value in variables.items()}
        super().__init__(list(map(filled, arguments)), home, variables)

    def wait_until_ready(self, path: str | None, timeout: float) -> None:
        """Until it answers `path` with 200, or with no path, until it takes a connection."""
        deadline = time.monotonic() + timeout
        while not self._answers(path):
            if not self.running:
                raise ServiceError(f"before it was ready, the server {self.obituary()}")
            if time.monotonic() > deadline:
                self.end()
                raise ServiceError(f"not ready after {timeout:g} s, the server {self.obituary()}")
            time.sleep(_SECONDS_BETWEEN_KNOCKS)

    def _answers(self, path: str | None) -> bool:
        connection = HTTPConnection(_LOOPBACK, self._port, timeout=_SECONDS_TO_END)
        try:
            connection.connect()
            if path:
                connection.request("GET", path)
            return not path or connection.getresponse().status == 200
        except (OSError, HTTPException):
            return False
        finally:
            connection.close()
