"""The simulated clock: an asyncio loop whose time jumps, runs or stands still.

When the loop would block, the clock stands still if untimed work is pending, runs at wall speed if timed work is,
and otherwise jumps to the next timer.
"""

import asyncio
import heapq
import itertools
import math
import selectors
import sys
import time
from collections import deque
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from contextvars import Context
from typing import TYPE_CHECKING, Any, TypeVar

import anyio
import anyio.to_thread

from ...protocols.clock import submit_outside
from ...protocols.errors import OnbeatError

T = TypeVar("T")

_WALL_CHECK_SECONDS = 0.25


class SimulationStopped(OnbeatError):
    """The run was stopped from outside, ran out of wall time, or waits for something that can never come."""


class _Timer(asyncio.TimerHandle):
    """Timers due at the same instant fire in the order in which they were set."""

    __slots__ = ("rank",)
    rank: tuple[float, int]

    def __lt__(self, other: Any) -> bool:
        return self.rank < other.rank


# poll needs no file descriptor of its own, which counts with hundreds of episodes at once.
if TYPE_CHECKING or sys.platform == "win32":
    _BaseSelector = selectors.SelectSelector
else:
    _BaseSelector = selectors.PollSelector


class _Selector(_BaseSelector):
    loop: "_SimulatedLoop"

    def select(self, timeout: float | None = None) -> list[tuple[selectors.SelectorKey, int]]:
        has_sockets = len(self.get_map()) > 1  # the loop's own wake-up pipe is always there
        return self.loop.pass_time(timeout, super().select, has_sockets)


class _SimulatedLoop(asyncio.SelectorEventLoop):
    _scheduled: list[_Timer]

    def __init__(self, start: float, should_stop: Callable[[], str | None]) -> None:
        selector = _Selector()
        selector.loop = self
        # Counted from zero: at epoch size a float is too coarse for the loop's timer resolution.
        self.elapsed = 0.0
        self.clock = SimulatedClock(self, start)
        self.untimed: deque[tuple[Future[Any], asyncio.Future[None]]] = deque()
        self.timed = 0
        self.threads: anyio.CapacityLimiter | None = None
        self.scope: anyio.CancelScope | None = None
        self.stop_reason: str | None = None
        self._should_stop = should_stop
        self._timer_ranks = itertools.count()
        super().__init__(selector)

    def time(self) -> float:
        return self.elapsed

    def call_at(self, when: float, callback: Any, *args: Any, context: Context | None = None) -> asyncio.TimerHandle:
        timer = _Timer(when, callback, args, self, context)
        timer.rank = round(when, 6), next(self._timer_ranks)
        heapq.heappush(self._scheduled, timer)
        timer._scheduled = True  # pyright: ignore[reportAttributeAccessIssue]
        return timer

    def run_in_executor(self, executor: Any, func: Any, *args: Any) -> asyncio.Future[Any]:
        def finished(_: object) -> None:
            self.timed -= 1

        future = super().run_in_executor(executor, func, *args)
        self.timed += 1
        future.add_done_callback(finished)
        return future

    def pass_time(self, timeout: float | None, select: Callable[[float], list[T]], has_sockets: bool) -> list[T]:
        if self.scope and not self.stop_reason and (reason := self._should_stop()):
            return self._stop(reason)
        if timeout == 0:
            return select(0) if has_sockets else []
        if self.untimed:
            return [] if self._release_untimed() else select(_WALL_CHECK_SECONDS)
        # With no scope the run is winding down, and the loop may be waiting for its own threads to end.
        if self.timed or has_sockets or not self.scope or (self.threads and self.threads.borrowed_tokens):
            began = time.monotonic()
            ready = select(min(timeout or _WALL_CHECK_SECONDS, _WALL_CHECK_SECONDS))
            self.elapsed = max(self.elapsed, min(self.elapsed + time.monotonic() - began, self._next_timer()))
            return ready
        if self._next_timer() < float("inf"):
            self.elapsed = self._next_timer()
            # After months the usual nanosecond is lost in rounding, and the timer would never count as due.
            self._clock_resolution = max(1e-9, math.ulp(self.elapsed))
            return []
        if self.stop_reason:
            raise SimulationStopped(self.stop_reason)
        return self._stop("everything waits and nothing is left to happen")

    def _next_timer(self) -> float:
        return self._scheduled[0].when() if self._scheduled else float("inf")

    def _release_untimed(self) -> bool:
        """Hand back the oldest result only, so that the order never depends on which server was quicker."""
        work, waiter = self.untimed[0]
        if not work.done():
            return False
        self.untimed.popleft()
        if not waiter.done():
            waiter.set_result(None)
        return True

    def _stop(self, reason: str) -> list[Any]:
        assert self.scope
        self.stop_reason = reason
        self.call_soon(self.scope.cancel)
        return []

    def wake(self, _: object) -> None:
        try:
            self.call_soon_threadsafe(lambda: None)
        except RuntimeError:  # the episode is already over
            return


class SimulatedClock:
    def __init__(self, loop: _SimulatedLoop, start: float) -> None:
        self._loop = loop
        self._start = start

    def now(self) -> float:
        return round(self._start + self._loop.elapsed, 6)

    async def sleep_until(self, moment: float) -> None:
        await anyio.sleep(max(0.0, round(moment - self._start, 6) - self._loop.elapsed))

    async def outside(self, work: Callable[[], Awaitable[T]], *, timed: bool) -> T:
        return await (self._run_timed(work) if timed else self._run_untimed(work))

    async def _run_untimed(self, work: Callable[[], Awaitable[T]]) -> T:
        future, waiter = submit_outside(work), self._loop.create_future()
        self._loop.untimed.append((future, waiter))
        future.add_done_callback(self._loop.wake)
        try:
            await waiter
        finally:
            future.cancel()
        return future.result()

    async def _run_timed(self, work: Callable[[], Awaitable[T]]) -> T:
        began, took = self._loop.elapsed, 0.0

        async def measure() -> T:
            nonlocal took
            wall = time.monotonic()
            try:
                return await work()
            finally:
                took = time.monotonic() - wall

        async def charge_the_rest() -> None:
            # The clock may have stood still for other work while this went on.
            await anyio.sleep(max(0.0, began + took - self._loop.elapsed))

        self._loop.timed += 1
        try:
            try:
                result = await asyncio.wrap_future(submit_outside(measure))
            finally:
                self._loop.timed -= 1
        except Exception:
            await charge_the_rest()
            raise
        await charge_the_rest()
        return result


def simulate(
    main: Callable[[], Awaitable[T]],
    *,
    start: float = 0.0,
    timeout: float | None = None,
    stop: Callable[[], bool] | None = None,
) -> T:
    """Run `main` on a simulated clock that begins at `start`, in this thread, which must have no running loop.

    Raises `SimulationStopped` after `timeout` seconds of wall time, or once `stop()` is true.
    """
    wall_deadline = None if timeout is None else time.monotonic() + timeout

    def should_stop() -> str | None:
        if wall_deadline is not None and time.monotonic() > wall_deadline:
            return f"ran past its limit of {timeout:g} s of wall time"
        return "stopped" if stop and stop() else None

    async def guarded() -> T:
        loop = asyncio.get_running_loop()
        assert isinstance(loop, _SimulatedLoop)
        loop.threads = anyio.to_thread.current_default_thread_limiter()
        try:
            with anyio.CancelScope() as loop.scope:
                return await main()
        finally:
            loop.scope = None
        raise SimulationStopped(loop.stop_reason)

    return anyio.run(guarded, backend_options={"loop_factory": lambda: _SimulatedLoop(start, should_stop)})
