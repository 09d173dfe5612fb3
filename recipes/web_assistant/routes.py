"""The page's API, and the webhook. No route takes a user's or a conversation's id from the request."""

import json
from asyncio import to_thread
from collections.abc import AsyncIterator
from typing import Annotated, Any
from zoneinfo import ZoneInfo

from fastapi import APIRouter, Body, Depends, Header, HTTPException, Request
from sign_in import current_user
from sse_starlette import EventSourceResponse

from onbeat.protocols import Notice
from onbeat.serving import HostedConversation, Reply, as_json

PANEL_EVENTS = {"approval", "approval_changed", "held", "order", "wrote", "call_ended"}

router = APIRouter()


async def own_conversation(request: Request, user: Annotated[str, Depends(current_user)]) -> HostedConversation:
    # A browser sends its cookie whichever page asks, and says in this header whose page that is.
    if request.headers.get("sec-fetch-site", "none") not in ("same-origin", "none"):
        raise HTTPException(403, "Only the assistant's own page may call this.")
    return request.app.state.host.conversation(user)


Chat = Annotated[HostedConversation, Depends(own_conversation)]
Text = Annotated[str, Body(embed=True, min_length=1, max_length=10_000)]


def shown(said: Notice | Reply) -> dict[str, Any]:
    message = {"type": "message", "id": said.id, "time": said.time, "text": said.text}
    if isinstance(said, Notice):
        return {**message, "sender": "user"}
    writes = [{"tool": receipt.tool, "status": receipt.status} for receipt in said.receipts]
    return {**message, "sender": "assistant", "status": said.status, "answers": said.answers, "writes": writes}


def for_page(event: Any) -> dict[str, Any] | None:
    """Events tell of every call and its arguments, so the page gets only what is picked here."""
    match event.type:
        case "sent" if isinstance(said := event.envelope.message, Notice) and said.from_user:
            return shown(said)
        case "reply":
            return shown(event)
        case "text" | "skipped":
            return as_json(event)
        case "call_ended" if event.outcome != "used" or event.reply.tool_calls:
            return {"type": "discard"}  # what this call streamed was a remark, and no reply
        case "fault" if event.agent == "host":
            return {"type": "problem", "text": event.detail}
    return {"type": "changed"} if event.type in PANEL_EVENTS else None


@router.post("/api/open")
async def open_page(request: Request, chat: Chat, timezone: Annotated[ZoneInfo, Body(embed=True)]) -> dict[str, Any]:
    token = await to_thread(request.app.state.database.visit, chat.id, timezone.key)
    cursor = await chat.cursor()  # before the history, so that nothing falls between the two
    return {
        "user": chat.id,
        "model": request.app.state.model_name,
        "webhook": str(request.url_for("webhook", token=token)),
        "cursor": cursor,
        "history": [shown(said) for said in await chat.history()],
    }


@router.get("/api/events")
async def events(chat: Chat, after: int = 0, last_event_id: Annotated[int | None, Header()] = None):
    """A browser that reconnects sends the last id that it got, and goes on from there."""
    stored = chat.events(after=after if last_event_id is None else last_event_id)

    async def stream() -> AsyncIterator[dict[str, Any]]:
        yield {"retry": 1000}
        async for event in stored:
            if data := for_page(event):
                yield {"id": str(stored.cursor), "data": json.dumps(data)}

    return EventSourceResponse(stream())


@router.get("/api/panel")
async def panel(request: Request, chat: Chat) -> dict[str, Any]:
    return {
        "user": chat.id,
        "working": await chat.owes_reply(),
        "approvals": [as_json(approval) for approval in await chat.approvals()],
        "orders": await chat.orders.list(),
        "preferences": await to_thread(request.app.state.database.preferences, chat.id),
        "usage": await chat.usage(),
    }


@router.post("/api/send", status_code=204)
async def send(chat: Chat, id: Text, text: Text) -> None:
    """The page makes the id, so a message that it sends again is handled once."""
    await chat.send(text, id=id)


@router.post("/api/answer", status_code=204)
async def answer(chat: Chat, id: Text, approve: Annotated[bool, Body()]) -> None:
    if not await (chat.approve(id) if approve else chat.deny(id)):
        raise HTTPException(404, "That request is no longer waiting.")


@router.post("/api/stop", status_code=204)
async def stop(chat: Chat) -> None:
    await chat.stop()


@router.post("/api/cancel-order", status_code=204)
async def cancel_order(chat: Chat, id: Text) -> None:
    await chat.orders.cancel(id)


@router.post("/api/forget", status_code=204)
async def forget(request: Request, chat: Chat, name: Text) -> None:
    await to_thread(request.app.state.database.forget, chat.id, name)


@router.post("/webhook/{token}", status_code=202)
async def webhook(request: Request, token: str, text: Text) -> dict[str, str]:
    """The token says whose conversation is told. The model reads the text as data, and not as the user's words."""
    user = await to_thread(request.app.state.database.webhook_owner, token)
    if user is None:
        raise HTTPException(404, "There is no such webhook.")
    return {"id": await request.app.state.host.conversation(user).notify("Webhook", text)}
