"""What a standing order keeps in the journal, and what it is given to work with."""

from collections.abc import Callable
from dataclasses import dataclass

from pydantic import BaseModel, Field

from ...protocols.base import JsonObject
from ...protocols.items import Match
from ..context.run_context import RunContext
from ..writes.gate import Gate
from ..writes.user_channel import UserChannel
from .party import Briefing


class Firing(BaseModel, defer_build=True):
    time: float
    matches: list[Match] = Field(default_factory=list[Match])
    skipped: int = 0
    """How many later ticks are past as well, and are merged into this one."""


class OrderState(BaseModel, defer_build=True):
    """All that must survive a restart."""

    key: str
    anchor: float | None
    """None until the order that it follows has ended."""
    approved: int = 0
    """How many of its calls the host has approved."""
    armed: bool = False
    ready_at: float = 0.0
    """Since when it has been free to fire. Only lateness after that counts as a miss."""
    fired: int = 0
    due: list[Firing] = Field(default_factory=list[Firing])
    collected: list[Match] = Field(default_factory=list[Match])
    """Only in journals of the first release."""
    context: str = ""
    """The task that it serves, for whoever inherits it after a restart."""
    serves: list[str] = Field(default_factory=list[str])
    """The user's messages that it was set for."""
    briefing: Briefing | None = None
    """The task of the executor that it wakes, or that set it."""
    set_at: float = 0.0
    """When an agent set it. 0 for a host's."""
    is_troubled: bool = False
    """A firing failed or was missed, so nothing may follow it."""
    stopped_by: str | None = None
    lacks: list[str] = Field(default_factory=list[str])
    """The tools and apps that it needs, and that this run doesn't have."""
    amendment: JsonObject | None = None
    """A change that waits for approval or review."""
    own: JsonObject = Field(default_factory=dict)
    """Whatever else its kind keeps."""


@dataclass(frozen=True)
class OrderServices:
    context: RunContext
    gate: Gate
    user: UserChannel
    claim: Callable[[str], bool]
    """Says that an order has taken this notification, so that it need not wake the top agent. False if it has."""
    has_follower: Callable[[str], bool]
    ended: Callable[[str, float | None], None]
    orphaned: Callable[[str], bool]
    """Says that an order's owner has stopped. True if the top agent has taken the order over."""
