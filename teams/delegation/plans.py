"""What tasks know of each other: which were given together, and how each has ended."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import anyio

from ...protocols.messages import Report


@dataclass
class Plan:
    """Tasks that were given together. Their owner is woken when the last of them reports."""

    ids: Sequence[str]
    urgent_until: float = -math.inf
    """A report that comes before this moment is urgent."""
    is_quiet: bool = False
    is_awaited: bool = False
    """A program takes the report, so it isn't sent to the owner."""
    reported: set[str] = field(default_factory=set[str])
    look_ups: set[str] = field(default_factory=set[str])
    """Those that reported with no write, so that someone must read what they found."""
    followed: set[str] = field(default_factory=set[str])
    """Those whose results go to a task of a later plan."""


class Outcome:
    """All that a later task needs of an earlier one. It is kept after the task, whose history is large, has gone."""

    def __init__(self, id: str, plan: Plan) -> None:
        self.id, self.plan = id, plan
        self.report: Report | None = None
        self.is_typed = False
        self.timed_until = -math.inf
        """It made a write on a trigger or by an order, so until this moment what follows may be due at once."""
        self._known: anyio.Event | None = None
        """Made only if a task waits for this one."""

    def settle(self, report: Report, *, is_typed: bool, timed_until: float) -> None:
        self.report, self.is_typed, self.timed_until = report, is_typed, timed_until
        self.plan.reported.add(self.id)
        if not report.receipts:
            self.plan.look_ups.add(self.id)
        if self._known:
            self._known.set()

    async def wait(self) -> None:
        self._known = self._known or anyio.Event()
        if self.report:
            self._known.set()
        await self._known.wait()
