"""The terminal side of a conversation: reads the user's lines, and prints events as they happen."""

import asyncio
import contextlib
import json
import os
import sys
import threading
from collections.abc import AsyncIterator
from typing import Any, cast

import anyio

from ..environment.live.world import unwrapped_task_group
from ..protocols.base import JsonObject, to_json
from ..protocols.errors import InputError, OnbeatError
from ..protocols.events import Action, CallEnded, CallStarted, Fault, Held, OrderChanged, Sent
from ..protocols.messages import USER, Cancel, Delegate, Envelope, Notice, Report
from ..protocols.world import SEND_TO_USER
from ..serving import Approval, Conversation, Reply, Skipped, Text
from ..serving.conversations.approval import answer_in_words
from ..serving.conversations.stream import LiveEvent
from .terminal import plain

_HELP = """Type a message at any time, also while the team works.
  /stop     stop the task, and keep the standing orders
  /cancel   stop the task and every standing order
  /orders   list the standing orders
  /quit     leave (or Ctrl-D)
To an approval, answer y, n, a reason to refuse, or changed arguments as JSON, such as {"subject": "Hi"}."""
_LINE_LENGTH = 200


class Chat:
    def __init__(self, conversation: Conversation, *, quiet: bool, has_journal: bool) -> None:
        self._conversation = conversation
        self._quiet = quiet
        self._has_journal = has_journal
        self._asking: Approval | None = None
        self._streamed = ""
        self._unanswered: set[str] = set()
        self._failed = False
        self._colours = sys.stdout.isatty() and "NO_COLOR" not in os.environ

    async def run(self, greeting: str) -> int:
        """From a pipe, each line waits for its turn, and the status is 1 if a task failed."""
        events, typed = self._conversation.events(), sys.stdin.isatty()
        async with self._conversation, unwrapped_task_group() as tasks:
            self._note(greeting)
            tasks.start_soon(self._show_all, events)
            await anyio.sleep(0.05)  # lets a restored approval be shown before the first line is read
            async for line in _lines():
                if line.strip() in ("/quit", "/exit"):
                    break
                if line.strip() == "/cancel":
                    await self._conversation.cancel()
                elif line.strip() == "/stop":
                    await self._conversation.stop()
                else:
                    self._take(line.strip())
                if not typed:
                    await self._until_settled()
            else:
                await self._finish(typed)
            if orders := len(self._conversation.orders.list()):
                fate = "wait in the journal" if self._has_journal else "end here; --journal would keep them"
                self._print(f"{orders} standing order(s) {fate}.")
            tasks.cancel_scope.cancel()
        if self._conversation.trace_path:
            self._note(f"Trace: {self._conversation.trace_path}")
        return int(self._failed and not typed)

    async def _until_settled(self) -> None:
        while self._unanswered and not (self._asking and self._asking.pending):
            await anyio.sleep(0.01)

    async def _finish(self, typed: bool) -> None:
        """The input has ended, so nobody is left to approve anything in this process."""
        while self._asking and self._asking.pending and not (typed or self._has_journal):
            self._take("n")
            await self._until_settled()

    def _take(self, line: str) -> None:
        try:
            if line == "/orders":
                self._print("\n".join(map(to_json, self._conversation.orders.list())) or "No standing orders.")
            elif line.startswith("/") and line[1:].isalpha():
                self._print(_HELP)
            elif line and self._asking and self._asking.pending:
                _answer(self._asking, line)
            elif line:
                self._unanswered.add(self._conversation.send(line))
        except OnbeatError as error:
            self._print(str(error))
        self._ask_next()

    async def _show_all(self, events: AsyncIterator[LiveEvent]) -> None:
        async for event in events:
            if isinstance(event, CallStarted) and event.role == "planner":
                self._end_streamed_line()
            if isinstance(event, Text):
                print(plain(event.text), end="", flush=True)
                self._streamed += event.text
            elif isinstance(event, Reply):
                self._show_reply(event)
            elif line := describe(event):
                self._note(_one_line(line))
            self._ask_next()

    def _show_reply(self, reply: Reply[Any]) -> None:
        label = "" if reply.status in ("done", "question") else f"[{reply.status}] "
        if label or self._streamed.strip() != reply.text.strip():
            self._print(label + reply.text)
        self._end_streamed_line()
        self._unanswered -= set(reply.answers)
        self._failed |= reply.status in ("failed", "timed_out")

    def _ask_next(self) -> None:
        """One request at a time and in full, so that an answer is always to the last one shown."""
        if self._asking and self._asking.pending:
            return
        self._asking = next(iter(self._conversation.approvals), None)
        if approval := self._asking:
            later = f"\n  as a standing order: {_one_line(approval.order)}" if approval.order else ""
            call = f"{approval.tool} {to_json(approval.args)}{later}"
            self._print(f"? {approval.agent} wants to call {call}\n  Approve? [y/n, a reason, or JSON edits]", "1;33")

    def _note(self, text: str) -> None:
        if not self._quiet:
            self._print(f"  · {text}", "2")

    def _print(self, text: str, style: str = "") -> None:
        self._end_streamed_line()
        print(f"\x1b[{style}m{plain(text)}\x1b[0m" if style and self._colours else plain(text), flush=True)

    def _end_streamed_line(self) -> None:
        if self._streamed:
            print(flush=True)
            self._streamed = ""


def _answer(approval: Approval, line: str) -> None:
    if not line.startswith("{"):
        return answer_in_words(approval, line)
    try:
        edits = cast(JsonObject, json.loads(line))
    except (ValueError, RecursionError) as error:
        raise InputError(f"That is not valid JSON ({error}). The write still waits.") from None
    approval.approve(**edits)


def describe(event: LiveEvent) -> str | None:
    """The event in a line, if it is worth one."""
    match event:
        case Sent():
            return _describe_message(event.envelope)
        case CallStarted(tier="fast" | "deep" | "fallback"):
            return f"{event.agent} thinks on the {event.tier} model {event.model}: {event.reason}"
        case CallEnded(outcome="failed"):
            return f"a model call failed: {event.error}"
        case Action() if f"{event.app}__{event.function}" != SEND_TO_USER:
            call = f"{event.agent} {'writes' if event.writes else 'reads'} {event.app}__{event.function}"
            return f"{call} failed: {event.error}" if event.error else f"{call} {to_json(event.args)}"
        case Held():
            return f"{event.agent}'s {event.tool} was held ({event.reason}): {event.detail}"
        case OrderChanged():
            return f"standing order {event.id} {event.change}" + (f": {event.detail}" if event.detail else "")
        case Fault():
            return f"{event.agent} hit a {event.kind} fault: {event.detail}"
        case Skipped():
            return f"({event.count} events not shown)"
        case _:
            return None


def _describe_message(envelope: Envelope) -> str | None:
    route = f"{envelope.sender} -> {envelope.recipient}"
    match message := envelope.message:
        case Notice():
            return None if message.from_user else f"{message.app}: {message.text}"
        case _ if envelope.recipient == USER:
            return None
        case Delegate():
            return f"{route}: {message.goal}"
        case Report():
            return f"{route} ({message.status}): {message.summary}"
        case Cancel():
            return f"{route} (cancel) {message.reason}"
        case _:  # also a type that is added later, which may have no text
            text = message.text if hasattr(message, "text") else to_json(message.model_dump(exclude={"type"}))
            return f"{route} ({message.type}): {text}"


def _one_line(text: str) -> str:
    line = " ".join(text[: 4 * _LINE_LENGTH].split())
    return line if len(line) <= _LINE_LENGTH else line[: _LINE_LENGTH - 3] + "..."


async def _lines() -> AsyncIterator[str]:
    """Reads in a daemon thread with a reader of its own, so that Ctrl-C never waits for the next line."""
    loop, lines = asyncio.get_running_loop(), asyncio.Queue[str | None]()

    def read() -> None:
        with contextlib.suppress(RuntimeError):  # the loop has closed
            with contextlib.suppress(OSError), open(0, encoding="utf-8-sig", errors="replace", closefd=False) as stdin:
                for line in stdin:
                    loop.call_soon_threadsafe(lines.put_nowait, line)
            loop.call_soon_threadsafe(lines.put_nowait, None)

    threading.Thread(target=read, name="onbeat-stdin", daemon=True).start()
    while (line := await lines.get()) is not None:
        yield line
