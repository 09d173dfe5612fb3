"""An order that fires by the clock."""

import math
from datetime import datetime, timedelta

from anyio.lowlevel import checkpoint_if_cancelled

from ..context.calendar_time import DAY, dated, local_date, next_by_cron, on_the_wall, time_of_day
from ..spec.order_types import On, Schedule
from .order_state import Firing
from .standing_order import StandingOrder

_MOST_COUNTED = 10_000


class ScheduleOrder(StandingOrder[Schedule]):
    spec_type = Schedule

    @property
    def next_firing(self) -> float:
        return self.state.due[0].time if self.state.due else math.inf

    @property
    def ends_at(self) -> float:
        spec = self.spec
        left = (spec.most_firings or math.inf) - self.state.fired - 1
        return min(self._closes, self.next_firing + (left and left * (spec.every or math.inf)))

    def _next_moment(self) -> float | None:
        return self.next_firing

    async def _arm(self, anchor: float) -> None:
        if not self.state.armed:
            self._plan(self._first(anchor))
        self._catch_up(anchor)

    def take_over(self, old: StandingOrder[Schedule], *, restarts: bool) -> None:
        spec, state, now = self.spec, self.state, self._context.now()
        if restarts or not state.armed or state.anchor is None:
            return
        time = self.next_firing
        if spec.cron or old.spec.cron:
            is_same = (spec.cron, spec.delay) == (old.spec.cron, old.spec.delay)
            time = time if is_same else self._after(self._first(state.anchor), now)[0]
        elif not state.fired:
            time += spec.delay - old.spec.delay
        elif (spec.every, spec.delay) != (old.spec.every, old.spec.delay):
            last = state.own.get("last", time - (old.spec.every or 0)) + spec.delay - old.spec.delay
            state.own["last"], time = last, self._tick_after(last)
        self._plan(time)

    async def _hold(self) -> None:
        state = self.state
        while not self._end_if_stopped():
            await checkpoint_if_cancelled()
            if not state.due:
                return self._finish(f"done after {state.fired} firing(s)", is_news=not (self.wakes and state.fired))
            firing, now = state.due[0], self._context.now()
            if now < firing.time:
                await self._wait_until(firing.time)
                continue
            # Ticks that are past are counted into this firing: never a burst to catch up.
            has_more = state.fired + 1 < (self.spec.most_firings or math.inf)
            is_missed = self._is_missed(firing)
            until = self._too_late_before if is_missed else now  # the latest tick may still be in time
            firing.skipped = self._after(firing.time, until)[1] if has_more else 0
            await self._fire(firing)
            if state.due[0] is firing:  # or else it was reset meanwhile
                following, passed = self._after(firing.time, until if is_missed else self._context.now())
                if has_more and passed > firing.skipped:
                    self.log("missed", f"{passed - firing.skipped} firing(s) fell due during the one before")
                state.own["last"] = following - self.spec.every if self.spec.every else firing.time
                self._plan(following)
            else:
                self._plan(self.next_firing)
            self.save()

    def _plan(self, time: float) -> None:
        is_spent = self.state.fired >= (self.spec.most_firings or math.inf)
        self.state.due = [] if is_spent or math.isinf(time) or time > self._closes else [Firing(time=time)]

    def _first(self, anchor: float) -> float:
        spec, asked = self.spec, self.state.own.get("asked", -math.inf)
        if spec.cron:
            return next_by_cron(spec.cron, self._context.zone, max(anchor + spec.delay - 1e-3, asked))
        first = anchor + spec.delay
        if spec.every and first < asked - 60 and (time_of_day(spec.start) or dated(spec.start)):
            return self._after(first, asked)[0]  # the ticks before the user asked were never due
        return first

    def _after(self, tick: float, now: float) -> tuple[float, int]:
        """The first tick after `now`, and how many between `tick` and it were due."""
        every, passed = self.spec.every, 0
        if every and not self._keeps_wall_clock:
            passed = int(max(0, min(now, self._closes) - tick) // every)
            return tick + every * (passed + 1), passed
        while (tick := self._tick_after(tick if passed < _MOST_COUNTED else now)) <= min(now, self._closes):
            passed += 1
        return tick, passed

    def _tick_after(self, tick: float) -> float:
        spec, zone = self.spec, self._context.zone
        if spec.cron:
            return next_by_cron(spec.cron, zone, tick)
        if not (spec.every and self._keeps_wall_clock):
            return tick + (spec.every or math.inf)
        named = dated(spec.start) or datetime.combine(local_date(tick, zone), time_of_day(spec.start) or _MIDNIGHT)
        wall = (named.astimezone(zone).replace(tzinfo=None) if named.tzinfo else named) + timedelta(seconds=spec.delay)
        day = local_date(tick + spec.every, zone)
        nearby = (on_the_wall(datetime.combine(day + timedelta(days), wall.time()), zone) for days in (-1, 0, 1))
        return min(nearby, key=lambda moment: abs(moment - tick - (spec.every or 0)))

    @property
    def _keeps_wall_clock(self) -> bool:
        spec = self.spec
        is_in_days = spec.every is not None and spec.every % DAY == 0 and not spec.reset_on
        return is_in_days and (time_of_day(spec.start) or dated(spec.start)) is not None

    def _signals(self) -> list[tuple[On, bool]]:
        return [*super()._signals(), *([(self.spec.reset_on, False)] if self.spec.reset_on else [])]

    def _signal(self, is_stop: bool, time: float, cause: str) -> None:
        if not is_stop and self.state.due:
            self.state.due = [Firing(time=max(time + self.spec.delay, self.next_firing))]
        super()._signal(is_stop, time, cause)


_MIDNIGHT = datetime.min.time()
