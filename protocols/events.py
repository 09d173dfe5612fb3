"""What a trace is made of. A live conversation streams the same events."""

from typing import Annotated, Literal, TypeAlias

from pydantic import Field

from .base import Json, JsonObject, Record
from .messages import Envelope, Receipt
from .model import ChatMessage, ModelReply, Tool

Tier: TypeAlias = Literal["fast", "deep", "only", "fallback"]
CallOutcome: TypeAlias = Literal["used", "overtaken", "handed_up", "cut", "failed"]
HoldReason: TypeAlias = Literal["stale", "duplicate", "overtaken", "denied", "review"]
OrderChange: TypeAlias = Literal["set", "amended", "fired", "failed", "missed", "ended", "cancelled"]


class Action(Record):
    """The world's own record of a call. It has the real names, whatever names the agent was shown."""

    type: Literal["action"] = "action"
    time: float
    id: str
    """A scenario event keeps its id."""
    source: Literal["user", "env", "noise", "agent"]
    agent: str = ""
    app: str
    function: str
    args: JsonObject = Field(default_factory=dict)
    """With defaults filled in."""
    writes: bool = True
    result: Json = None
    """A simulation leaves it out for reads, whose results it can make again."""
    error: str | None = None
    asked: tuple[str, ...] | None = None
    """The people of the scenario who took this write as a question, and answer it."""


class Sent(Record):
    """A protocol message. The world sends notices; the top agent's reports and questions go to `user`."""

    type: Literal["sent"] = "sent"
    time: float
    envelope: Envelope


class CallStarted(Record):
    """A model call began, and why on this model.

    Its prompt is the first `kept` messages of call `base`, then `messages`. `tools` is None if they are `base`'s.
    """

    type: Literal["call_started"] = "call_started"
    time: float
    id: str
    agent: str
    role: str
    step: str
    """Shared by the calls that serve one decision: a race, a hand-up, a fallback."""
    kind: str
    model: str
    tier: Tier = "only"
    reason: str = ""
    deadline: float | None = None
    base: str | None = None
    kept: int = 0
    messages: tuple[ChatMessage, ...] = ()
    tools: tuple[Tool, ...] | None = None
    reused: tuple[tuple[int, int, int], ...] | None = None
    """After a history was cut: for each `(at, start, count)`, that run of `base`'s messages is put in at `at`."""
    routing: JsonObject | None = None
    """What the router was told, as the fields of its `Step`. None if no router chose the model."""


class CallEnded(Record):
    """`used`: acted on. `overtaken`: later replies got there first, so some of it was held. `cut`: closed early."""

    type: Literal["call_ended"] = "call_ended"
    time: float
    id: str
    outcome: CallOutcome
    reply: ModelReply | None = None
    error: str | None = None


class Wrote(Record):
    """A write entered the team's ledger."""

    type: Literal["wrote"] = "wrote"
    time: float
    receipt: Receipt


class Held(Record):
    """The gate stopped a call before it was made."""

    type: Literal["held"] = "held"
    time: float
    agent: str
    tool: str
    args: JsonObject
    reason: HoldReason
    detail: str = ""


class ApprovalChanged(Record):
    """The host was asked about a write, or let it through. A denial is a `Held`."""

    type: Literal["approval_changed"] = "approval_changed"
    time: float
    id: str
    agent: str
    tool: str
    args: JsonObject
    """As they were asked about, or as the host edited them."""
    change: Literal["asked", "approved", "edited"]


class OrderChanged(Record):
    type: Literal["order"] = "order"
    time: float
    id: str
    owner: str
    change: OrderChange
    detail: str = ""
    source: str | None = None
    """A program's code, when it is set or replaced."""


class Fault(Record):
    """Something went wrong and was never made good. All but `limit` turn an episode's `fail` into `error`."""

    type: Literal["fault"] = "fault"
    time: float
    agent: str
    kind: Literal["provider", "crash", "limit"]
    detail: str


Event: TypeAlias = Annotated[
    Action | Sent | CallStarted | CallEnded | Wrote | Held | ApprovalChanged | OrderChanged | Fault,
    Field(discriminator="type"),
]
