"""Tells this process's tasks that a conversation has changed in the store, so that nobody polls."""

import asyncio
import math
from collections.abc import Callable, Generator
from contextlib import contextmanager, suppress
from typing import Literal, TypeAlias

from ...protocols.errors import OnbeatError

Topic: TypeAlias = Literal["input", "output"]
EVERY_CONVERSATION = ""
WRONG_LOOP = (
    "Use a Host on the event loop that opened it. From another thread, hand a coroutine to that loop "
    "with asyncio.run_coroutine_threadsafe."
)


class Flag:
    """Stays raised until its one waiter has seen it."""

    def __init__(self) -> None:
        self._raised = asyncio.Event()

    def set(self) -> None:
        self._raised.set()

    async def wait(self, seconds: float = math.inf) -> None:
        timer = asyncio.get_running_loop().call_later(max(seconds, 1e-6), self.set) if seconds < math.inf else None
        try:
            await self._raised.wait()
        finally:
            self._raised.clear()
            if timer:
                timer.cancel()


class Signals:
    def __init__(self) -> None:
        self._listeners: dict[tuple[str, str], list[Callable[[], None]]] = {}
        self._loop: asyncio.AbstractEventLoop | None = None

    @contextmanager
    def listening(self, topic: Topic, conversation: str, listener: Callable[[], None]) -> Generator[None]:
        self._loop = self._loop or asyncio.get_running_loop()
        if self._loop is not asyncio.get_running_loop():
            raise OnbeatError(WRONG_LOOP)
        listeners = self._listeners.setdefault((topic, conversation), [])
        listeners.append(listener)
        try:
            yield
        finally:
            listeners.remove(listener)
            if not listeners:
                del self._listeners[topic, conversation]

    def send(self, topic: str, conversation: str) -> None:
        """From any thread."""
        for key in ((topic, conversation), (topic, EVERY_CONVERSATION)):
            if self._loop and key in self._listeners:
                with suppress(RuntimeError):  # the loop has closed
                    self._loop.call_soon_threadsafe(self._call, key)

    def send_to_all(self) -> None:
        """After a time in which signals may have been lost."""
        for key in list(self._listeners):
            self._call(key)

    def _call(self, key: tuple[str, str]) -> None:
        for listener in self._listeners.get(key, ()):
            listener()
