"""When a rehearsed planner writes a program, and what it does before and after."""

import math
import re
from datetime import datetime

from ...protocols.base import to_json
from ...protocols.items import Note, Opening
from ...protocols.messages import Notice
from ...protocols.model import ModelRequest, ToolCall
from ..plans.observations import Look
from .first_minute import ON_TIME, first_wanted, is_timed
from .memory import PROGRAM
from .programs.functions import NoProgramError
from .programs.source import ProgramWriter
from .situation import CALLS_TO_DELEGATE, Situation, call, stamp

SLOW = ON_TIME / CALLS_TO_DELEGATE
"""A quicker model is on time by its own calls, and writes no program."""
_OPENING = "The writes that fall due before "


def program_calls(now: Situation, request: ModelRequest, usual_seconds: float) -> list[ToolCall] | None:
    """The whole reply, if this is the step that writes the program or if the program has the task in hand."""
    memory = now.memory
    if now.brief and now.brief.calls:
        return _for_a_program(now, request)
    if memory.program == "set":
        stale = [id for id in (*now.open_tasks, *now.open_orders) if id != PROGRAM]
        return [*(call("cancel", id=id) for id in stale if request.parallel_calls), call("wait")]
    is_deep = "hand_up" not in now.tools and 2 * usual_seconds > (memory.status.deep_seconds or 0)
    if not (is_deep and usual_seconds > SLOW and _is_first_step(request) and (code := _source(now))):
        return None
    return [call("run_program", id=PROGRAM, code=code), *[call("wait")] * request.parallel_calls]


def _for_a_program(now: Situation, request: ModelRequest) -> list[ToolCall]:
    """An executor's reply, when a program asks for calls that it has worked out itself."""
    assert now.brief
    writes = {tool.name for tool in request.tools if tool.writes}
    name, args = now.brief.calls[0]
    if name not in writes:
        sights = now.seen.sights.get(Look("", name, args).key)
        return [
            call("report", summary=to_json({"read": sights[-1].data})) if sights else ToolCall(name=name, args=args)
        ]
    left = list(now.brief.calls)
    for made in now.seen.made.values():
        if made.is_own and (made.tool, made.args) in left:
            left.remove((made.tool, made.args))
    calls = [*(ToolCall(name=name, args=args) for name, args in left), call("report", summary="{}")]
    return calls if request.parallel_calls else calls[:1]


def hand_up_for_program(now: Situation, request: ModelRequest) -> ToolCall | None:
    """The quick model's, on a new request. It has a `meanwhile` if something may fall due before the program runs."""
    seconds = now.memory.status.deep_seconds or 0
    is_refused = any(isinstance(item.message, Note) and item.message.no_hand_up for item in request.messages[-1].items)
    is_new = _is_first_step(request) and now.memory.meanwhile is None
    if "hand_up" not in now.tools or is_refused or seconds <= SLOW or not (is_new and _source(now)):
        return None
    ready, wanted = now.landing + seconds, first_wanted(now.outline, now.seen.asked[0])
    if wanted < ready:
        return call("hand_up", meanwhile=_OPENING + stamp(ready))
    return call("hand_up", due_in=None if math.isinf(wanted) else round(wanted + ON_TIME - now.seen.now))


def handed_over(meanwhile: str | None) -> float:
    """When the program should be ready, by what the quick model said it would do until then. 0 if it said nothing."""
    said = re.match(_OPENING + r"(\S+)", meanwhile or "")  # the runtime may add sentences of its own
    return datetime.fromisoformat(said[1]).timestamp() if said else 0.0


def _is_first_step(request: ModelRequest) -> bool:
    news = [item.message for message in request.messages[-2:] for item in message.items]
    return any(
        (isinstance(new, Notice) and new.from_user) or (isinstance(new, Opening) and new.role == "deep") for new in news
    )


def _source(now: Situation) -> str | None:
    is_open = now.memory.program == "none" and len(now.seen.asked) == 1 and not now.brief
    if not (is_open and "run_program" in now.tools and is_timed(now.outline)):
        return None
    agents = {app: holder for app in now.memory.staff.closed if (holder := now.holder(app))}
    try:
        return ProgramWriter(now.outline, now.seen, now.can_order, agents).source(handed_over(now.memory.meanwhile))
    except NoProgramError:
        return None
