"""Conversations on one journal, one after the other, on simulated time."""

import json
import sqlite3
from contextlib import closing

from live_support import Mail, call

from onbeat.environment import simulate
from onbeat.models import ScriptedModel
from onbeat.protocols import current_clock
from onbeat.serving import Conversation, Policy, Reply
from onbeat.teams import Executor, Planner, PreparedCall, Team

START = 1_800_000_000.0
"""Friday 2027-01-15, 08:00 UTC."""
DAY = 86400
wait = call("wait")


def say(text):
    return call("message_user", text=text)


def remind(text):
    return PreparedCall(tool="message_user", args={"text": text})


def news(request, kind=None):
    """The lines of a request's latest input."""
    latest = request.messages[-1]
    lines = [json.loads(line) for line in latest.content.splitlines()] if latest.role == "user" else []
    return [line for line in lines if kind in (None, line["type"])]


def when(kind, reply):
    return lambda request: reply if news(request, kind) else wait


class Lives:
    def __init__(self, folder):
        self.journal, self.mail = folder / "chat.sqlite", Mail()

    def now(self):
        return current_clock().now() - START

    def run(self, at, body, script=(), *, apps=None, team=None, latency=1, limits=None, hooks=(), **options):
        self.model = ScriptedModel(script or [], latency=latency)
        staff = [Executor("Mail", self.model)] if apps is None else []
        team = team or Team(Planner(self.model, apps="*"), staff, hooks=hooks, **({"limits": limits} if limits else {}))
        options = {"policy": Policy(allow="*"), "timezone": "UTC", "journal": self.journal, **options}

        async def main():
            chat = Conversation(team, [self.mail] if apps is None else apps, **options)
            events = chat.events()
            async with chat:
                outcome = await body(chat)
                self.orders, self.idle_until = chat.orders.list(), chat.idle_until()
            self.events = events.drain()
            self.replies = [(event.text, event.answers) for event in self.events if isinstance(event, Reply)]
            assert not [event for event in self.events if event.type == "fault" and event.kind == "crash"]
            return outcome

        return simulate(main, start=START + at)

    def entries(self, kind):
        with closing(sqlite3.connect(self.journal)) as database:
            return database.execute("SELECT kind, key, value FROM onbeat_entries WHERE kind LIKE ?", [kind]).fetchall()
