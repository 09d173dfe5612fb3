"""The open conversations of an A2A server: one for each context, up to a limit."""

import contextlib
from collections.abc import AsyncGenerator, Callable
from dataclasses import dataclass, field
from hashlib import sha256
from pathlib import Path

import anyio
from anyio.abc import TaskGroup, TaskStatus

from ...protocols.errors import OnbeatError
from ...protocols.logs import log
from ..conversations.conversation import Conversation
from ..conversations.stream import Subscription

MAX_TASKS_PER_CONVERSATION = 16


class Full(OnbeatError):
    """The server has no room for this."""


@dataclass(eq=False)
class Hosted:
    conversation: Conversation
    scope: anyio.CancelScope
    unheard: Subscription | None
    """Collects what happens while no request is following the conversation."""
    last_used: float = field(default_factory=anyio.current_time)
    followers: set[str] = field(default_factory=set[str])
    """The tasks that wait for the next reply."""
    closed: anyio.Event = field(default_factory=anyio.Event)

    def follow(self, task: str) -> Subscription:
        if len(self.followers) >= MAX_TASKS_PER_CONVERSATION:
            raise Full(f"This conversation has its limit of {MAX_TASKS_PER_CONVERSATION} tasks running.")
        self.followers.add(task)
        events, self.unheard = self.unheard or self.conversation.events(), None
        return events

    def leave(self, task: str, events: Subscription) -> None:
        self.followers.discard(task)
        self.last_used = anyio.current_time()
        if not self.followers:
            self.unheard = events


class Hosting:
    """A conversation makes room for a new one only if it has been idle for `idle_seconds` and has no standing order.

    With a `state` folder, a marker file names each open conversation, and a restart opens those again at once, so
    that their standing orders run without waiting for a client.
    """

    def __init__(
        self, create: Callable[[str], Conversation], limit: int, idle_seconds: float, state: Path | None
    ) -> None:
        self._create = create
        self._limit = limit
        self._idle_seconds = idle_seconds
        self._state = state
        self._open: dict[str, Hosted] = {}
        self._opening: dict[str, anyio.Event] = {}
        self._tasks: TaskGroup | None = None

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncGenerator[None]:
        async with anyio.create_task_group() as self._tasks:
            for marker in sorted(self._state.glob("*.open")) if self._state else []:
                try:
                    await self._start(marker.read_text(encoding="utf-8"))
                except (OnbeatError, OSError, ValueError) as error:
                    log.warning("a conversation could not be restored", marker=str(marker), error=str(error))
            yield
            self._tasks.cancel_scope.cancel()

    def find(self, context: str) -> Hosted | None:
        return self._open.get(context)

    async def get(self, context: str) -> Hosted:
        while context not in self._open:
            if opening := self._opening.get(context):
                await opening.wait()
            elif len(self._open) + len(self._opening) >= self._limit:
                await self._make_room()
            else:
                await self._start(context)
        return self._open[context]

    async def _start(self, context: str) -> None:
        assert self._tasks, "the app's lifespan has not been run"
        self._opening[context] = anyio.Event()
        try:
            await self._tasks.start(self._host, context)
        finally:
            self._opening.pop(context).set()

    async def _make_room(self) -> None:
        idle = {
            context: hosted
            for context, hosted in self._open.items()
            if not (hosted.followers or hosted.conversation.busy)
            and anyio.current_time() - hosted.last_used >= self._idle_seconds
        }
        if not idle:
            raise Full(f"The server has its limit of {self._limit} conversations open. Try again later.")
        context = min(idle, key=lambda context: idle[context].last_used)
        hosted = self._open.pop(context)
        self._opening[context] = hosted.closed  # its journal is locked until then
        hosted.scope.cancel()
        try:
            await hosted.closed.wait()
        finally:
            del self._opening[context]
        if marker := self._marker(context):
            marker.unlink(missing_ok=True)

    async def _host(self, context: str, *, task_status: TaskStatus[None]) -> None:
        conversation = self._create(context)
        hosted = Hosted(conversation, anyio.CancelScope(), conversation.events())
        started = False
        try:
            with hosted.scope:
                async with conversation:
                    if marker := self._marker(context):
                        marker.parent.mkdir(parents=True, exist_ok=True)
                        marker.write_text(context, encoding="utf-8")
                    self._open[context], started = hosted, True
                    task_status.started()
                    await anyio.sleep_forever()
        except Exception as error:
            if not started:
                raise
            log.warning("a conversation crashed", conversation=context, error=repr(error))  # the others go on
        finally:
            if self._open.get(context) is hosted:
                del self._open[context]
            hosted.closed.set()

    def _marker(self, context: str) -> Path | None:
        return self._state / f"{file_stem(context)}.open" if self._state else None


def file_stem(context: str) -> str:
    """Clients choose context ids, so one never becomes a path."""
    return sha256(context.encode(errors="replace")).hexdigest()[:32]
