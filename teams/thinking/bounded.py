"""Bounded thinking on its own, with no team."""

from collections.abc import Sequence
from dataclasses import dataclass

import anyio

from ...models.spec import ModelRef
from ...protocols.clock import current_clock
from ...protocols.durations import parse_duration
from ...protocols.model import ChatMessage, ModelReply, Tool
from ..spec.routing import FastDeep
from .model_pool import ModelPool
from .thinker import CallLog, StepRequest


@dataclass(frozen=True)
class Thought:
    reply: ModelReply | None
    """None if no model answered in time."""
    model: str | None
    reason: str
    seconds: float


async def bounded_think(
    model: ModelRef | FastDeep,
    prompt: str | Sequence[ChatMessage],
    *,
    within: float | str,
    tools: Sequence[Tool] = (),
    fallback: ModelRef | None = None,
) -> Thought:
    """The best reply to be had in `within` seconds, or before an enclosing cancel scope ends if that is sooner.

    Running out of time is a result, not an error. Raises `ModelError` if every model's provider fails.
    """
    clock = current_clock()
    began = clock.now()
    # Just inside an enclosing scope, so that the caller gets an answer instead of being cancelled.
    seconds = max(0.0, min(parse_duration(within), anyio.current_effective_deadline() - anyio.current_time() - 0.01))
    thinker = ModelPool(clock, None, 0).thinker(
        "thinker", model, plans=True, uses=lambda name: name != "hand_up", fallback=fallback
    )
    messages = [ChatMessage(role="user", content=prompt)] if isinstance(prompt, str) else prompt
    with anyio.move_on_after(seconds):
        call = await thinker.think(StepRequest(messages, tools, began + seconds, began + seconds, "thinker"), CallLog())
        return Thought(call.reply, call.candidate.model.name, call.reason, clock.now() - began)
    return Thought(None, None, "no model answered in time", clock.now() - began)
