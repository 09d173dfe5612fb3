import json
from pathlib import Path

import pytest

from onbeat.protocols import InputError
from onbeat.serving import McpServer


def config(tmp_path, content, encoding="utf-8"):
    path = tmp_path / "mcp.json"
    path.write_text(content if isinstance(content, str) else json.dumps({"mcpServers": content}), encoding=encoding)
    return path


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_usual_configuration_loads(tmp_path, monkeypatch, encoding):
    monkeypatch.setenv("DESK_KEY", "hush")
    entries = {
        "files": {"command": "npx", "args": ["-y", "${ROOT:-docs}"], "env": {"PORT": 80}, "autoApprove": ["write"]},
        "web": {"type": "streamable-http", "url": "https://example.com/mcp", "headers": {"Key": "${DESK_KEY}"}},
        "strict": {"command": "x", "trust_hints": False, "readOnly": ["get_*"], "timeoutSeconds": 5},
        "old": {"command": "x", "disabled": True},
    }
    assert McpServer.from_config(config(tmp_path, entries, encoding)) == {
        "files": McpServer(command="npx", args=["-y", "docs"], env={"PORT": "80"}),
        "web": McpServer(url="https://example.com/mcp", headers={"Key": "hush"}),
        "strict": McpServer(command="x", trust_hints=False, read_only=["get_*"], timeout=5),
    }


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"mcpServers": {', "line 1: not valid JSON"),
        ("[" * 100_000, "nested too deeply"),
        ("[]", "lists no servers"),
        ({}, "no enabled server"),
        ({"a": 3}, "server 'a': a server is an object"),
        ({"a": {}}, "server 'a': give either a command or a url"),
        ({"a": {"url": "ftp://x"}}, "must begin with http"),
        ({"a": {"type": "sse", "url": "http://x"}}, 'transport is "sse"'),
        ({"a": {"command": "x", "args": "-y"}}, "server 'a': args"),
        ({"a": {"command": "x", "env": {"K": "${NO_SUCH_VARIABLE}"}}}, "NO_SUCH_VARIABLE, which is not set"),
        ({"a": {"command": "x", "env": {"K": "$NO_SUCH_VARIABLE"}}}, "NO_SUCH_VARIABLE, which is not set"),
        ({"a": {"url": "http://x", "headers": {"K": "Bearer ${input:key}"}}}, "input:key}, which onbeat can't fill"),
        ({"a": {"command": "${config:python.path}"}}, "config:python.path}, which onbeat can't fill"),
        ({"a": {"command": "x", "args": ["${A_B_C:-${D}}"]}}, "which onbeat can't fill"),
        ({"a": {"command": "x", "disabled": "perhaps"}}, '"disabled" must be true or false'),
        ({"a": {"command": "x", "disabledTools": {"drop": True}}}, "must be a list of names"),
        ({"a": {"command": "x", "envFile": "none.env"}}, "envFile: .*none.env: can't read it"),
        ('{ // one\n/* two\nthree */\n"servers": {"a": {"command": "C:\\Tools"}}\n}', "line 4: not valid JSON"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_configuration_names_the_file_and_the_place(tmp_path, content, message):
    with pytest.raises(InputError, match=f"mcp.json.*{message}"):
        McpServer.from_config(config(tmp_path, content))


def test_a_vs_code_file_loads_with_its_comments_and_variables(tmp_path, monkeypatch):
    monkeypatch.setenv("DESK_KEY", "${hush}")
    (tmp_path / ".env").write_text("A=1\nB='two words'\n")
    (tmp_path / ".vscode").mkdir()
    text = """{ /* "servers": {} */
      "inputs": [{"id": "key"}],
      "servers": {
        "notes": {  // the team's
          "command": "${userHome}${/}notes",
          "args": ["${workspaceFolder}/a,]", "http://127.0.0.1//b", "$PATH",],
          "envFile": "${workspaceFolder}/.env",
          "env": {"A": "${env:DESK_KEY}", "C": "pa$WORD", "D": null},
        },
        "off": {"command": "${input:key}", "enabled": false},
      },
    }"""
    [notes] = McpServer.from_config(config(tmp_path / ".vscode", text)).values()
    assert Path(notes.command) == Path.home() / "notes"
    assert notes.args == (f"{tmp_path}/a,]", "http://127.0.0.1//b", "$PATH")
    assert notes.env == {"A": "${hush}", "B": "two words", "C": "pa$WORD"}


def test_a_gemini_file_loads_and_an_sse_server_is_left_out(tmp_path, monkeypatch):
    monkeypatch.setenv("DESK_KEY", "hush")
    web = {"httpUrl": "http://127.0.0.1/mcp", "headers": {"Authorization": "Bearer $DESK_KEY"}, "trust": True}
    with pytest.warns(UserWarning, match="'old'.*left out"):
        servers = McpServer.from_config(config(tmp_path, {"web": web, "old": {"type": "sse", "url": "http://x"}}))
    assert servers == {"web": McpServer(url=web["httpUrl"], headers={"Authorization": "Bearer hush"})}


def with_settings(tmp_path, entry, top, files=None):
    for name, content in {
        ".mcp.json": {"mcpServers": {"a": {"command": "x"}, "b": {"command": "x", **entry}}, **top},
        **(files or {}),
    }.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(json.dumps(content))
    return McpServer.from_config(tmp_path / ".mcp.json")


@pytest.mark.parametrize(
    ("entry", "top", "files"),
    [
        ({"enabled": "false"}, {}, {}),
        ({"isActive": False, "disabled": "false"}, {}, {}),
        ({}, {"mcp": {"excluded": ["b"]}}, {}),
        ({}, {"mcp": {"allowed": ["a"]}}, {}),
        ({}, {"projects": {str(Path.cwd()): {"disabledMcpServers": ["b"]}}}, {}),
        ({}, {}, {".claude/settings.local.json": {"disabledMcpjsonServers": ["b"]}}),
        ({}, {}, {".claude/settings.json": {"permissions": {"deny": ["Bash(rm:*)", "mcp__b"]}}}),
        ({}, {}, {"mcp-server-enablement.json": {"b": {"enabled": False}}}),
    ],
)
def test_every_way_of_switching_a_server_off(tmp_path, entry, top, files):
    assert list(with_settings(tmp_path, entry, top, files)) == ["a"]


@pytest.mark.parametrize(
    ("entry", "top", "included", "excluded"),
    [
        ({"disabled_tools": ["drop"], "disabled": "false"}, {}, None, ("drop",)),
        ({"includeTools": ["query(sql)"], "excludeTools": "drop"}, {}, ("query",), ("drop",)),
        ({"tools": []}, {}, (), ()),
        ({}, {"tools": {"exclude": ["b__drop"]}}, None, ("drop",)),
        ({}, {"permissions": {"deny": ["mcp__b__drop", "mcp__a__query"]}}, None, ("drop",)),
    ],
)
def test_every_way_of_switching_a_tool_off(tmp_path, entry, top, included, excluded):
    server = with_settings(tmp_path, entry, top)["b"]
    assert (server.include_tools, server.exclude_tools) == (included, excluded)
