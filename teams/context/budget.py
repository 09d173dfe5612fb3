"""Counts time, steps, tokens and money against limits, which children inherit."""

import math

from ...protocols.model import Usage
from ..spec.team import Limits


class Budget:
    def __init__(self, limits: Limits, now: float, parent: "Budget | None" = None, *, whole_team: bool = False) -> None:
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

    def used_up(self, now: float) -> str | None:
        """The limit that forbids another step, in words."""
        if now >= self.ends:
            return "time"
        if self.steps_left <= 0:
            return "steps"
        return self.overspent()

    def overspent(self) -> str | None:
        """The limit that forbids any further model call."""
        if self.tokens_left <= 0:
            return "tokens"
        return "cost" if any(budget._cost >= (budget._limits.cost or math.inf) for budget in self._chain) else None
