"""Lets a host's other threads reach a conversation, whose state belongs to one event loop."""

import asyncio
from collections.abc import Callable
from contextlib import suppress


class HomeLoop:
    """The event loop that was running when this was made."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()

    @property
    def is_here(self) -> bool:
        try:
            return asyncio.get_running_loop() is self._loop
        except RuntimeError:
            return False

    def call(self, work: Callable[[], None]) -> None:
        """At once on the loop itself. Another thread doesn't wait, since the loop may be waiting for that thread."""
        if self.is_here:
            return work()
        with suppress(RuntimeError):  # the loop has closed, and the conversation with it
            self._loop.call_soon_threadsafe(work)
