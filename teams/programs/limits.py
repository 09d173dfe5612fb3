"""What one program may use. The figures are repeated in docs/programs.md."""

from dataclasses import dataclass
from typing import Literal

from ...protocols.base import JsonObject

MEMORY_BYTES = 32 * 2**20
BURST_SECONDS = 2.0
"""The longest that it may compute without a call."""
CALLS_A_STEP = 10_000
"""Also of `now` and the like, between two waits."""
PRINTED_CHARS = 4000
OPEN_FEEDS = 20
FEED_BACKLOG = 1000
OPEN_CALLS = 200
SHORTEST_POLL = 1.0

Use = Literal["seconds of computing", "calls", "writes", "questions", "delegations", "messages and wakes"]
RATES: dict[Use, tuple[int, Literal["minute", "hour"]]] = {
    "seconds of computing": (20, "minute"),
    "calls": (1000, "minute"),
    "writes": (100, "hour"),
    "questions": (200, "hour"),
    "delegations": (60, "hour"),
    "messages and wakes": (60, "hour"),
}


class LimitError(RuntimeError):
    """It ends the program, even one that catches it."""


@dataclass
class Allowance:
    windows: JsonObject
    """For each use, when its window began and how much is spent. Kept in the journal."""

    def spend(self, use: Use, now: float, amount: float = 1) -> None:
        most, period = RATES[use]
        began, spent = self.windows.get(use, (now, 0))
        if now - began >= (60 if period == "minute" else 3600):
            began, spent = now, 0
        self.windows[use] = began, spent + amount
        if spent + amount > most:
            raise LimitError(f"A program is limited to {most} {use} in one {period}. Does a loop fail to wait or end?")
