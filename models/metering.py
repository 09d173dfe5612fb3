"""Counts, prices and traces the model calls that users' code makes inside an episode or a conversation."""

import asyncio
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Protocol, TypeAlias

import anyio.lowlevel

from ..protocols.clock import current_clock
from ..protocols.context import SetVariable
from ..protocols.errors import describe_crash
from ..protocols.events import CallEnded, CallOutcome, CallStarted, Event
from ..protocols.model import Model, ModelReply, ModelRequest, Usage
from .catalog import price
from .prompt_deltas import LastPrompts
from .spec import ModelSpec, Resolver, as_spec

Send: TypeAlias = Callable[[ModelRequest], Awaitable[ModelReply]]

DIRECT, INNER, REPORTED = "direct", "inner", "reported"
"""Kinds of call: made by code, made inside a wrapped model beside its first, and told of by `record_usage`."""
_TURNS_TO_STOP = 2
"""Turns of the event loop in which a run that has reached its spending cap is stopped, before another call begins."""


class Counting(Protocol):
    resolve: Resolver | None
    """What a model's name stands for here, as when it is rehearsed or replayed."""

    async def call(self, model: str, request: ModelRequest, send: Send) -> ModelReply: ...

    def add(self, model: str, usage: Usage) -> None: ...


_METER = ContextVar[Counting | None]("onbeat_meter", default=None)


def current_meter() -> Counting | None:
    return _METER.get()


def metered_by(meter: Counting | None) -> SetVariable:
    return SetVariable(_METER, meter)


async def metered(model: str, request: ModelRequest, send: Send) -> ModelReply:
    meter = _METER.get()
    return await (meter.call(model, request, send) if meter else send(request))


def record_usage(model: ModelSpec | str, usage: Usage) -> None:
    """Count a call that was made without onbeat, such as by another framework. A missing cost is looked up.

    Raises `ToolError` if that uses up a limit of the task. Outside an episode or a conversation it does nothing.
    """
    if meter := _METER.get():
        if usage.cost is None and (prices := price(model)):
            cost = (usage.input_tokens * prices[0] + usage.output_tokens * prices[1]) / 1e6
            usage = usage.model_copy(update={"cost": cost})
        meter.add(as_spec(model).name, usage)


@dataclass(eq=False)
class Meter:
    """One agent's calls, other than those of its own steps."""

    record: Callable[[Event], None]
    new_id: Callable[[], str]
    agent: str
    role: str
    resolve: Resolver | None = None
    _loop: asyncio.AbstractEventLoop = field(default_factory=asyncio.get_running_loop, kw_only=True)

    def __post_init__(self) -> None:
        self._now = current_clock().now

    @cached_property
    def _prompts(self) -> LastPrompts:
        return LastPrompts()

    def check(self) -> None:
        """Raise if no further call may be made."""

    def spend(self, usage: Usage) -> None: ...

    async def call(self, model: str, request: ModelRequest, send: Send) -> ModelReply:
        return await self.trace(model, request, send, DIRECT)

    async def trace(self, model: str, request: ModelRequest, send: Send, kind: str) -> ModelReply:
        for _ in range(_TURNS_TO_STOP):
            await anyio.lowlevel.checkpoint()
        self.check()
        request = replace(request, agent=request.agent or self.agent)
        id = self._start(model, request, kind)
        try:
            reply = await send(request)
        except Exception as error:
            self._end(id, "failed", error=describe_crash(error))
            raise
        except BaseException:
            self._end(id, "cut")
            raise
        self._end(id, "used", reply)
        return reply

    def add(self, model: str, usage: Usage) -> None:
        self.note(model, ModelRequest((), agent=self.agent), ModelReply(usage=usage), REPORTED)
        self.check()

    def note(self, model: str, request: ModelRequest, reply: ModelReply, kind: str) -> None:
        self._end(self._start(model, request, kind), "used", reply)

    def _start(self, model: str, request: ModelRequest, kind: str) -> str:
        id = self.new_id()
        prompt = self._prompts.advance(id, request)
        self._record(
            CallStarted(
                time=self._now(), id=id, agent=request.agent, role=self.role, step=id, kind=kind, model=model, **prompt
            )
        )
        return id

    def _end(self, id: str, outcome: CallOutcome, reply: ModelReply | None = None, error: str | None = None) -> None:
        if reply:
            self.spend(reply.usage)
        self._record(CallEnded(time=self._now(), id=id, outcome=outcome, reply=reply, error=error))

    def _record(self, event: Event) -> None:
        if asyncio._get_running_loop() is self._loop:  # pyright: ignore[reportPrivateUsage]
            self.record(event)
        elif not self._loop.is_closed():  # a tool's thread
            self._loop.call_soon_threadsafe(self.record, event)


async def complete_whole(model: Model, request: ModelRequest, *, resolves: bool = True) -> ModelReply:
    """One call that the caller traces itself, of a model that may wrap others.

    The first call inside it is that same call. Each further one is traced apart, so none is lost or counted twice.
    """
    meter = _METER.get()
    if not isinstance(meter, Meter):
        return await model.complete(request)
    inside = _Inside(meter, meter.resolve if resolves else None)
    try:
        with metered_by(inside):
            reply = await model.complete(request)
    except BaseException:
        if inside.first:
            meter.note(*inside.first, INNER)
        raise
    if inside.calls > 1 or (inside.first and reply.usage == Usage()):
        return reply.model_copy(update={"usage": inside.first[2].usage if inside.first else Usage(cost=0.0)})
    return reply


@dataclass(eq=False)
class _Inside:
    meter: Meter
    resolve: Resolver | None
    calls: int = 0
    first: tuple[str, ModelRequest, ModelReply] | None = None

    async def call(self, model: str, request: ModelRequest, send: Send) -> ModelReply:
        self.calls += 1
        with metered_by(self.meter):
            if self.calls > 1:
                return await self.meter.trace(model, request, send, INNER)
            self.first = model, request, await send(request)
            return self.first[2]

    def add(self, model: str, usage: Usage) -> None:
        self.meter.add(model, usage)
