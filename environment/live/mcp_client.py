"""One conversation's connection to an MCP server, made anew when the server dies or stops answering."""

import contextlib
import json
import sys
from collections.abc import AsyncGenerator
from typing import Any, cast

import anyio
import httpx2
import mcp_types
from anyio.abc import TaskGroup, TaskStatus
from mcp import Client, StdioServerParameters
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import MCPError, SessionNotFoundError

from ...protocols.base import Json, JsonObject
from ...protocols.errors import ToolError
from .mcp_config import McpServer

START_SECONDS = 60.0
_PROBE_SECONDS = 5.0
_MAX_TOOL_PAGES = 100
_NEVER_RAN = (mcp_types.INVALID_PARAMS, mcp_types.METHOD_NOT_FOUND)


class McpConnection:
    """Messages name the server and never its address or arguments, which may hold a key."""

    def __init__(self, name: str, server: McpServer, tasks: TaskGroup, max_result_bytes: int) -> None:
        self._name = name
        self._server = server
        self._tasks = tasks
        self._max_result_bytes = max_result_bytes
        self._client: Client | None = None
        self._hang_up = anyio.CancelScope()
        self._doubted = False
        self._connecting = anyio.Lock()

    async def describe(self) -> tuple[str, list[mcp_types.Tool]]:
        """Connect, and return the server's instructions and tools."""
        client = await self._ready_client()
        tools: list[mcp_types.Tool] = []
        cursor = None
        try:
            with anyio.fail_after(START_SECONDS):
                for _ in range(_MAX_TOOL_PAGES):
                    page = await client.list_tools(cursor=cursor)
                    tools += page.tools
                    if (cursor := page.next_cursor) is None:
                        return client.instructions or "", tools
        except Exception as error:
            raise ToolError(f"The MCP server '{self._name}' did not list its tools ({_cause(error)}).") from None
        raise ToolError(f"The MCP server '{self._name}' lists more than {_MAX_TOOL_PAGES} pages of tools.")

    async def prepare(self) -> None:
        """Connect again if need be. A failure here is sure to have had no effect."""
        await self._ready_client()

    async def call(self, tool: str, args: JsonObject) -> Json:
        try:
            try:
                result = await (await self._ready_client()).call_tool(tool, args)
            except SessionNotFoundError:  # a restarted server refused the request unread
                self._disconnect()
                result = await (await self._ready_client()).call_tool(tool, args)
        except ToolError:
            raise
        except anyio.get_cancelled_exc_class():
            self._doubted = True
            raise
        except Exception as error:
            raise self._failure(error) from None
        if result.is_error:
            raise ToolError(_text_of(result) or f"The MCP server '{self._name}' reported an error.")
        return _data_of(result)

    def _failure(self, error: Exception) -> ToolError:
        if isinstance(error, MCPError) and error.code in _NEVER_RAN:
            return ToolError(f"The MCP server '{self._name}' refused the call: {error}", "invalid")
        self._doubted = True
        if isinstance(error.__cause__, httpx2.ConnectError | httpx2.ConnectTimeout):
            return ToolError(f"The MCP server '{self._name}' can't be reached.")
        return ToolError(f"The MCP server '{self._name}' failed during the call ({_cause(error)}).", "unknown")

    async def _ready_client(self) -> Client:
        async with self._connecting:
            if self._client and self._doubted and not await _answers(self._client):
                self._disconnect()
            self._doubted = False
            if self._client is None:
                try:
                    with anyio.fail_after(START_SECONDS):
                        self._client = cast(Client, await self._tasks.start(self._hold))
                except Exception as error:
                    raise ToolError(f"The MCP server '{self._name}' is not available ({_cause(error)}).") from None
            return self._client

    def _disconnect(self) -> None:
        self._client = None
        self._hang_up.cancel()

    async def _hold(self, *, task_status: TaskStatus[Client]) -> None:
        """The client lives in a task of its own, so that its faults never unwind the conversation."""
        client = None
        try:
            with anyio.CancelScope() as hang_up:
                transport = self._pipes(hang_up) if self._server.command else self._http()
                async with Client(transport, cache=None, validate_tool_results=False) as client:
                    self._hang_up = hang_up
                    task_status.started(client)
                    await anyio.sleep_forever()
        except Exception:
            if client is None:
                raise
        finally:
            if self._client is client:
                self._client = None

    @contextlib.asynccontextmanager
    async def _pipes(self, hang_up: anyio.CancelScope) -> AsyncGenerator[Any]:
        """Watches for the server's exit, so that no write goes into a dead pipe and is then called unknown."""
        server = self._server
        command = StdioServerParameters(
            command=server.command or "", args=list(server.args), env=server.env, cwd=server.cwd
        )
        forward, relayed = anyio.create_memory_object_stream[Any]()

        async def relay(incoming: Any) -> None:
            with forward, contextlib.suppress(anyio.BrokenResourceError, anyio.ClosedResourceError):
                async for message in incoming:
                    await forward.send(message)
            if self._hang_up is hang_up:
                self._client = None
                await anyio.sleep(1)  # for the calls in flight to learn of it
                hang_up.cancel()

        errors = sys.__stderr__ or sys.stderr  # the process needs a real file, and a notebook's stderr is none
        with relayed:
            async with stdio_client(command, errors) as (incoming, outgoing), anyio.create_task_group() as tasks:
                tasks.start_soon(relay, incoming)
                yield relayed, outgoing
                tasks.cancel_scope.cancel()

    @contextlib.asynccontextmanager
    async def _http(self) -> AsyncGenerator[Any]:
        async with (
            httpx2.AsyncClient(headers=self._server.headers, timeout=httpx2.Timeout(30, read=None)) as http,
            streamable_http_client(
                self._server.url or "",
                http_client=http,
                max_sse_event_size=4 * self._max_result_bytes,  # a result often comes twice, as text and as data
                keep_open_on_network_error=True,
            ) as streams,
        ):
            yield streams


async def _answers(client: Client) -> bool:
    with anyio.move_on_after(_PROBE_SECONDS), contextlib.suppress(Exception):
        await client.list_tools()  # ping is gone from the newer protocol versions
        return True
    return False


def _cause(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = cast(BaseExceptionGroup[BaseException], error).exceptions[0]
    if isinstance(error, TimeoutError):
        return "it does not answer"
    if isinstance(error, OSError):
        return f"{error.strerror}: {error.filename}" if error.filename else str(error.strerror)
    return str(error) if isinstance(error, MCPError) else type(error).__name__


def _text_of(result: mcp_types.CallToolResult) -> str:
    return "\n".join(map(_block_text, result.content))


def _block_text(block: mcp_types.ContentBlock) -> str:
    match block:
        case (
            mcp_types.TextContent(text=text)
            | mcp_types.EmbeddedResource(resource=mcp_types.TextResourceContents(text=text))
        ):
            return text
        case mcp_types.ResourceLink():
            return f"[{block.name}: {block.uri}]"
        case _:
            return f"[{block.type} content, which can't be shown]"


def _data_of(result: mcp_types.CallToolResult) -> Json:
    """Data rather than text wherever there is some, so that a polling order can tell which items changed."""
    data: Json = result.structured_content
    if data is not None:
        wrapped = isinstance(data, dict) and list(cast(JsonObject, data)) == ["result"]  # how servers send a list
        return cast(Json, data["result"] if wrapped else data)
    text = _text_of(result)
    if text.startswith(("{", "[")):
        with contextlib.suppress(ValueError, RecursionError):
            return json.loads(text)
    return text
