"""The HTTP job in onbeat: every mechanism on, on the real clock, with its trace recorded and serialised."""

import asyncio
import sys
from datetime import UTC

import anyio
from http_job import TASK, check, look_up, measure

from onbeat.environment import read
from onbeat.environment.live.apps import local_apps
from onbeat.environment.live.world import LiveWorld
from onbeat.models import ModelSpec
from onbeat.protocols import Notice, Sent, current_clock
from onbeat.protocols.trace import trace_line
from onbeat.teams import Planner, Team

url, mode = sys.argv[1:]
team = Team(Planner(ModelSpec(name="openai/loopback", api_base=url), apps="*"))


async def job():
    trace, answers, pieces = [], [], []

    def record(event):
        trace.append(trace_line(event))
        if isinstance(event, Sent) and event.envelope.recipient == "user":
            answers.append(event.envelope.message.summary)
            scope.cancel()

    world = LiveWorld(apps, UTC, 60, record)
    world.push(Notice(time=world.clock.now(), text=TASK))
    with anyio.CancelScope() as scope:
        await team.start(world, on_text=pieces.append if mode == "streamed" else None).serve()
    return "".join(pieces) if mode == "streamed" else answers[0]


if mode == "cold":
    from onbeat.serving import ask

    check(ask(team, TASK, [read(look_up)]).text)
    print("{}")
else:
    apps = list(local_apps({"Figures": [read(look_up)]}, current_clock()).values())
    asyncio.run(measure(job))
