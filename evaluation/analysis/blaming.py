"""Names the role and the model call behind a failure, as far as the trace's typed events show it."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import pairwise, takewhile
from typing import Literal, NamedTuple, TypeAlias

from ...protocols.base import Record
from ...protocols.events import Action, CallEnded, Fault, Held, OrderChanged, Sent
from ...protocols.messages import Cancel, Delegate, Report
from ...protocols.trace import Trace
from ...protocols.verdict import Expectation, Verdict
from ...protocols.world import SEND_TO_USER
from ...verifier import wording
from ..results.metrics import Call, measure
from .provenance import Provenance, mentions, said_in, values_in

BlameKind: TypeAlias = Literal["wrong_brief", "wrong_write", "dropped_task", "lost_seconds", "unclear"]
_SHORTEST_TELLING_VALUE = 3  # "1" or "no" stands in too many briefs by chance


class Blame(Record):
    """Who is behind a failure. `role`, `model` and `call` are None where the trace doesn't show them."""

    kind: BlameKind
    explanation: str
    role: str | None = None
    model: str | None = None
    call: str | None = None
    """The id that `onbeat fork --at` takes."""


class BlameCount(NamedTuple):
    role: str | None
    model: str | None
    kind: BlameKind
    failures: int


def blame(trace: Trace | str | os.PathLike[str]) -> Blame | None:
    """What lies behind the first thing that went wrong in an episode. None unless its verdict is `fail`."""
    trace = trace if isinstance(trace, Trace) else Trace.load(trace)
    return Inquiry(trace).failure(trace.verdict) if trace.verdict and trace.verdict.outcome == "fail" else None


def count_blame(blames: Iterable[Blame]) -> list[BlameCount]:
    """Failures by role, model and kind, the commonest first."""
    counts: Counter[tuple[str | None, str | None, BlameKind]] = Counter((b.role, b.model, b.kind) for b in blames)
    return [BlameCount(*key, count) for key, count in counts.most_common()]


def _unclear(explanation: str) -> Blame:
    return Blame(kind="unclear", explanation=explanation)


def _on(call: Call | None, kind: BlameKind, deed: str) -> Blame:
    if call is None:
        return _unclear(f"No model call stands behind this: something {deed}.")
    start = call.started
    explanation = f"In call {start.id}, {start.agent} {deed}."
    return Blame(kind=kind, explanation=explanation, role=start.role, model=start.model, call=start.id)


def _name(write: Action | Expectation) -> str:
    return f"{write.app}.{write.function}"


def _is_reply(write: Action | Expectation) -> bool:
    return f"{write.app}__{write.function}" == SEND_TO_USER


def _telling(values: Iterable[str]) -> list[str]:
    return [value for value in values if len(value) >= _SHORTEST_TELLING_VALUE]


def _overlap(call: Call, start: float, end: float) -> float:
    return max(0.0, min(call.ended.time, end) - max(call.started.time, start))


class Inquiry:
    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        self._past = Provenance(trace)
        self._actions = [action for action in trace.actions if action.source == "agent"]
        self._expected = trace.verdict.expectations if trace.verdict else ()
        self._late = {write.expectation: write for write in measure(trace).late}
        self._last = max((event.time for event in trace.events), default=trace.header.start_time)
        self._top = next((s.envelope.recipient for s in self._past.sent if s.envelope.sender == "user"), "planner")

    def failure(self, verdict: Verdict) -> Blame:
        """The verifier has picked the first problem, and its reason says which one that is."""
        reason = verdict.reason.casefold()
        for item in self._expected:
            if item.status == "failed" and item.cause == verdict.cause and item.reason.casefold() in reason:
                return self.write(item)
        if verdict.cause in ("extra", "forbidden") and (stray := self._stray(verdict.reason)):
            return self._unwanted(stray)
        if verdict.cause == "early" and (ending := self._ending()):
            deed = "ended the turn before an event that the task waits for"
            return _on(self._past.call_behind(ending), "dropped_task", deed)
        return _unclear("The trace ties this failure to no single write.")

    def write(self, item: Expectation) -> Blame:
        """Why one expected write failed."""
        action = next((action for action in self._actions if action.id == item.action), None)
        if action is None:
            return self._missing(item)
        if item.cause in ("arguments", "content"):
            return self._wrong_values(item, action)
        if item.cause == "late" and item.id in self._late:
            return self._lost_seconds(item, action)
        call, how = self._past.call_behind(action), "too early" if item.cause == "early" else "out of order"
        if call and self._past.briefs(call.started.agent, action):
            return _unclear(
                f"{call.started.agent} made {_name(item)} {how} (call {call.started.id}). "
                "The trace doesn't show whether its brief said when."
            )
        return _on(call, "wrong_write", f"made {_name(item)} {how}")

    def _at(self, moment: float) -> str:
        return wording.seconds(moment - self._trace.header.start_time)

    def _ending(self, item: Expectation | None = None) -> Action | None:
        """The message to the user that ended this write's turn, or else the last one."""
        endings = [action for action in self._actions if _is_reply(action) and not action.error]
        return next(iter(endings[-1:] if item is None else endings[item.turn :]), None)

    def _stray(self, reason: str) -> Action | None:
        matched = {item.action for item in self._expected}
        named = [a for a in self._actions if a.id not in matched and not a.error and _name(a) in reason]
        return next((action for action in named if f" {self._at(action.time)}" in reason), next(iter(named), None))

    def _wrong_values(self, item: Expectation, action: Action) -> Blame:
        differing = [key for key in {**item.args, **action.args} if item.args.get(key) != action.args.get(key)]
        keys = [key for key in differing if re.search(rf"\b{re.escape(key)}\b", item.reason)] or differing
        made, wanted = (set(values_in([args.get(key) for key in keys])) for args in (action.args, item.args))
        wrong, right = _telling(made - wanted), _telling(wanted - made)

        def misleads(messages: Sequence[Sent]) -> Sent | None:
            if any(mentions(said_in(sent), value) for sent in messages for value in right):
                return None
            return next((sent for sent in messages if any(mentions(said_in(sent), value) for value in wrong)), None)

        call, kind = self._past.call_behind(action), "wrong_write"
        what = f"a wrong {' and '.join(keys) or 'value'}"
        deed = f"gave {_name(item)} {what}"
        if (order := self._past.order_behind(action)) and order.source:
            deed = f"wrote a program that {deed}"
            for answer in self._past.answers(order, action):
                said = answer.ended.reply and answer.ended.reply.content
                if any(mentions(said, value) and not mentions(order.source, value) for value in wrong):
                    return _on(answer, kind, f"answered a program's question with {what} for {_name(item)}")
        while call and (brief := misleads(self._past.briefs(call.started.agent, call.ended))):
            call, kind = self._past.call_that_sent(brief), "wrong_brief"
            deed = f"briefed {brief.envelope.recipient} with {what} for {_name(item)}"
        if call and (report := misleads(self._past.reports(call.started.agent, call.ended))):
            return _unclear(
                f"{call.started.agent} {deed} (call {call.started.id}), but had it from {report.envelope.sender}'s "
                "report. The trace doesn't show which of them misread."
            )
        return _on(call, kind, deed)

    def _unwanted(self, action: Action) -> Blame:
        past = self._past
        call, briefs = past.call_behind(action), past.briefs(action.agent, action)
        twins = [a for a in self._actions if (_name(a), a.args) == (_name(action), action.args) and not a.error]
        tasks = [sent for agent in {a.agent for a in twins} for sent in past.briefs(agent)[:1]]
        if len(tasks) > 1 and all(said_in(task)[0] == said_in(tasks[0])[0] for task in tasks):
            again = past.call_that_sent(max(tasks, key=past.place))
            return _on(again, "wrong_brief", f"gave out the task of {_name(action)} twice")
        if sum(twin.agent == action.agent for twin in twins) > 1:
            return _on(call, "wrong_write", f"made {_name(action)} again")
        if (order := past.order_behind(action)) and order.source:
            return self._on_program(order, "wrong_write", f"made the unwanted {_name(action)}", action)
        # Values that an expected write has too say nothing about who wanted this one.
        usual = set(values_in([item.args for item in self._expected]))
        own = _telling(set(values_in(action.args)) - usual)
        if own and (brief := next((b for b in briefs if all(mentions(said_in(b), value) for value in own)), None)):
            deed = f"briefed {action.agent} with every value of the unwanted {_name(action)}"
            return _on(past.call_that_sent(brief), "wrong_brief", deed)
        return _on(call, "wrong_write", f"made the unwanted {_name(action)}")

    def _on_program(self, program: OrderChanged, kind: BlameKind, deed: str, before: Action | None = None) -> Blame:
        """A choice that a program made is its author's, unless it may rest on an answer from `judge`."""
        call = self._past.last_reply(program.owner, program)
        if answers := self._past.answers(program, before):
            return _unclear(
                f"A program of {program.owner} {deed}. The trace doesn't show whether its code"
                f"{f' (call {call.started.id})' if call else ''} was wrong, or an answer to one of its questions "
                f"(the last is call {answers[0].started.id})."
            )
        return _on(call, kind, f"wrote a program that {deed}")

    def _lost_seconds(self, item: Expectation, action: Action) -> Blame:
        late, end = self._late[item.id], action.time
        start = end - late.seconds
        idle = late.waiting - max(0.0, (item.opens or start) - start)  # waiting for the window to open is no loss
        if late.thinking and sum(delay.seconds for delay in late.thinking) >= idle:
            most = max(late.thinking, key=lambda delay: delay.seconds)
            calls = [c for c in self._past.calls if (c.started.role, c.started.tier) == (most.role, most.tier)]
            call = max(calls, key=lambda call: (_overlap(call, start, end), call.started.time))
            share = f"{wording.seconds(_overlap(call, start, end))} of the {wording.seconds(late.seconds)}"
            return _on(call, "lost_seconds", f"thought for {share} that {_name(item)} took")
        if self._past.order_behind(action):
            return _on(self._past.call_behind(action), "lost_seconds", f"set an order that made {_name(item)} late")
        calls = sorted((call for call in self._past.calls if call.started.time <= end), key=lambda c: c.started.time)
        gaps = [
            (woken.started.time - max(start, before.ended.time), woken)
            for before, woken in pairwise(calls)
            if woken.started.time > start
        ]
        seconds, woken = max(gaps, key=lambda gap: gap[0], default=(0.0, None))
        if woken and seconds > 0 and (rested := self._past.last_reply(woken.started.agent, woken.started)):
            return _on(rested, "lost_seconds", f"went to rest, and let {wording.seconds(seconds)} go by")
        return _unclear(f"Most of the seconds before {_name(item)} passed with no model call running.")

    def _missing(self, item: Expectation) -> Blame:
        past, name = self._past, _name(item)
        if item.reacts_to and not {action.id for action in self._trace.actions} >= set(item.reacts_to):
            if ending := self._ending(item):
                return _on(past.call_behind(ending), "dropped_task", f"ended the turn before {name} was called for")
            return _unclear(f"The event that {name} answers never happened, so nobody could have made it.")
        before = takewhile(lambda other: other is not item, self._expected)
        if item.anchor is None and any(other.status == "failed" and other.action is None for other in before):
            return _unclear(f"{name} follows another write that was never made.")
        since = self._trace.header.start_time if item.anchor is None else item.anchor
        if tried := self._attempt(item, since):
            call = past.call_behind(tried) if isinstance(tried, Action) else past.last_reply(tried.agent, tried)
            return _on(call, "dropped_task", f"tried {name}, which did not go through, and nobody made up for it")
        holders = [self._top] if _is_reply(item) else self._holders(item.app)
        if busy := self._still_thinking(item, since, {self._top, *holders}):
            return _on(busy, "lost_seconds", f"was still thinking when the time for {name} ran out")
        if self._cut_off(item) and item.closes is not None and item.closes > self._last:
            return _unclear(
                f"The episode ended before the time for {name} was up. Earlier steps may have been too slow."
            )
        limits = (event for event in self._trace.events if isinstance(event, Fault) and event.kind == "limit")
        if limit := next((fault for fault in limits if fault.agent in (self._top, *holders)), None):
            return _on(past.last_reply(limit.agent, limit), "dropped_task", f"{limit.detail} with {name} not made")
        if program := past.program_for("message_user" if _is_reply(item) else item.function, since):
            return self._on_program(program, "dropped_task", f"never made {name}")
        if executors := [agent for agent in holders if past.briefs(agent)]:
            return self._dropped_below(item, executors)
        deed = f"stopped without making {name}" if holders else f"stopped without giving {name} to any executor"
        return _on(past.last_reply(holders[0] if holders else self._top), "dropped_task", deed)

    def _attempt(self, item: Expectation, since: float) -> Action | Held | None:
        """The last try at this tool, if it was refused or held."""
        tries = [
            event
            for event in self._trace.events
            if (isinstance(event, Action) and event.source == "agent" and _name(event) == _name(item))
            or (isinstance(event, Held) and event.tool == f"{item.app}__{item.function}")
        ]
        last = tries[-1] if tries and tries[-1].time >= since else None
        return last if isinstance(last, Held) or (last and last.error) else None

    def _holders(self, app: str) -> list[str]:
        """The agents that were offered the app's tools."""
        offers = self._trace.prompts()
        return list(dict.fromkeys(call.agent for call, _, tools in offers if any(tool.app == app for tool in tools)))

    def _cut_off(self, item: Expectation) -> list[Call]:
        """The calls that were running when the episode ran out of time, in this write's turn."""

        def is_cut(end: CallEnded) -> bool:
            if end.reply is None:
                return end.time >= self._last
            # A reply that comes at the very last moment is recorded, but its calls are never made.
            return end is self._trace.events[-1] and any("__" in made.name for made in end.reply.tool_calls)

        running = [call for call in self._past.calls if is_cut(call.ended)]
        return [] if self._ending(item) else running

    def _still_thinking(self, item: Expectation, since: float, agents: set[str]) -> Call | None:
        """A call that the episode's end cut off, or that took most of the write's time and outlasted it."""
        closes = self._last if item.closes is None else item.closes
        cut_off = [call for call in self._cut_off(item) if call.started.time >= since]
        outlasting = [
            call
            for call in self._past.calls
            if call.ended.time > closes and _overlap(call, since, closes) > (closes - since) / 2
        ]
        found = (call for call in [*outlasting, *cut_off] if call.started.agent in agents)
        return next((call for call in found if call.started.time <= closes), None)

    def _dropped_below(self, item: Expectation, executors: Sequence[str]) -> Blame:
        past, name = self._past, _name(item)
        others = set(values_in([other.args for other in self._expected if other is not item and other.app == item.app]))
        own = _telling(set(values_in(item.args)) - others)
        told = [a for a in executors if any(mentions(said_in(b), value) for b in past.briefs(a) for value in own)]
        wrote = {action.agent for action in self._actions if action.writes}
        agent = next(reversed(told or [agent for agent in executors if agent not in wrote] or executors))
        task = next((sent for sent in past.briefs(agent) if isinstance(sent.envelope.message, Delegate)), None)
        for sent in past.sent:
            envelope = sent.envelope
            if envelope.recipient == agent and isinstance(envelope.message, Cancel):
                deed = f"ended the task of {agent} before {name} was made"
                return _on(past.last_reply(envelope.sender, sent), "dropped_task", deed)
            if envelope.sender == agent and isinstance(envelope.message, Report):
                break
        else:
            if task and (ending := self._ending(item)) and ending.time >= task.time:
                return _on(past.call_behind(ending), "dropped_task", f"ended the turn while {agent} was at work")
        if told:
            return _on(past.last_reply(agent), "dropped_task", f"stopped without {name}, which its brief names")
        return _unclear(
            f"{agent} had a task in {item.app} and never made {name}. The trace doesn't show whether it was asked to."
        )
