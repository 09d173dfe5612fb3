"""What one episode spent and how it kept time, counted from its trace. docs/figures.md defines each count."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import cast

from ...protocols.base import JsonObject, Record
from ...protocols.events import Action, CallEnded, CallOutcome, CallStarted, Held, Tier
from ...protocols.model import Usage
from ...protocols.trace import Trace
from ...protocols.verdict import Expectation
from ...protocols.world import SEND_TO_USER

_INSTANT = 1e-3  # moments this close are the same one: epoch-sized floats are coarse
_ACTED_ON = ("used", "overtaken")
_NAMES_AN_ITEM = ("_id", "_ids", "_path")


class Spend(Record):
    """The calls that one role made to one model at one tier."""

    role: str
    model: str
    tier: Tier = "only"
    calls: int = 0
    used_calls: int = 0
    """Those whose reply was acted on."""
    cut_calls: int = 0
    """Closed before a reply. They report no usage, though a provider may bill them."""
    failed_calls: int = 0
    """Those that ended in an error, also if another model then took over."""
    estimated_calls: int = 0
    """Those whose provider reported no usage, so that their tokens and cost are estimates."""
    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0
    cost: float | None = 0.0
    """US dollars; None if any reply had no price."""
    seconds: float = 0.0


class Delay(Record):
    """Seconds that one role's calls at one tier added to a late write."""

    role: str
    tier: Tier = "only"
    seconds: float


class LateWrite(Record):
    """Where the time went between a window's anchor and the write that missed it."""

    expectation: str
    tool: str
    seconds: float
    late_by: float
    thinking: tuple[Delay, ...] = ()
    waiting: float = 0.0
    """The rest of `seconds`: timers, polls, and time in which nobody had noticed."""


class Metrics(Record):
    seconds: float = 0.0
    """On the episode's clock, from its start to the team's last action or reply."""
    model_calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cost: float | None = 0.0
    """US dollars; None if any reply had no price."""
    known_cost: float = 0.0
    """The cost of the replies that had a price."""
    spend: tuple[Spend, ...] = ()
    decisions: int = 0
    decision_seconds: float = 0.0
    """Summed over decisions: from a step's first call to the reply that was acted on."""
    deadlines: int = 0
    deadlines_missed: int = 0
    writes: int = 0
    stale_writes: int = 0
    stale_writes_held: int = 0
    interrupts: int = 0
    interrupts_handled: int = 0
    interrupts_undecided: int = 0
    late: tuple[LateWrite, ...] = ()

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens


@dataclass(frozen=True, slots=True)
class Call:
    """A model call from start to end. One that never ended counts as cut at the trace's last event."""

    started: CallStarted
    ended: CallEnded

    @property
    def seconds(self) -> float:
        return self.ended.time - self.started.time

    @property
    def outcome(self) -> CallOutcome:
        return self.ended.outcome


def calls_of(trace: Trace) -> list[Call]:
    endings = {event.id: event for event in trace.events if isinstance(event, CallEnded)}
    last = max((event.time for event in trace.events), default=0.0)
    return [
        Call(event, endings.get(event.id) or CallEnded(time=last, id=event.id, outcome="cut"))
        for event in trace.events
        if isinstance(event, CallStarted)
    ]


def measure(trace: Trace) -> Metrics:
    """Count an episode. Deadlines and interrupts come from `trace.verdict`, so set that first."""
    calls, actions = calls_of(trace), trace.actions
    expectations = trace.verdict.expectations if trace.verdict else ()
    usages = _usages(calls)
    deadlines = [item for item in expectations if item.closes is not None and item.status != "unreached"]
    decisions = _decision_seconds(calls)
    writes = [action for action in actions if _is_app_write(action)]
    interrupts = _interrupt_outcomes(actions, expectations)
    moments = [action.time for action in actions if action.source == "agent"] + [call.ended.time for call in calls]
    return Metrics(
        seconds=round(max(moments, default=trace.header.start_time) - trace.header.start_time, 3),
        model_calls=len(calls),
        input_tokens=sum(usage.input_tokens for usage in usages),
        output_tokens=sum(usage.output_tokens for usage in usages),
        cost=total_cost(usage.cost for usage in usages),
        known_cost=sum(usage.cost or 0.0 for usage in usages),
        spend=_spend(calls),
        decisions=len(decisions),
        decision_seconds=round(sum(decisions), 3),
        deadlines=len(deadlines),
        deadlines_missed=sum(item.status == "failed" and (item.time is None or _is_late(item)) for item in deadlines),
        writes=len(writes),
        stale_writes=sum(1 for _ in _stale_writes(actions)),
        stale_writes_held=sum(isinstance(event, Held) and event.reason == "stale" for event in trace.events),
        interrupts=len(interrupts),
        interrupts_handled=interrupts.count("matched"),
        interrupts_undecided=interrupts.count("undecided"),
        late=tuple(_explain_late(item, trace, calls) for item in deadlines if _is_late(item)),
    )


def total_cost(costs: Iterable[float | None]) -> float | None:
    """The sum, which is unknown if any part is."""
    total = 0.0
    for cost in costs:
        if cost is None:
            return None
        total += cost
    return total


def _usages(calls: Iterable[Call]) -> list[Usage]:
    return [call.ended.reply.usage for call in calls if call.ended.reply]


def _spend(calls: Sequence[Call]) -> tuple[Spend, ...]:
    groups: dict[tuple[str, str, Tier], list[Call]] = defaultdict(list)
    for call in calls:
        groups[call.started.role, call.started.model, call.started.tier].append(call)
    return tuple(
        Spend(
            role=role,
            model=model,
            tier=tier,
            calls=len(group),
            used_calls=sum(call.outcome in _ACTED_ON for call in group),
            cut_calls=sum(call.outcome == "cut" and call.ended.reply is None for call in group),
            failed_calls=sum(call.outcome == "failed" for call in group),
            estimated_calls=sum(usage.estimated for usage in usages),
            input_tokens=sum(usage.input_tokens for usage in usages),
            output_tokens=sum(usage.output_tokens for usage in usages),
            cached_tokens=sum(usage.cached_tokens for usage in usages),
            cost=total_cost(usage.cost for usage in usages),
            seconds=round(sum(call.seconds for call in group), 3),
        )
        for (role, model, tier), group in groups.items()
        for usages in [_usages(group)]
    )


def _decision_seconds(calls: Sequence[Call]) -> list[float]:
    began: dict[tuple[str, str], float] = {}
    took: dict[tuple[str, str], float] = {}
    for call in calls:
        step = call.started.agent, call.started.step
        seconds = call.ended.time - began.setdefault(step, call.started.time)
        if call.outcome in _ACTED_ON:
            took[step] = min(seconds, took.get(step, seconds))
    return list(took.values())


def _is_late(item: Expectation) -> bool:
    return item.status == "failed" and item.time is not None and item.closes is not None and item.time > item.closes


def _is_app_write(action: Action) -> bool:
    succeeded = action.source == "agent" and action.writes and action.error is None
    return succeeded and f"{action.app}__{action.function}" != SEND_TO_USER


def _items(args: JsonObject) -> set[str]:
    """The ids and paths that a call names."""
    named = [value for key, value in args.items() if f"_{key}".endswith(_NAMES_AN_ITEM)]
    listed = [cast(list[object], value) if isinstance(value, list) else [value] for value in named]
    return {str(item) for items in listed for item in items if isinstance(item, str | int) and item != ""}


def _stale_writes(actions: Iterable[Action]) -> Iterator[Action]:
    """Writes that name an item which the scenario changed after the team last read its app."""
    changed_since_read: dict[str, set[str]] = {}
    for action in actions:
        if action.error is not None:
            continue
        if action.source == "agent" and not action.writes:
            changed_since_read[action.app] = set()
        elif action.source == "env" and action.app in changed_since_read:
            changed_since_read[action.app] |= _items(action.args)
        elif _is_app_write(action) and not _items(action.args).isdisjoint(changed_since_read.get(action.app, ())):
            yield action


def _interrupt_outcomes(actions: Iterable[Action], expectations: Iterable[Expectation]) -> list[str]:
    """For each outside event that happened and called for writes: `matched`, `undecided` or `failed`."""
    happened = {action.id for action in actions if action.source == "env"}
    reactions: dict[str, set[str]] = defaultdict(set)
    for item in expectations:
        for event in happened.intersection(item.reacts_to):
            reactions[event].add(item.status)
    return [
        "matched" if statuses == {"matched"} else "undecided" if statuses <= {"matched", "undecided"} else "failed"
        for statuses in reactions.values()
    ]


def _explain_late(item: Expectation, trace: Trace, calls: Sequence[Call]) -> LateWrite:
    """Walk back from the write through the replies that led to it, so that calls side by side count once."""
    assert item.time is not None and item.closes is not None
    anchor = trace.header.start_time if item.anchor is None else item.anchor
    agent = next((action.agent for action in trace.actions if action.id == item.action), "")
    thinking: dict[tuple[str, Tier], float] = defaultdict(float)
    moment = item.time
    while moment > anchor and (call := _last_reply_before(moment, agent, calls)) and call.ended.time > anchor:
        thinking[call.started.role, call.started.tier] += min(call.ended.time, moment) - max(call.started.time, anchor)
        moment, agent = call.started.time, call.started.agent
    return LateWrite(
        expectation=item.id,
        tool=f"{item.app}__{item.function}",
        seconds=round(item.time - anchor, 3),
        late_by=round(item.time - item.closes, 3),
        thinking=tuple(Delay(role=role, tier=tier, seconds=round(s, 3)) for (role, tier), s in thinking.items()),
        waiting=round(max(0.0, item.time - anchor - sum(thinking.values())), 3),
    )


def _last_reply_before(moment: float, agent: str, calls: Sequence[Call]) -> Call | None:
    """The call that ended last by `moment`; of several that ended together, `agent`'s own, then the longest."""
    earlier = [
        call
        for call in calls
        if call.outcome != "cut" and call.started.time < moment and call.ended.time <= moment + _INSTANT
    ]
    latest = max((call.ended.time for call in earlier), default=0.0)
    together = [call for call in earlier if call.ended.time >= latest - _INSTANT]
    return max(together, key=lambda call: (call.started.agent == agent, call.seconds), default=None)
