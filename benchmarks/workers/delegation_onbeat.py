"""The delegation job in onbeat: every mechanism on, on the real clock, with its trace recorded and serialised."""

import asyncio
from datetime import UTC

import anyio
from delegation import EXECUTORS, GOAL, TASK, executor_step, look_up, measure, planner_step

from onbeat.environment import read
from onbeat.environment.live.apps import local_apps
from onbeat.environment.live.world import LiveWorld
from onbeat.protocols import ModelReply, Notice, Sent, ToolCall, current_clock
from onbeat.protocols.trace import trace_line
from onbeat.teams import Executor, Planner, Team


class Fake:
    name = "fake"

    def __init__(self, executor=None):
        self.executor = executor

    async def complete(self, request):
        results = [message.content for message in request.messages[2:] if message.role != "assistant"]
        if self.executor is None:
            tasks = [{"id": name, "executor": name, "goal": GOAL} for name in EXECUTORS]
            step = planner_step(results) or (ToolCall(name="delegate", args={"tasks": tasks}), ToolCall(name="wait"))
        elif isinstance(step := executor_step(self.executor, results), dict):
            step = (ToolCall(id=str(len(results)), name=f"{self.executor}__look_up", args=step),)
        return ModelReply(content=step) if isinstance(step, str) else ModelReply(tool_calls=step)


team = Team(Planner(Fake()), [Executor(name, Fake(name)) for name in EXECUTORS])
apps = list(local_apps({name: [read(look_up)] for name in EXECUTORS}, current_clock()).values())


async def job():
    trace, answers = [], []

    def record(event):
        trace.append(trace_line(event))
        if isinstance(event, Sent) and event.envelope.recipient == "user":
            answers.append(event.envelope.message.summary)
            scope.cancel()

    world = LiveWorld(apps, UTC, 60, record)
    world.push(Notice(time=world.clock.now(), text=TASK))
    with anyio.CancelScope() as scope:
        await team.run(world)
    return answers[0]


asyncio.run(measure(job))
