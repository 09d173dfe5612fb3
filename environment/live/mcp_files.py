"""Reads the MCP configuration files of VS Code, Cursor, Claude and Gemini CLI into the fields of an `McpServer`."""

import json
import os
import re
from bisect import bisect_left
from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase
from io import StringIO
from pathlib import Path
from typing import Any, cast

from ...protocols.base import Json, JsonObject
from ...protocols.errors import InputError
from ...protocols.files import read_text

_MAX_BYTES = 16 * 2**20  # Claude keeps its servers in one file with much else
_VARIABLE = re.compile(r"\$\{([^}]*)\}")
_BARE_VARIABLE = re.compile(r"(?<![^\s=:/])\$([A-Z_][A-Z0-9_]*)\b")
_ENVIRONMENT_VARIABLE = re.compile(r"(?:env:)?(\w+)(?::-([^{]*))?")
_SERVER_LISTS = ("mcpServers", "servers", "mcp.servers")
_TRANSPORTS = ("stdio", "http", "streamablehttp")
_TRUTHS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}

# The keys of a server, spelt as `_plain` gives them: a near miss must not pass for another program's key.
_KEYS_OF_OURS = {"readonly": "read_only", "trusthints": "trust_hints", "timeoutseconds": "timeout"}
_URL_KEYS = ("httpurl", "url", "serverurl")
_SWITCHES = {"disabled": False, "enabled": True, "isactive": True}  # the value that leaves a server on
_ONLY_THESE_TOOLS = ("includetools", "enabledtools", "allowedtools", "tools")
_NOT_THESE_TOOLS = ("excludetools", "disabledtools")

# The lists that switch things off from elsewhere in a file.
_ONLY_THESE_SERVERS = ("mcp.allowed", "allowMCPServers")
_NOT_THESE_SERVERS = ("mcp.excluded", "excludeMCPServers", "disabledMcpServers", "disabledMcpjsonServers")
_NOT_THESE_ANYWHERE = ("tools.exclude", "excludeTools")
_DENIED = "permissions.deny"


class UnsupportedServer(InputError):
    """The entry is sound, but it is for a transport that onbeat doesn't speak."""


class ConfigFile:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._file = Path(path).absolute()
        self._workspace = _workspace_of(self._file)
        top = _read(path)
        projects = _object(top.get("projects"))  # in Claude's own file, by folder
        tables = [top, _object(projects.get(str(Path.cwd())))]
        lists = [_at(table, key) for table in tables for key in _SERVER_LISTS]
        if not any(isinstance(found, dict) for found in lists):
            example = '{"mcpServers": {"NAME": {"command": ...}}}'
            raise InputError(f"{path}: it lists no servers. Write it like {example}.")
        self.entries: JsonObject = {name: entry for found in lists for name, entry in _object(found).items()}
        self._settings = [*tables, *self._neighbours()]

    def _neighbours(self) -> Iterator[JsonObject]:
        """Claude and Gemini CLI keep some of their switches in files beside the servers'."""
        if self._file.name == ".mcp.json":
            for name in "settings.json", "settings.local.json":
                if (file := self._file.parent / ".claude" / name).is_file():
                    yield _read(file)
        if (file := self._file.with_name("mcp-server-enablement.json")).is_file():
            off = {name.lower() for name, state in _read(file).items() if _object(state).get("enabled") is False}
            yield {"mcp.excluded": [name for name in self.entries if name.lower() in off]}

    def fields(self, name: str) -> JsonObject | None:
        """None if the server is switched off. Other programs keep their own keys here, so unknown ones are let be."""
        if not isinstance(self.entries[name], dict):
            raise InputError('a server is an object with a "command" or a "url"')
        entry = {_plain(key): value for key, value in _object(self.entries[name]).items() if value is not None}
        if self._is_off(name, entry):
            return None
        transport = str(entry.get("type", entry.get("transport", "stdio")))
        if _plain(transport) not in _TRANSPORTS:
            raise UnsupportedServer(
                f'its transport is "{transport}", and onbeat speaks "stdio" and "http" (streamable HTTP)'
            )
        entry["url"] = next((entry[key] for key in _URL_KEYS if entry.get(key)), None)
        shared = (key for key in ("command", "args", "env", "cwd", "url", "headers") if entry.get(key) is not None)
        fields = {key: self._filled(entry[key], key) for key in shared}
        if entry.get("envfile") and isinstance(own := fields.get("env", {}), dict):
            fields["env"] = self._env_file(str(entry["envfile"])) | _object(own)
        fields |= {
            field: entry[key] for key, field in (_KEYS_OF_OURS | {"description": "description"}).items() if key in entry
        }
        return fields | self._tool_filters(name, entry)

    def _listed(self, *keys: str) -> list[str]:
        return [name for table in self._settings for key in keys for name in _names(_at(table, key), key)]

    def _is_off(self, name: str, entry: JsonObject) -> bool:
        for key, when_on in _SWITCHES.items():
            if (value := _TRUTHS.get(str(entry.get(key, when_on)).strip().lower())) is None:
                raise InputError(f'"{key}" must be true or false')
            if value != when_on:
                return True
        allowed = self._listed(*_ONLY_THESE_SERVERS)
        is_denied = any(fnmatchcase(f"mcp__{name}", rule.removesuffix("__*")) for rule in self._listed(_DENIED))
        return is_denied or name in self._listed(*_NOT_THESE_SERVERS) or (bool(allowed) and name not in allowed)

    def _tool_filters(self, name: str, entry: JsonObject) -> JsonObject:
        excluded = [tool for key in _NOT_THESE_TOOLS for tool in _names(entry.get(key), key)]
        excluded += [
            rule.removeprefix(f"{name}__").removeprefix(f"mcp_{name}_") for rule in self._listed(*_NOT_THESE_ANYWHERE)
        ]
        prefix = f"mcp__{name}__"
        excluded += [rule.removeprefix(prefix) for rule in self._listed(_DENIED) if rule.startswith(prefix)]
        only = [key for key in _ONLY_THESE_TOOLS if key in entry]
        if len(only) > 1:
            raise InputError(f"both {only[0]} and {only[1]} say which tools to use; keep one")
        included = [tool.partition("(")[0] for tool in _names(entry[only[0]], only[0])] if only else None
        return {"include_tools": included, "exclude_tools": excluded}

    def _env_file(self, written: str) -> dict[str, str]:
        from dotenv import dotenv_values

        try:
            text = read_text(self._workspace / self._filled_text(written, "envFile"), _MAX_BYTES)
        except InputError as error:
            raise InputError(f"envFile: {str(error).removesuffix('.')}") from None
        return {key: value for key, value in dotenv_values(stream=StringIO(text)).items() if value is not None}

    def _filled(self, value: Json, key: str) -> Json:
        if isinstance(value, list):
            return [self._filled_text(item, key) for item in cast(list[Any], value)]
        if isinstance(value, dict):
            return {name: self._filled_text(item, key) for name, item in _object(value).items() if item is not None}
        return self._filled_text(value, key)

    def _filled_text(self, value: Json, key: str) -> Json:
        if isinstance(value, int | float):  # "PORT": 8080 and "DEBUG": true are common
            return json.dumps(value)
        if not isinstance(value, str):
            return value
        # Only Gemini CLI fills `$NAME` everywhere. In other programs' arguments it may be meant for a shell.
        if key in ("env", "headers") or self._file.parent.name == ".gemini":
            value = _BARE_VARIABLE.sub(r"${\1}", value)
        return _VARIABLE.sub(lambda found: self._variable(found[1]), value)

    def _variable(self, name: str) -> str:
        folders: Mapping[str, object] = {
            "workspaceFolder": self._workspace,
            "workspaceRoot": self._workspace,
            "workspaceFolderBasename": self._workspace.name,
            "userHome": Path.home(),
            "pathSeparator": os.sep,
            "/": os.sep,
        }
        if name in folders:
            return str(folders[name])
        if not (found := _ENVIRONMENT_VARIABLE.fullmatch(name)):
            raise InputError(
                f"it uses ${{{name.partition(':-')[0]:.60}}}, which onbeat can't fill. "
                "Put the value in an environment variable, and write ${env:NAME}"
            )
        if (value := os.environ.get(found[1], cast(str | None, found[2]))) is None:
            raise InputError(f"it uses the environment variable {found[1]}, which is not set")
        return value


def _workspace_of(file: Path) -> Path:
    """The project that the file is in. A file in the home folder serves whichever project is open."""
    folder = file.parent
    if folder.name in (".vscode", ".cursor", ".gemini", ".claude"):
        folder = folder.parent
    return Path.cwd() if folder == Path.home() else folder


def _read(path: str | os.PathLike[str]) -> JsonObject:
    text = read_text(path, _MAX_BYTES)
    try:
        return _object(_parse(text))
    except json.JSONDecodeError as error:
        raise InputError(f"{path}, line {_line_of(error, text)}: not valid JSON ({error.msg}).") from None
    except RecursionError:
        raise InputError(f"{path}: nested too deeply. Flatten it.") from None
    except ValueError as error:
        raise InputError(f"{path}: not valid JSON ({error}).") from None


def _parse(text: str) -> Json:
    # Not JSON5, which would read "C:\Users" as "C:Users" without a word.
    import jsonc

    return cast(Any, jsonc).loads(text)


def _line_of(error: json.JSONDecodeError, text: str) -> int:
    """The parser counts lines without the comments, so find how many of the file's lines it takes to get this error."""
    lines = text.rstrip().split("\n")

    def fails_alike(count: int) -> bool:
        try:
            _parse("\n".join(lines[:count]))
        except json.JSONDecodeError as found:
            return found.doc.startswith(error.doc[: error.pos + 1])
        return False

    return bisect_left(range(len(lines)), True, lo=1, key=fails_alike)


def _plain(key: str) -> str:
    return re.sub("[-_]", "", key.lower())


def _object(value: Json) -> JsonObject:
    return cast(JsonObject, value) if isinstance(value, dict) else {}


def _at(table: JsonObject, key: str) -> Json:
    """`a.b` is one key in some files, and a key within another in others."""
    outer, _, inner = key.partition(".")
    return table.get(key, _object(table.get(outer)).get(inner))


def _names(value: Json, key: str) -> list[str]:
    names: Json = [] if value is None else value.replace(",", " ").split() if isinstance(value, str) else value
    if not isinstance(names, list) or not all(isinstance(name, str) for name in cast(list[Json], names)):
        raise InputError(f"{key} must be a list of names")
    return [name.strip() for name in cast(list[str], names)]
