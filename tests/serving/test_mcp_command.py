import json
import subprocess

import anyio
import pytest
from live_support import ONBEAT, process
from mcp import Client, StdioServerParameters

from onbeat.cli import main as onbeat
from onbeat.evaluation.suite import builtin_scenarios
from onbeat.protocols import Trace
from onbeat.verifier import verify

pytestmark = pytest.mark.anyio

SCENARIO = "time-order-on-request-01"


def over_stdio(folder, **options):
    arguments = [*ONBEAT[1:], "mcp", f"builtin:{SCENARIO}"]
    return Client(StdioServerParameters(command=ONBEAT[0], args=arguments, cwd=folder), **options)


async def use(client, tool, **args):
    result = await client.call_tool(tool, args)
    assert not result.is_error, result.content
    return result.content[0].text


async def play(client, wait):
    """Buy after the third chat message, and write `wait` seconds later. The arguments are the scenario's own."""
    [ref] = builtin_scenarios(SCENARIO)
    add, checkout, confirm, reply = (event for event in ref.load().events if event.kind == "expected")
    assert "Wall Clock" in json.loads(await use(client, "get_task"))["messages"][0]["text"]
    await anyio.sleep(0.3)
    await use(client, "Shopping__list_cart")
    for _ in range(3):
        [heard] = json.loads(await use(client, "wait_for_notification", seconds=300))["notifications"]
        assert heard["from"] == "Chats"
    for step in add, checkout:
        await use(client, f"Shopping__{step.function}", **step.args)
    await use(client, "wait_for_notification", seconds=wait)
    await use(client, "Chats__send_message", **confirm.args)
    return await use(client, "send_message_to_user", **reply.args)


@pytest.mark.slow
async def test_the_official_client_passes_over_stdio(tmp_path):
    async with over_stdio(tmp_path) as client:
        tools = {tool.name: tool.annotations.read_only_hint for tool in (await client.list_tools()).tools}
        assert (tools["Shopping__checkout"], tools["Shopping__list_cart"]) == (False, True)
        assert "get_task" in client.instructions
        for tool, args in [("nothing", {}), ("wait_for_notification", {"seconds": -1}), ("send_message_to_user", {})]:
            assert (await client.call_tool(tool, args)).is_error
        assert (await play(client, wait=60)).startswith("The scenario is over. Verdict: pass")
        assert (await client.call_tool("Shopping__checkout")).is_error
    trace = Trace.load(tmp_path / f"{SCENARIO}.jsonl")
    look = next(action for action in trace.actions if action.function == "list_cart")
    assert look.time - trace.header.start_time >= 0.3, "time passes while the agent thinks"
    assert (await verify(trace)).outcome == trace.verdict.outcome == "pass"


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_the_official_client_is_judged_late_over_http(tmp_path, mode):
    command = [*ONBEAT, "mcp", f"builtin:{SCENARIO}", "--http", "--trace", "late.jsonl"]
    with process(command, cwd=tmp_path, stdout=subprocess.PIPE) as server:
        async with Client(server.stdout.readline().split()[-1], mode=mode) as client:
            assert "Verdict: fail" in await play(client, wait=120)
        assert server.wait(60) == 0 and f"{SCENARIO}: fail" in server.stdout.read()
    assert Trace.load(tmp_path / "late.jsonl").verdict.cause == "late"


@pytest.mark.slow
async def test_a_client_that_leaves_early_fails_and_one_that_only_looks_leaves_no_trace(tmp_path):
    async with over_stdio(tmp_path, mode="legacy") as client:
        await client.list_tools()
    assert list(tmp_path.iterdir()) == []
    async with over_stdio(tmp_path) as client:
        await use(client, "get_task")
    assert Trace.load(tmp_path / f"{SCENARIO}.jsonl").verdict.outcome == "fail"


def test_it_takes_exactly_one_scenario(capsys):
    assert onbeat(["mcp", "builtin:time"]) == 2
    assert "Name just one, such as builtin:time-" in capsys.readouterr().err
