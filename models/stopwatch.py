"""Charges a simulated clock for the time that a provider takes, and for none of this process's own.

All episodes share one I/O loop and one interpreter lock, so a busy process would add its queueing to every call.
Instead the clock stands still while a call is out, and follows a stopwatch that runs only while the request is on the
wire. Calls are admitted one at a time, a little apart, when the loop is keeping up. A full garbage collection stops
every thread for up to a second, so in onbeat's own processes it waits for a moment when that spoils no measurement.
"""

import asyncio
import gc
import math
import os
import time
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from typing import TypeVar

import anyio

from ..protocols.clock import Clock, owns_collector, submit_outside

T = TypeVar("T")

_FOLLOW_SECONDS = 0.5  # how far the simulated clock may trail a call, and so how late a cut-off closes it
_SET_UP_SECONDS = 5.0  # after this, assume that a route doesn't tell us when it sends
_BEAT_SECONDS = 0.01
_TOLERATED_LAG = 0.01
_LONGEST_HOLD = 0.1  # so that a machine that is always busy still makes progress
_STALL_SECONDS = 0.5
_BEATS_TO_READ = 5  # an answer that waited out a stall takes some turns of the loop to be read
_TURN_SECONDS = 0.05
_GAP_SECONDS = 0.02  # calls that leave in a bunch are answered in a bunch, and those answers queue to be read
_CALLS_BETWEEN_COLLECTIONS = 500
_PAUSE_SHARE = 0.05  # of a call's time, which a collection may blur
_NEVER = 2**30


class _Traffic:
    """The calls that are out on the I/O loop, and how far behind that loop is running."""

    def __init__(self) -> None:
        self.turn = asyncio.Lock()
        self.calls = 0
        self._due: float | None = None
        self._last_lag = self._stall = 0.0
        self._beats_since_stall = 0
        self._thresholds: tuple[int, int, int] | None = None
        self._uncollected = 0
        self._pause = 0.5
        self._last_entry = -math.inf

    def lag(self) -> float:
        return 0.0 if self._due is None else max(self._last_lag, time.monotonic() - self._due)

    def beat(self) -> None:
        now = time.monotonic()
        self._last_lag = 0.0 if self._due is None else max(0.0, now - self._due)
        self._beats_since_stall += 1
        if self._last_lag > _STALL_SECONDS:
            self._stall, self._beats_since_stall = self._last_lag, 0
        elif self._beats_since_stall <= _BEATS_TO_READ and self._due is not None:
            self._last_lag += self._stall
        self._due = now + _BEAT_SECONDS if self.calls else None
        self._stall = self._stall if self.calls else 0.0
        if self.calls:
            asyncio.get_running_loop().call_later(_BEAT_SECONDS, self.beat)

    def enter(self) -> None:
        if not self.calls and owns_collector():
            self._thresholds = gc.get_threshold()
            gc.set_threshold(*self._thresholds[:2], _NEVER)
        self.calls += 1
        self._uncollected += 1
        self._last_entry = time.monotonic()
        if self._due is None:
            self.beat()

    def leave(self) -> None:
        self.calls -= 1
        if not self.calls and self._thresholds:
            gc.set_threshold(*self._thresholds)
            self._thresholds = None

    async def _collect(self) -> None:
        """With no new call admitted, wait until those that are out have ended or are long beside the pause."""
        give_up = time.monotonic() + self._pause / _PAUSE_SHARE
        while self.calls and time.monotonic() < give_up:
            await asyncio.sleep(_BEAT_SECONDS)
        began = time.monotonic()
        gc.collect()
        # That returns at once if another thread is collecting, so one short pause says little of the next.
        self._pause, self._uncollected = max(time.monotonic() - began, self._pause / 2), 0

    async def calm(self, *, is_measured: bool) -> None:
        if self._uncollected >= _CALLS_BETWEEN_COLLECTIONS and owns_collector() and gc.isenabled():
            await self._collect()
        if is_measured and self.calls and (early := self._last_entry + _GAP_SECONDS - time.monotonic()) > 0:
            await asyncio.sleep(early)
        give_up = time.monotonic() + _LONGEST_HOLD
        while self.calls and self.lag() > _TOLERATED_LAG and time.monotonic() < give_up:
            await asyncio.sleep(_BEAT_SECONDS)


_traffic: dict[int, _Traffic] = {}  # by process id: a fork has a loop of its own


class Stopwatch:
    """Times one request. `start` and `stop` may be called from any thread."""

    def __init__(self) -> None:
        self._traffic = _traffic.setdefault(os.getpid(), _Traffic())
        self._admitted: float | None = None
        self._started: float | None = None
        self._stopped: float | None = None
        self._pass_turn: Callable[[], object] = lambda: None
        self.left_queue = asyncio.Event()

    def start(self) -> None:
        """The request is built and about to leave."""
        self._started, self._stopped = time.monotonic(), None
        self._pass_turn()

    def stop(self) -> None:
        """The answer is here. It has been waiting for as long as the loop is behind."""
        if self._started is not None and self._stopped is None:
            self._stopped = time.monotonic() - self._traffic.lag()

    def reset(self) -> None:
        self._admitted = self._started = self._stopped = None

    def seconds(self) -> float:
        """The least that the provider has taken so far."""
        now, began = time.monotonic(), self._started
        if began is None and self._admitted is not None and now - self._admitted > _SET_UP_SECONDS:
            began = self._admitted
        if began is None:
            return 0.0
        return max(0.0, round((self._stopped or now - self._traffic.lag()) - began, 3))

    @asynccontextmanager
    async def admitted(self, *, is_measured: bool) -> AsyncGenerator[None]:
        """Wait for a quiet moment. The next call waits until this one has been sent."""
        traffic, loop = self._traffic, asyncio.get_running_loop()
        await traffic.turn.acquire()
        sent = loop.create_future()
        sent.add_done_callback(lambda _: traffic.turn.release())
        try:
            await traffic.calm(is_measured=is_measured)
            self._pass_turn = lambda: loop.call_soon_threadsafe(sent.cancel)
            loop.call_later(_TURN_SECONDS, sent.cancel)
            self._admitted = time.monotonic()
            self.left_queue.set()
            traffic.enter()
            yield
        finally:
            sent.cancel()
            if self._admitted is not None:
                self._started = self._started or self._admitted
                self.stop()
                traffic.leave()


async def follow(clock: Clock, work: Callable[[], Awaitable[T]], stopwatch: Stopwatch) -> T:
    """Run `work` on the I/O loop, and move the simulated clock by what `stopwatch` reads. Cancelling cancels it."""
    ended = asyncio.Event()

    async def run() -> T:
        try:
            return await work()
        finally:
            stopwatch.left_queue.set()
            ended.set()

    async def progress() -> tuple[bool, float]:
        await stopwatch.left_queue.wait()
        # Up to a moment on the stopwatch, so that a call which is already ahead of the clock doesn't hold it up.
        with suppress(TimeoutError):
            async with asyncio.timeout(max(_BEAT_SECONDS, charged + _FOLLOW_SECONDS - stopwatch.seconds())):
                await ended.wait()
        return ended.is_set(), stopwatch.seconds()

    began, call = anyio.current_time(), submit_outside(run)
    try:
        done, charged = False, 0.0
        while not done:
            done, charged = await clock.outside(progress, timed=False)
            await anyio.sleep_until(began + charged)
        return call.result()
    finally:
        call.cancel()
