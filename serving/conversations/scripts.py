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
from .replies import add_usage
from .stream import Reply, Subscription

T = TypeVar("T")

_POLL_SECONDS = 0.005


@overload
def ask(team: Team, text: str, apps: Apps = (), *, result: None = None, **options: Any) -> Reply[None]: ...
@overload
def ask(team: Team, text: str, apps: Apps = (), *, result: type[T], **options: Any) -> Reply[T]: ...
def ask(team: Team, text: str, apps: Apps = (), *, result: type[Any] | None = None, **options: Any) -> Reply[Any]:
    """Send one message and return the team's last reply, once its standing orders have ended.

    `options` are `Conversation`'s, and `attachments`. With no `on_approval`, a write that the policy would ask about
    is denied at once.
    """
    attachments = options.pop("attachments", ())
    options["on_approval"] = options.get("on_approval") or _nobody_to_ask

    async def converse() -> Reply[Any]:
        async with Conversation(team, apps, **options) as conversation:
            events = conversation.events()
            message = await conversation.send(text, result=result, attachments=attachments)
            return await _last_word(conversation, events, message)

    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:  # a notebook's own loop is running in this thread
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(anyio.run, converse).result()
    return anyio.run(converse)


async def _last_word(conversation: Conversation, events: Subscription, message: str) -> Reply[Any]:
    """The answer, or the top agent's last word on it before the team falls idle, with every write since the message."""
    reply: Reply[Any] | None = None
    receipts: list[Receipt] = []
    is_reminder, is_busy = False, True
    while is_busy and not (reply and reply.status == "question"):
        await anyio.sleep(_POLL_SECONDS)
        is_busy = conversation.busy
        for event in events.drain():
            if isinstance(event, Wrote) and event.receipt.tool == SEND_TO_USER:
                is_reminder = event.receipt.order is not None
            elif isinstance(event, Wrote):
                receipts.append(event.receipt)
            elif isinstance(event, Reply) and message in event.answers:
                reply = event
            elif isinstance(event, Reply) and reply and reply.status != "question" and not is_reminder:
                usage = add_usage(reply.usage, event.usage)
                reply = replace(event, result=reply.result, answers=reply.answers, usage=usage)
    return replace(reply or Reply[Any]("The team ended without a reply.", "failed"), receipts=tuple(receipts))


def _nobody_to_ask(approval: Approval) -> None:
    approval.deny("it needs approval, and this script has nobody to ask")
