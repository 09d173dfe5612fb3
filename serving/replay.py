"""Plays a live trace's messages to another team, with the recorded results in place of the tools."""

import os
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, tzinfo
from functools import partial
from typing import Any, cast

import anyio

from ..environment.live.apps import LiveApp, LiveTool
from ..environment.simulation.clock import simulate
from ..environment.zones import find_timezone
from ..models.spec import Resolver
from ..protocols.arguments import mend_arguments
from ..protocols.base import Json, JsonObject, to_json
from ..protocols.clock import current_clock
from ..protocols.errors import InputError, ToolError
from ..protocols.events import Action, ApprovalChanged, Held, Sent
from ..protocols.messages import USER, Envelope, Notice, Report
from ..protocols.model import Tool
from ..protocols.trace import Trace
from ..protocols.world import SEND_TO_USER, AppInfo
from ..teams.spec.team import Team
from .conversations.approval import Approval
from .conversations.conversation import Conversation
from .conversations.stream import Reply

_PATIENCE_SECONDS = 600.0
"""How long a slower team is given to catch up with the recording."""


@dataclass(frozen=True)
class ReplayedConversation:
    replies: list[Reply[Any]]
    differences: list[str]
    """Each write that was added or left out, each read with no recording, and each answer whose status changed."""


def replay_conversation(
    trace: str | os.PathLike[str], team: Team, *, resolve: Resolver | None = None, deps: object = None
) -> ReplayedConversation:
    """Give `team` a live trace's messages and notifications on simulated time. No real tool is called."""
    recording = Trace.load(trace)
    if "apps" not in recording.header.settings:
        raise InputError(f"{trace}: this trace holds no live tools' results. Record one with Conversation(trace=...).")
    return simulate(partial(_Replay(recording).play, team, resolve, deps), start=recording.header.start_time)


@dataclass(frozen=True)
class _Recorded:
    action: Action
    call: Json
    phase: tuple[int, int]
    """How many inputs and writes came before it."""


class _Replay:
    def __init__(self, trace: Trace) -> None:
        self._trace, self._zone = trace, find_timezone(trace.header.settings["timezone"])
        self._differences: list[str] = []
        self._inputs = self._writes = 0
        self._reads: list[_Recorded] = []
        self._unmade: list[_Recorded] = []
        self._answers: list[tuple[Json, JsonObject | None]] = []
        """The calls that were edited, with their new arguments, or denied."""
        self._sort_out()

    def _sort_out(self) -> None:
        inputs, asked = 0, dict[str, JsonObject]()
        for event in self._trace.events:
            match event:
                case Sent(envelope=Envelope(message=Notice())):
                    inputs += 1
                case Action() if (tool := f"{event.app}__{event.function}") != SEND_TO_USER:
                    recorded = _Recorded(event, self._call(tool, event.args), (inputs, len(self._unmade)))
                    (self._unmade if event.writes else self._reads).append(recorded)
                case ApprovalChanged(change="asked"):
                    asked[event.id] = event.args
                case ApprovalChanged(change="edited") if event.id in asked:
                    self._answers.append((self._call(event.tool, asked[event.id]), event.args))
                case Held(reason="denied"):
                    self._answers.append((self._call(event.tool, event.args), None))
                case _:
                    pass

    def _call(self, tool: str, args: JsonObject) -> Json:
        return tool, _comparable(args, self._zone)

    async def play(self, team: Team, resolve: Resolver | None, deps: object) -> ReplayedConversation:
        apps = [self._app(AppInfo.model_validate(app)) for app in self._trace.header.settings["apps"]]
        clock, unanswered, statuses = current_clock(), set[str](), dict[str, str]()
        chat = Conversation(team, apps, on_approval=self._answer, timezone=self._zone, resolve=resolve, deps=deps)
        async with chat:
            for event in self._trace.events:
                if isinstance(event, Sent) and isinstance(notice := event.envelope.message, Notice):
                    await clock.sleep_until(event.time)
                    if notice.from_user and not unanswered:  # the user had waited for the answer
                        await _come_to_rest(chat)
                    unanswered |= {notice.id} if notice.from_user else set()
                    self._inputs += 1
                    chat.deliver(notice.model_copy(update={"time": clock.now()}))
                elif isinstance(event, Sent) and event.envelope.recipient == USER:
                    message = event.envelope.message
                    unanswered -= set(event.envelope.answers)
                    status = message.status if isinstance(message, Report) else "question"
                    statuses |= dict.fromkeys(event.envelope.answers, status)
            await clock.sleep_until(max((event.time for event in self._trace.events), default=0) + 1)
            await _come_to_rest(chat)
            history = await chat.history(limit=2**31)
        replies = [said for said in history if isinstance(said, Reply)]
        now = {id: reply.status for reply in replies for id in reply.answers}
        for said in history:
            if said.id in statuses and (status := now.get(said.id, "missing")) != statuses[said.id]:
                self._differences.append(f"The answer to {said.text[:80]!r} is {status}, and was {statuses[said.id]}.")
        for action in (recorded.action for recorded in self._unmade):
            self._differences.append(f"A write is left out: {action.app}__{action.function} {to_json(action.args)}")
        return ReplayedConversation(replies, self._differences)

    def _app(self, app: AppInfo) -> LiveApp:
        tools = (LiveTool(tool, partial(_with_defaults, tool), partial(self._result, tool)) for tool in app.tools)
        return LiveApp(app.name, app.description, tuple(tools), app.silent)

    def _answer(self, approval: Approval) -> None:
        call = self._call(approval.tool, approval.args)
        answer = next((each for each in self._answers if each[0] == call), None)
        if answer:
            self._answers.remove(answer)
        if answer and answer[1] is None:
            approval.deny()
        else:
            approval.approve(**(answer and answer[1]) or {})

    async def _result(self, tool: Tool, args: JsonObject, zone: tzinfo) -> Json:
        action = self._write(tool, args) if tool.writes else self._read(tool, args)
        if action and action.error:
            raise ToolError(action.error, "unknown" if "may or may not" in action.error else "failed")
        return action and action.result

    def _write(self, tool: Tool, args: JsonObject) -> Action | None:
        self._writes += 1
        call = self._call(tool.name, args)
        if recorded := next((each for each in self._unmade if each.call == call), None):
            self._unmade.remove(recorded)
            return recorded.action
        self._differences.append(f"A write is new: {tool.name} {to_json(args)}")
        return None

    def _read(self, tool: Tool, args: JsonObject) -> Action:
        """What the call gave after as many inputs and writes as there have been, and then by the clock."""
        call, phase, now = self._call(tool.name, args), (self._inputs, self._writes), current_clock().now()
        same = [each for each in self._reads if each.call == call]
        if not same:
            self._differences.append(f"A read has no recording: {tool.name} {to_json(args)}")
            raise ToolError("This call has no recorded result.")
        latest = max((each.phase for each in same if each.phase <= phase), default=same[0].phase)
        return min((each.action for each in same if each.phase == latest), key=lambda action: abs(action.time - now))


async def _come_to_rest(chat: Conversation) -> None:
    with anyio.move_on_after(_PATIENCE_SECONDS):
        while chat.owes_reply or chat.idle_until() is None:
            await anyio.sleep(0.1)


def _with_defaults(tool: Tool, args: JsonObject, zone: tzinfo) -> JsonObject:
    properties: JsonObject = tool.parameters.get("properties", {})
    schemas = {name: part for name, part in properties.items() if not isinstance(part, bool)}
    defaults = {name: part["default"] for name, part in schemas.items() if "default" in part}
    return {**defaults, **mend_arguments(args, tool.parameters)}


def _comparable(value: Json, zone: tzinfo) -> Json:
    """The real tool put its arguments into one form before they were recorded, and its code is not at hand."""
    if isinstance(value, dict):
        return {key: _comparable(item, zone) for key, item in cast(JsonObject, value).items() if item is not None}
    if isinstance(value, list):
        return [_comparable(item, zone) for item in cast(list[Json], value)]
    if isinstance(value, str) and ":" in value:
        with suppress(ValueError):
            moment = datetime.fromisoformat(value)
            return moment if moment.tzinfo else moment.replace(tzinfo=zone)
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)
