"""Undoing what a look-up wrote, by starting a command anew on an earlier copy of its folder."""

import shutil
import threading
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

from harness.agents.mcp.connection import Connection, spare_connection
from harness.agents.mcp.sharing import marks, plant
from harness.agents.mcp.spec import Server
from harness.core.errors import ServiceError
from harness.models.threads import Waits

_probing = threading.Lock()


class Undo:
    """Nothing is copied until a look-up is about to write. The time is not the server's own."""

    def __init__(self, server: Server, connection: Connection, waits: Waits) -> None:
        self._server, self._connection, self._waits = server, connection, waits
        self._until_stale = ExitStack()
        self._copy: Path | None = None
        self._changed = False

    def before_change(self) -> None:
        if self._copy is None and not self._changed:
            with self._waits:
                if _lives_in_its_folder(self._server):
                    self._copy = _copied(self._connection.scratch, self._until_stale)
        self._changed = True

    def restore(self) -> bool:
        """Whether the memory is now as it was before the look-up."""
        if self._changed and self._copy:
            with self._waits:
                self._connection.restart_from(self._copy)
            self._changed = False
        return not self._changed

    def drop_copy(self) -> None:
        """For when the history goes on."""
        self._copy = None
        self._until_stale.close()


def _lives_in_its_folder(server: Server) -> bool:
    """Whether a copy of the running server's folder holds its latest writes, and no later one."""
    with _probing:
        if server.restorable is None:
            try:
                server.restorable = bool(server.command) and _comes_back(server)
            except ServiceError:  # as when it finds its own lock file
                server.restorable = False
        return server.restorable


def _comes_back(server: Server) -> bool:
    with ExitStack() as copies, spare_connection(server) as connection:
        empty = _copied(connection.scratch, copies)
        for digit in "12":  # some servers save a first write at once, and later ones after a while
            plant(server, connection, digit)
        planted, told = marks(server, connection), _copied(connection.scratch, copies)
        if not (planted and empty and told):
            return False
        connection.restart_from(told)
        kept = marks(server, connection)
        connection.restart_from(empty)
        return kept == planted and not marks(server, connection)


def _copied(folder: Path, stack: ExitStack) -> Path | None:
    """None if it holds what cannot be copied, such as a socket."""
    copy = Path(stack.enter_context(TemporaryDirectory(prefix="harness-")), "copy")
    try:
        return shutil.copytree(folder, copy, symlinks=True)
    except shutil.Error:
        return None
