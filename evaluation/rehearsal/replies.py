"""The right reply to a prompt, for whichever role and tools it comes with."""

import math

from ...protocols.model import ToolCall
from ...teams.runtime.dispatcher import LATER_SECONDS
from .handing_out import can_hand_out_ahead, hand_out_ahead, hand_out_now
from .knowledge import Knowledge
from .script import Happening, Script, Write
from .situation import Situation, call
from .view import View

ROOM_TO_ACT = 15.0
HOPS_TO_A_WRITE = 4
"""What a planner leaves for its executors when it says how long it may think: calls at its own latency."""


def decide(script: Script, view: View, latency: float) -> list[ToolCall]:
    if "sort" in view.tools:
        return [_sort(script, view)]
    known = Knowledge(script, view)
    is_top = "message_user" in view.tools
    writes = _turn(script, known.turn) if is_top else [script.writes[label] for label in view.brief.get("writes", [])]
    now = Situation(script, view, known, writes, latency)
    if is_top and (instead := _triage(now)):
        return [instead]
    calls = _lead(now) if is_top else _execute(now)
    return calls[:1] if view.one_call else calls


def _sort(script: Script, view: View) -> ToolCall:
    sorting: dict[str, list[str]] = {"urgent": [], "later": []}
    for id, notice in view.notices.items():
        events = {event.label for event in script.happenings.values() if event.is_announced_by(notice)}
        if reactions := [write for write in script.writes.values() if events.intersection(write.needs)]:
            is_near = any(
                write.late is not None and write.delay + write.late < LATER_SECONDS + ROOM_TO_ACT for write in reactions
            )
            sorting["urgent" if is_near else "later"].append(id)
    return ToolCall(name="sort", args=sorting)


def _turn(script: Script, turn: int) -> list[Write]:
    return [write for write in script.writes.values() if write.turn == turn]


def _triage(now: Situation) -> ToolCall | None:
    """Leave the step to a reply that is on its way, or to the deep model, if nothing is lost by it."""
    view, seconds = now.view, _seconds_to_spare(now)
    if "also" in view.status:
        labels = {
            event.label for event in now.script.happenings.values() if any(map(event.is_announced_by, view.newest))
        }
        reactions = [write for write in now.todo if labels.intersection(write.needs)]
        # A watch can start from the past, so an event can wait for the plan unless a write is due on it alone.
        is_due = any(
            all(label in now.facts or label in now.known.heard for label in write.needs) for write in reactions
        )
        if not is_due and all(line["type"] in ("notification", "write", "status") for line in view.newest):
            return call("wait")
    may_hand_up = "hand_up" in view.tools and "also" not in view.status and not view.is_refused
    is_routine = not any(line["type"] in ("user", "report", "notification", "trigger") for line in view.newest)
    if may_hand_up and not is_routine and seconds >= view.status.get("deep_seconds", 0):
        return call("hand_up", due_in=None if math.isinf(seconds) else round(seconds))
    return None


def _seconds_to_spare(now: Situation) -> float:
    """How long before something that nobody has in hand yet would be late. Events still to come don't count."""
    closes = math.inf
    for write in now.todo:
        events = now.unseen([write])
        if any(not event.notifies for event in events) and not any(id.startswith("see|") for id in now.view.open_ids):
            return 0.0  # polling has to begin
        times = {event.label: now.known.heard[event.label] for event in events if event.label in now.known.heard}
        if write.late is not None and all(label in now.facts or label in times for label in write.parents):
            closes = min(closes, now.due(write, times) - write.wait + write.delay + write.late)
    return closes - now.view.now - HOPS_TO_A_WRITE * now.latency


def _work(now: Situation, turn: int, asked: list[Happening]) -> tuple[list[ToolCall], bool]:
    """This reply's calls, and whether their results have to be read."""
    view, writes = now.view, now.own_writes()
    is_top = not view.brief
    if can_hand_out_ahead(now) and (is_top or (view.brief["stays"] and "delegate" not in view.tools)):
        # An executor that sees an event reports it, so the planner watches only for the others.
        relayed = now.unseen([write for write in now.unmade if not now.can_make(write)])
        events = [event for event in now.unseen(now.todo) if event not in relayed]
        handed = [*hand_out_ahead(now, turn), *now.watches(events, "me", turn)] if is_top else []
        probes = [] if is_top else now.own_probes([event for event in events if event.notifies])  # if a fetch failed
    else:
        events = now.unseen(now.todo) if is_top else [event for event in asked if event.label not in now.facts]
        handed, probes = hand_out_now(now, events), now.own_probes(events)
    reads = now.look_ups(now.todo)
    blocks = any(made.name.endswith("__expert_agent") for made in handed)
    # A look-up made ahead of time is not needed until there is news.
    ready = any(
        not now.unseen([write]) and all(label in now.facts for label in write.needs)
        for write in now.todo
        if now.can_make(write)
    )
    calls = [*writes, *probes, *handed, *reads] if not ready else [*writes, *reads, *probes, *handed]
    return calls, bool(probes or blocks or now.needs_results or (reads and (ready or not now.has_orders)))


def _lead(now: Situation) -> list[ToolCall]:
    script, turn = now.script, now.known.turn
    if not now.unmade:
        is_answered = turn >= script.turns or not _is_asked(now, turn)
        return [now.wait()] if is_answered else [*now.cancel_watches(), call("message_user", text="Done.")]
    calls, reads_results = _work(now, turn, [])
    following = Situation(script, now.view, now.known, _turn(script, turn + 1), now.latency)
    ending = next((made for made in calls if made.name == "message_user"), None)
    if ending is None:
        if not calls and now.view.one_call and now.wake_at < math.inf and now.wake_at - now.landing > now.latency:
            calls = now.look_ups(list(script.writes.values()))  # idle, so look ahead to later turns
        return calls if reads_results else [*calls, *_prepare_ending(now, calls, following), now.wait()]
    calls = [*now.cancel_watches(), *calls[: calls.index(ending)]]
    if following.has_orders and not now.view.one_call and not now.cancel_watches() and can_hand_out_ahead(following):
        return [*calls, ending, *_work(following, turn + 1, [])[0]]
    goes_on = (
        following.has_orders
        or following.look_ups(following.todo)
        or any(not event.notifies for event in following.unseen(following.todo))
    )
    return [*calls, call("message_user", **ending.args, keep_going=bool(goes_on and following.todo) or None)]


def _prepare_ending(now: Situation, calls: list[ToolCall], following: Situation) -> list[ToolCall]:
    """If more work waits on a message that nothing can change, have it sent as soon as this turn's tasks are done."""
    ending = now.script.endings.get(now.known.turn)
    if ending is None or [made.name for made in calls] != ["delegate"] or now.view.one_call or now.view.open_ids:
        return []
    is_foregone = ending.late is None and not ending.wait and not ending.uses and not now.unseen(now.unmade)
    if not (is_foregone and can_hand_out_ahead(now) and can_hand_out_ahead(following)):
        return []
    ahead = _work(following, ending.turn + 1, [])[0]
    message = {"tool": "message_user", "args": {"text": ending.args.get("content") or " "}}
    order = call("schedule", id=ending.label, start=calls[0].args["tasks"][0]["id"], calls=[message])
    return [order, *ahead] if any(made.name == "watch" for made in ahead) else []


def _is_asked(now: Situation, turn: int) -> bool:
    """Whether a last turn with no message in its solution has begun, so that "Done." would not come too soon."""
    return bool(_turn(now.script, turn)) or turn == 0 or len(now.view.user_times) == len(now.script.user_messages) > 1


def _execute(now: Situation) -> list[ToolCall]:
    view = now.view
    asked = [now.script.happenings[label] for label in view.brief.get("events", [])]
    calls, reads_results = _work(now, now.known.turn, asked)
    if "final_answer" in view.tools:
        return calls or [call("final_answer", answer=now.summary())]
    if reads_results:
        return calls
    left = [
        write
        for write in now.unmade
        if write.label not in now.slots and (write in now.todo or "delegate" in view.tools)
    ]
    is_busy = now.wake_at < math.inf or view.status.get("open_tasks") or any(made.name == "delegate" for made in calls)
    if (left and view.brief.get("stays")) or is_busy:
        mine = {write.label for write in now.unmade}
        on_others = any(
            label in now.script.writes and label not in mine and label not in now.facts
            for write in left
            for label in write.needs
        )
        return [*calls, now.wait(for_write=on_others)]
    return [*calls, *now.cancel_watches(), call("report", summary=now.summary())]
