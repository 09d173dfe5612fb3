"""What a conversation's host reads: the trace's events, and a few more that only matter live."""

from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Generic, Literal, Self, TypeAlias, TypeVar

import anyio

from ...protocols.events import Event
from ...protocols.messages import Receipt, ReportStatus
from .approval import Approval

T = TypeVar("T")

MAX_UNREAD = 1000


@dataclass(frozen=True)
class Text:
    """A piece of the top agent's text, as it is generated. The `Reply` has the text that counts."""

    text: str
    type: Literal["text"] = "text"


@dataclass(frozen=True)
class Reply(Generic[T]):
    """A message to the user. It ends the turn."""

    text: str
    status: ReportStatus | Literal["question"] = "done"
    result: T | None = None
    """The typed answer, if one was asked for and the task is done."""
    receipts: tuple[Receipt, ...] = ()
    """The writes that were really made, whatever the text says."""
    type: Literal["reply"] = "reply"

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True)
class Skipped:
    """The reader fell behind, and this many events were dropped. The trace file has them all."""

    count: int
    type: Literal["skipped"] = "skipped"


LiveEvent: TypeAlias = Event | Text | Reply[Any] | Approval | Skipped


class Subscription:
    """One reader's bounded queue. A slow reader never holds the team up."""

    def __init__(self, first: Iterable[LiveEvent] = ()) -> None:
        self.ends_at_reply = False
        self._unread: deque[LiveEvent] = deque(first)
        self._skipped = 0
        self._closed = False
        self._arrived: anyio.Event | None = None

    def push(self, event: LiveEvent) -> None:
        if self._closed:
            return
        self._closed = self.ends_at_reply and isinstance(event, Reply)
        if len(self._unread) >= MAX_UNREAD:
            kept = [old for old in self._unread if _calls_for_attention(old)][-MAX_UNREAD // 2 :]
            self._skipped += len(self._unread) - len(kept)
            self._unread = deque(kept)
        self._unread.append(event)
        self._wake()

    def close(self) -> None:
        self._closed = True
        self._wake()

    def drain(self) -> list[LiveEvent]:
        """Take what is unread, without waiting."""
        unread, self._unread, self._skipped = self._unread, deque[LiveEvent](), 0
        return list(unread)

    def _wake(self) -> None:
        if self._arrived:
            self._arrived.set()
            self._arrived = None

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> LiveEvent:
        while not self._unread:
            if self._closed:
                raise StopAsyncIteration
            self._arrived = self._arrived or anyio.Event()
            await self._arrived.wait()
        if self._skipped:
            count, self._skipped = self._skipped, 0
            return Skipped(count)
        return self._unread.popleft()


def _calls_for_attention(event: LiveEvent) -> bool:
    return isinstance(event, Reply) or (isinstance(event, Approval) and event.pending)
