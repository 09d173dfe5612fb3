"""Answers a team's model calls from a trace, with no network."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import NoReturn

import anyio

from ..protocols.base import to_json
from ..protocols.clock import current_clock
from ..protocols.errors import ModelError, OnbeatError, model_error_kind
from ..protocols.events import CallEnded, CallStarted
from ..protocols.model import ChatMessage, Model, ModelReply, ModelRequest, Tool
from ..protocols.trace import Trace
from .metering import DIRECT, INNER, REPORTED
from .spec import ModelSpec

_CUT_GRACE_SECONDS = 1.0


class Divergence(OnbeatError):
    """The team did something else than the trace records. The message says where."""


@dataclass(frozen=True)
class _Recorded:
    start: CallStarted
    end: CallEnded | None
    messages: Sequence[ChatMessage]
    tools: Sequence[Tool]


class Replay:
    """Give a team `resolve` as its resolver. Each call must have its recorded prompt, and takes as long."""

    def __init__(self, trace: Trace) -> None:
        self.divergence: Divergence | None = None
        """The first one, kept here because a team turns an agent's exception into a failed report."""
        self._header = trace.header
        self._calls: dict[str, list[_Recorded]] = defaultdict(list)
        self._direct: dict[str, list[_Recorded]] = defaultdict(list)
        """Calls by users' code, which may answer some of them by itself."""
        ends = {event.id: event for event in trace.events if isinstance(event, CallEnded)}
        for start, messages, tools in trace.prompts():
            if start.kind not in (INNER, REPORTED):
                calls = self._direct if start.kind == DIRECT else self._calls
                calls[start.agent].append(_Recorded(start, ends.get(start.id), messages, tools))

    def resolve(self, spec: ModelSpec) -> Model:
        return _Replayed(self, spec.name, self._header.stand_in)

    def assert_done(self) -> None:
        """Raise `Divergence` if there was one, or if a recorded call was never made."""
        if self.divergence:
            raise self.divergence
        if left := [call.start for calls in self._calls.values() for call in calls]:
            first = min(left, key=lambda start: start.time)
            self._diverge(first.agent, first.time, f"call {first.id} was never made ({len(left)} such in all)")

    async def answer(self, model: str, request: ModelRequest) -> ModelReply:
        clock = current_clock()
        call = self._take(model, request, began := clock.now())
        if call.end is None:  # the episode ended first
            await anyio.sleep_forever()
            raise AssertionError("unreachable")
        ends = began + call.end.time - call.start.time
        if call.end.reply is None and call.end.outcome != "failed":
            await clock.sleep_until(ends + _CUT_GRACE_SECONDS)
            self._diverge(request.agent, ends, f"call {call.start.id} was cut off here, and now it is still awaited")
        await clock.sleep_until(ends)
        if call.end.reply is None:
            raise ModelError(call.end.error or "", model_error_kind(call.end.error or ""))
        if request.on_text and call.end.reply.content:
            request.on_text(call.end.reply.content)
        return call.end.reply

    def _take(self, model: str, request: ModelRequest, now: float) -> _Recorded:
        direct, waiting = self._direct[request.agent], self._calls[request.agent]
        if same := next(
            (call for call in direct if call.start.model == model and not _difference(call, request)), None
        ):
            direct.remove(same)
            return same
        waiting = waiting or direct
        if not waiting:
            self._diverge(request.agent, now, f"it calls {model}, and the trace has no further call of this agent")
        # The calls of one race may start in either order.
        rivals = (call for call in waiting if call.start.step == waiting[0].start.step and call.start.model == model)
        if (call := next(rivals, None)) is None:
            self._diverge(request.agent, now, f"it calls {model}, and the trace has {waiting[0].start.model}")
        if difference := _difference(call, request):
            self._diverge(request.agent, now, f"in call {call.start.id}, {difference}")
        waiting.remove(call)
        return call

    def _diverge(self, agent: str, moment: float, what: str) -> NoReturn:
        error = Divergence(f"{agent} diverges at {moment - self._header.start_time:.1f} s: {what}")
        self.divergence = self.divergence or error
        raise error


@dataclass(frozen=True)
class _Replayed:
    replay: Replay
    name: str
    stand_in: bool

    async def complete(self, request: ModelRequest) -> ModelReply:
        return await self.replay.answer(self.name, request)


def _difference(call: _Recorded, request: ModelRequest) -> str | None:
    for number, (then, now) in enumerate(zip_longest(call.messages, request.messages), start=1):
        if then != now and (shown := _contrast(_message_text(then), _message_text(now))):
            return f"message {number} {shown}"
    for then, now in zip_longest(call.tools, request.tools):
        if then != now and (shown := _contrast(_tool_text(then), _tool_text(now))):
            return f"tool {(then or now).name} {shown}"
    return None


def _message_text(message: ChatMessage | None) -> str:
    if message is None:
        return ""
    return f"{message.role}: {message.content}" + "".join(f" {c.name}{to_json(c.args)}" for c in message.tool_calls)


def _tool_text(tool: Tool | None) -> str:
    return f"{tool.name}: {tool.description} {to_json(tool.parameters)}" if tool else ""


def _contrast(then: str, now: str) -> str | None:
    then, now = (text.encode(errors="replace").decode() for text in (then, now))  # as a trace file stores it
    if then == now:
        return None
    differing = (place for place, (a, b) in enumerate(zip_longest(then, now)) if a != b)
    start = max(0, next(differing) - 30)
    was, is_now = (repr(text[start : start + 110]) if text else "absent" for text in (then, now))
    return f"was {was} and is now {is_now}"
