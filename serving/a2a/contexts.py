"""A2A's contexts as its tasks need them, and those that a `Host` keeps."""

import contextlib
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, AsyncIterator, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import Any, Protocol

import anyio

from ...protocols.attachments import Attachment
from ...protocols.errors import OnbeatError
from ..conversations.approval import PendingApproval
from ..conversations.stream import LiveEvent, Reply
from ..hosting.host import Host
from ..hosting.hosted import StoredEvents

MAX_TASKS_PER_CONVERSATION = 16
_MAX_UNHEARD = 500


class Full(OnbeatError):
    """The server has no room for this."""


class Chat(Protocol):
    """The part of a `HostedConversation` that tasks use."""

    async def send(self, text: str, *, attachments: Sequence[Attachment] = ()) -> str: ...
    async def owes_reply(self) -> bool: ...
    async def approvals(self) -> list[PendingApproval]: ...
    async def approve(self, id: str, /, **edits: Any) -> bool: ...
    async def deny(self, id: str, reason: str = "") -> bool: ...
    async def cancel(self) -> None: ...


class Following(Protocol):
    """One task's view of a conversation. It begins where the context's last task left off."""

    @property
    def events(self) -> AsyncIterator[LiveEvent]: ...

    async def catch_up(self) -> list[Reply[Any]]:
        """Pass over the events so far, and give the replies among them."""
        ...


class Contexts(ABC):
    def __init__(self) -> None:
        self._followers: dict[str, set[str]] = {}

    @abstractmethod
    def running(self) -> AbstractAsyncContextManager[object]: ...

    @abstractmethod
    def find(self, context: str) -> Chat | None: ...

    @abstractmethod
    def _follow(self, context: str, is_first: bool) -> AbstractAsyncContextManager[tuple[Chat, Following]]: ...

    def followers(self, context: str) -> set[str]:
        """The tasks that wait for a reply."""
        return self._followers.get(context, set())

    @contextlib.asynccontextmanager
    async def follow(self, context: str, task: str) -> AsyncGenerator[tuple[Chat, Following]]:
        if len(self.followers(context)) >= MAX_TASKS_PER_CONVERSATION:
            raise Full(f"This conversation has its limit of {MAX_TASKS_PER_CONVERSATION} tasks running.")
        followers = self._followers.setdefault(context, set())
        followers.add(task)
        try:
            async with self._follow(context, len(followers) == 1) as following:
                yield following
        finally:
            followers.discard(task)
            if not followers:
                self._followers.pop(context, None)


@dataclass
class _StoredFollowing:
    events: StoredEvents

    async def catch_up(self) -> list[Reply[Any]]:
        replies: list[Reply[Any]] = []
        while (event := await self.events.next_if_stored()) is not None:
            if isinstance(event, Reply):
                replies.append(event)
        return replies[-_MAX_UNHEARD:]


class StoredContexts(Contexts):
    """How far a context's client has heard is in the store, so every replica knows it."""

    def __init__(self, host: Host) -> None:
        super().__init__()
        self._host = host

    def running(self) -> AbstractAsyncContextManager[object]:
        return self._host

    def find(self, context: str) -> Chat:
        return self._host.conversation(context)

    @contextlib.asynccontextmanager
    async def _follow(self, context: str, is_first: bool) -> AsyncGenerator[tuple[Chat, Following]]:
        chat, store = self._host.conversation(context), self._host.store
        heard = (await store.entries(context, "a2a")).get("heard", 0) if is_first else await chat.cursor()
        events = chat.events(after=heard)
        try:
            yield chat, _StoredFollowing(events)
        finally:
            if len(self.followers(context)) == 1:
                with anyio.CancelScope(shield=True), contextlib.suppress(OnbeatError):
                    await store.note(context, "a2a", "heard", events.cursor)
