"""A world of real tools on the real clock."""

import difflib
import itertools
from collections import deque
from collections.abc import AsyncGenerator, Callable, Sequence
from contextlib import asynccontextmanager
from datetime import tzinfo

import anyio
from anyio.abc import TaskGroup

from ...protocols.base import Json, JsonObject, to_json
from ...protocols.clock import Clock, current_clock
from ...protocols.errors import InputError, OnbeatError, ToolError, require
from ...protocols.events import Action, Event, Sent
from ...protocols.logs import log
from ...protocols.messages import USER, WORLD, Envelope, Notice
from ...protocols.world import AppInfo, World
from ..app import operation_of
from ..scenarios.scenario import USER_APP
from ..values import to_plain
from .apps import Apps, LiveApp, LiveTool, local_apps, name_apps
from .mcp_config import McpServer

MAX_RESULT_BYTES = 4 * 2**20
MAX_UNREAD_NOTICES = 1000
_MAX_ERROR_LENGTH = 2000
_UNKNOWN = "It may or may not have taken effect, so check before trying it again."


def send_message_to_user(content: str) -> None:
    """Send a message to the user."""


async def _deliver(args: JsonObject, zone: tzinfo) -> None:
    """The host reads the message from the recorded events."""


_MESSAGE = operation_of(send_message_to_user)
_TO_USER = LiveTool(_MESSAGE.tool(USER_APP), _MESSAGE.bind, _deliver)


class LiveWorld(World):
    """Keeps no events: each goes to `on_event` as it happens."""

    def __init__(
        self, apps: Sequence[LiveApp], timezone: tzinfo, tool_timeout: float, on_event: Callable[[Event], None]
    ) -> None:
        self._clock = current_clock()
        self._timezone = timezone
        self._timeout = tool_timeout
        self._on_event = on_event
        self._tools = {live.tool.name: live for live in [_TO_USER, *(tool for app in apps for tool in app.tools)]}
        self._apps = (
            AppInfo(name=USER_APP, tools=(_TO_USER.tool,), access="system"),
            *(
                AppInfo(name=a.name, description=a.description, tools=tuple(t.tool for t in a.tools), silent=a.silent)
                for a in apps
                if a.tools or not a.left_out
            ),
        )
        self.left_out = [pattern for app in apps for pattern in app.left_out]
        """Patterns for the tools that were asked for, but are switched off or can't be used."""
        self._unread: deque[Notice] = deque()
        self._arrived = anyio.Event()
        self.attended = anyio.Event()
        """Set once someone has begun to receive."""
        self._numbers = itertools.count(1)

    @property
    def clock(self) -> Clock:
        return self._clock

    @property
    def timezone(self) -> tzinfo:
        return self._timezone

    @property
    def apps(self) -> Sequence[AppInfo]:
        return self._apps

    @property
    def has_unread(self) -> bool:
        return bool(self._unread)

    def push(self, notice: Notice) -> None:
        """Hand the team a user's message or a notification."""
        if len(self._unread) >= MAX_UNREAD_NOTICES:
            raise OnbeatError(f"{MAX_UNREAD_NOTICES} messages are waiting for the team. Await between sends.")
        self._unread.append(notice)
        self._arrived.set()
        envelope = Envelope(
            id=f"notice-{next(self._numbers)}",
            sender=USER if notice.from_user else WORLD,
            recipient="planner",
            time=notice.time,
            message=notice,
        )
        self.record(Sent(time=notice.time, envelope=envelope))

    async def receive(self) -> Notice:
        self.attended.set()
        while not self._unread:
            if self._arrived.is_set():
                self._arrived = anyio.Event()
            await self._arrived.wait()
        return self._unread.popleft()

    def record(self, event: Event) -> None:
        self._on_event(event)

    def check(self, tool: str, args: JsonObject) -> JsonObject:
        if tool not in self._tools:
            close = difflib.get_close_matches(tool[:100], self._tools, n=1)
            hint = f" Did you mean {close[0]}?" if close else ""
            raise ToolError(f"There is no tool '{tool[:100]}'.{hint}", "invalid")
        return self._tools[tool].bind(args, self._timezone)

    async def call(self, tool: str, args: JsonObject | None = None, *, agent: str = "agent") -> Json:
        bound, live, began = self.check(tool, args or {}), self._tools[tool], self._clock.now()

        def record(result: Json = None, error: str | None = None) -> None:
            action = Action(
                time=began,
                id=f"action-{next(self._numbers)}",
                source="agent",
                agent=agent,
                app=live.tool.app,
                function=tool.removeprefix(f"{live.tool.app}__"),
                args=bound,
                writes=live.tool.writes,
                result=to_plain(result),
                error=error,
            )
            self.record(action)

        try:
            result = _within_size(await self._run(live, bound), live)
        except ToolError as error:
            record(error=str(error))
            raise
        except anyio.get_cancelled_exc_class():
            record(error=f"The call was interrupted. {_UNKNOWN if live.tool.writes else ''}".strip())
            raise
        record(result)
        return result

    async def _run(self, live: LiveTool, args: JsonObject) -> Json:
        """Only a tool's own `ToolError` proves that a write had no effect."""
        if live is _TO_USER:  # it can neither fail nor hang
            return await live.run(args, self._timezone)
        name, timeout = live.tool.name, live.timeout or self._timeout
        if live.prepare:
            await live.prepare()
        try:
            with anyio.move_on_after(timeout):
                return await live.run(args, self._timezone)
            problem = f"{name} gave no answer within {timeout:g} s."
        except ToolError as error:
            if error.kind != "unknown":
                raise ToolError(str(error)[:_MAX_ERROR_LENGTH], error.kind) from None
            problem = str(error)[:_MAX_ERROR_LENGTH]
        except InputError as error:
            raise ToolError(str(error)[:_MAX_ERROR_LENGTH]) from None
        except Exception as error:
            advice = (
                {"advice": "raise ToolError where the write is sure to have had no effect"} if live.tool.writes else {}
            )
            log.warning("a tool raised", tool=name, error=type(error).__name__, **advice)
            problem = f"{name} raised {type(error).__name__}: {str(error)[:_MAX_ERROR_LENGTH].rstrip('.')}."
        raise ToolError(f"{problem} {_UNKNOWN}", "unknown") if live.tool.writes else ToolError(problem)


def _within_size(result: Json, live: LiveTool) -> Json:
    size = len(result if isinstance(result, str) else to_json(result))
    if size <= MAX_RESULT_BYTES:
        return result
    excess = f"{live.tool.name} returned {size / 2**20:.0f} MB, and the limit is {MAX_RESULT_BYTES // 2**20} MB."
    if live.tool.writes:  # it was made, so it must not look like a failure
        return f"The call succeeded, but its result was dropped: {excess}"
    raise ToolError(f"{excess} Ask it for less.")


@asynccontextmanager
async def open_apps(apps: Apps) -> AsyncGenerator[list[LiveApp]]:
    """Start the apps' MCP servers, side by side, and stop them when the block ends. An open app is left as it is."""
    sources = name_apps(apps)
    servers = {name: source for name, source in sources.items() if isinstance(source, McpServer)}
    opened = {name: source for name, source in sources.items() if isinstance(source, LiveApp)}
    opened |= local_apps(
        {name: each for name, each in sources.items() if name not in servers | opened}, current_clock()
    )
    async with unwrapped_task_group() as connections:
        if servers:
            require("mcp", "mcp")
            from .mcp_app import mcp_app

            async def connect(name: str) -> None:
                opened[name] = await mcp_app(name, servers[name], connections, MAX_RESULT_BYTES)

            async with anyio.create_task_group() as starting:
                for name in servers:
                    starting.start_soon(connect, name)
        yield [opened[name] for name in sources if name in opened]
        connections.cancel_scope.cancel()


@asynccontextmanager
async def open_world(
    apps: Apps, timezone: tzinfo, tool_timeout: float, on_event: Callable[[Event], None]
) -> AsyncGenerator[LiveWorld]:
    async with open_apps(apps) as opened:
        yield LiveWorld(opened, timezone, tool_timeout, on_event)


@asynccontextmanager
async def unwrapped_task_group() -> AsyncGenerator[TaskGroup]:
    """A task group that raises its first error as itself, so that a host's `except` clauses work across it."""
    try:
        async with anyio.create_task_group() as tasks:
            yield tasks
    except BaseExceptionGroup as group:
        first: BaseException = group
        while inner := getattr(first, "exceptions", None):
            first = inner[0]
        raise first from first.__cause__
