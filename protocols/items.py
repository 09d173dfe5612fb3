"""Everything that can reach an agent: the messages of `messages.py`, and what the runtime has to tell."""

from typing import Annotated, Literal, TypeAlias

from pydantic import Field

from .base import Json, JsonObject, Record
from .messages import Message, Receipt


class Note(Record):
    """A remark by the runtime."""

    type: Literal["note"] = "note"
    text: str
    no_hand_up: bool = False
    """It says that there is no time to pass this step to the deep model."""


class WaitOver(Record):
    type: Literal["timer"] = "timer"
    text: str = "Your wait is over."


class WriteMade(Record):
    """A write by a teammate or a standing order."""

    type: Literal["write"] = "write"
    receipt: Receipt


class Match(Record):
    """One thing that a watch has noticed."""

    time: float
    notice: JsonObject | None = None
    """The notification, as a prompt shows it."""
    found: JsonObject = Field(default_factory=dict)
    """What the watch's fetch gave: `changes`, a whole `result`, or `fetch_failed`."""


class Trigger(Record):
    """A standing order has fired."""

    type: Literal["trigger"] = "trigger"
    order: str
    due: float
    brief: str = ""
    task: str = ""
    """After a restart, the task that the order was set for."""
    matches: tuple[Match, ...] | None = None
    """None for a schedule."""
    count: int = 1
    """How many firings it stands for, if they piled up."""


class Baseline(Record):
    """The state from which a watch begins to poll, if it begins late."""

    type: Literal["baseline"] = "baseline"
    order: str
    note: str = "Polling begins from this state. Check it for anything that has already happened."
    result: Json


class OrderRead(Record):
    """The result of a read among an order's prepared calls."""

    type: Literal["read"] = "read"
    order: str
    tool: str
    result: Json


class OrderNews(Record):
    """An order has ended, failed, been cancelled or missed a firing."""

    type: Literal["order"] = "order"
    id: str
    event: str
    error: str = ""
    not_done: tuple[JsonObject, ...] = ()
    calls: tuple[JsonObject, ...] = ()
    task: str = ""
    note: str = ""
    matches: tuple[Match, ...] = ()
    """What a watch had noticed, for a firing that it missed. For a failed program, what its feeds still held."""
    result: Json = None
    """What a program returned."""
    printed: str = ""
    receipts: tuple[Receipt, ...] = ()
    """The writes of a program that has failed."""
    source: str = ""
    """Its code, where its owner may no longer have that in mind."""


class Query(Record):
    """A program's question to a model."""

    type: Literal["query"] = "query"
    program: str
    question: str
    about: Json
    answer_schema: JsonObject


class Opening(Record):
    """The quick model has handed a step up and made the opening moves. This tells each model its part."""

    type: Literal["opening"] = "opening"
    role: Literal["deep", "quick"]
    text: str
    meanwhile: str = ""
    """What the quick model has yet to do."""


class Restart(Record):
    type: Literal["restart"] = "restart"
    text: str
    unknown: tuple[Receipt, ...] = ()
    still_awaiting_approval: tuple[JsonObject, ...] = ()


class ApprovalOutcome(Record):
    """What became of a write that was waiting for approval at a restart."""

    type: Literal["approval"] = "approval"
    tool: str
    args: JsonObject
    outcome: str


class Proposal(Record):
    """A write that a critic is asked about."""

    type: Literal["proposed_write"] = "proposed_write"
    tool: str
    does: str
    args: JsonObject
    order: str | None = None
    """The standing order that would make it, in words."""
    reads: tuple[JsonObject, ...] = ()
    """What its writer last read."""


class Status(Record):
    """Ends the input of every step."""

    type: Literal["status"] = "status"
    now: float
    task_began: float
    task_due: float | None = None
    reply_within: int | None = None
    deep_seconds: int | None = None
    steps_left: int | None = None
    open_tasks: tuple[JsonObject, ...] = ()
    orders: tuple[JsonObject, ...] = ()
    is_interrupt: bool = False
    """A reply to the earlier input is still on its way."""
    is_beside_asides: bool = False
    """Other steps are under way, but none is about a message that the user is waiting on."""
    zone: str = ""
    """The name of the zone that times are in. An episode in UTC leaves it out."""


class Staff(Record):
    """Whom an agent can delegate to. Its system prompt says the same in words."""

    type: Literal["staff"] = "staff"
    executors: dict[str, tuple[str, ...]]
    """The apps that each executor reaches."""
    closed: tuple[str, ...] = ()
    """The apps among them that are behind an agent."""
    shared: tuple[str, ...] = ()
    """The apps that every executor can read."""


AnyMessage: TypeAlias = Annotated[
    Message
    | Note
    | WaitOver
    | WriteMade
    | Trigger
    | Baseline
    | OrderRead
    | OrderNews
    | Opening
    | Query
    | Restart
    | ApprovalOutcome
    | Proposal
    | Status
    | Staff,
    Field(discriminator="type"),
]


class Item(Record):
    """A message as its reader gets it."""

    message: AnyMessage
    about: str = ""
    """The id by which the reader knows the task or the notification."""
