"""Checks an order's calls, apps and start when it is set, so that nothing fails days later that could fail now."""

import re
from difflib import get_close_matches

from ...protocols.base import JsonObject, to_json
from ...protocols.errors import ToolError
from ...protocols.model import Tool
from ...protocols.world import SEND_TO_USER
from ..context.calendar_time import DAY, dated, next_occurrence, on_the_wall, time_of_day
from ..context.run_context import RunContext
from ..spec.order_types import On, OrderSpec, PreparedCall, Schedule
from .party import OpenTasks

_PLACEHOLDER = re.compile(r"\{\{ *[A-Za-z_$][\w.\[\]|:' $-]*\}\}")
_SAME_MINUTE = 60.0
_LONG_PAST = 3600.0


class OrderChecks:
    def __init__(self, context: RunContext, tasks: OpenTasks) -> None:
        self.context, self._tasks, self.owner = context, tasks, tasks.owner

    def call(self, call: PreparedCall, *, also_of: str = "") -> PreparedCall:
        """The call with its tool's full name. It may also use the tools of the task or executor `also_of`."""
        task = self._tasks.executor_of(also_of)
        other = task.role if task else self.owner.role.staff.get(also_of)
        apps = [*self.owner.role.reach, *(other.reach if other else ())]
        if self.owner.role.is_top and call.tool in ("message_user", SEND_TO_USER):
            name, args = SEND_TO_USER, {"content": call.args.get("text", call.args.get("content"))}
        else:
            name, args = _find_tool(call.tool, {tool.name: tool for app in apps for tool in app.tools}), call.args
        if placeholder := _PLACEHOLDER.search(to_json(args)):
            raise ToolError(
                f"{call.tool}: nothing fills in {placeholder[0]}, since calls are made exactly as written. "
                "Give the value itself, or have the order wake someone who makes the call.",
                "invalid",
            )
        try:
            return PreparedCall(tool=name, args=self.context.world.check(name, args))
        except ToolError as error:
            schema = to_json(self.context.tools[name].parameters.get("properties", {}))
            raise ToolError(f"{call.tool}: {error} Its parameters: {schema}", "invalid") from None

    def app(self, app: str) -> None:
        """A source of notifications needs no tools. One that wasn't declared counts once it has notified."""
        names = [known.name for known in self.context.apps if known.access != "system"] + self.context.sources
        if app and app.casefold() not in map(str.casefold, names):
            names = list(dict.fromkeys([*names, *(notice.app or "" for _, notice in self.context.notices_since(0))]))
            if app.casefold() not in map(str.casefold, names):
                raise ToolError(f"There is no app {app!r}. The apps are: {', '.join(names)}.", "invalid")

    def signals(self, spec: OrderSpec) -> JsonObject:
        """Its `stop_on` and `reset_on`, with their tools' full names."""
        checked: JsonObject = {}
        for name in ("stop_on", "reset_on"):
            on: On | None = getattr(spec, name, None)
            if on:
                self.app(on.app)
                checked[name] = on.model_copy(update={"tool": on.tool and _find_tool(on.tool, self.context.tools)})
        return checked

    def clock_time(self, spec: OrderSpec, asked: float) -> float | None:
        """The moment of a start that is a time of day or a date. `asked` is when the order was asked for."""
        zone, lasts = self.context.zone, max(spec.delay, spec.for_seconds or 0)
        if (at := time_of_day(spec.start)) is not None:
            is_in_days = isinstance(spec, Schedule) and (spec.cron or (spec.every or 0) >= DAY)
            lasts = spec.delay if is_in_days else lasts
            return next_occurrence(at, zone, asked - _SAME_MINUTE - (lasts if lasts < DAY else 0))
        if (wall := dated(spec.start)) is None:
            return None
        moment = on_the_wall(wall, zone)
        looks_back = not isinstance(spec, Schedule) and spec.for_seconds is None
        if moment + lasts < asked - (DAY if looks_back else _LONG_PAST):
            now = self.context.stamp(self.context.now())
            raise ToolError(f"start {spec.start!r} is long past: it is now {now}. Check the date.", "invalid")
        return moment


def _find_tool(name: str, tools: dict[str, Tool]) -> str:
    found = [known for known in tools if name in (known, known.partition("__")[2], known.replace("__", "."))]
    if len(found) == 1 or name in tools:
        return name if name in tools else found[0]
    close = found or get_close_matches(name, tools, 3)
    hint = f"Did you mean {' or '.join(close)}?" if close else "Have the executor that holds its app set the order."
    raise ToolError(f"Your orders can't use {name!r}. {hint}", "invalid")
