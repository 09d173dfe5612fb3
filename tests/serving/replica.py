"""One replica of a service that pays what it is told to: `replica.py URL FOLDER`. Its files say what happened."""

import logging
import os
import re
import signal
import sys
from pathlib import Path

import anyio

from onbeat.protocols import ModelReply, ToolCall
from onbeat.serving import Conversation, Host, Policy
from onbeat.teams import Planner, Team

URL, FOLDER = sys.argv[1], Path(sys.argv[2])


def note(file, text):
    with (FOLDER / file).open("a") as lines:
        lines.write(f"{text} {os.getpid()}\n")


async def pay(bill: str) -> str:
    """Pay a bill."""
    await anyio.sleep(0.1)
    note("paid", bill)
    await anyio.sleep(0.1)
    return f"paid {bill}"


class Clerk:
    """Pays each bill that its prompt asks for and shows no write for, so only the runtime can prevent a repeat."""

    name = "clerk"

    async def complete(self, request):
        await anyio.sleep(0.1)
        prompt = "\n".join(message.content for message in request.messages)
        dealt_with = {*re.findall(r'"bill":"([\w-]+)"', prompt), *re.findall(r"paid ([\w-]+)", prompt)}
        bill = next((bill for bill in re.findall(r"Pay ([\w-]+)\.", prompt) if bill not in dealt_with), None)
        if bill is None:
            return ModelReply(content="Done.")
        if bill == "frozen" and not (FOLDER / "frozen").exists():
            note("frozen", bill)
            os.kill(os.getpid(), signal.SIGSTOP)
        return ModelReply(tool_calls=[ToolCall(name="Tools__pay", args={"bill": bill})])


def conversation(id):
    note("woken", id)
    return Conversation(Team(Planner(Clerk(), apps="*")), [pay], policy=Policy(allow="*"), timezone="UTC")


async def main():
    async with Host(conversation, URL):
        print("ready", flush=True)
        await anyio.sleep_forever()


logging.basicConfig(level=logging.WARNING, filename=FOLDER / f"log.{os.getpid()}")
anyio.run(main)
