"""Counts time, steps, tokens and money against limits, which children inherit."""

import math
from collections.abc import Callable
from datetime import tzinfo

from ...protocols.base import JsonObject
from ...protocols.model import Usage
from ..spec.team import Limits
from .calendar_time import next_midnight

DAILY = "cost for a day"


class DailySpend:
    """What a team or a role has spent since midnight."""

    def __init__(
        self, most: float, now: Callable[[], float], zone: tzinfo, saved: JsonObject, save: Callable[[JsonObject], None]
    ) -> None:
        self._most, self._now, self._zone, self._save = most, now, zone, save
        self._cost: float = saved.get("cost", 0.0)
        self._day_ends: float = saved.get("day_ends", -math.inf)

    def add(self, cost: float) -> None:
        if self._now() >= self._day_ends:
            self._cost, self._day_ends = 0.0, next_midnight(self._now(), self._zone)
        self._cost += cost
        self._save({"cost": self._cost, "day_ends": self._day_ends})

    @property
    def spent_until(self) -> float | None:
        return self._day_ends if self._cost >= self._most and self._now() < self._day_ends else None


class Budget:
    def __init__(
        self,
        limits: Limits,
        now: float,
        parent: "Budget | None" = None,
        *,
        whole_team: bool = False,
        day: DailySpend | None = None,
    ) -> None:
        self._days: list[DailySpend] = [*([day] if day else []), *(parent._days if parent else [])]
        self._limits = limits
        self._whole_team = whole_team
        self._chain: list[Budget] = [self, *(parent._chain if parent else [])]
        self._counting_steps = [budget for budget in self._chain if budget is self or budget._whole_team]
        self._timed = [budget for budget in self._chain if budget._limits.seconds]
        self._began = now
        self._steps = self._tokens = 0
        self._cost = 0.0

    def renew(self, now: float) -> None:
        for budget in self._chain:
            budget._began, budget._steps, budget._tokens, budget._cost = now, 0, 0, 0.0

    def restart_clock(self, now: float) -> None:
        for budget in self._chain:
            budget._began = now

    @property
    def ends(self) -> float:
        if not self._timed:
            return math.inf
        return min(budget._began + (budget._limits.seconds or 0) for budget in self._timed)

    @property
    def steps_left(self) -> float:
        return min((budget._limits.steps or math.inf) - budget._steps for budget in self._counting_steps)

    @property
    def tokens_left(self) -> float:
        return min((budget._limits.tokens or math.inf) - budget._tokens for budget in self._chain)

    def take_step(self) -> None:
        for budget in self._counting_steps:
            budget._steps += 1

    def spend(self, usage: Usage) -> None:
        for budget in self._chain:
            budget._tokens += usage.input_tokens + usage.output_tokens
            budget._cost += usage.cost or 0.0
        for day in self._days if usage.cost else ():
            day.add(usage.cost or 0.0)

    @property
    def spent_until(self) -> float | None:
        """The end of the day, if a limit for the day has been reached."""
        return next(filter(None, (day.spent_until for day in self._days)), None) if self._days else None

    def used_up(self, now: float) -> str | None:
        """The limit that forbids another step, in words."""
        if now >= self.ends:
            return "time"
        if self.steps_left <= 0:
            return "steps"
        return self.overspent()

    def overspent(self) -> str | None:
        """The limit that forbids any further model call."""
        if self.spent_until:
            return DAILY
        if self.tokens_left <= 0:
            return "tokens"
        return "cost" if any(budget._cost >= (budget._limits.cost or math.inf) for budget in self._chain) else None
