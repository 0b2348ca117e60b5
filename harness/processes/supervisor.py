"""A small program that starts commands for `harness.processes`, one at a time, and outlives them.

It adopts whatever a command orphans, so a daemon cannot slip away, and it ends them all when the
command exits or the harness hangs up, which a killed harness does too. Standard input is a socket.
Given a command as its arguments, it runs only that, on its own streams. Another interpreter may
import it, to serve forks of itself in the same way.
"""

import contextlib
import ctypes
import json
import os
import select
import signal
import socket
import sys
from collections.abc import Callable
from typing import Any, NoReturn

_PR_SET_CHILD_SUBREAPER = 36
_SECONDS_TO_LEAVE = 1

Spawn = Callable[[dict[str, Any], list[int]], int]


def serve(line: socket.socket, spawn: Spawn) -> None:
    child_ended = _adopt_orphans()
    signal.signal(signal.SIGTERM, lambda *_: line.shutdown(socket.SHUT_RD))
    with contextlib.suppress(ConnectionError):
        line.sendall(b".")  # ready
        while streams := socket.recv_fds(line, 1, 3)[1]:
            with line.makefile("rb") as requests:
                request = json.loads(requests.readline())
            try:
                leader = spawn(request, streams)
            except (OSError, ValueError) as error:
                reply: dict[str, object] = {"error": getattr(error, "strerror", str(error))}
            else:
                reply = {"status": (status := _wait(leader, line, child_ended))}
                if status is None or not request["outlived"]:
                    _end_all(leader)
            line.sendall(json.dumps(reply).encode() + b"\n")
    _end_all()


def serve_forks(work: Callable[[], NoReturn], with_psutil: str) -> None:
    """Each socket that is sent here gets a supervisor, whose command is `work` in a fork."""
    line = socket.socket(fileno=0)

    def fork(request: dict[str, Any], streams: list[int]) -> int:
        try:
            os.chdir(request["folder"])
            if not (leader := os.fork()):
                _become(request["variables"], streams)
                work()
        finally:
            for stream in streams:
                os.close(stream)
        sys.path.append(with_psutil)
        return leader

    signal.signal(signal.SIGCHLD, lambda *_: _reap_all())
    while sockets := socket.recv_fds(line, 1, 1)[1]:
        if not os.fork():
            try:
                os.setsid()
                os.dup2(sockets[0], 0)  # and so `line`, which a fork's input replaces in turn
                os.close(sockets[0])
                for printed in (1, 2):
                    os.dup2(os.open(os.devnull, os.O_WRONLY), printed)
                serve(line, fork)
            finally:
                os._exit(1)
        os.close(sockets[0])


def tether(arguments: list[str]) -> None:
    """Run a command until it exits, or for a moment more once its standard input is closed."""
    child_ended, watch = _adopt_orphans(), select.poll()
    watch.register(0, select.POLLHUP)
    watch.register(child_ended, select.POLLIN)
    request = {"arguments": arguments, "folder": ".", "variables": os.environ}
    leader = _spawn(request, [os.dup(stream) for stream in range(3)])
    while 0 not in dict(watch.poll()):
        if (status := _reap(leader, child_ended)) is not None:
            print(f"(it ended with status {status})", file=sys.stderr)
            break
    else:
        select.select([child_ended], [], [], _SECONDS_TO_LEAVE)
    _end_all(leader)


def _adopt_orphans() -> int:
    """Returns a file that can be read whenever a child has ended."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    child_ended, notify = os.pipe()
    os.set_blocking(notify, False)
    signal.set_wakeup_fd(notify, warn_on_full_buffer=False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    return child_ended


def _spawn(request: dict[str, Any], streams: list[int]) -> int:
    try:
        for stream in streams:
            os.set_inheritable(stream, False)
        os.chdir(request["folder"])
        return os.posix_spawn(
            request["arguments"][0],
            request["arguments"],
            request["variables"],
            file_actions=[(os.POSIX_SPAWN_DUP2, fd, to) for to, fd in enumerate(streams)],
            setsid=True,
            setsigdef=(signal.SIGPIPE, signal.SIGXFSZ, signal.SIGINT),
        )
    finally:
        os.chdir("/")
        for stream in streams:
            os.close(stream)


def _become(variables: dict[str, str], streams: list[int]) -> None:
    """Make a fork what `_spawn` would have made a new process."""
    os.setsid()
    signal.set_wakeup_fd(-1)
    for number in (signal.SIGCHLD, signal.SIGTERM):
        signal.signal(number, signal.SIG_DFL)
    for to, stream in enumerate(streams):
        os.dup2(stream, to)
        os.close(stream)
    os.environ.update(variables)


def _wait(leader: int, line: socket.socket, child_ended: int) -> int | None:
    """The command's exit status, or None if the harness hung up first."""
    while line.fileno() not in select.select([line.fileno(), child_ended], [], [])[0]:
        if (status := _reap(leader, child_ended)) is not None:
            return status
    return None


def _reap(leader: int, child_ended: int) -> int | None:
    os.read(child_ended, 4096)
    while (ended := os.waitpid(-1, os.WNOHANG))[0]:
        if ended[0] == leader:
            return os.waitstatus_to_exitcode(ended[1])
    return None


def _reap_all() -> None:
    with contextlib.suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass


def _end_all(*leaders: int) -> None:
    groups = set(leaders)
    with contextlib.suppress(ChildProcessError):
        while True:
            for group in groups:
                with contextlib.suppress(ProcessLookupError, PermissionError):
                    os.killpg(group, signal.SIGKILL)
            # Those killed hand their own children to us, so go on until there are none.
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
            groups = _groups_of_descendants()


def _groups_of_descendants() -> set[int]:
    import psutil

    groups = set()
    for process in psutil.Process().children(recursive=True):
        with contextlib.suppress(ProcessLookupError):
            groups.add(os.getpgid(process.pid))
    return groups


if __name__ == "__main__":
    if sys.argv[1:]:
        sys.path.append(sys.argv[1])
        tether(sys.argv[2:])
    else:
        serve(socket.socket(fileno=0), _spawn)
