"""Presents an MCP server's tools as a live app."""

import copy
import warnings
from datetime import tzinfo
from fnmatch import fnmatchcase
from functools import partial
from typing import Any, cast

import mcp_types
from anyio.abc import TaskGroup
from jsonschema import Draft202012Validator
from jsonschema.validators import validator_for
from referencing import Registry

from ...protocols.arguments import mend_arguments
from ...protocols.base import Json, JsonObject
from ...protocols.errors import ToolError
from ...protocols.logs import log
from ...protocols.model import Tool
from .apps import LiveApp, LiveTool, tool_names
from .mcp_client import McpConnection
from .mcp_config import McpServer
from .mcp_results import schema_of

_MAX_DESCRIPTION = 2000


async def mcp_app(name: str, server: McpServer, tasks: TaskGroup, max_result_bytes: int) -> LiveApp:
    """Connect to the server, which stays connected for as long as `tasks` runs. What can't be used is left out."""
    connection = McpConnection(name, server, tasks, max_result_bytes)
    try:
        instructions, listed = await connection.describe()
    except ToolError as error:
        connection.disconnect()
        _warn(f"{error} It is left out. Check its {'command' if server.command else 'url and headers'}.")
        return LiveApp(name, "", (), left_out=(f"{name}__*",))
    by_name = {tool.name: tool for tool in listed}
    own_names = list(dict.fromkeys([*by_name, *connection.unusable]))
    full_names = dict(zip(own_names, tool_names(name, own_names), strict=True))
    for own_name, reason in connection.unusable.items():
        if _is_wanted(own_name, server):
            _warn(f"MCP server '{name}': the tool {own_name!r} is left out, because {reason}.")
    if not own_names:
        _warn(f"The MCP server '{name}' has no tools, so it is left out.")
    for option, patterns in {"read_only": server.read_only, "include_tools": server.include_tools or ()}.items():
        for pattern in patterns:
            if not any(fnmatchcase(own_name, pattern) for own_name in own_names):
                _warn(f"MCP server '{name}': {option} '{pattern}' matches none of: {', '.join(own_names)}.")
    offered = {own_name: tool for own_name, tool in by_name.items() if _is_wanted(own_name, server)}
    tools = (
        LiveTool(
            Tool(
                name=full_names[tool.name],
                description=(tool.description or "")[:_MAX_DESCRIPTION],
                parameters={"type": "object", "properties": {}, **tool.input_schema},
                app=name,
                writes=not _is_read_only(tool, server),
                result_schema=schema_of(tool),
            ),
            partial(_bind, tool.input_schema),
            partial(_run, connection, tool.name),
            server.timeout,
            connection.prepare,
        )
        for tool in offered.values()
    )
    description = server.description or " ".join(instructions.split())[:_MAX_DESCRIPTION]
    left_out = tuple(full for own_name, full in full_names.items() if own_name not in offered)
    return LiveApp(name, description, tuple(tools), left_out=left_out if own_names else (f"{name}__*",))


def _warn(problem: str) -> None:
    """Python shows a warning once, and a host that opens many conversations also wants each case in its log."""
    log.warning("an MCP server can't be used in full", problem=problem)
    warnings.warn(problem, stacklevel=1)


def _is_wanted(own_name: str, server: McpServer) -> bool:
    included = server.include_tools is None or any(fnmatchcase(own_name, each) for each in server.include_tools)
    return included and not any(fnmatchcase(own_name, pattern) for pattern in server.exclude_tools)


async def _run(connection: McpConnection, tool: str, args: JsonObject, _: tzinfo) -> Json:
    return await connection.call(tool, args)


def _is_read_only(tool: mcp_types.Tool, server: McpServer) -> bool:
    hinted = server.trust_hints and tool.annotations is not None and tool.annotations.read_only_hint is True
    return hinted or any(fnmatchcase(tool.name, pattern) for pattern in server.read_only)


def _bind(schema: JsonObject, args: JsonObject, _: tzinfo) -> JsonObject:
    """Defaults are filled in, so that whoever approves a write sees all of it."""
    if _problems(schema, args) and (problems := _problems(schema, args := mend_arguments(args, schema))):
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
