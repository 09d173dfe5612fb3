"""Live events as JSON: for a front end, and for the store."""

import json
from collections.abc import Iterable
from dataclasses import fields
from functools import cache
from typing import Annotated, Any, TypeAlias

from pydantic import Field, TypeAdapter
from pydantic_core import to_jsonable_python

from ...protocols.base import JsonObject, Record
from ...protocols.events import Action, CallStarted, Event, Sent
from ...protocols.messages import Notice, Receipt
from ...protocols.model import Usage
from ...protocols.trace import trace_line
from ..stores.store import Store, encode
from .approval import Approval, PendingApproval
from .stream import LiveEvent, Numbered, Reply, Text

Said: TypeAlias = Notice | Reply[Any]
"""An item of the history: the user's message, or the team's."""


def as_json(event: LiveEvent | Notice) -> JsonObject:
    """An event, or an item of the history, as JSON data with a `type`."""
    if isinstance(event, Record):
        return json.loads(trace_line(event))
    if isinstance(event, Approval):
        event = event.described()
    return {field.name: _plain(getattr(event, field.name)) for field in fields(event)}


def _plain(value: object) -> Any:
    return value if isinstance(value, str) else to_jsonable_python(value, fallback=str)


def to_stored(event: LiveEvent) -> str:
    """Without prompts and the results of reads, which are large. A trace file has them."""
    if isinstance(event, CallStarted):
        event = event.model_copy(update={"base": None, "kept": 0, "messages": (), "tools": None, "reused": None})
    elif isinstance(event, Action) and not event.writes:
        event = event.model_copy(update={"result": None})
    return encode(as_json(event))


@cache
def _trace_events() -> TypeAdapter[Event]:
    return TypeAdapter(Annotated[Event, Field(discriminator="type")])


def from_stored(text: str) -> LiveEvent:
    data = json.loads(text)
    match data["type"]:
        case "text":
            return Text(**data)
        case "approval":
            return PendingApproval(**data)
        case "reply":
            data["receipts"] = tuple(map(Receipt.model_validate, data["receipts"]))
            data["answers"], data["usage"] = tuple(data["answers"]), Usage.model_validate(data["usage"])
            return Reply[Any](**data)
        case _:
            return _trace_events().validate_python(data)


def said_in(event: LiveEvent) -> Said | None:
    if isinstance(event, Sent) and isinstance(message := event.envelope.message, Notice) and message.from_user:
        return message
    return event if isinstance(event, Reply) else None


def history_in(events: Iterable[LiveEvent]) -> list[Said]:
    return [said for event in events if (said := said_in(event))]


async def stored_events(store: Store, conversation: str, after: int) -> list[Numbered]:
    return [(cursor, from_stored(text)) for cursor, text in await store.events(conversation, after)]


async def stored_history(store: Store, conversation: str, limit: int) -> list[Said]:
    """With the messages that are stored and have yet to reach the team."""
    texts, inputs = await store.history(conversation, limit)
    history = history_in(map(from_stored, texts))
    known = {said.id for said in history}
    waiting = (Notice.model_validate(each.value) for each in inputs if each.value["type"] == "notice")
    return [*history, *(notice for notice in waiting if notice.from_user and notice.id not in known)][-limit:]
