"""Schedules one payment, or goes on from its journal, and kills itself at the moment named: `payer.py MOMENT`."""

import asyncio
import os
import signal
import sys
from pathlib import Path

import anyio

from onbeat.models import ScriptedModel
from onbeat.protocols import ToolCall
from onbeat.serving import Conversation, Policy
from onbeat.teams import Planner, Team

PAYMENTS = Path("payments")
SCHEDULE = ToolCall(name="schedule", args={"delay": 1, "calls": [{"tool": "Tools__pay"}]})


def reach(moment):
    if moment == sys.argv[1]:
        os.kill(os.getpid(), signal.SIGKILL)


def pay() -> None:
    reach("begun")
    with PAYMENTS.open("a") as file:
        file.write("paid\n")
    reach("made")


def decide(request):
    news = request.messages[-1].content
    if "Pay in a second." in news:
        return [SCHEDULE, ToolCall(name="message_user", args={"text": "Set."})]
    if "it is unknown" in news:
        return "I can't tell whether the payment was made."
    if sys.argv[1] == "after":  # once the journal's thread has the outcome, which is unknown until then
        asyncio.get_running_loop().call_later(1, reach, "after")
        return ToolCall(name="wait", args={"seconds": 2})
    return "Paid."


async def main():
    is_first = not PAYMENTS.exists()
    PAYMENTS.touch()
    team = Team(Planner(ScriptedModel(decide), apps="*"))
    async with Conversation(team, [pay], policy=Policy(allow="*"), journal="chat.sqlite", trace="trace.jsonl") as chat:
        if is_first:
            await chat.ask("Pay in a second.")
            reach("before")
        while chat.busy:
            await anyio.sleep(0.01)


anyio.run(main)
