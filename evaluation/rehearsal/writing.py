"""The writes that an agent makes itself, at once or by a schedule."""

from ...protocols.base import Json
from ...protocols.model import ToolCall
from ..plans.parts import NEVER, Alarm, Step, needs_of
from ..plans.streams import Stream
from .situation import Situation, Timer, call, stamp

SAME_TIME = 0.6
"""Receipts give times to the second."""


def as_call(step: Step) -> ToolCall:
    args = step.args or {}
    if step.write.is_message_to_user:
        return call("message_user", text=args.get("content") or " ")
    return ToolCall(name=step.tool, args=args)


def take_writes(now: Situation) -> list[Step]:
    """Take in hand each write whose time and arguments are known, and return those that are made on landing."""
    _find_timers(now)
    at_once: list[Step] = []
    for step in now.steps:
        if step in now.timers or not (step.is_ready and step.due and all(s in now.timers for s in step.due.steps)):
            continue
        before = [timer for earlier in step.due.steps if (timer := now.timers[earlier])]
        if now.can_make(step) and not before and step.due.time <= now.landing + SAME_TIME:
            now.timers[step] = None
            at_once.append(step)
        elif now.has_orders and (now.can_make(step) or _can_order(now, step)):
            if timer := _timer_for(now, step, before):
                now.timers[step] = timer
        elif now.can_make(step):
            now.wake_by(step.due.time - now.latency)
    return at_once


def _can_order(now: Situation, step: Step) -> bool:
    """A write that repeats an executor's is held unless it is delegated as a repeat."""
    theirs = [made.args for made in now.seen.made.values() if made.tool == step.tool and not made.is_own]
    is_repeat = any(args == {**args, **(step.args or {})} for args in theirs)
    return now.can_order(step.write.app, step.tool) and not is_repeat


def _find_timers(now: Situation) -> None:
    steps = {step.key: step for step in now.steps}
    for id in now.open_orders:
        if id.startswith("write "):
            mine = [steps[key] for key in id.removeprefix("write ").split(",") if key in steps]
            time = max([now.landing, *(step.due.time for step in mine if step.due)])
            now.timers.update(dict.fromkeys(mine, Timer(mine, time, set_as=id)))


def _timer_for(now: Situation, step: Step, before: list[Timer]) -> Timer | None:
    assert step.due
    due, stop_on = step.due.time, _stop_on(step)
    last = max(before, key=lambda timer: timer.time, default=None)
    if last and any(other is not last and last.time - other.time < SAME_TIME for other in before):
        return None  # an order can follow only one other
    gap = round(due - (last.time if last else now.landing), 3)
    if last and not last.set_as and _joins(last, step, gap):
        last.steps.append(step)
        last.time, last.every = max(last.time, due), gap if gap > SAME_TIME else None
        return last
    if step.due.steps and not (step.is_fixed and gap > SAME_TIME):
        timer = Timer([step], max(due, last.time if last else now.landing), last or "last_write", max(gap, 0.0))
    else:
        # An order hears what stops it only from its start on.
        start = min(due, now.seen.now) if stop_on else due
        timer = Timer([step], max(due, now.landing), stamp(start), round(due - start, 3))
    timer.stop_on = stop_on
    for twin in filter(None, now.timers.values()):
        is_alike = (twin.start, twin.delay) == (timer.start, timer.delay) and not (twin.set_as or twin.every)
        if is_alike and twin.steps[0].is_in_doubt is step.is_in_doubt is False:
            twin.steps.append(step)
            return twin
    return timer


def _joins(timer: Timer, step: Step, gap: float) -> bool:
    """Whether a write is one more call of a schedule, or one more firing."""
    first = timer.steps[0]
    if gap <= SAME_TIME:
        return not timer.every and not step.is_in_doubt
    is_same = (first.tool, first.args, first.unless) == (step.tool, step.args, step.unless)
    return is_same and gap >= 1 and (timer.every == gap or len(timer.steps) == 1)


def _stop_on(step: Step) -> Json:
    streams = [need for need in needs_of(step.unless) if isinstance(need, Stream)] if step.unless else []
    signals = {(stream.source.app, stream.match) for stream in streams}
    if not (step.is_in_doubt and len(signals) == 1 and all(stream.is_notified for stream in streams)):
        return None
    app, match = signals.pop()
    return {"app": app, "match": match} if match else {"app": app}


def heed_alarms(now: Situation) -> None:
    """See that the agent is woken when more will be known, or when a write that it left aside can be made."""
    alarms = [need for part in now.open for need in part.needs if isinstance(need, Alarm)]
    waiting = [step.due for step in now.steps if step.due and step.due.steps and step not in now.timers]
    for alarm in alarms + [
        Alarm(now.landing, due.steps) for due in waiting if now.has_orders or due.time <= now.landing
    ]:
        if not all(step in now.timers for step in alarm.steps):
            continue  # it is woken by a report, or for an earlier write
        timers = [timer for step in alarm.steps if (timer := now.timers[step])]
        last = max(timers, key=lambda timer: timer.time, default=None)
        if last and alarm.time <= last.time + SAME_TIME:
            last.wakes = not last.every  # the end of a repeat wakes its owner anyway
        elif alarm.steps or alarm.time > now.seen.now:
            now.wake_by(alarm.time)


def schedules(now: Situation) -> list[ToolCall]:
    calls: list[ToolCall] = []
    for timer in {id(timer): timer for timer in now.timers.values() if timer and not timer.set_as}.values():
        prepared = [as_call(step) for step in (timer.steps[:1] if timer.every else timer.steps)]
        order = call(
            "schedule",
            id=timer.id,
            start=timer.start if isinstance(timer.start, str) else timer.start.id,
            delay=timer.delay or None,
            every=timer.every,
            times=timer.every and len(timer.steps),
            calls=[{"tool": made.name, "args": made.args} for made in prepared],
            stop_on=timer.stop_on,
            wake="me" if timer.wakes else None,
        )
        calls.append(order)
    return calls


def outdated_schedules(now: Situation) -> list[str]:
    """Those with a write that an event has ruled out."""
    parts = now.progress.parts
    return [
        id
        for id in now.open_orders
        if id.startswith("write ")
        and any(key in parts and parts[key].outcome is NEVER for key in id.removeprefix("write ").split(","))
    ]
