"""A conversation as any replica sees it: everything goes through the store."""

import builtins
from collections.abc import AsyncIterator, Sequence
from datetime import timedelta
from functools import partial
from typing import TYPE_CHECKING, Any, Self, TypeVar, cast, overload

from pydantic import BaseModel
from pydantic_core import PydanticSerializationError, to_jsonable_python

from ...protocols.base import Json, JsonObject
from ...protocols.clock import current_clock
from ...protocols.errors import InputError, OnbeatError
from ...protocols.events import Fault
from ...protocols.messages import Notice
from ...protocols.model import Attachment, Usage
from ..conversations.approval import PendingApproval
from ..conversations.approval_desk import ASKED, waiting_in
from ..conversations.encoding import Said, as_json, stored_events, stored_history
from ..conversations.event_log import check_count
from ..conversations.inputs import new_id, notification, user_message
from ..conversations.replies import typed
from ..conversations.stream import NO_USAGE, Backlog, LiveEvent, Reply, answers
from ..stores.signals import Flag
from ..stores.store import SUMMARY, Store, finished
from .attendant import HOST
from .requests import result_in

if TYPE_CHECKING:
    from ...teams.spec.order_types import Order

T = TypeVar("T")


class HostedConversation:
    """A handle, which holds nothing. What it is given is stored when the call returns. Reading wakes nobody."""

    def __init__(self, store: Store, id: str) -> None:
        self.id, self._store = id, store
        self.orders = HostedOrders(store, id)

    async def send(
        self,
        text: str,
        *,
        result: type[Any] | None = None,
        attachments: Sequence[Attachment] = (),
        id: str | None = None,
    ) -> str:
        """Give the team a message, and return its id. A second message with the same `id` is dropped."""
        message, _ = user_message(current_clock().now(), text, result, attachments, id)
        await self._post(message)
        return message.id

    async def notify(self, app: str, text: str, *, event: str = "", **data: Json) -> str:
        """Tell the team that something happened in an app. It is read as data, and never as the user's words."""
        notice = notification(current_clock().now(), app, text, event, data)
        await self._post(notice)
        return notice.id

    async def _post(self, notice: Notice) -> int:
        return await finished(self._store.add_input(self.id, notice.id, as_json(notice), is_mail=True))

    @overload
    async def ask(self, text: str, *, attachments: Sequence[Attachment] = (), id: str | None = None) -> Reply[None]: ...
    @overload
    async def ask(
        self, text: str, *, result: type[T], attachments: Sequence[Attachment] = (), id: str | None = None
    ) -> Reply[T]: ...
    async def ask(
        self,
        text: str,
        *,
        result: type[Any] | None = None,
        attachments: Sequence[Attachment] = (),
        id: str | None = None,
    ) -> Reply[Any]:
        """Send a message and wait for the reply that answers it. Asked again with its `id`, it gives that reply."""
        last = None
        async for event in self.stream(text, result=result, attachments=attachments, id=id):
            last = event
        assert isinstance(last, Reply)
        return last

    async def stream(
        self,
        text: str,
        *,
        result: type[Any] | None = None,
        attachments: Sequence[Attachment] = (),
        id: str | None = None,
    ) -> AsyncIterator[LiveEvent]:
        """Send a message as the loop begins, and give every event up to and including the `Reply` that answers it."""
        message, answer_type = user_message(current_clock().now(), text, result, attachments, id)
        news_after = await self.cursor() if id else 0
        events = self.events(after=await self._post(message))
        async for event in events:
            if isinstance(event, Reply) and answers(event, message.id):
                yield typed(event, answer_type)
                return
            if isinstance(event, Fault) and event.agent == HOST and events.cursor > news_after:
                raise OnbeatError(event.detail)
            yield event

    def events(self, *, after: int) -> "StoredEvents":
        """Every event after a cursor, and then each new one, for ever. Use `async for`. 0 is the beginning."""
        check_count("after", after, 0)
        return StoredEvents(self._store, self.id, after)

    async def cursor(self) -> int:
        """That of the latest event."""
        return await self._store.cursor(self.id)

    async def history(self, *, limit: int = 100) -> list[Said]:
        """The latest of the user's messages and the team's replies, oldest first."""
        check_count("limit", limit, 1)
        return await stored_history(self._store, self.id, limit)

    async def usage(self) -> Usage:
        """The tokens and the cost of every model call so far."""
        return Usage.model_validate((await self._store.entries(self.id, SUMMARY)).get("usage", NO_USAGE))

    async def owes_reply(self) -> bool:
        """Whether a message has yet to be answered."""
        _, waiting = await self._store.history(self.id, 0)
        if any(each.value["type"] == "notice" and "app" not in each.value for each in waiting):
            return True
        return (await self._store.entries(self.id, SUMMARY)).get("owes_reply", False)

    async def approvals(self) -> list[PendingApproval]:
        """The writes that wait for an answer, oldest first."""
        return waiting_in(await self._store.entries(self.id, ASKED), current_clock().now())

    async def approve(self, id: str, /, **edits: Any) -> bool:
        """Let a write through, with `edits` in place of those arguments. False if it no longer waits.

        Raises `InputError`, and the write goes on waiting, if the edited call is invalid or the policy denies it.
        """
        return await _request(self._store, self.id, "approve", id=str(id), edits=edits)

    async def deny(self, id: str, reason: str = "") -> bool:
        """Refuse a write. The agent is told the reason. False if it no longer waits."""
        return await _request(self._store, self.id, "deny", id=str(id), reason=str(reason))

    async def stop(self) -> None:
        """Stop the task and every delegation, and keep the standing orders."""
        await _request(self._store, self.id, "stop")

    async def cancel(self) -> None:
        """Stop the task, with every delegation and standing order."""
        await _request(self._store, self.id, "cancel")


class HostedOrders:
    def __init__(self, store: Store, conversation: str) -> None:
        self._store, self._conversation = store, conversation

    async def list(self) -> builtins.list[JsonObject]:
        return (await self._store.entries(self._conversation, SUMMARY)).get("orders", [])

    async def add(self, order: "Order") -> str:
        """Validate and set an order, and return its id. Raises `ToolError` if it is wrong or denied."""
        if not isinstance(cast(object, order), BaseModel):
            raise InputError(f"{order!r:.60} is no order. Give a Schedule, a Watch or a Program.")
        fields = order.model_dump(mode="json", exclude_unset=True)
        fields["id"] = order.id or new_id("order")  # so that it is set once, also if the request is taken twice
        return await _request(self._store, self._conversation, "add_order", kind=type(order).__name__, order=fields)

    async def amend(self, id: str, **changes: Any) -> None:
        changes = {
            name: each.total_seconds() if isinstance(each, timedelta) else each for name, each in changes.items()
        }
        changes = to_jsonable_python(changes, fallback=str)
        await _request(self._store, self._conversation, "amend_order", id=str(id), changes=changes)

    async def cancel(self, id: str) -> None:
        await _request(self._store, self._conversation, "cancel_order", id=str(id))


class StoredEvents:
    def __init__(self, store: Store, conversation: str, after: int) -> None:
        self._store, self._conversation = store, conversation
        self._backlog = Backlog(partial(stored_events, store, conversation), after)
        self._is_checked = after == 0

    @property
    def cursor(self) -> int:
        """Of the last event given. `events(after=cursor)` goes on from there, on any replica."""
        return self._backlog.cursor

    async def next_if_stored(self) -> LiveEvent | None:
        return await self._backlog.next()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> LiveEvent:
        if not self._is_checked:  # a client may know a later cursor than a store that was restored from a backup
            self._backlog.cursor = min(self.cursor, await self._store.cursor(self._conversation))
            self._is_checked = True
        changed = Flag()
        with self._store.signals.listening("output", self._conversation, changed.set):
            while (event := await self._backlog.next()) is None:
                await changed.wait()
        return event


async def _request(store: Store, conversation: str, type: str, /, **fields: Json) -> Json:
    try:
        request = {"type": type, **to_jsonable_python(fields)}
    except PydanticSerializationError as error:
        raise InputError(f"This has no JSON form, so it can't be stored: {error}") from None
    id, changed = new_id("request"), Flag()
    with store.signals.listening("output", conversation, changed.set):
        await finished(store.add_input(conversation, id, request, is_mail=False))
        while True:
            await changed.wait()
            if (outcome := await store.outcome(conversation, id)) is not None:
                return result_in(outcome)
