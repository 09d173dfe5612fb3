"""MCP servers as they are found in the wild, played by a plain HTTP server."""

import base64
import contextlib
import datetime
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from onbeat.environment.live.world import open_apps, open_world
from onbeat.protocols import ToolError
from onbeat.protocols.attachments import attachments_in
from onbeat.protocols.base import to_json
from onbeat.serving import McpServer

pytestmark = pytest.mark.anyio
FILE = bytes(range(90))
ENCODED = base64.b64encode(FILE).decode()
IMAGE = {"type": "image", "data": ENCODED, "mimeType": "image/png"}


@contextlib.contextmanager
def serving(answers, **options):
    """`answers` has a result, a function of the parameters, or an HTTP status for each method."""
    hello = {
        "protocolVersion": "2025-06-18",
        "capabilities": {"tools": {}},
        "serverInfo": {"name": "s", "version": "1"},
    }

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["content-length"])))
            answer = (
                {"initialize": hello, **answers}.get(request["method"], answers.get("*")) if "id" in request else 202
            )
            answer = answer(request.get("params") or {}) if callable(answer) else answer
            part = {"error": {"code": -32601, "message": "Method not found"}} if answer is None else {"result": answer}
            body = (
                b"" if isinstance(answer, int) else json.dumps({"jsonrpc": "2.0", "id": request["id"], **part}).encode()
            )
            self.send_response(answer if isinstance(answer, int) else 200)
            self.send_header("content-type", "application/json")
            self.send_header("content-length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield McpServer(url=f"http://127.0.0.1:{server.server_port}/mcp?key=hush", **options)
        finally:
            server.shutdown()


def tool(name, **more):
    return {"name": name, "inputSchema": {"type": "object"}, **more}


def world_of(**servers):
    return open_world(servers, datetime.UTC, 60, list)


def offered(world):
    return {each.name: each for app in world.apps if app.access == "open" for each in app.tools}


@pytest.mark.parametrize(
    ("answers", "said"),
    [
        ({}, "'Bad' did not list its tools"),
        ({"tools/list": {"tools": []}}, "'Bad' has no tools"),
        ({"tools/list": 500}, "HTTP 500 Internal Server Error"),
        ({"*": 401, "initialize": 401}, "'Bad' is not available .HTTP 401 Unauthorized"),
    ],
)
async def test_a_bad_server_is_named_and_the_others_work(answers, said):
    with (
        serving(answers) as bad,
        serving({"tools/list": {"tools": [tool("a")]}}) as good,
        pytest.warns(match=said) as caught,
    ):
        async with world_of(Bad=bad, Good=good) as world:
            assert list(offered(world)) == ["Good__a"]
    assert "hush" not in str(caught[0].message)


async def test_bad_and_unwanted_tools_are_left_out_and_a_cursor_may_repeat():
    numbers = {"type": "array", "items": {"type": "integer"}}
    pages = {
        None: [tool("ok", outputSchema={"type": "object", "properties": {"result": numbers}}), {"name": "bare"}, 7],
        "1": [
            tool("list", inputSchema={"type": "array"}),
            tool("typo", inputSchema={"properties": {"a": {"type": "str"}}}),
        ],
        "2": [tool("drop_all"), tool("odd", outputSchema=[], annotations={"readOnlyHint": "yes"})],
    }

    def page(params):
        return {"tools": pages[cursor := params.get("cursor")], "nextCursor": "2" if cursor == "1" else "1"}

    with serving({"tools/list": page}, exclude_tools=["drop_*"]) as server, pytest.warns(match="left out") as caught:
        async with world_of(S=server) as world:
            tools = offered(world)
    assert {name: each.writes for name, each in tools.items()} == {"S__ok": True, "S__bare": True, "S__odd": True}
    assert tools["S__ok"].result_schema == numbers
    assert {"S__list", "S__typo", "S__drop_all"} <= set(world.left_out)
    assert all(name in " ".join(str(each.message) for each in caught) for name in ("'list'", "'typo'"))


async def test_a_refused_call_shows_its_status_and_an_open_server_can_be_shared():
    schema = {"type": "object", "properties": {"status": {"type": "array"}, "note": {"type": "string"}}}
    answers = {
        "tools/list": {"tools": [tool("pay", inputSchema=schema)]},
        "tools/call": lambda p: p["arguments"]["status"][0],
    }
    with serving(answers) as server:
        async with open_apps({"S": server}) as [shared]:
            for status, kind in (403, "failed"), (429, "failed"), (502, "unknown"):
                async with world_of(S=shared) as world:
                    with pytest.raises(ToolError, match=f"HTTP {status}") as caught:
                        await world.call("S__pay", {"status": f"[{status}]", "note": None})
                    assert caught.value.kind == kind


def text(words):
    return {"type": "text", "text": words}


async def test_a_result_keeps_its_text_once_and_its_files_as_attachments():
    note = "[attachment: image/png, 90 bytes]"
    document = {
        "type": "resource",
        "resource": {"uri": "file:///a.pdf", "mimeType": "application/pdf", "blob": ENCODED},
    }
    cases = [
        ([text("Room 4.")], {"file": "a.md"}, {"file": "a.md", "_content": "Room 4."}),
        ([text("Room 4.")], {}, "Room 4."),
        ([text('{\n "n": 1}')], {"n": 1}, {"n": 1}),
        ([text("a"), text('{"n": 1}')], {"result": ["a", {"n": 1}]}, ["a", {"n": 1}]),
        ([text("Cut short.")], {"result": [1]}, {"result": [1], "_content": "Cut short."}),
        ([text("A chart."), IMAGE], None, ["A chart.", note]),
        ([IMAGE], {"picture": ENCODED}, {"picture": note}),
        ([], {"content": [IMAGE]}, {"content": [{**IMAGE, "data": note}]}),
        ([text(json.dumps([IMAGE]))], None, [{**IMAGE, "data": note}]),
        ([text(json.dumps(IMAGE))], IMAGE, {**IMAGE, "data": note}),
        ([document], None, "[attachment: a.pdf, application/pdf, 90 bytes]"),
    ]

    def result(params):
        content, data, _ = cases[params["arguments"]["case"]]
        return {"content": content} | ({} if data is None else {"structuredContent": data})

    with serving({"tools/list": {"tools": [tool("open")]}, "tools/call": result}) as server:
        async with world_of(S=server) as world:
            for number, (*_, expected) in enumerate(cases):
                found = await world.call("S__open", {"case": number})
                assert found == expected
                assert [each.data for each in attachments_in(found)] == [FILE] * to_json(expected).count("[attachment")
