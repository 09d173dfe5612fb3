"""Tools for waiting, and for speaking to whoever gave the task."""

import math
from typing import Literal

from pydantic import Field

from ...protocols.base import Json, JsonObject, Settings
from ...protocols.durations import Seconds
from ...protocols.errors import ToolError
from ...protocols.items import Note, OrderNews
from ...protocols.messages import Report
from ..context.mailbox import Delivery
from ..writes.gate import HeldError
from .base import RuntimeTool, Turn

LONGEST_BLIND_WAIT = 600.0


class _Wait(Settings):
    seconds: Seconds | None = Field(default=None, description="The longest to rest. Default: until there is news.")
    for_write: bool = Field(default=False, description="A teammate's next write wakes you too. Default: false.")


async def _wait(turn: Turn, wait: _Wait) -> JsonObject:
    agent, task, seconds = turn.agent, turn.agent.task, wait.seconds
    if seconds is None and task and not (turn.tasks.open or task.question or turn.services.orders.known_to(agent)):
        if not (wait.for_write or turn.has_other_steps or agent.mailbox.waking or task.has_report):
            raise ToolError("Nothing would wake you. Give seconds, or report.", "invalid")
        seconds = LONGEST_BLIND_WAIT
    turn.rest(math.inf if seconds is None else turn.services.context.now() + seconds, for_write=wait.for_write)
    return {"waiting": True}


_WAIT = "Rest until there is news: a report, a notification, a trigger or a message from the user."
_EXECUTOR_WAIT = "Rest until there is news: a trigger, an answer or an amendment. Notifications don't reach you."
WAIT = RuntimeTool("wait", _WAIT, _Wait, _wait, lambda role: role.is_top, acts=False, hidden=("for_write",))
EXECUTOR_WAIT = RuntimeTool("wait", _EXECUTOR_WAIT, _Wait, _wait, lambda role: not role.is_top, acts=False)


class _Question(Settings):
    text: str = Field(description="The question, with the choices that you see.")


async def _ask(turn: Turn, question: _Question) -> JsonObject:
    assert turn.agent.task
    turn.agent.task.ask(question.text)
    turn.rest()
    return {"asked": True}


_ASK = "Ask whoever gave you the task, and wait for the answer."
ASK = RuntimeTool("ask", _ASK, _Question, _ask, lambda role: not role.is_top)


class _Report(Settings):
    summary: str = Field(description="What you did and found, with ids and exact values.")
    status: Literal["done", "partial", "failed", "progress"] = Field(
        default="done",
        description="After partial or failed, the tasks that wait for yours are not started. progress only sends "
        "news, and your task goes on. Default: done.",
    )
    result: Json = Field(default=None, description="Data that fits the task's result_schema. Default: none.")


async def _report(turn: Turn, given: _Report) -> JsonObject:
    assert turn.agent.task
    if given.status == "progress":
        turn.agent.task.progress(Report(summary=given.summary, result=given.result))
    else:
        report = Report(status=given.status, summary=given.summary, result=given.result)
        turn.agent.task.hand_in(report)
        # Its own order may have run its course while this reply was being carried out.
        turn.agent.mailbox.quieten([each for each in turn.agent.mailbox.waking if _is_an_orders_end(each)])
        turn.rest()
    return {"reported": True}


def _is_an_orders_end(delivery: Delivery) -> bool:
    news = delivery.item and delivery.item.message
    return isinstance(news, OrderNews) and news.event.startswith("ended: done")


_REPORT = "Hand in the task, or send news of it."
REPORT = RuntimeTool("report", _REPORT, _Report, _report, lambda role: not role.is_top)


class _FinalAnswer(Settings):
    answer: str = Field(description="What you did and found, with ids and exact values.")


async def _final_answer(turn: Turn, given: _FinalAnswer) -> JsonObject:
    return await _report(turn, _Report(summary=given.answer))


_FINAL_ANSWER = "End the task with your answer."
FINAL_ANSWER = RuntimeTool("final_answer", _FINAL_ANSWER, _FinalAnswer, _final_answer, lambda role: role.is_expert)


class _Message(Settings):
    text: str = Field(description="What the user will read.")
    question: bool = Field(default=False, description="You need their answer. Default: false.")
    keep_going: bool = Field(default=False, description="You want another step at once. Default: false, so you rest.")


async def _message_user(turn: Turn, message: _Message) -> JsonObject:
    context, user = turn.services.context, turn.services.user
    for task in () if message.question else turn.tasks.open.values():
        if task.task.task_began < context.task_began or not task.holds_the_answer:
            continue
        is_awaited = not user.is_aside(task.task.serves)
        if turn.is_aside if is_awaited else not task.is_working:  # this message is about something else
            continue
        if turn.is_plain_text:  # most likely a remark about waiting, which would end the turn
            turn.rest()
            turn.agent.mailbox.send(Note(text=f"Your text was not sent, because task {task.id} had not reported."))
            return {}
        if task.is_working and user.warns_once():
            raise HeldError(
                f"Not sent: task {task.id} is still at work. Wait for it, or call again to send this anyway."
            )
    receipt = await user.say(message.text, is_question=message.question, checked=True, answers=turn.answers())
    if not message.keep_going:
        turn.rest()
    return {"receipt": receipt.id, "at": context.stamp(receipt.time)}


_MESSAGE = (
    "Message the user. Later calls in this reply still run, and orders and tasks go on. While a task for this request "
    "is still at work, a message that is no question is held once, and you are told. Call again to send it anyway."
)
MESSAGE_USER = RuntimeTool("message_user", _MESSAGE, _Message, _message_user, lambda role: role.is_top)
