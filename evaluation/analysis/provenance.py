"""Follows a trace backwards: from a write or a message to the model call that it came from."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import cast

from ...protocols.base import Json, JsonObject
from ...protocols.events import Action, CallEnded, Event, OrderChanged, Sent, Wrote
from ...protocols.items import Query
from ...protocols.messages import Amend, Answer, Delegate, Progress, Report
from ...protocols.model import ChatMessage
from ...protocols.trace import Trace
from ..results.metrics import Call, calls_of

ACTED_ON = ("used", "overtaken")


def values_in(data: Json) -> Iterator[str]:
    """Each text and number in some JSON, in lower case."""
    if isinstance(data, dict | list | tuple):
        for part in cast(JsonObject, data).values() if isinstance(data, dict) else cast(Iterable[Json], data):
            yield from values_in(part)
    elif data is not None and not isinstance(data, bool) and (text := str(data).strip().casefold()):
        yield text


def mentions(data: Json, value: str) -> bool:
    """Whether the value stands in the data as whole words."""
    pattern = re.compile(rf"(?<!\w){re.escape(value)}(?!\w)")
    return any(map(pattern.search, values_in(data)))


def said_in(sent: Sent) -> list[Json]:
    """What a model put in a message, its main text first. Receipts are the runtime's."""
    match message := sent.envelope.message:
        case Delegate():
            return [message.goal, message.facts]
        case Amend():
            return [message.text, message.facts]
        case Answer():
            return [message.text]
        case Report():
            return [message.summary, message.result]
        case Progress():
            return [message.text, message.result]
        case _:
            return []


def _asker(prompt: Sequence[ChatMessage]) -> str | None:
    """The program whose question this prompt is. A stored prompt has its items only as lines of JSON."""
    try:
        return Query.model_validate_json(prompt[1].content).program
    except (IndexError, ValueError):
        return None


class Provenance:
    """Events at one moment are told apart by their place in the trace. `before=None` means the trace's end."""

    def __init__(self, trace: Trace) -> None:
        self.trace = trace
        self.calls = calls_of(trace)
        self._places = {id(event): place for place, event in enumerate(trace.events)}
        self.sent = [event for event in trace.events if isinstance(event, Sent)]
        self._asked_by = {call.id: _asker(messages) for call, messages, tools in trace.prompts() if not tools}

    def place(self, event: Event | None) -> int:
        return self._places.get(id(event), len(self._places))

    def replies(self, agent: str, before: Event | None = None) -> list[Call]:
        """The agent's own steps that were acted on, the latest first."""
        return self._acted_on(agent, None, before)

    def answers(self, program: OrderChanged, before: Event | None = None) -> list[Call]:
        """The calls that answered this program's questions to `judge`, the latest first."""
        calls = self._acted_on(program.owner, program.id, before)
        return [call for call in calls if self.place(call.started) > self.place(program)]

    def _acted_on(self, agent: str, program: str | None, before: Event | None) -> list[Call]:
        limit = self.place(before)
        own = [call for call in self.calls if call.started.agent == agent and call.outcome in ACTED_ON]
        own = [call for call in own if self._asked_by.get(call.started.id) == program]
        return sorted((call for call in own if self.place(call.ended) < limit), key=lambda c: -self.place(c.ended))

    def last_reply(self, agent: str, before: Event | None = None) -> Call | None:
        return next(iter(self.replies(agent, before)), None)

    def order_behind(self, action: Action) -> OrderChanged | None:
        """The setting or last amendment of the standing order that made this write, if one did."""
        later = self.trace.events[self.place(action) :]
        # The ledger's entry follows the world's record at once, before any other model's reply.
        entry = next((event for event in later[1:] if isinstance(event, Wrote | CallEnded)), None)
        if not isinstance(entry, Wrote) or entry.receipt.agent != action.agent or entry.receipt.order is None:
            return None
        changes = (
            event for event in reversed(self.trace.events[: self.place(action)]) if isinstance(event, OrderChanged)
        )
        return next((c for c in changes if c.id == entry.receipt.order and c.change in ("set", "amended")), None)

    def program_for(self, function: str, since: float) -> OrderChanged | None:
        """The last program that names this tool, if it didn't fail, wasn't cancelled, and ran at or after `since`."""
        changes = [event for event in self.trace.events if isinstance(event, OrderChanged)]
        program = next((c for c in reversed(changes) if mentions(c.source, function.casefold())), None)
        for later in changes[changes.index(program) + 1 :] if program else ():
            is_over = later.change in ("set", "amended", "cancelled") or (
                later.change == "ended" and later.time < since
            )
            if program and later.id == program.id and is_over:
                return None
        return program

    def call_behind(self, action: Action) -> Call | None:
        """The call that made a write, or that prepared it in a standing order."""
        if order := self.order_behind(action):
            return self.last_reply(order.owner, order)
        return self.last_reply(action.agent, action)

    def call_that_sent(self, sent: Sent) -> Call | None:
        """A task that waits for another, or that a program gives, is sent long after it was written.

        So its words pick the call.
        """
        replies, text = self.replies(sent.envelope.sender, sent), next(values_in(said_in(sent)[:1]), "")
        wrote_it = (call for call in replies if text in values_in(tool_arguments(call)))
        coded_it = (call for call in replies if mentions([args.get("code") for args in tool_arguments(call)], text))
        return next(chain(wrote_it, coded_it, replies), None)

    def briefs(self, agent: str, before: Event | None = None) -> list[Sent]:
        """What the agent was told from above."""
        return self._received(agent, before, (Delegate, Amend, Answer))

    def reports(self, agent: str, before: Event | None = None) -> list[Sent]:
        """What the agent was told from below."""
        return self._received(agent, before, (Report, Progress))

    def _received(self, agent: str, before: Event | None, kinds: tuple[type, ...]) -> list[Sent]:
        return [
            sent
            for sent in self.sent
            if sent.envelope.recipient == agent
            and isinstance(sent.envelope.message, kinds)
            and self.place(sent) < self.place(before)
        ]


def tool_arguments(call: Call) -> list[JsonObject]:
    return [made.args for made in call.ended.reply.tool_calls] if call.ended.reply else []
