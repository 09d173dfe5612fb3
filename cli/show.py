"""`onbeat show`: a trace as a timeline of who said and did what."""

from __future__ import annotations

import argparse
import json
from collections.abc import Iterator
from typing import TYPE_CHECKING

from .terminal import plain

if TYPE_CHECKING:
    from ..protocols.events import Action, CallEnded, CallStarted
    from ..protocols.messages import Envelope
    from ..protocols.trace import Trace
    from ..protocols.verdict import Verdict

_WIDTH = 200
_NAME_WIDTH = 24


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("trace", metavar="TRACE", help="a file under a results folder's traces/, or a live trace")
    parser.add_argument("--full", action="store_true", help="cut no text short")
    parser.add_argument("--prompts", action="store_true", help="also print what each model call added to its prompt")


def run(args: argparse.Namespace) -> int:
    from ..evaluation.figures.wording import where_it_went
    from ..evaluation.results.metrics import measure
    from ..protocols.trace import Trace

    trace = Trace.load(args.trace)
    header = trace.header
    title = f"{header.scenario_id}, run {header.run}" if header.scenario_id else "A live conversation"
    print(_one_line(f"{title}; team {header.team}; seed {header.seed}"))
    if header.stand_in:
        print("A stand-in took part (rehearsal, script or oracle): this shows orchestration, not model quality.")
    print()
    lines = sorted(_lines(trace, args.prompts), key=lambda line: line[0])  # a live call is recorded as it ends
    width = min(_NAME_WIDTH, max((len(who) for _, who, _ in lines), default=0))
    for moment, who, what in lines:
        lead = f"{moment - header.start_time:8.1f} s  {_one_line(who):{width}}  "
        if args.full or what.startswith("prompt, "):
            print(lead + plain(what).replace("\n", "\n" + " " * len(lead) + "| "))
        else:
            text = _one_line(what)
            print(lead + (text if len(text) <= _WIDTH else text[: _WIDTH - 3] + "..."))
    if trace.verdict:
        _print_verdict(trace.verdict, header.start_time)
        for write in measure(trace).late:
            print(_one_line(where_it_went(write)))
    return 0


def _one_line(text: str) -> str:
    return plain(" ".join(text.split()))


def _lines(trace: Trace, prompts: bool) -> Iterator[tuple[float, str, str]]:
    calls: dict[str, CallStarted] = {}
    told = {str(action.args.get("content")) for action in trace.actions if action.function == "send_message_to_user"}
    rejections = _Rejections(trace)
    for event in trace.events:
        match event.type:
            case "action":
                if event.source != "user" or event.error:  # the user's words follow as a notice
                    yield event.time, event.agent or {"env": "world"}.get(event.source, event.source), _action(event)
            case "sent":
                if not _repeats_a_message_to_the_user(event.envelope, told):
                    yield event.time, event.envelope.sender, _message(event.envelope, trace.header.start_time)
            case "call_started":
                calls[event.id] = event
                for rejection in () if prompts else rejections.new_in(event):
                    yield event.time, event.agent, rejection
                tier = "" if event.tier == "only" else f" ({event.tier}{': ' * bool(event.reason)}{event.reason})"
                yield event.time, event.agent, f"asks {event.model} in call {event.id}{tier}"
                for message in event.messages if prompts else ():
                    if message.role != "assistant":
                        yield event.time, event.agent, f"prompt, {message.role}:\n{message.content}"
            case "call_ended":
                if start := calls.get(event.id):
                    yield event.time, start.agent, _reply(start, event)
            case "held":
                yield event.time, event.agent, f"held ({event.reason}): {_call(event.tool, event.args)} {event.detail}"
            case "approval_changed":
                who, verb = (event.agent, "asks approval for") if event.change == "asked" else ("host", event.change)
                yield event.time, who, f"{verb} {_call(event.tool, event.args)}"
            case "order":
                yield (
                    event.time,
                    event.owner,
                    f"order {event.id} {event.change}{': ' * bool(event.detail)}{event.detail}",
                )
            case "fault":
                yield event.time, event.agent, f"FAULT ({event.kind}): {event.detail}"
            case "wrote":
                if event.receipt.status == "unknown":  # any other is already there as the world's action
                    yield event.time, event.receipt.agent, f"outcome unknown: {event.receipt.tool}"


class _Rejections:
    """Calls that the runtime sent back. No event records them, so they are read from the agent's next prompt."""

    def __init__(self, trace: Trace) -> None:
        self._on_other_lines = {event.detail for event in trace.events if event.type == "held"}
        self._on_other_lines |= {action.error for action in trace.actions if action.error}
        self._seen: set[tuple[str, str | None, str]] = set()

    def new_in(self, call: CallStarted) -> Iterator[str]:
        names = {made.id: made.name for message in call.messages for made in message.tool_calls}
        for message in call.messages:
            key = call.agent, message.tool_call_id, message.content
            if message.role == "tool" and key not in self._seen and (error := _error_in(message.content)):
                self._seen.add(key)  # calls that race repeat one prompt
                if error not in self._on_other_lines:
                    yield f"gets an error from {names.get(message.tool_call_id or '', 'a call')}: {error}"


def _error_in(result: str) -> str | None:
    try:
        return str(json.loads(result)["error"]) if result.startswith('{"error":') else None
    except ValueError:  # a hook has rewritten it
        return None


def _repeats_a_message_to_the_user(envelope: Envelope, told: set[str]) -> bool:
    message = envelope.message
    return (
        envelope.recipient == "user"
        and message.type == "report"
        and message.status == "done"
        and message.summary in told
    )


def _call(tool: str, args: dict[str, object]) -> str:
    from ..protocols.base import to_json

    shown = (f"{name}={to_json(value)}" for name, value in args.items() if value not in (None, "", [], {}))
    return f"{tool}({', '.join(shown)})"


def _action(action: Action) -> str:
    verb = "event" if action.source != "agent" else "WRITES" if action.writes else "reads"
    call = _call(f"{action.app}__{action.function}", action.args)
    if action.error is not None:
        return f"failed ({action.error}): {call}"
    if action.function == "send_message_to_user":
        return f"TELLS THE USER: {action.args.get('content', '')}"
    return f"{verb} {call}"


def _message(envelope: Envelope, start: float) -> str:
    from ..protocols.base import to_json

    message, to = envelope.message, envelope.recipient
    match message.type:
        case "notice":
            return f"notifies: {message.text}" if message.app else f"says: {message.text}"
        case "delegate":
            due = "" if message.deadline is None else f", due at {message.deadline - start:.0f} s"
            return f"delegates to {to}{due}: {message.goal} {to_json(message.facts) if message.facts else ''}"
        case "report":
            result = "" if message.result is None else to_json(message.result)
            return f"reports to {to} ({message.status}): {message.summary} {result}"
        case "cancel":
            return f"cancels {to}: {message.reason}"
        case _:
            verbs = {"question": "asks", "answer": "answers", "progress": "tells", "amend": "amends"}
            text = getattr(message, "text", None) or to_json(message.model_dump(exclude={"type"}))
            return f"{verbs.get(message.type, f'sends {message.type} to')} {to}: {text}"


def _reply(start: CallStarted, end: CallEnded) -> str:
    who = f"{start.id}, {start.model} after {end.time - start.time:.1f} s"
    if end.reply is None:
        return f"{who}: {end.outcome}{': ' * bool(end.error)}{end.error or ''}"
    parts = [end.reply.content, *(_call(call.name, call.args) for call in end.reply.tool_calls)]
    return f"{who}{'' if end.outcome == 'used' else f' ({end.outcome})'}: {'; '.join(filter(None, parts))}"


def _print_verdict(verdict: Verdict, start: float) -> None:
    def moment(time: float | None) -> str:
        return "" if time is None else f"{time - start:.1f} s"

    if verdict.expectations:
        print("\nExpected writes")
    for item in verdict.expectations:
        bounds = [f"{word} {moment(time)}" for word, time in (("from", item.opens), ("by", item.closes)) if time]
        details = [f"due {' '.join(bounds)}"] * bool(bounds) + [f"made at {moment(item.time)}"] * bool(item.time)
        print(f"  {item.status:9}  " + _one_line(", ".join([f"{item.app}__{item.function}", *details])))
    print("\n" + _one_line(f"Verdict: {verdict.outcome}. {verdict.reason}"))
    for note in verdict.notes:
        print(_one_line(f"Note: {note}"))
