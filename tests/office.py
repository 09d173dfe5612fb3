"""A small world for testing teams, on the simulated clock. Times are seconds since its start."""

import asyncio
import json
from copy import deepcopy
from datetime import UTC

import anyio

from onbeat.environment import simulate
from onbeat.protocols import Notice, Tool, ToolCall, ToolError, World, current_clock
from onbeat.protocols.world import SEND_TO_USER, AppInfo

START = 1_728_975_600.0  # Tuesday 2024-10-15 07:00:00 UTC


def _tool(name, *required, writes=False):
    properties = {key: {"type": "string"} for key in required}
    parameters = {"type": "object", "properties": properties, "required": list(required)}
    return Tool(name=name, app=name.partition("__")[0], writes=writes, parameters=parameters)


TOOLS = [
    _tool(SEND_TO_USER, "content", writes=True),
    _tool("Mail__list"),
    _tool("Mail__search", "query"),
    _tool("Mail__send", "text", writes=True),
    _tool("Mail__reply", "mail_id", "text", writes=True),
    _tool("Shop__list"),
    _tool("Shop__buy", "item_id", writes=True),
]


def call(name, /, **args):
    return ToolCall(name=name, args=args)


def task(executor, id="t", goal="Do it.", **more):
    return {"id": id, "executor": executor, "goal": goal, **more}


def delegate(*tasks, **more):
    return call("delegate", tasks=list(tasks), **more)


def send(text):
    return call("Mail__send", text=text)


def prepared(*calls):
    return [{"tool": each.name, "args": each.args} for each in calls]


def after(seconds, outcome):
    """A scripted step that takes this long."""

    async def step(request):
        await anyio.sleep(seconds)
        return outcome

    return step


def lines(request, type=None):
    """The JSON lines that are new in a request."""
    replies = [index for index, message in enumerate(request.messages) if message.role == "assistant"]
    new = request.messages[max(replies, default=0) + 1 :]
    found = [json.loads(line) for message in new for line in message.content.split("\n")]
    return [line for line in found if type is None or line.get("type") == type]


def errors(request):
    return [line["error"] for line in lines(request) if "error" in line]


WAIT = call("wait")


class Notebook(dict):
    """A journal that keeps only what JSON can."""

    def __bool__(self):
        return True

    def put(self, kind, key, value):
        self.setdefault(kind, {})[key] = json.dumps(value)

    def delete(self, kind, key):
        self.get(kind, {}).pop(key, None)

    def load(self, kind):
        return {key: json.loads(value) for key, value in self.get(kind, {}).items()}


class Office(World):
    timezone = UTC

    def __init__(self, access=None):
        self.mail, self.items = [], [{"item_id": "pen", "price": 2}]
        self.events, self.writes = [], []
        self.before_call = None
        self.timeline = []
        self._access = {"AgentUserInterface": "system", **(access or {})}

    @property
    def clock(self):
        return current_clock()

    @property
    def now(self):
        return round(self.clock.now() - START, 3)

    @property
    def apps(self):
        return [
            AppInfo(name=app, tools=[tool for tool in TOOLS if tool.app == app], access=self._access.get(app, "open"))
            for app in dict.fromkeys(tool.app for tool in TOOLS)
        ]

    def check(self, tool, args):
        known = next((each for each in TOOLS if each.name == tool), None)
        if (
            not known
            or set(args) != set(known.parameters["required"])
            or not all(isinstance(v, str) for v in args.values())
        ):
            raise ToolError(f"Bad call to {tool}.", "invalid")
        return dict(sorted(args.items()))

    async def call(self, tool, args=None, *, agent="agent"):
        args, began = self.check(tool, args or {}), (self.now, len(self.events))
        if self.before_call:
            await self.before_call(tool, args)
        if tool.endswith("list"):
            return deepcopy(self.mail[::-1] if tool == "Mail__list" else self.items)
        if tool == "Mail__search":
            return deepcopy([mail for mail in self.mail if args["query"] in mail["text"]])
        self.writes.append({"at": began[0], "position": began[1], "agent": agent, "tool": tool, **args})
        return f"id{len(self.writes)}"

    async def receive(self):
        return await self._notices.get()

    def record(self, event):
        self.events.append(event)

    def user_says(self, text, schema=None):
        self._notices.put_nowait(Notice(time=self.clock.now(), text=text, result_schema=schema))

    def notify(self, text, app="Mail"):
        self._notices.put_nowait(Notice(time=self.clock.now(), app=app, text=text))

    def mail_arrives(self, text, sender="ann"):
        self.mail.append({"mail_id": f"m{len(self.mail) + 1}", "text": text})
        self.notify(f"new mail from {sender}")

    def at(self, seconds, happen, *args):
        self.timeline.append((seconds, happen, args))
        return self

    def play(self, team, until=600, schema=None, begin=0, request="Please do it.", **host):
        """The user asks at the start, and the world ends at `until`."""

        async def happen(seconds, what, args):
            await self.clock.sleep_until(START + seconds)
            if asyncio.iscoroutine(result := what(*args)):
                await result

        async def main():
            self._notices, self.run = asyncio.Queue(), team.start(self, **host)
            if request:
                self.user_says(request, schema)
            async with anyio.create_task_group() as group:
                for entry in [*self.timeline, (until, self._notices.put_nowait, (None,))]:
                    group.start_soon(happen, *entry)
                await self.run.serve()
                group.cancel_scope.cancel()
            assert asyncio.all_tasks() == {asyncio.current_task()}, "a task outlived the run"

        simulate(main, start=START + begin, timeout=60)
        assert self.allows_crash or not [fault for fault in self.of("fault") if fault.kind == "crash"], self.of("fault")
        return self

    allows_crash = False

    def of(self, type):
        return [event for event in self.events if event.type == type]

    def messages(self, type, recipient=None):
        envelopes = [event.envelope for event in self.of("sent") if event.envelope.message.type == type]
        return [each.message for each in envelopes if (each.recipient == "user") == (recipient == "user")]

    def calls(self, role=None):
        """(tier, start, end, outcome) of each model call."""
        ends = {event.id: event for event in self.of("call_ended")}
        return [
            (each.tier, round(each.time - START, 3), round(ends[each.id].time - START, 3), ends[each.id].outcome)
            for each in self.of("call_started")
            if role in (None, each.role)
        ]

    @property
    def sent(self):
        """(time, text or item) of each write in an app."""
        return [(w["at"], w.get("text") or w["item_id"]) for w in self.writes if w["tool"] != SEND_TO_USER]

    @property
    def said(self):
        return [(write["at"], write["content"]) for write in self.writes if write["tool"] == SEND_TO_USER]

    def orders(self, id=None):
        return [event.change for event in self.of("order") if id in (None, event.id)]
