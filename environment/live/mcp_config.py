"""How to reach an MCP server, in Python or in the usual `mcpServers` JSON file."""

import json
import os
import re
from typing import Any, Self, cast
from urllib.parse import urlsplit

from pydantic import Field, ValidationError, model_validator

from ...protocols.base import Json, JsonObject, Settings
from ...protocols.durations import Seconds
from ...protocols.errors import InputError
from ...protocols.files import MAX_SETTINGS_BYTES, explain, read_text

_VARIABLE = re.compile(r"\$\{(?:env:)?(\w+)(?::-([^}]*))?\}")
_KEYS_OF_OURS = {"readOnly": "read_only", "trustHints": "trust_hints", "timeoutSeconds": "timeout"}
_SHARED_KEYS = ("command", "args", "env", "cwd", "url", "headers", "description")
_TRANSPORTS = ("stdio", "http", "streamablehttp")


class McpServer(Settings, hide_input_in_errors=True):
    """An app whose tools come from an MCP server: a `command` to start (stdio), or a `url` (streamable HTTP)."""

    command: str | None = None
    args: tuple[str, ...] = Field(default=(), repr=False)
    env: dict[str, str] = Field(default_factory=dict, repr=False)
    cwd: str | None = None
    url: str | None = Field(default=None, repr=False)
    headers: dict[str, str] = Field(default_factory=dict, repr=False)
    description: str = ""
    """Shown to the planner. By default, the server's own instructions."""
    read_only: tuple[str, ...] = ()
    """Patterns for the server's own names of tools that change nothing."""
    trust_hints: bool = True
    """Also believe the server when it marks a tool read-only."""
    timeout: Seconds | None = None
    """For each call, in place of the conversation's `tool_timeout`."""

    @model_validator(mode="after")
    def _has_one_address(self) -> Self:
        if bool(self.command) == bool(self.url):
            raise ValueError("give either a command or a url")
        if self.url and urlsplit(self.url).scheme not in ("http", "https"):
            raise ValueError("the url must begin with http:// or https://")
        return self

    @classmethod
    def from_config(cls, path: str | os.PathLike[str]) -> "dict[str, McpServer]":
        """The enabled servers of a JSON file, by name. `${NAME}` and `${NAME:-default}` read the environment."""
        servers: dict[str, McpServer] = {}
        for name, entry in _entries(path).items():
            try:
                if not isinstance(entry, dict):
                    raise InputError('a server is an object with a "command" or a "url"')
                if not cast(JsonObject, entry).get("disabled"):
                    servers[name] = cls.model_validate(_fields(cast(JsonObject, entry)))
            except (ValidationError, InputError) as error:
                problem = explain(error) if isinstance(error, ValidationError) else error
                raise InputError(f"{path}, server '{name}': {problem}.") from None
        if not servers:
            raise InputError(f"{path}: it has no enabled server. Add one under mcpServers.")
        return servers


def _entries(path: str | os.PathLike[str]) -> JsonObject:
    try:
        config = json.loads(read_text(path, MAX_SETTINGS_BYTES))
    except json.JSONDecodeError as error:
        raise InputError(f"{path}, line {error.lineno}: not valid JSON ({error.msg}).") from None
    except RecursionError:
        raise InputError(f"{path}: nested too deeply. Flatten it.") from None
    top = cast(JsonObject, config) if isinstance(config, dict) else {}
    entries = top.get("mcpServers", top.get("servers"))
    if not isinstance(entries, dict):
        raise InputError(
            f'{path}: it lists no servers. Write it like {{"mcpServers": {{"NAME": {{"command": ...}}}}}}.'
        )
    return cast(JsonObject, entries)


def _fields(entry: JsonObject) -> JsonObject:
    """Other programs keep their own keys in the same file, so unknown keys are left alone."""
    transport = str(entry.get("type", entry.get("transport", "stdio")))
    if re.sub("[-_]", "", transport.lower()) not in _TRANSPORTS:
        raise InputError(f'its transport is "{transport}", and onbeat speaks "stdio" and "http" (streamable HTTP)')
    # A near miss of our own keys must not pass for another program's: it may be meant to restrict the server.
    ours = {key.lower(): field for key, field in _KEYS_OF_OURS.items()}
    fields = {ours[plain]: value for key, value in entry.items() if (plain := re.sub("[-_]", "", key.lower())) in ours}
    return fields | {key: _expand(entry[key]) for key in _SHARED_KEYS if entry.get(key) is not None}


def _expand(value: Json) -> Json:
    if isinstance(value, list):
        return [_expand_text(item) for item in cast(list[Any], value)]
    if isinstance(value, dict):
        return {key: _expand_text(item) for key, item in cast(JsonObject, value).items()}
    return _expand_text(value)


def _expand_text(value: Json) -> Json:
    if isinstance(value, int | float):  # "PORT": 8080 and "DEBUG": true are common
        return json.dumps(value)
    return _VARIABLE.sub(_variable, value) if isinstance(value, str) else value


def _variable(found: re.Match[str]) -> str:
    if (value := os.environ.get(found[1], cast(str | None, found[2]))) is None:
        raise InputError(f"it uses the environment variable {found[1]}, which is not set")
    return value
