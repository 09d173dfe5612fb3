"""Runs a team's hooks: in their order on the way out, and in reverse on the way back."""

import inspect
from collections.abc import Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, TypeVar

from ...models.metering import DIRECT, Meter, Send, current_meter
from ...protocols.base import Json, JsonObject
from ...protocols.context import current_context
from ...protocols.errors import InputError, ToolError
from ...protocols.messages import Message
from ...protocols.model import ModelReply, ModelRequest, ToolCall, Usage
from ..spec.oversight import Hook
from .budget import Budget

T = TypeVar("T")
M = TypeVar("M", bound=Message)
_IN_HOOK = ContextVar("onbeat_in_hook", default=False)
"""A hook's own model calls pass no hook, or it would call itself for ever."""


class Hooks:
    def __init__(self, hooks: Sequence[Hook] = ()) -> None:
        self._hooks = hooks

    def __bool__(self) -> bool:
        return bool(self._hooks)

    def has(self, method: str) -> bool:
        if not self._hooks:
            return False
        return any(getattr(type(hook), method) is not getattr(Hook, method) for hook in self._hooks)

    async def before_model(self, request: ModelRequest) -> ModelRequest:
        for hook in () if _IN_HOOK.get() else self._hooks:
            request = _same_kind(hook, request, await _result_of(hook.before_model(current_context(), request)))
        return request

    async def after_model(self, request: ModelRequest, reply: ModelReply) -> ModelReply:
        for hook in () if _IN_HOOK.get() else reversed(self._hooks):
            reply = _same_kind(hook, reply, await _result_of(hook.after_model(current_context(), request, reply)))
        return reply

    async def before_tool(self, tool: str, args: JsonObject) -> JsonObject:
        """The arguments to call it with."""
        for hook in self._hooks:
            call = ToolCall(name=tool, args=args)
            call = _same_kind(hook, call, await _result_of(hook.before_tool(current_context(), call)))
            if call.name != tool:
                raise InputError(f"{type(hook).__name__}.before_tool may change a call's args, but not its tool.")
            args = call.args
        return args

    async def after_tool(self, tool: str, args: JsonObject, result: Json) -> Json:
        for hook in reversed(self._hooks):
            changed = await _result_of(hook.after_tool(current_context(), ToolCall(name=tool, args=args), result))
            result = result if changed is None else changed
        return result

    def on_message(self, sender: str, recipient: str, message: M) -> M:
        for hook in self._hooks:
            message = _same_kind(hook, message, hook.on_message(current_context(), sender, recipient, message))
        return message


NO_HOOKS = Hooks()


async def _result_of(value: Any) -> Any:
    token = _IN_HOOK.set(True)
    try:
        return await value if inspect.isawaitable(value) else value
    finally:
        _IN_HOOK.reset(token)


def _same_kind(hook: Hook, given: T, returned: object) -> T:
    if returned is None:
        return given
    if not isinstance(returned, type(given)):
        kind = type(given).__name__
        raise InputError(f"{type(hook).__name__} returned {returned!r:.70} for a {kind}. Return a {kind} or None.")
    return returned


@dataclass(eq=False, kw_only=True)
class AgentMeter(Meter):
    """The calls that code makes for an agent pass its team's hooks, and count against its limits."""

    budget: Budget
    hooks: Hooks

    def check(self) -> None:
        if limit := self.budget.overspent():
            raise ToolError(f"Stopped at the limit of {limit}.")

    def spend(self, usage: Usage) -> None:
        self.budget.spend(usage)

    async def call(self, model: str, request: ModelRequest, send: Send) -> ModelReply:
        request = await self.hooks.before_model(request)
        return await self.hooks.after_model(request, await self.trace(model, request, send, DIRECT))


def current_hooks() -> Hooks:
    meter = current_meter()
    return meter.hooks if isinstance(meter, AgentMeter) else NO_HOOKS
