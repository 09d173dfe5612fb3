"""The one-call form of a conversation."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any, TypeVar, overload

import anyio

from ...environment.live.apps import Apps
from ...protocols.events import Wrote
from ...protocols.messages import Receipt
from ...protocols.world import SEND_TO_USER
from ...teams.spec.team import Team
from .approval import Approval
from .conversation import Conversation
from .stream import Reply, Subscription

T = TypeVar("T")

_POLL_SECONDS = 0.02


@overload
def ask(team: Team, text: str, apps: Apps = (), *, result: None = None, **options: Any) -> Reply[None]: ...
@overload
def ask(team: Team, text: str, apps: Apps = (), *, result: type[T], **options: Any) -> Reply[T]: ...
def ask(team: Team, text: str, apps: Apps = (), *, result: type[Any] | None = None, **options: Any) -> Reply[Any]:
    """Send one message and return the team's last reply, once its standing orders have ended.

    `options` are `Conversation`'s. With no `on_approval`, a write that the policy would ask about is denied at once.
    """
    options["on_approval"] = options.get("on_approval") or _nobody_to_ask

    async def converse() -> Reply[Any]:
        async with Conversation(team, apps, **options) as conversation:
            events = conversation.events()
            conversation.send(text, result=result)
            return await _last_word(conversation, events)

    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:  # a notebook's own loop is running in this thread
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(anyio.run, converse).result()
    return anyio.run(converse)


async def _last_word(conversation: Conversation, events: Subscription) -> Reply[Any]:
    """The last reply before the team falls idle or asks a question, with every write since the message."""
    reply = Reply[Any]("The team ended without a reply.", "failed")
    receipts: list[Receipt] = []
    while reply.status != "question":
        with anyio.move_on_after(_POLL_SECONDS) as quiet:
            event = await anext(events)
            if isinstance(event, Wrote) and event.receipt.tool != SEND_TO_USER:
                receipts.append(event.receipt)
            elif isinstance(event, Reply):
                reply = replace(event, result=reply.result) if event.result is None else event
        if quiet.cancelled_caught and not conversation.busy:
            break
    return replace(reply, receipts=tuple(receipts))


def _nobody_to_ask(approval: Approval) -> None:
    approval.deny("it needs approval, and this script has nobody to ask")
