"""Presents an MCP server's tools as a live app."""

import copy
from fnmatch import fnmatchcase
from functools import partial
from typing import Any, cast

import mcp_types
from anyio.abc import TaskGroup
from jsonschema import Draft202012Validator
from jsonschema.validators import validator_for
from referencing import Registry

from ...protocols.base import JsonObject
from ...protocols.errors import InputError, ToolError
from ...protocols.model import Tool
from .apps import LiveApp, LiveTool, tool_names
from .mcp_client import McpConnection
from .mcp_config import McpServer

_MAX_DESCRIPTION = 2000


async def mcp_app(name: str, server: McpServer, tasks: TaskGroup, max_result_bytes: int) -> LiveApp:
    """Connect to the server, which stays connected for as long as `tasks` runs."""
    connection = McpConnection(name, server, tasks, max_result_bytes)
    try:
        instructions, listed = await connection.describe()
    except ToolError as error:
        raise InputError(f"{error} Check its {'command' if server.command else 'url and headers'}.") from None
    offered = {tool.name: tool for tool in listed}
    for pattern in server.read_only:
        if not any(fnmatchcase(own_name, pattern) for own_name in offered):
            raise InputError(f"MCP server '{name}': read_only '{pattern}' matches none of: {', '.join(offered)}.")
    tools = (
        LiveTool(
            Tool(
                name=full_name,
                description=(tool.description or "")[:_MAX_DESCRIPTION],
                parameters={"type": "object", "properties": {}, **tool.input_schema},
                app=name,
                writes=not _is_read_only(tool, server),
            ),
            partial(_bind, tool.input_schema),
            partial(connection.call, tool.name),
            server.timeout,
            connection.prepare,
        )
        for tool, full_name in zip(offered.values(), tool_names(name, list(offered)), strict=True)
    )
    return LiveApp(name, server.description or " ".join(instructions.split())[:_MAX_DESCRIPTION], tuple(tools))


def _is_read_only(tool: mcp_types.Tool, server: McpServer) -> bool:
    hinted = server.trust_hints and tool.annotations is not None and tool.annotations.read_only_hint is True
    return hinted or any(fnmatchcase(tool.name, pattern) for pattern in server.read_only)


def _bind(schema: JsonObject, args: JsonObject) -> JsonObject:
    """Defaults are filled in, so that whoever approves a write sees all of it."""
    if problems := _problems(schema, args):
        raise ToolError("; ".join(problems[:5]) + ".", "invalid")
    properties = cast(dict[str, Any], schema.get("properties") or {})
    defaults = {
        key: default
        for key, part in properties.items()
        if key not in args and isinstance(part, dict) and (default := cast(JsonObject, part).get("default")) is not None
    }
    filled = {**args, **defaults}
    return copy.deepcopy(args if defaults and _problems(schema, filled) else filled)


def _problems(schema: JsonObject, args: JsonObject) -> list[str]:
    try:
        # With a registry of its own, the validator fetches no address that a `$ref` names.
        validator: Any = cast(Any, validator_for)(schema, default=Draft202012Validator)(
            schema, registry=Registry[Any]()
        )
        return [
            f"{'.'.join(map(str, error.path)) or 'arguments'}: {error.message[:200]}"
            for error in validator.iter_errors(args)
        ]
    except Exception:  # a schema that can't be applied leaves the checking to its server
        return []
