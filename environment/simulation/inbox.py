"""A simulated world's notices, read by `World.receive` or awaited by the system app's wait tool."""

import anyio

from ...protocols.base import JsonObject
from ...protocols.durations import MAX_SECONDS
from ...protocols.messages import USER, Notice


class Inbox:
    def __init__(self) -> None:
        self._notices: list[Notice] = []
        self._received = 0
        self._seen = 0  # by either way of reading
        self._closed = False
        self._changed = anyio.Event()

    @property
    def count(self) -> int:
        return len(self._notices)

    def put(self, notice: Notice) -> None:
        self._notices.append(notice)
        self._changed.set()
        self._changed = anyio.Event()

    def close(self) -> None:
        self._closed = True
        self._changed.set()

    async def receive(self) -> Notice | None:
        while self._received == self.count and not self._closed:
            await self._changed.wait()
        if self._closed:
            return None
        self._received += 1
        self._seen = max(self._seen, self._received)
        return self._notices[self._received - 1]

    async def wait(self, timeout: float) -> JsonObject:
        """Wait for notices that haven't been seen yet, and show them. `receive` still gives each of them."""
        first = self._seen
        if first == self.count and not self._closed:
            with anyio.move_on_after(min(timeout, MAX_SECONDS)):
                await self._changed.wait()
        self._seen = self.count
        shown = [{"time": each.time, "app": each.app or USER, "text": each.text} for each in self._notices[first:]]
        return {"notifications": shown, "timed_out": not shown}
