"""The verifier's answer."""

from typing import Literal, TypeAlias

from pydantic import Field

from .base import JsonObject, Record

Outcome: TypeAlias = Literal["pass", "fail", "undecided", "error"]
Cause: TypeAlias = Literal[
    "late", "early", "missing", "extra", "arguments", "content", "order", "unfinished", "forbidden", "state"
]


class Expectation(Record):
    """One expected write beside what the agent did about it."""

    id: str
    turn: int
    app: str
    function: str
    args: JsonObject = Field(default_factory=dict)
    status: Literal["matched", "undecided", "failed", "unreached"]
    """`unreached`: its turn never began."""
    cause: Cause | None = None
    reason: str = ""
    action: str | None = None
    """The action that matched, or else the nearest miss."""
    time: float | None = None
    """When that action was made."""
    anchor: float | None = None
    """When the event or write that the window hangs on happened in this run."""
    opens: float | None = None
    closes: float | None = None
    """The window in this run's time. None where there is no bound, or the anchor never happened."""
    reacts_to: tuple[str, ...] = ()
    """The environment events among its parents."""


class Verdict(Record):
    outcome: Outcome
    reason: str = ""
    cause: Cause | None = None
    reward: float = 0.0
    """1 for a pass. Otherwise half of `matched`, or 0 after an extra or a forbidden write."""
    matched: float | None = None
    """The share of expected writes that were matched. None in the first release's traces, whose `reward` is that."""
    expectations: tuple[Expectation, ...] = ()
    notes: tuple[str, ...] = ()
