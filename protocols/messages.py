"""The typed messages that agents exchange."""

import operator
from typing import Annotated, Any, Literal, TypeAlias

from pydantic import Field
from pydantic.json_schema import SkipJsonSchema

from .attachments import Attachment
from .base import Json, JsonObject, Record

PROTOCOL_VERSION = 1
USER = "user"
WORLD = "world"

ReportStatus: TypeAlias = Literal["done", "partial", "failed", "timed_out", "cancelled"]


class Receipt(Record):
    """A write that was really made. Only the runtime creates these."""

    id: str
    time: float
    agent: str
    tool: str
    args: JsonObject
    result: Json = None
    status: Literal["done", "unknown"] = "done"
    """`unknown`: the call was made, but a crash or a timeout hid its outcome."""
    order: str | None = None
    """The standing order that made the write, if one did."""


class Delegate(Record):
    """Hands a task to an executor."""

    type: Literal["delegate"] = "delegate"
    goal: str
    facts: JsonObject = Field(default_factory=dict)
    result_schema: JsonObject | None = None
    deadline: float | None = None
    task: SkipJsonSchema[Any] = Field(default=None, exclude=True, repr=False)
    """For code that is a typed executor: `facts` as an instance of its `task` type."""


class Report(Record):
    """Ends a delegation. Each delegation gets exactly one."""

    type: Literal["report"] = "report"
    status: ReportStatus = "done"
    summary: str = ""
    result: Json = None
    receipts: tuple[Receipt, ...] = ()


class Question(Record):
    type: Literal["question"] = "question"
    text: str


class Answer(Record):
    type: Literal["answer"] = "answer"
    text: str


class Progress(Record):
    """News from a delegation that goes on."""

    type: Literal["progress"] = "progress"
    text: str
    result: Json = None
    receipts: tuple[Receipt, ...] = ()


class Amend(Record):
    """Changes a running delegation."""

    type: Literal["amend"] = "amend"
    text: str
    facts: JsonObject = Field(default_factory=dict)
    deadline: float | None = None


class Cancel(Record):
    type: Literal["cancel"] = "cancel"
    reason: str = ""


class Notice(Record):
    """Something from outside the team: the user's message (no `app`) or an app's notification."""

    type: Literal["notice"] = "notice"
    time: float
    text: str
    app: str | None = None
    event: str = ""
    """What kind of thing happened, such as `send_email_to_user_only`."""
    data: JsonObject = Field(default_factory=dict)
    """A notification's details, keyed like the event's arguments; a user message's attachments."""
    result_schema: JsonObject | None = None
    """On a user message: the JSON Schema that the final answer must fit."""
    id: str = Field(default="", exclude_if=operator.not_)
    """Given by a live conversation, so that a reply can say which messages it answers."""
    attachments: tuple[Attachment, ...] = Field(default=(), exclude_if=operator.not_)

    @property
    def from_user(self) -> bool:
        return self.app is None


Message: TypeAlias = Annotated[
    Delegate | Report | Question | Answer | Progress | Amend | Cancel | Notice, Field(discriminator="type")
]


class Envelope(Record):
    """A message with its addressing. `parent` is the id of the `Delegate` envelope that it belongs under."""

    id: str
    sender: str
    recipient: str
    parent: str | None = None
    time: float
    deadline: float | None = None
    message: Message
    answers: tuple[str, ...] = Field(default=(), exclude_if=operator.not_)
    """On a report or a question to the user: the ids of the user's messages that it answers."""


def protocol_schema() -> JsonObject:
    """The JSON Schema of an envelope and of every message that it can hold."""
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "version": PROTOCOL_VERSION,
        **Envelope.model_json_schema(),
    }
