"""The clock interface, the real clock, and the one real-time loop that carries outside I/O."""

import asyncio
import os
import threading
import time
from collections.abc import Awaitable, Callable, Generator
from concurrent.futures import Future
from contextlib import contextmanager
from typing import Protocol, TypeVar

import anyio

T = TypeVar("T")


class Clock(Protocol):
    """Time as a team sees it. `anyio.sleep` and cancel scopes follow the same clock."""

    def now(self) -> float:
        """Seconds since the epoch."""
        ...

    async def sleep_until(self, moment: float) -> None: ...

    async def outside(self, work: Callable[[], Awaitable[T]], *, timed: bool) -> T:
        """Run real I/O on the shared real-time loop. Cancelling the caller cancels the work.

        A simulated clock runs at wall speed meanwhile if `timed`, and stands still if not.
        """
        ...


class RealClock:
    def now(self) -> float:
        return time.time()

    async def sleep_until(self, moment: float) -> None:
        # In slices, because the loop's timers stop while the machine is suspended and the wall clock doesn't.
        while (left := moment - self.now()) > 0:
            await anyio.sleep(min(left, 30))

    async def outside(self, work: Callable[[], Awaitable[T]], *, timed: bool) -> T:
        return await asyncio.wrap_future(submit_outside(work))


REAL_CLOCK = RealClock()


def current_clock() -> Clock:
    """The episode's simulated clock inside an episode, and the real clock anywhere else."""
    try:
        return getattr(asyncio.get_running_loop(), "clock", REAL_CLOCK)
    except RuntimeError:
        return REAL_CLOCK


_io_loops: dict[int, asyncio.AbstractEventLoop] = {}  # by process id: a fork inherits no threads
_io_lock = threading.Lock()


def io_loop() -> asyncio.AbstractEventLoop:
    """The process's real-time loop. LiteLLM ties its clients to one loop, so all episodes share this one."""
    with _io_lock:
        if (loop := _io_loops.get(os.getpid())) is None:
            loop = _io_loops[os.getpid()] = asyncio.new_event_loop()
            threading.Thread(target=loop.run_forever, name="onbeat-io", daemon=True).start()
        return loop


def submit_outside(work: Callable[[], Awaitable[T]]) -> Future[T]:
    async def run() -> T:
        return await work()

    return asyncio.run_coroutine_threadsafe(run(), io_loop())


_owns_collector = False


def owns_collector() -> bool:
    """Whether onbeat may move garbage collections, whose pauses blur its timing. In a host's process it may not."""
    return _owns_collector


@contextmanager
def own_collector() -> Generator[None]:
    """For onbeat's own commands and workers."""
    global _owns_collector
    before, _owns_collector = _owns_collector, True
    try:
        yield
    finally:
        _owns_collector = before
