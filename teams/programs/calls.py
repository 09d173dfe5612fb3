"""Checks each call that a program makes of its host, and answers those that take no time."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime
from typing import cast

from ...protocols.base import Json, JsonObject
from ...protocols.errors import ToolError
from ...protocols.model import Tool
from ...protocols.world import SEND_TO_USER
from ..context.calendar_time import dated, next_occurrence, on_the_wall, time_of_day
from ..context.schemas import schema_problem
from ..orders.checks import OrderChecks
from . import limits
from .effects import Effects
from .feeds.feed import FeedState
from .limits import Allowance, LimitError
from .questions import answer_schema
from .reach import Reach
from .sandbox import LATER

Request = list[Json]
"""What a program waits for: a name, and then arguments that have been checked."""


@dataclass
class Calls:
    """For one step. It changes nothing outside itself, since the step may run in another thread."""

    effects: Effects
    allowance: Allowance
    now: float
    task_began: float
    open_calls: int
    requests: dict[int, Request] = field(default_factory=dict[int, Request])
    feeds: dict[int, FeedState] = field(default_factory=dict[int, FeedState])
    breach: LimitError | None = None

    def __post_init__(self) -> None:
        self._services = self.effects.tasks.services
        self._context, self._reach = self._services.context, Reach.of(self.effects.role)

    def __call__(self, number: int, name: str, arguments: list[Json]) -> Json:
        if self.breach:
            raise self.breach
        try:
            if name in ("changes", "notifications"):
                self._spend("calls")
                self.feeds[number] = getattr(self, f"_open_{name}")(*arguments)
                return number
            if at_once := cast("Callable[..., Json] | None", getattr(self, f"_tell_{name}", None)):
                return at_once(*arguments)
            if not (ask := cast("Callable[..., Request] | None", getattr(self, f"_ask_{name}", None))):
                raise NameError(f"name {name!r} is not defined")
            self._spend("calls")
            if self.open_calls + len(self.requests) >= limits.OPEN_CALLS:
                raise LimitError(f"A program may wait for at most {limits.OPEN_CALLS} things at once.")
            self.requests[number] = ask(*arguments)
            return LATER
        except LimitError as breach:
            self.breach = breach
            raise
        except (ToolError, OverflowError, OSError) as error:  # the last two from a moment that no calendar has
            raise ValueError(str(error)) from None

    def _spend(self, use: limits.Use) -> None:
        self.allowance.spend(use, self.now)

    def _tell_now(self) -> float:
        return self.now

    def _tell_at(self, text: Json) -> float:
        zone, text = self._context.zone, _text(text, "at").strip()
        if (clock_time := time_of_day(text)) is not None:
            # From the request, if that was a moment ago: a slow model may finish after the time that it names.
            asked = self.task_began if self.now - self.task_began < 600 else self.now + 60
            return next_occurrence(clock_time, zone, math.nextafter(asked - 60, math.inf))
        if (wall := dated(text)) is None:
            raise ValueError(f'at() takes "YYYY-MM-DD HH:MM:SS" or "HH:MM", not {text!r:.60}.')
        return on_the_wall(wall, zone)

    def _tell_stamp(self, moment: Json) -> str:
        return self._context.stamp(self._moment(moment))

    def _tell_writes(self) -> list[JsonObject]:
        receipts = [entry.receipt for entry in list(self._services.gate.entries)]
        own = {*self._reach.tools, SEND_TO_USER}
        opaque = {app.name for app in self._context.apps if app.access == "benchmark"}
        return [
            {"tool": each.tool.replace("__", ".", 1), "args": each.args, "result": each.result, "time": each.time}
            for each in receipts
            if each.time >= self.task_began and (each.tool in own or each.tool.partition("__")[0] not in opaque)
        ]

    def _open_changes(self, name: str, args: JsonObject, since: Json, inside: Json, every: Json) -> FeedState:
        tool, args = self._read(name, args)
        if every is not None and not (isinstance(every, int | float) and every >= limits.SHORTEST_POLL):
            raise ValueError(f"every must be a number of seconds, at least {limits.SHORTEST_POLL:g}.")
        inside = _text(inside, "inside")
        return FeedState(app=tool.app, since=self._since(since), tool=name, args=args, inside=inside, every=every)

    def _open_notifications(self, app: Json, since: Json) -> FeedState:
        OrderChecks(self._context, self.effects.tasks).app(_text(app, "notifications") or "?")
        return FeedState(app=app, since=self._since(since))

    def _ask_sleep_until(self, moment: Json) -> Request:
        return ["sleep", self._moment(moment), self.now]

    def _ask_next(self, feed: int, taken: int, until: Json) -> Request:
        return ["next", None if until is None else self._moment(until), self.now, int(feed), int(taken)]

    def _ask_call(self, name: str, args: list[Json], kwargs: JsonObject) -> Request:
        tool = self._tool(name)
        given = self._given(tool, args, kwargs)
        if not tool.writes:
            return ["read", name, given]
        self._spend("writes")
        return ["write", name, self._context.world.check(name, given)]

    def _ask_read_all(self, name: str, args: JsonObject) -> Request:
        return ["read_all", name, self._read(name, args)[1]]

    def _ask_judge(self, question: Json, about: Json, answer: Json) -> Request:
        self._spend("questions")
        return ["judge", _text(question, "judge"), about, answer_schema(answer)]

    def _ask_delegate(self, executor: Json, goal: Json, facts: Json, schema: Json) -> Request:
        self._spend("delegations")
        name = self.effects.executor(_text(executor, "delegate")).name
        if not isinstance(facts, dict | None) or not isinstance(schema, dict | None):
            raise TypeError("delegate: facts and result_schema must be dicts.")
        if schema and (problem := schema_problem(cast(JsonObject, schema))):
            raise ValueError(f"delegate: result_schema is no valid JSON Schema: {problem}")
        return ["delegate", name, _text(goal, "delegate"), facts or {}, schema]

    def _ask_message_user(self, text: Json, is_question: Json) -> Request:
        if not self.effects.role.is_top:
            raise RuntimeError("You can't reach the user. Use wake(data), or return a result.")
        self._spend("messages and wakes")
        return ["say", _text(text, "message_user"), bool(is_question)]

    def _ask_wake(self, data: Json) -> Request:
        self._spend("messages and wakes")
        return ["wake", data]

    def _tool(self, name: str) -> Tool:
        if name not in self._reach.tools:
            raise RuntimeError(f"This program can't use {name}.")
        return self._reach.tools[name]

    def _given(self, tool: Tool, args: list[Json], kwargs: JsonObject) -> JsonObject:
        """`None` for an argument that has a default means that default, as the signatures say."""
        required = tool.parameters.get("required", ())
        named = self._reach.signatures.arguments(tool, args, kwargs)
        return {key: value for key, value in named.items() if value is not None or key in required}

    def _read(self, name: str, kwargs: JsonObject) -> tuple[Tool, JsonObject]:
        if (tool := self._tool(name)).writes:
            raise ValueError(f"{name} is a write. Give a read.")
        self._context.world.check(name, given := self._given(tool, [], kwargs))
        return tool, given

    def _since(self, since: Json) -> float:
        return self.task_began if since is None else self._moment(since)

    def _moment(self, moment: Json) -> float:
        if isinstance(moment, str):
            return self._tell_at(moment)
        if not isinstance(moment, int | float) or moment < 1e8 <= self.now:  # a simulation may start at 0
            raise ValueError(f"{moment!r:.40} is no moment. Give unix seconds, such as task_began + 60 or now() + 60.")
        datetime.fromtimestamp(moment, self._context.zone)
        return moment


def _text(value: Json, where: str) -> str:
    if not isinstance(value, str):
        raise TypeError(f"{where} needs a text, not {value!r:.60}.")
    return value
