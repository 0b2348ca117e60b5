"""One instance of a server, behind the SDK's client and blocking calls."""

import json
import logging
import os
import shutil
import tempfile
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import ExitStack, asynccontextmanager, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, TextIO
from uuid import uuid4

import httpx2
from anyio.from_thread import start_blocking_portal
from mcp import Client, MCPError, StdioServerParameters, stdio_client, types
from mcp.client.streamable_http import streamable_http_client

from harness.agents.mcp.spec import Server, filled
from harness.agents.mcp.tools import Result, Tool
from harness.agents.wrappers import TOKEN_VARIABLE
from harness.core.errors import ServiceError
from harness.core.secrets import keys_among, keys_in, redact
from harness.models.endpoint import read_key
from harness.processes import base_environment, excerpt, tethered

# The SDK logs a traceback for each fault that it also raises, and for a server's stray prints.
logging.getLogger("mcp").addHandler(logging.NullHandler())


class ErrorReply(ServiceError):
    """The server is still there, and has reported a failure of its own."""


class Connection:
    """A command is started in `scratch`, with a home there. All ends when `stack` closes."""

    def __init__(self, server: Server, scratch: Path, namespace: str, stack: ExitStack) -> None:
        self._server = server
        self.scratch = scratch.absolute()
        self._values = {"scratch": str(self.scratch), "namespace": namespace}
        self._everybodys = self._values | {"user": namespace}  # a name that no user has
        self._keys: list[str] = []
        # Not in `scratch`, which is searched for what the server should have forgotten.
        self._log = stack.enter_context(tempfile.TemporaryFile("a+", errors="replace"))  # noqa: SIM115
        self._open = ExitStack()
        stack.callback(self._close)
        self._start()

    def restart_from(self, copy: Path) -> None:
        """Start the command anew, at the same path, since its files may name that."""
        self._close()
        try:
            shutil.rmtree(self.scratch)
            shutil.copytree(copy, self.scratch, symlinks=True)
        except OSError as error:
            raise ServiceError(f"the MCP server's folder could not be put back: {error}") from None
        self._start()

    def call(self, tool: Tool, arguments: Mapping[str, Any], **values: str | None) -> Result:
        """`values` are for the placeholders of the fixed arguments."""
        given = {name: value for name, value in values.items() if value is not None}
        sent = {**arguments, **self._server.fixed_for(tool, self._everybodys | given)}
        with self._faults(f"failed in {tool.name}"):
            try:
                result = self._portal.call(self._client.call_tool, tool.name, sent)
            except MCPError as error:
                if error.code != types.INVALID_PARAMS:
                    raise
                return Result([redact(error.message, self._keys)], failed=True)
        blocks = [text for block in result.content if (text := _text_of(block))]
        if result.is_error:
            return Result([redact(block, self._keys) for block in blocks], failed=True)
        if not blocks and result.structured_content is not None:
            blocks = [json.dumps(result.structured_content, ensure_ascii=False)]
        return Result(blocks)

    def _start(self) -> None:
        server = self._server
        transport = self._http() if server.url else self._stdio(self.scratch, self._log)
        client = Client(transport, read_timeout_seconds=server.timeout, validate_tool_results=False)
        self._portal = self._open.enter_context(start_blocking_portal())
        with self._faults("could not be reached" if server.url else "did not start"):
            self._client = self._open.enter_context(self._portal.wrap_async_context_manager(client))
            self.tools = {tool.name: tool for tool in self._listed()}
        info = client.server_info
        self.name, self.version = (info.name, info.version) if info else ("", "")
        self.instructions = client.instructions or ""

    def _close(self) -> None:
        with suppress(Exception):  # a server that has failed also fails to close
            self._open.close()

    def _listed(self) -> Iterator[Tool]:
        said_to_read, cursors = self._server.use.reads.split(","), list[str | None]([None])
        for cursor in cursors:
            page = self._portal.call(partial(self._client.list_tools, cursor=cursor))
            for tool in page.tools:
                hint = tool.annotations.read_only_hint if tool.annotations else None
                read_only = tool.name in said_to_read or hint
                yield Tool(tool.name, tool.description or "", tool.input_schema, read_only)
            if page.next_cursor not in cursors:
                cursors.append(page.next_cursor)

    def _stdio(self, scratch: Path, log: TextIO) -> Any:
        server = self._server
        given = {name: os.environ[name] for name in server.passed}
        given |= {name: filled(value, self._values) for name, value in server.variables.items()}
        self._keys = keys_among(given)
        program, *arguments = tethered([filled(word, self._values) for word in server.command])
        variables = base_environment(scratch) | given
        started = StdioServerParameters(command=program, args=arguments, env=variables, cwd=scratch)
        return stdio_client(started, log)

    def _http(self) -> Any:
        named, url = self._server.use.token_env, filled(self._server.url, self._values)
        token = read_key(named or TOKEN_VARIABLE, required=bool(named))
        self._keys = [token, *keys_in(self._server.url)]
        headers = {"authorization": f"Bearer {token}"} if token else {}

        @asynccontextmanager
        async def transport() -> AsyncIterator[Any]:
            async with (
                httpx2.AsyncClient(headers=headers, timeout=self._server.timeout) as http,
                streamable_http_client(
                    url, http_client=http, keep_open_on_network_error=True
                ) as streams,
            ):
                yield streams

        return transport()

    @contextmanager
    def _faults(self, what: str) -> Iterator[None]:
        try:
            yield
        except Exception as raised:
            error: BaseException = raised
            while isinstance(error, BaseExceptionGroup):
                error = error.exceptions[0]
            self._log.seek(0)
            said = excerpt(redact(self._log.read(), self._keys))
            cause = redact(str(error.__cause__ or error) or type(error).__name__, self._keys)
            printed = f". It printed: {said}" if said else ""
            kind = ErrorReply if type(error) is MCPError else ServiceError
            raise kind(f"the MCP server {what}: {cause}{printed}") from None


@contextmanager
def spare_connection(server: Server) -> Iterator[Connection]:
    """An instance that belongs to no history."""
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="harness-"))
        yield Connection(server, Path(folder), uuid4().hex, stack)


def _text_of(block: types.ContentBlock) -> str:
    match block:
        case types.TextContent(text=text):
            return text
        case types.EmbeddedResource(resource=types.TextResourceContents(text=text)):
            return text
        case types.ResourceLink():
            return " ".join(filter(None, [block.name, block.description, str(block.uri)]))
    return ""
