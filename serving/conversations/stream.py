"""What a conversation's host reads: the trace's events, and a few more that only matter live."""

from collections import deque
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, Generic, Literal, Self, TypeAlias, TypeVar

import anyio

from ...protocols.events import Event
from ...protocols.messages import Receipt, ReportStatus
from ...protocols.model import Usage
from .approval import Approval, PendingApproval

T = TypeVar("T")

MAX_UNREAD = 1000
NO_USAGE = Usage(cost=0.0)


@dataclass(frozen=True)
class Text:
    """A piece of the top agent's text, as it is generated. The `Reply` has the text that counts."""

    text: str
    type: Literal["text"] = "text"


@dataclass(frozen=True)
class Reply(Generic[T]):
    """A message to the user."""

    text: str
    status: ReportStatus | Literal["question"] = "done"
    result: T | None = None
    """The typed answer, if one was asked for and the task is done."""
    receipts: tuple[Receipt, ...] = ()
    """The writes that were really made, whatever the text says."""
    type: Literal["reply"] = "reply"
    id: str = field(default="", compare=False, kw_only=True)
    time: float = field(default=0.0, compare=False, kw_only=True)
    answers: tuple[str, ...] = field(default=(), compare=False, kw_only=True)
    """The ids of the user's messages that it answers. A reminder answers none."""
    usage: Usage = field(default=NO_USAGE, compare=False, kw_only=True)
    """Of the model calls that led to it."""

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True)
class Skipped:
    """The reader fell behind, and this many events were dropped. The trace file has them all."""

    count: int
    type: Literal["skipped"] = "skipped"


LiveEvent: TypeAlias = Event | Text | Reply[Any] | Approval | PendingApproval | Skipped
Numbered: TypeAlias = tuple[int, LiveEvent]
"""An event with its cursor."""


def answers(event: LiveEvent, message: str | None) -> bool:
    return isinstance(event, Reply) and message in event.answers


class Backlog:
    """Reads stored events in order, and says where some are no longer kept."""

    def __init__(self, read: Callable[[int], Awaitable[list[Numbered]]], cursor: int) -> None:
        self.cursor = cursor
        self._read = read
        self._page = deque[Numbered]()

    async def next(self) -> LiveEvent | None:
        """None if there is nothing after the cursor."""
        if not self._page:
            self._page.extend(await self._read(self.cursor))
        if not self._page:
            return None
        if gap := self._page[0][0] - self.cursor - 1:
            self.cursor += gap
            return Skipped(gap)
        self.cursor, event = self._page.popleft()
        return event


class Subscription:
    """One reader's bounded queue. A slow reader never holds the team up."""

    def __init__(self, cursor: int, first: Iterable[LiveEvent] = (), backlog: Backlog | None = None) -> None:
        self.cursor = backlog.cursor if backlog else cursor
        """Of the last event given. `events(after=cursor)` goes on from there."""
        self.ends_at_answer_to: str | None = None
        self._backlog, self._live_after = backlog, cursor
        self._unread: deque[Numbered] = deque((cursor, event) for event in first)
        self._skipped = 0
        self._closed = False
        self._arrived: anyio.Event | None = None

    def push(self, cursor: int, event: LiveEvent) -> None:
        if self._closed:
            return
        self._closed = answers(event, self.ends_at_answer_to)
        if len(self._unread) >= MAX_UNREAD:
            kept = [old for old in self._unread if _calls_for_attention(old[1])][-MAX_UNREAD // 2 :]
            self._skipped += len(self._unread) - len(kept)
            self._unread = deque(kept)
        self._unread.append((cursor, event))
        self._wake()

    def close(self) -> None:
        self._closed = True
        self._wake()

    def drain(self) -> list[LiveEvent]:
        """Take what is unread, without waiting."""
        unread, self._unread, self._skipped = self._unread, deque[Numbered](), 0
        self.cursor = unread[-1][0] if unread else self.cursor
        return [event for _, event in unread]

    def _wake(self) -> None:
        if self._arrived:
            self._arrived.set()
            self._arrived = None

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> LiveEvent:
        if self._backlog and self.cursor < self._live_after:
            event = await self._backlog.next()
            if event and self._backlog.cursor <= self._live_after:
                self.cursor = self._backlog.cursor
                return event
            gap, self.cursor = self._live_after - self.cursor, self._live_after
            return Skipped(gap)
        while not self._unread:
            if self._closed:
                raise StopAsyncIteration
            self._arrived = self._arrived or anyio.Event()
            await self._arrived.wait()
        if self._skipped:
            count, self._skipped = self._skipped, 0
            return Skipped(count)
        self.cursor, event = self._unread.popleft()
        return event


def _calls_for_attention(event: LiveEvent) -> bool:
    return isinstance(event, Reply) or (isinstance(event, Approval) and event.pending)
