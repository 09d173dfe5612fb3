"""The tool with which the quick model passes a step to the deep one."""

import math
from contextlib import suppress
from dataclasses import dataclass

from ...protocols.base import Json
from ...protocols.durations import parse_duration
from ...protocols.errors import InputError
from ...protocols.model import ModelReply, Tool

HAND_UP = Tool(
    name="hand_up",
    description=(
        "You are the quick model. Pass this step to a stronger one, which takes about deep_seconds; call nothing else "
        "with this. Use it for any new request or hard decision: it lifts reply_within, and urgent events still reach "
        "you meanwhile. Act yourself only if the step is simple, a write is due sooner, or polling must begin now."
    ),
    parameters={
        "type": "object",
        "properties": {
            "due_in": {"type": "number", "description": "Seconds until a reply is needed. Default: no hurry."}
        },
    },
)
HAND_UP_AND_OPEN = Tool(
    name=HAND_UP.name,
    description=(
        "You are the quick model. Pass this step to a stronger one, which takes about deep_seconds and writes the "
        "plan. Use it for any new request or hard decision: it lifts reply_within, and urgent events still reach you "
        "meanwhile. In the same reply, make the opening moves: the writes that fall due before that plan can be ready, "
        "and the look-ups that it will need. The stronger model sees their results. Leave all that is due later to it. "
        "Act without it only if the whole step is simple."
    ),
    parameters={
        "type": "object",
        "properties": {
            **HAND_UP.parameters["properties"],
            "meanwhile": {
                "type": "string",
                "description": "Opening writes, due before the plan is ready, that you will make once your look-ups "
                "are back. The stronger model leaves out what you name here, so you must do it. Default: none.",
            },
        },
    },
)
NO_HAND_UP = "There is no time to hand up: decide now."
PLAN_IS_YOURS = "The stronger model has not answered, so its step is yours: no other plan will come."


@dataclass(frozen=True, slots=True)
class HandUp:
    due_in: float
    meanwhile: str
    has_moves: bool
    """The reply does more than hand up, or promises more."""


@dataclass(frozen=True, slots=True)
class OpeningMoves:
    """A reply that hands up and also acts."""

    deadline: float
    """Of the deep model's step."""
    meanwhile: str
    is_pressing: bool
    """The quick model said that something is due before the deep one can answer."""


def read_hand_up(reply: ModelReply) -> HandUp | None:
    call = next((call for call in reply.tool_calls if call.name == HAND_UP.name), None)
    if call is None:
        return None
    meanwhile = text.strip() if isinstance(text := call.args.get("meanwhile"), str) else ""
    meanwhile = "" if meanwhile.rstrip(".").lower() in ("none", "nothing") else meanwhile
    has_calls = any(other.name not in (HAND_UP.name, "wait") for other in reply.tool_calls)
    return HandUp(_seconds(call.args.get("due_in")), meanwhile, has_calls or bool(meanwhile))


def _seconds(due_in: Json) -> float:
    if isinstance(due_in, int | float) and due_in < 0:
        return 0.0
    with suppress(InputError):
        return parse_duration(due_in) or math.inf  # 0 is a filler
    return math.inf
