"""Runs an executor that is a function, on a world that goes through the team's gate."""

from collections.abc import Sequence
from datetime import tzinfo

from pydantic import BaseModel

from ...protocols.base import Json, JsonObject, to_json
from ...protocols.clock import Clock
from ...protocols.errors import ToolError
from ...protocols.events import Event
from ...protocols.messages import Notice, Report
from ...protocols.world import AppInfo, World
from ..delegation.services import Services
from ..orders.party import Party
from ..spec.team import ExternalExecutor
from ..spec.typed import to_data


class ExternalAgent:
    is_busy = True

    def __init__(self, services: Services, party: Party, executor: ExternalExecutor) -> None:
        self._world, self._task, self._handle = GatedWorld(services, party), party.task, executor.handle
        self._role = party.role

    async def work(self) -> Report:
        assert self._task
        try:
            answer = await self._handle(self._role.with_instance(self._task.request), self._world)
        except ToolError as error:
            return Report(status="failed", summary=str(error))
        finally:
            self._world.close()
        return self._task.checked(as_report(answer) if isinstance(answer, BaseModel) else Report(summary=str(answer)))[
            0
        ]

    def best_so_far(self, why: str, *, timed_out: bool) -> Report:
        return Report(status="timed_out" if timed_out else "partial", summary=why)


def as_report(value: object) -> Report:
    """What a function has returned, with any instance in it as JSON."""
    if isinstance(value, Report):
        return value.model_copy(update={"result": to_data(value.result)})
    if value is None or isinstance(value, str):
        return Report(summary=value or "")
    return Report(summary=to_json(to_data(value)), result=to_data(value))


class GatedWorld(World):
    def __init__(self, services: Services, agent: Party) -> None:
        self._agent, self._world, self._gate = agent, services.context.world, services.gate
        self._tools = {tool.name: tool for app in agent.role.usable for tool in app.tools}
        self._is_open = True

    def close(self) -> None:
        self._is_open = False

    @property
    def clock(self) -> Clock:
        return self._world.clock

    @property
    def timezone(self) -> tzinfo:
        return self._world.timezone

    @property
    def apps(self) -> Sequence[AppInfo]:
        return self._agent.role.usable

    def check(self, tool: str, args: JsonObject) -> JsonObject:
        if not self._is_open:
            raise ToolError("This task has ended.")
        if tool not in self._tools:
            raise ToolError(f"This agent has no tool {tool!r}. It has: {', '.join(self._tools) or 'none'}.", "invalid")
        return self._world.check(tool, args)

    async def call(self, tool: str, args: JsonObject | None = None, *, agent: str = "agent") -> Json:
        self.check(tool, args or {})
        if self._tools[tool].writes:
            return (await self._gate.write(self._agent.writer, tool, args or {})).result
        return await self._agent.writer.reads.read(tool, args or {})

    async def receive(self) -> Notice | None:
        return None  # notifications go to the planner

    def record(self, event: Event) -> None:
        self._world.record(event)
