import contextlib
import datetime
import os
import signal
import sys

import anyio
import pytest
from live_support import desk, desk_over_http, free_port

from onbeat.environment.live.world import open_world
from onbeat.protocols import ToolError
from onbeat.serving import McpServer

pytestmark = pytest.mark.anyio


def world_of(server, timeout=60):
    return open_world({"Desk": server}, datetime.UTC, timeout, lambda event: None)


async def failure(world, tool, **args):
    with pytest.raises(ToolError) as caught:
        await world.call(tool, args)
    return caught.value.kind, str(caught.value)


def reads(world):
    return {tool.name for tool in world.apps[-1].tools if not tool.writes}


@pytest.mark.slow
async def test_a_stdio_server_is_an_app_and_ends_with_the_world(tmp_path):
    async with world_of(desk(tmp_path, read_only=["notes.*"])) as world:
        assert world.apps[-1].description == "Notes on a desk."
        assert reads(world) == {"Desk__list_notes", "Desk__process_id", "Desk__bad_read", "Desk__notes_count"}
        assert world.check("Desk__add_note", {"text": "milk"}) == {"text": "milk", "colour": "yellow"}
        assert await world.call("Desk__add_note", {"text": "milk"}) == "added"
        assert await world.call("Desk__list_notes") == ["milk"]
        assert await world.call("Desk__notes_count") == 1
        assert await failure(world, "Desk__add_note", text=3) == ("invalid", "text: 3 is not of type 'string'.")
        kind, message = await failure(world, "Desk__add_note", text="")
        assert kind == "failed" and "A note needs text." in message
        server = await world.call("Desk__process_id")
    with pytest.raises(ProcessLookupError):
        os.kill(server, 0)


@pytest.mark.slow
async def test_hints_can_be_distrusted(tmp_path):
    async with world_of(desk(tmp_path, trust_hints=False, read_only=["list_*"])) as world:
        assert reads(world) == {"Desk__list_notes"}


@pytest.mark.slow
async def test_a_server_that_died_while_idle_is_restarted_before_a_write(tmp_path):
    async with world_of(desk(tmp_path)) as world:
        os.kill(await world.call("Desk__process_id"), signal.SIGKILL)
        await anyio.sleep(0.5)
        assert await world.call("Desk__add_note", {"text": "milk"}) == "added"


@pytest.mark.slow
@pytest.mark.parametrize("how", ["die", "hang"])
async def test_a_write_that_kills_or_hangs_its_server_is_unknown_and_made_once(tmp_path, how):
    async with world_of(desk(tmp_path, timeout=2)) as world:
        kind, message = await failure(world, "Desk__bad_write", how=how)
        assert kind == "unknown" and "may or may not have taken effect" in message
        assert await world.call("Desk__list_notes") == [how]


@pytest.mark.slow
async def test_an_http_server_that_floods_dies_and_comes_back(tmp_path):
    port = free_port()
    with contextlib.ExitStack() as servers:
        servers.enter_context(desk_over_http(tmp_path, port))
        async with world_of(McpServer(url=f"http://127.0.0.1:{port}/mcp")) as world:
            assert await world.call("Desk__add_note", {"text": "milk"}) == "added"
            assert (await failure(world, "Desk__bad_read", how="flood"))[0] == "failed"
            assert (await failure(world, "Desk__bad_write", how="die"))[0] == "unknown"
            kind, message = await failure(world, "Desk__add_note", text="lost")
            assert kind == "failed" and "'Desk' is not available" in message
            servers.enter_context(desk_over_http(tmp_path, port))
            assert await world.call("Desk__list_notes") == ["milk", "die"]


@pytest.mark.parametrize(
    ("server", "message"),
    [
        (McpServer(command="no-such-program", args=["--key", "hush"]), "No such file or directory: no-such-program"),
        (McpServer(command=sys.executable, args=["-c", "'hush'"]), "'Desk' is not available"),
    ],
)
async def test_a_server_that_cannot_start_is_named_without_its_arguments(server, message):
    with pytest.warns(UserWarning, match=message) as caught:
        async with world_of(server) as world:
            assert ([app.access for app in world.apps], world.left_out) == (["system"], ["Desk__*"])
    assert "hush" not in f"{caught[0].message} {server!r}"
