"""A2A contexts whose conversations stay open, up to a limit, with whatever journals and apps they were made with."""

import contextlib
from collections.abc import AsyncGenerator, Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import anyio
from anyio.abc import TaskGroup, TaskStatus

from ...protocols.attachments import Attachment
from ...protocols.errors import OnbeatError
from ...protocols.logs import log
from ..conversations.approval import PendingApproval
from ..conversations.conversation import Conversation
from ..conversations.stream import Reply, Subscription
from .contexts import Chat, Contexts, Following, Full
from .state_folder import file_stem


@dataclass(eq=False)
class _Open:
    conversation: Conversation
    scope: anyio.CancelScope
    unheard: Subscription | None
    """Collects what happens while no request is following the conversation."""
    last_used: float = field(default_factory=anyio.current_time)
    closed: anyio.Event = field(default_factory=anyio.Event)

    async def send(self, text: str, *, attachments: Sequence[Attachment] = ()) -> str:
        return await self.conversation.send(text, attachments=attachments)

    async def owes_reply(self) -> bool:
        return self.conversation.owes_reply

    async def approvals(self) -> list[PendingApproval]:
        return [approval.described() for approval in self.conversation.approvals]

    async def approve(self, id: str, /, **edits: Any) -> bool:
        approval = await self.conversation.running.desk.find(id)
        return approval is not None and approval.approve(**edits)

    async def deny(self, id: str, reason: str = "") -> bool:
        approval = await self.conversation.running.desk.find(id)
        return approval is not None and approval.deny(reason)

    async def cancel(self) -> None:
        await self.conversation.cancel()


@dataclass
class _OpenFollowing:
    conversation: Conversation
    events: Subscription

    async def catch_up(self) -> list[Reply[Any]]:
        await self.conversation.history(limit=1)  # waits for the events that are on their way to the journal
        return [event for event in self.events.drain() if isinstance(event, Reply)]


class OpenContexts(Contexts):
    """A conversation makes room for a new one only if it has been idle for `idle_seconds` and has no standing order.

    With a `state` folder, a marker file names each open conversation, and a restart opens those again at once, so
    that their standing orders run without waiting for a client.
    """

    def __init__(
        self, create: Callable[[str], Conversation], limit: int, idle_seconds: float, state: Path | None
    ) -> None:
        super().__init__()
        self._create = create
        self._limit = limit
        self._idle_seconds = idle_seconds
        self._state = state
        self._open: dict[str, _Open] = {}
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

    def find(self, context: str) -> Chat | None:
        return self._open.get(context)

    @contextlib.asynccontextmanager
    async def _follow(self, context: str, is_first: bool) -> AsyncGenerator[tuple[Chat, Following]]:
        hosted = await self._get(context)
        events, hosted.unheard = hosted.unheard or hosted.conversation.events(), None
        try:
            yield hosted, _OpenFollowing(hosted.conversation, events)
        finally:
            hosted.last_used = anyio.current_time()
            if len(self.followers(context)) == 1:
                hosted.unheard = events

    async def _get(self, context: str) -> _Open:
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
            if not (self.followers(context) or hosted.conversation.busy)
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
        hosted = _Open(conversation, anyio.CancelScope(), conversation.events())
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
