"""The right reply to a prompt, for whichever role and tools it comes with."""

import math

from ...protocols.base import to_json
from ...protocols.items import Note, Status, WriteMade
from ...protocols.messages import Notice
from ...protocols.model import ModelRequest, ToolCall
from ..plans.parts import Step, When
from .handing_out import HandingOut
from .looking import Looking
from .memory import EXPERT
from .situation import CALLS_TO_DELEGATE, Situation, call, stamp
from .writing import as_call, heed_alarms, outdated_schedules, schedules, take_writes

_INSTANT = 0.01
"""A wait of 0 seconds counts as one with no end."""


def decide(now: Situation, request: ModelRequest) -> list[ToolCall]:
    if not now.is_bridging and (instead := _leave_to_another_call(now, request)):
        return [instead]
    at_once, looking, handing = take_writes(now), Looking(now), HandingOut(now)
    looking.plan()
    heed_alarms(now)
    handed = [*handing.calls(), *handing.lookouts(looking)]
    wanted = dict(looking.orders)
    if now.has_orders and not now.is_bridging and now.landing < now.wake_at < math.inf:
        id = f"wake {now.wake_at:.0f}"
        wanted[id], now.wake_at = call("schedule", id=id, start=stamp(now.wake_at), wake="me"), math.inf
    orders = [*schedules(now), *(order for id, order in wanted.items() if id not in now.open_orders)]
    cancels = [call("cancel", id=id) for id in _outdated(now, {*wanted, *(group.id for group in looking.to_watch)})]
    # What is due comes first. Otherwise reads do, since a write may change what they are meant to show.
    is_due = any(math.isfinite(now.needed_by(step)) for step in at_once)
    writes = [as_call(step) for step in at_once]
    consults = [made for made in handed if made.name.endswith(EXPERT)]
    delegations = [made for made in handed if made not in consults]
    first, second = (writes, looking.reads) if is_due else (looking.reads, writes)
    if request.parallel_calls:
        calls = [*cancels, *first, *second, *orders, *delegations, *consults]
    else:
        calls = [*first, *orders, *delegations, *consults, *second, *cancels]
    goes_on = bool(looking.reads or consults) or (bool(calls) and now.wake_at <= now.landing)
    has_spoken = bool(calls) and calls[-1].name == "message_user" and math.isinf(now.wake_at)
    if not (goes_on or has_spoken):
        calls.append(_finish(now, is_expecting=bool(handed or wanted)))
    shown = calls if request.parallel_calls else calls[:1]
    if goes_on or len(shown) < len(calls):
        return [
            call(made.name, **made.args, keep_going=True) if made.name == "message_user" else made for made in shown
        ]
    return shown


def _outdated(now: Situation, wanted: set[str]) -> list[str]:
    kinds = ("wake ", "read ") if now.brief else ("wake ", "read ", "watch ")
    unwanted = [id for id in (*now.open_tasks, *now.open_orders) if id.startswith(kinds) and id not in wanted]
    return [*dict.fromkeys(unwanted), *outdated_schedules(now)]


def _finish(now: Situation, *, is_expecting: bool) -> ToolCall:
    """Rest, or report if nothing is left that would need this agent again."""
    is_waking = now.wake_at < math.inf or (any(now.timers.values()) and not set(now.steps) <= set(now.timers))
    is_waiting = is_expecting or is_waking or now.open_tasks
    is_idle_lookout = now.brief and now.is_lookout and not now.brief.read_after and not now.memory.has_news
    if "final_answer" in now.tools:
        return call("final_answer", answer=_summary(now))
    if not now.brief or is_waiting or is_idle_lookout:
        return call(
            "wait", seconds=None if math.isinf(now.wake_at) else round(max(_INSTANT, now.wake_at - now.landing), 3)
        )
    return call("report", summary=_summary(now))


def _summary(now: Situation) -> str:
    progress = now.progress

    def is_in_hand(outcome: object) -> bool:
        return isinstance(outcome, When) and all(step in now.timers for step in outcome.steps)

    parts = [part for part in now.goals if part.is_settled or part.stream or is_in_hand(part.outcome)]
    if now.is_lookout:
        keys = [*(key for key in progress.made if key not in now.memory.left), *(step.key for step in now.timers)]
        parts = [part for part in parts if part.stream] + [progress.parts[key] for key in keys]
    known = {part.key: summary for part in parts if (summary := progress.summary(part)) is not None}
    return to_json({"known": known, **({"left": now.triggered} if now.is_lookout and now.triggered else {})})


def _leave_to_another_call(now: Situation, request: ModelRequest) -> ToolCall | None:
    """To a reply that is on its way, or to the deep model, if the words say that nothing is lost by it."""
    status, news = now.memory.status, [item.message for item in now.memory.newest]
    if status.is_interrupt:
        # The first reply's watches start from the user's message, so they will bring this event.
        is_only_events = all(
            isinstance(new, Status | WriteMade) or (isinstance(new, Notice) and new.app) for new in news
        )
        is_first = not (now.open_orders or now.open_tasks or now.seen.made or now.seen.sights)
        return call("wait") if now.has_orders and is_only_events and is_first else None
    is_request = any(isinstance(new, Notice) and new.from_user for new in news)
    is_refused = any(isinstance(item.message, Note) and item.message.no_hand_up for item in request.messages[-1].items)
    if "hand_up" not in now.tools or not is_request or is_refused:
        return None
    spare = _first_due(now) - now.landing - CALLS_TO_DELEGATE * now.latency
    if spare < (status.deep_seconds or 0):
        return None
    return call("hand_up", due_in=None if math.isinf(spare) else round(spare))


def _first_due(now: Situation) -> float:
    """What is timed from the team's own writes can wait for them."""
    steps: list[Step] = [step for part in now.open if (step := part.step) and not (step.due and step.due.steps)]
    baselines = [now.seen.now for part in now.open if part.stream and part.stream.needs_baseline]
    looks = [look.at for _, look in now.looks if look.at is not None]
    return min([math.inf, *map(now.needed_by, steps), *baselines, *looks])
