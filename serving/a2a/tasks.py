"""Maps A2A's tasks onto conversations: a context is a conversation, and a task lasts until the team's reply."""

import mimetypes
from collections.abc import Callable
from contextlib import AsyncExitStack
from dataclasses import dataclass
from typing import Any, cast

from a2a.helpers import get_data_parts, new_task_from_user_message
from a2a.server.agent_execution import AgentExecutor, RequestContext, SimpleRequestContextBuilder
from a2a.server.events import EventQueue
from a2a.server.tasks import TaskUpdater
from a2a.types import Message, Part, TaskState
from a2a.utils.errors import InvalidParamsError
from pydantic_core import to_jsonable_python

from ...protocols.attachments import MAX_ATTACHMENT_BYTES, Attachment
from ...protocols.base import JsonObject, to_json
from ...protocols.errors import InputError, OnbeatError
from ...protocols.events import CallStarted, Fault, Sent
from ...protocols.logs import log
from ...protocols.messages import Delegate
from ..conversations.approval import Approval, PendingApproval, refusal_in
from ..conversations.inputs import MAX_ID_LENGTH
from ..conversations.stream import Reply, Text
from ..hosting.attendant import HOST
from .contexts import Chat, Contexts, Following, Full
from .data import data_part, plain_data

_DELIVERED = "onbeat.delivered"
_REPLY_ARTIFACT = "reply"


@dataclass(frozen=True)
class _Request:
    """What a client's message asks for."""

    text: str
    decision: JsonObject | None
    """`{"approval": ID, "decision": "approve" | "deny", "args": {...}, "reason": "..."}`"""
    listen: bool
    attachments: tuple[Attachment, ...]

    @classmethod
    def of(cls, message: Message) -> "_Request":
        files = tuple(_attachment(part) for part in message.parts if part.WhichOneof("content") in ("raw", "url"))
        decision, listen = None, False
        texts = [part.text for part in message.parts if part.text.strip()]
        for data in map(plain_data, get_data_parts(message.parts)):
            keys = cast(JsonObject, data) if isinstance(data, dict) else {}
            if "approval" in keys:
                decision = keys
                if keys.get("decision") not in ("approve", "deny") or not isinstance(keys.get("args", {}), dict):
                    raise InvalidParamsError(message='"decision" is "approve" or "deny", and "args" is an object.')
            elif keys == {"listen": True}:
                listen = True
            else:
                texts.append(to_json(data))
        if not (texts or decision or listen or files):
            raise InvalidParamsError(message="The message is empty.")
        if decision and files:
            raise InvalidParamsError(message="Send a file in a message of its own, and not with a decision.")
        return cls("\n".join(texts), decision, listen, files)

    @property
    def says_something(self) -> bool:
        return bool(self.text or self.attachments)


def _attachment(part: Part) -> Attachment:
    if part.WhichOneof("content") == "url":
        raise InvalidParamsError(message="This agent fetches no URL. Send the file's bytes in the part.")
    media_type = part.media_type or mimetypes.guess_type(part.filename)[0]
    if not media_type:
        raise InvalidParamsError(message="A file needs a media type, or a name with a known extension.")
    if len(part.raw) > MAX_ATTACHMENT_BYTES:
        raise InvalidParamsError(message=f"A file can have at most {MAX_ATTACHMENT_BYTES >> 20} MB.")
    return Attachment(data=part.raw, media_type=media_type, name=part.filename)


class Intake(SimpleRequestContextBuilder):
    """Sees each message before the SDK queues it behind its task's running request, where it would never be read."""

    def __init__(self, contexts: Contexts) -> None:
        super().__init__()
        self._contexts = contexts

    async def build(self, *args: Any, **kwargs: Any) -> RequestContext:
        context = await super().build(*args, **kwargs)
        assert context.message and context.context_id
        if len(context.context_id) > MAX_ID_LENGTH:
            raise InvalidParamsError(message=f"A context id has at most {MAX_ID_LENGTH} characters.")
        request = _Request.of(context.message)
        is_running = context.task_id in self._contexts.followers(context.context_id)
        if is_running and (chat := self._contexts.find(context.context_id)):
            try:
                await _deliver(chat, request, shown=None)
            except OnbeatError as error:
                raise InvalidParamsError(message=str(error)) from None
            context.call_context.state[_DELIVERED] = True
        return context


class TeamExecutor(AgentExecutor):
    def __init__(self, contexts: Contexts) -> None:
        self._contexts = contexts

    async def execute(self, context: RequestContext, event_queue: EventQueue) -> None:
        if context.call_context.state.get(_DELIVERED):
            return
        assert context.message and context.task_id and context.context_id
        task = TaskUpdater(event_queue, context.task_id, context.context_id)
        async with AsyncExitStack() as turn:
            try:
                chat, following = await turn.enter_async_context(self._contexts.follow(task.context_id, task.task_id))
            except Exception as error:
                await _announce(context, event_queue)
                return await _refuse(task, error)
            outcome = await _take_turn(chat, following, context, event_queue, task)
        await _conclude(task, outcome)

    async def cancel(self, context: RequestContext, event_queue: EventQueue) -> None:
        assert context.task_id and context.context_id
        await TaskUpdater(event_queue, context.task_id, context.context_id).cancel()
        if chat := self._contexts.find(context.context_id):
            await chat.cancel()


async def _announce(context: RequestContext, event_queue: EventQueue) -> None:
    if context.current_task is None and context.message:
        await event_queue.enqueue_event(new_task_from_user_message(context.message))


async def _refuse(task: TaskUpdater, error: Exception) -> None:
    if isinstance(error, Full):
        return await task.reject(_say(task, str(error)))
    log.warning("a conversation could not be opened", error=str(error))  # it may name files and commands
    await task.failed(_say(task, "The conversation could not be opened. The server's log says why."))


@dataclass(frozen=True)
class _Asking:
    approval: PendingApproval
    problem: str = ""


async def _take_turn(
    chat: Chat, following: Following, context: RequestContext, event_queue: EventQueue, task: TaskUpdater
) -> Reply[Any] | _Asking:
    assert context.message
    request = _Request.of(context.message)
    shown = None if request.attachments else _shown_approval(context)  # a file is no yes or no
    is_answer = bool(request.decision or (shown and request.text))
    only_listens = request.listen and not request.says_something
    unheard = await following.catch_up()
    if not (owes_reply := await chat.owes_reply()):
        unheard += await following.catch_up()  # it may have been given just now
    unheard = [reply for reply in unheard if reply.status != "cancelled"]
    message, problem = None, ""
    try:
        message = await _deliver(chat, request, shown)
    except OnbeatError as error:
        problem = f"{error} "
    await _announce(context, event_queue)  # only now, so that what a client does to this task comes after its message
    outcome: Reply[Any] | _Asking | None = None
    if waiting := await chat.approvals():
        outcome = _Asking(waiting[0], problem)
    elif unheard and (only_listens or (is_answer and not owes_reply)):
        outcome = unheard.pop()
    elif problem and not (is_answer and owes_reply):
        outcome = Reply(problem.strip(), "failed")
    elif is_answer and not owes_reply:
        outcome = Reply("Your answer was passed on.")
    await task.start_work()
    for reply in unheard:
        await task.add_artifact([_text(reply.text)], name="earlier")

    def is_wanted(reply: Reply[Any]) -> bool:
        return message in reply.answers if message else bool(reply.answers) or not is_answer

    return outcome or await _follow(chat, following, task, is_wanted)


async def _deliver(chat: Chat, request: _Request, shown: str | None) -> str | None:
    """Returns the id if it is a message. A yes in words counts only for the request that this task last showed."""
    decision = request.decision
    if decision and decision["decision"] == "approve":
        was_waiting = await chat.approve(str(decision["approval"]), **decision.get("args", {}))
    elif decision:
        was_waiting = await chat.deny(str(decision["approval"]), str(decision.get("reason", "")))
    elif not request.says_something:
        return None
    elif shown is None:
        return await chat.send(request.text, attachments=request.attachments)
    else:
        reason = refusal_in(request.text)
        was_waiting = await (chat.approve(shown) if reason is None else chat.deny(shown, reason))
    if not was_waiting:
        raise InputError("That write no longer waits for approval.")
    return None


def _shown_approval(context: RequestContext) -> str | None:
    if context.current_task is None:
        return None
    parts = context.current_task.status.message.parts
    return next((data["approval"] for data in get_data_parts(parts) if "approval" in data), None)


async def _follow(
    chat: Chat, following: Following, task: TaskUpdater, is_wanted: Callable[[Reply[Any]], bool]
) -> Reply[Any] | _Asking:
    streaming = False
    async for event in following.events:
        match event:
            case Reply() if is_wanted(event):
                return event
            case Reply():
                await task.add_artifact([_text(event.text)], name="earlier")
            case Approval() | PendingApproval() if waiting := await chat.approvals():
                return _Asking(waiting[0])
            case Fault() if event.agent == HOST:
                return Reply(event.detail, "failed")
            case Text():
                await task.add_artifact([_text(event.text)], _REPLY_ARTIFACT, _REPLY_ARTIFACT, append=streaming)
                streaming = True
            case Sent() if isinstance(event.envelope.message, Delegate):
                await task.start_work(_say(task, f"{event.envelope.recipient}: {event.envelope.message.goal}"))
            case CallStarted(role="planner"):  # its earlier text was a remark on the way, and is replaced
                streaming = False
            case _:
                pass
    return Reply("The conversation was closed.", "failed")


async def _conclude(task: TaskUpdater, outcome: Reply[Any] | _Asking) -> None:
    if isinstance(outcome, _Asking):
        approval = outcome.approval
        later = f" ({approval.order})" if approval.order else ""
        text = f"{outcome.problem}May I call {approval.tool} with {to_json(approval.args)}{later}? Answer yes or no."
        data = {"approval": approval.id, "tool": approval.tool, "args": approval.args, "order": approval.order}
        return await task.requires_input(task.new_agent_message([_text(text), data_part(data)]))
    if outcome.status == "question":
        return await task.requires_input(_say(task, outcome.text))
    if outcome.status == "cancelled":
        return await task.cancel()
    if outcome.status in ("failed", "timed_out"):
        return await task.failed(_say(task, outcome.text))
    details = {"status": outcome.status, "receipts": to_jsonable_python(outcome.receipts, fallback=str)}
    metadata = get_data_parts([data_part(details)])[0]
    await task.add_artifact([_text(outcome.text)], _REPLY_ARTIFACT, _REPLY_ARTIFACT, metadata, last_chunk=True)
    await task.update_status(TaskState.TASK_STATE_COMPLETED)


def _text(text: str) -> Part:
    return Part(text=text.encode(errors="replace").decode())  # protobuf refuses a lone surrogate


def _say(task: TaskUpdater, text: str) -> Message:
    return task.new_agent_message([_text(text)])
