"""How to reach an MCP server, in Python or in the usual `mcpServers` JSON file."""

import os
import warnings
from typing import Self
from urllib.parse import urlsplit

from pydantic import Field, ValidationError, model_validator

from ...protocols.base import Settings
from ...protocols.durations import Seconds
from ...protocols.errors import InputError
from ...protocols.files import explain
from .mcp_files import ConfigFile, UnsupportedServer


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
    include_tools: tuple[str, ...] | None = None
    """Patterns for the server's own names of the only tools to offer."""
    exclude_tools: tuple[str, ...] = ()
    """Patterns for the tools not to offer, even if they are included."""

    @model_validator(mode="after")
    def _has_one_address(self) -> Self:
        if bool(self.command) == bool(self.url):
            raise ValueError("give either a command or a url")
        if self.url and urlsplit(self.url).scheme not in ("http", "https"):
            raise ValueError("the url must begin with http:// or https://")
        return self

    @classmethod
    def from_config(cls, path: str | os.PathLike[str]) -> "dict[str, McpServer]":
        """The enabled servers of a configuration file, by name, as VS Code, Cursor, Claude or Gemini CLI saves it."""
        file = ConfigFile(path)
        servers: dict[str, McpServer] = {}
        unsupported: list[str] = []
        for name in file.entries:
            try:
                if (fields := file.fields(name)) is not None:
                    servers[name] = cls.model_validate(fields)
            except UnsupportedServer as error:
                unsupported.append(f"{path}, server '{name}': {error}.")
            except (ValidationError, InputError) as error:
                problem = explain(error) if isinstance(error, ValidationError) else error
                raise InputError(f"{path}, server '{name}': {problem}.") from None
        if not servers:
            raise InputError(" ".join(unsupported) or f"{path}: it has no enabled server. Add one under mcpServers.")
        for problem in unsupported:
            warnings.warn(f"{problem} It is left out.", stacklevel=2)
        return servers
