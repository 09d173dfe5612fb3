"""Counts time, steps, tokens and money against limits, which children inherit."""

import math
from collections.abc import Callable
from dataclasses import dataclass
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


@dataclass(slots=True)
class _Account:
    """What has been used of one set of limits."""

    most_seconds: float
    most_steps: float
    most_tokens: float
    most_cost: float
    is_whole_team: bool
    began: float
    steps: int = 0
    tokens: int = 0
    cost: float = 0.0


class Budget:
    """Every step asks it several times, so each question goes only to the accounts that have such a limit."""

    def __init__(
        self,
        limits: Limits,
        now: float,
        parent: "Budget | None" = None,
        *,
        whole_team: bool = False,
        day: DailySpend | None = None,
    ) -> None:
        seconds, steps = limits.seconds or math.inf, limits.steps or math.inf
        own = _Account(seconds, steps, limits.tokens or math.inf, limits.cost or math.inf, whole_team, now)
        self._days: list[DailySpend] = [*([day] if day else []), *(parent._days if parent else [])]
        self._chain: list[_Account] = [own, *(parent._chain if parent else [])]
        self._timed: list[_Account] = []
        self._counting_steps: list[_Account] = []
        self._spending: list[_Account] = []
        for account in self._chain:
            if account.most_seconds < math.inf:
                self._timed.append(account)
            if account.most_steps < math.inf and (account is own or account.is_whole_team):
                self._counting_steps.append(account)
            if account.most_tokens < math.inf or account.most_cost < math.inf:
                self._spending.append(account)

    def renew(self, now: float) -> None:
        for account in self._chain:
            account.began, account.steps, account.tokens, account.cost = now, 0, 0, 0.0

    def restart_clock(self, now: float) -> None:
        for account in self._timed:
            account.began = now

    @property
    def ends(self) -> float:
        ends = math.inf
        for account in self._timed:
            ends = min(ends, account.began + account.most_seconds)
        return ends

    @property
    def steps_left(self) -> float:
        left = math.inf
        for account in self._counting_steps:
            left = min(left, account.most_steps - account.steps)
        return left

    @property
    def tokens_left(self) -> float:
        left = math.inf
        for account in self._spending:
            left = min(left, account.most_tokens - account.tokens)
        return left

    def take_step(self) -> None:
        for account in self._counting_steps:
            account.steps += 1

    def spend(self, usage: Usage) -> None:
        for account in self._spending:
            account.tokens += usage.input_tokens + usage.output_tokens
            account.cost += usage.cost or 0.0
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
        if self._days and self.spent_until:
            return DAILY
        if not self._spending:
            return None
        if self.tokens_left <= 0:
            return "tokens"
        return "cost" if any(account.cost >= account.most_cost for account in self._spending) else None
