"""One conversation's connection to an MCP server, made anew when the server dies or stops answering."""

import contextlib
import sys
from collections.abc import AsyncGenerator, Generator
from contextvars import ContextVar
from typing import Any, cast

import anyio
import httpx2
import mcp_types
from anyio.abc import TaskGroup, TaskStatus
from jsonschema import Draft4Validator, Draft7Validator
from mcp import Client, StdioServerParameters
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import MCPError, SessionNotFoundError
from mcp_types.methods import validate_server_result

from ...protocols.base import Json, JsonObject
from ...protocols.errors import ToolError
from .mcp_config import McpServer
from .mcp_results import data_of, text_of

START_SECONDS = 60.0
_PROBE_SECONDS = 5.0
_MAX_TOOL_PAGES = 100
_LISTING_VERSION = "2025-11-25"
_REFUSALS = (401, 402, 403, 405, 413, 429)  # statuses that a server gives before it runs anything
_NEVER_RAN = (mcp_types.INVALID_PARAMS, mcp_types.METHOD_NOT_FOUND)
_HTTP_ERRORS = ContextVar[list[int]]("http_errors")
"""The statuses that the current request has met, which the SDK's errors leave out."""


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
        self.unusable: dict[str, str] = {}
        """The tools that were listed in a form that can't be used, each with the reason."""

    async def describe(self) -> tuple[str, list[mcp_types.Tool]]:
        """Connect, and return the server's instructions and tools."""
        client = await self._ready_client()
        tools: list[mcp_types.Tool] = []
        cursors: list[str | None] = [None]
        with _noting_http_errors() as statuses:
            try:
                with anyio.fail_after(START_SECONDS):
                    for _ in range(_MAX_TOOL_PAGES):
                        page = await client.list_tools(cursor=cursors[-1])
                        tools += page.tools
                        if not page.next_cursor or page.next_cursor in cursors:
                            return client.instructions or "", tools
                        cursors.append(page.next_cursor)
            except Exception as error:
                cause = _cause(error, statuses)
                raise ToolError(f"The MCP server '{self._name}' did not list its tools ({cause}).") from None
        raise ToolError(f"The MCP server '{self._name}' lists more than {_MAX_TOOL_PAGES} pages of tools.")

    async def _screen_listing(self, message: Any, call_next: Any) -> Any:
        """The SDK refuses a whole page of tools for a fault in one, so each is checked before it sees them."""
        answer = await call_next(message)
        if message.method != "tools/list" or not isinstance(answer.get("tools"), list):
            return answer
        usable: list[JsonObject] = []
        for entry in answer["tools"]:
            listed = cast(JsonObject, entry) if isinstance(entry, dict) else {}
            try:
                tool = _mended(listed)
                validate_server_result("tools/list", _LISTING_VERSION, {"tools": [tool]})
                usable.append(tool)
            except (ValueError, RecursionError) as error:
                reason = str(error) if type(error) is ValueError else "its schema is not as MCP requires"
                self.unusable[str(listed.get("name"))[:100]] = reason
        return {**answer, "tools": usable}

    async def prepare(self) -> None:
        """Connect again if need be. A failure here is sure to have had no effect."""
        await self._ready_client()

    async def call(self, tool: str, args: JsonObject) -> Json:
        with _noting_http_errors() as statuses:
            try:
                try:
                    result = await (await self._ready_client()).call_tool(tool, args)
                except SessionNotFoundError:  # a restarted server refused the request unread
                    self.disconnect()
                    statuses.clear()
                    result = await (await self._ready_client()).call_tool(tool, args)
            except ToolError:
                raise
            except anyio.get_cancelled_exc_class():
                self._doubted = True
                raise
            except Exception as error:
                raise self._failure(error, statuses) from None
        if result.is_error:
            raise ToolError(text_of(result) or f"The MCP server '{self._name}' reported an error.")
        return data_of(result)

    def _failure(self, error: Exception, statuses: list[int]) -> ToolError:
        cause = _cause(error, statuses)
        if isinstance(error, MCPError) and error.code in _NEVER_RAN:
            return ToolError(f"The MCP server '{self._name}' refused the call: {cause}", "invalid")
        if statuses and statuses[-1] in _REFUSALS:
            return ToolError(f"The MCP server '{self._name}' refused the call ({cause}).")
        self._doubted = True
        if isinstance(error.__cause__, httpx2.ConnectError | httpx2.ConnectTimeout):
            return ToolError(f"The MCP server '{self._name}' can't be reached.")
        return ToolError(f"The MCP server '{self._name}' failed during the call ({cause}).", "unknown")

    async def _ready_client(self) -> Client:
        async with self._connecting:
            if self._client and self._doubted and not await _answers(self._client):
                self.disconnect()
            self._doubted = False
            if self._client is None:
                with _noting_http_errors() as statuses:
                    try:
                        with anyio.fail_after(START_SECONDS):
                            self._client = cast(Client, await self._tasks.start(self._hold))
                    except Exception as error:
                        cause = _cause(error, statuses)
                        raise ToolError(f"The MCP server '{self._name}' is not available ({cause}).") from None
            return self._client

    def disconnect(self) -> None:
        self._client = None
        self._hang_up.cancel()

    async def _hold(self, *, task_status: TaskStatus[Client]) -> None:
        """The client lives in a task of its own, so that its faults never unwind the conversation."""
        client = None
        try:
            with anyio.CancelScope() as hang_up:
                transport = self._pipes(hang_up) if self._server.command else self._http()
                async with Client(
                    transport, cache=None, validate_tool_results=False, middleware=[self._screen_listing]
                ) as client:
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
            httpx2.AsyncClient(
                headers=self._server.headers,
                timeout=httpx2.Timeout(30, read=None),
                event_hooks={"response": [_note_status]},
            ) as http,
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


@contextlib.contextmanager
def _noting_http_errors() -> Generator[list[int]]:
    token = _HTTP_ERRORS.set(statuses := [])
    try:
        yield statuses
    finally:
        _HTTP_ERRORS.reset(token)


async def _note_status(response: httpx2.Response) -> None:
    if response.request.method == "POST":
        _HTTP_ERRORS.get([])[:] = [response.status_code] if response.status_code >= 400 else []


def _cause(error: BaseException, statuses: list[int]) -> str:
    words = _in_words(error)
    if not statuses:
        return words
    status = f"HTTP {statuses[-1]} {httpx2.codes.get_reason_phrase(statuses[-1])}".strip()
    return status if words in ("Server returned an error response", "Not Found") else f"{status}: {words}"


def _in_words(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = cast(BaseExceptionGroup[BaseException], error).exceptions[0]
    if isinstance(error, TimeoutError):
        return "it does not answer"
    if isinstance(error, OSError):
        return f"{error.strerror}: {error.filename}" if error.filename else str(error.strerror)
    return str(error) if isinstance(error, MCPError) else type(error).__name__


def _mended(listed: JsonObject) -> JsonObject:
    """A listed tool with only the parts that onbeat reads. Raises `ValueError` if no provider would take it."""
    given = cast(object, listed.get("inputSchema") or {})
    if not isinstance(listed.get("name"), str) or not isinstance(given, dict):
        raise ValueError("it needs a name and an input schema")
    parts = cast(JsonObject, given).items()
    schema = {"type": "object", **{key: part for key, part in parts if part is not None}}
    if schema["type"] != "object":
        raise ValueError("its arguments are not an object")
    if not _is_schema(schema):
        raise ValueError("its input schema is not valid JSON Schema")
    output, hints = listed.get("outputSchema"), listed.get("annotations")
    has_output = isinstance(output, dict) and cast(JsonObject, output).get("type") == "object" and _is_schema(output)
    return {
        "name": listed["name"],
        "description": str(listed.get("description") or ""),
        "inputSchema": schema,
        "annotations": {
            "readOnlyHint": isinstance(hints, dict) and cast(JsonObject, hints).get("readOnlyHint") is True
        },
        **({"outputSchema": output} if has_output else {}),
    }


def _is_schema(schema: Json) -> bool:
    drafts: list[Any] = [Draft7Validator, Draft4Validator]  # later drafts mostly add keywords, which these let pass
    return any(draft(draft.META_SCHEMA).is_valid(schema) for draft in drafts)
