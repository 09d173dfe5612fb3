"""How far a run has come."""

from collections.abc import Mapping
from dataclasses import dataclass

from ...protocols.verdict import Outcome


@dataclass(frozen=True)
class RunProgress:
    total: int
    counts: Mapping[Outcome, int]
    """The episodes that have ended, by verdict, with those that an earlier command stored."""
    resumed: int
    """How many of them an earlier command stored."""
    running: int
    cost: float
    """US dollars so far, with the judge and the episodes still running."""
    cost_is_partial: bool
    """Some real model's price is unknown, so more was spent than `cost`."""
    seconds_left: float | None
    throttled: bool
    """Episodes are being held back, because more load would add to measured latency."""

    @property
    def done(self) -> int:
        return sum(self.counts.values())
