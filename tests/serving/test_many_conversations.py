import gc
import re
import sys
import threading

import anyio
import pytest
from live_support import Mail, call, delegate
from loopback import Loopback

from onbeat.protocols import ModelReply
from onbeat.serving import Approval, Conversation, Policy
from onbeat.teams import preset

pytestmark = [pytest.mark.slow, pytest.mark.anyio]


def next_step(messages, tools):
    """Write to whoever the latest message names: the planner delegates, and the executor sends."""
    name = re.findall(r"user-\d+", "\n".join(messages))[-1]
    assert '"status":"failed"' not in messages[-1]
    if "delegate" in tools:
        return f"Sent to {name}." if '"type":"report"' in messages[-1] else delegate("Mail", f"Write to {name}")
    return f"Wrote to {name}." if "mail-" in messages[-2] else [call("Mail__send", to=name)]


async def test_200_conversations_at_once_have_no_crosstalk(tmp_path):
    everyone = threading.Barrier(200, timeout=300)
    mixed = []

    def model(seen):
        if seen.number <= 200:
            everyone.wait()  # no call is answered until every conversation has one in flight
        if len(names := set(re.findall(r"user-\d+", seen.text))) != 1:
            mixed.append(names)
        return next_step([text for _, text in seen.messages], seen.tools)

    async def converse(team, name):
        mail, files = Mail(), {"journal": tmp_path / f"{name}.sqlite", "trace": tmp_path / f"{name}.jsonl"}
        async with Conversation(team, [mail], on_approval=Approval.approve, **files) as chat:
            events = [event async for event in chat.stream(f"Write to {name}.")]
        assert (events[-1].text, mail.sent) == (f"Sent to {name}.", [(name, "")])
        assert set(re.findall(r"user-\d+", repr(events) + files["trace"].read_text())) == {name}

    with Loopback(model, keep_requests=False) as server:
        team = preset("planner", server.spec())
        async with anyio.create_task_group() as tasks:
            for number in range(200):
                tasks.start_soon(converse, team, f"user-{number}")
    assert (server.count, mixed) == (800, [])


class Forgetful:
    """`ScriptedModel` keeps every request, which would be a leak of the test's own."""

    name = "forgetful"

    async def complete(self, request):
        step = next_step([message.content for message in request.messages[-4:]], [tool.name for tool in request.tools])
        return ModelReply(content=step) if isinstance(step, str) else ModelReply(tool_calls=step)


def blocks_in_use():
    gc.collect()
    return sys.getallocatedblocks()


async def test_memory_is_flat_over_2000_turns_of_one_conversation(tmp_path):
    mail, used = Mail(), []
    options = {"journal": tmp_path / "chat.sqlite", "trace": tmp_path / "chat.jsonl", "on_approval": Approval.approve}
    async with Conversation(preset("routed", Forgetful()), [mail], **options) as chat:
        for turn in range(2000):
            assert (await chat.ask(f"Write to user-{turn}.")).text == f"Sent to user-{turn}."
            assert mail.sent.pop() == (f"user-{turn}", "")
            if turn >= 1000 and turn % 100 == 0:  # by then, every bounded buffer has filled
                used.append(blocks_in_use())
    per_turn = (min(used[5:]) - min(used[:5])) / 500
    print(f"{per_turn:.2f} blocks a turn; journal {options['journal'].stat().st_size} bytes")
    assert per_turn < 2
    assert options["journal"].stat().st_size < 3 * 2**20 + 2000 * 1500  # only the messages and replies add up


@pytest.mark.exhaustive
async def test_memory_is_flat_over_2000_turns_of_200_conversations_on_a_loopback_model():
    used = []

    async def converse(team, name):
        async with Conversation(team, [Mail()], policy=Policy(allow="*")) as chat:
            assert (await chat.ask(f"I am {name}.")).text == name

    with Loopback(lambda seen: re.findall(r"user-\d+", seen.text)[0], keep_requests=False) as server:
        team = preset("routed", server.spec())
        for batch in range(10):
            async with anyio.create_task_group() as tasks:
                for number in range(200):
                    tasks.start_soon(converse, team, f"user-{batch * 200 + number}")
            await anyio.sleep(2)  # LiteLLM logs a call in the background after it has returned
            used.append(blocks_in_use())
    per_turn = (min(used[-3:]) - min(used[2:5])) / 1000
    print(f"{per_turn:.2f} blocks a turn; {used}")
    assert per_turn < 10
