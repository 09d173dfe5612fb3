"""One episode as ARE's trace files."""

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

from ...environment.app import AppContext
from ...environment.apps import app_class
from ...environment.formats.gaia2 import to_gaia2
from ...environment.instances import create_app, dump_state
from ...environment.scenarios.scenario import SYSTEM_APP, AppSetup, Scenario
from ...protocols.base import JsonObject
from ...protocols.events import Action, CallEnded
from ...protocols.model import ChatMessage
from ...protocols.trace import Trace
from ...protocols.verdict import Expectation

_TICK = 2.0**-20  # about a microsecond, and exact in an epoch-sized float
_NEAR = 1e-4

# By family, the class names that ARE can load. The first stands in for any other spelling.
_ARE_CLASSES = {
    "interface": ("AgentUserInterface",),
    "system": ("SystemApp",),
    "contacts": ("Contacts", "ContactsApp"),
    "internal_contacts": ("InternalContacts",),
    "emails": ("EmailClientV2", "Mail"),
    "calendar": ("Calendar", "CalendarApp"),
    "messaging": ("MessagingAppV2",),
    "shopping": ("Shopping", "ShoppingApp"),
    "apartments": ("RentAFlat", "ApartmentListingApp"),
    "cabs": ("CabApp",),
    "city": ("CityApp",),
    "files": ("SandboxLocalFileSystem", "Files"),
}


def for_are(scenario: Scenario) -> Scenario:
    """The scenario with all that onbeat lets an author leave out, and ARE doesn't, written out."""
    apps = [_spelled_out(app, scenario) if isinstance(app.kind, str) else app for app in scenario.apps]
    if all(app.name != SYSTEM_APP for app in apps):
        apps.append(AppSetup(SYSTEM_APP, SYSTEM_APP))
    if all(app.name not in _ARE_CLASSES["contacts"] for app in apps):  # ARE's judge needs the user's own card
        card = {"user": {"first_name": "User", "last_name": "User", "is_user": True}}
        apps.append(_spelled_out(AppSetup("Contacts", "Contacts", json.dumps({"contacts": card}).encode()), scenario))
    return replace(scenario, apps=tuple(apps))


def _spelled_out(app: AppSetup, scenario: Scenario) -> AppSetup:
    names = _ARE_CLASSES[getattr(app_class(app.kind), "kind", "")]
    state = dump_state(create_app(app, AppContext(lambda: scenario.start_time, scenario.seed, app.name)))
    return AppSetup(app.name, app.kind if app.kind in names else names[0], json.dumps(state).encode())


def full_trace(scenario: Scenario, trace: Trace, model: str, labels: Sequence[str] = ()) -> JsonObject:
    """An `are_simulation_v1` trace. `scenario` comes from `for_are`."""
    verdict = trace.verdict
    data = to_gaia2(scenario, untie(trace.actions, verdict.expectations if verdict else ()))
    decision = {"pass": "Valid", "fail": "Invalid", "error": "Invalid"}.get(verdict.outcome if verdict else "")
    data["metadata"]["definition"]["run_number"] = trace.header.run
    data["metadata"]["simulation"] = {"agent_id": trace.header.team, "model_id": model}
    data["metadata"]["annotation"] = {
        "annotator": "onbeat",
        "validation_decision": decision,
        "comment": " ".join([verdict.reason if verdict else "", *labels]).strip(),
    }
    return data


def untie(actions: Sequence[Action], expectations: Sequence[Expectation] = ()) -> list[Action]:
    """The actions, with those of one instant set microseconds apart, since ARE orders a log by time alone.

    A write that is on the very edge of its window stays inside it.
    """
    actions = sorted(actions, key=lambda action: action.time)
    # (a, b): b is moved further than a.
    rules = [(a, b) for a, b in pairwise(range(len(actions))) if actions[b].time - actions[a].time < _NEAR]
    at: dict[float, list[int]] = defaultdict(list)
    for index, action in enumerate(actions):
        at[action.time].append(index)
    edges: list[tuple[int, int]] = []
    for found in expectations:
        if found.status == "failed" or found.time is None or found.anchor is None:
            continue
        for write in (index for index in at[found.time] if actions[index].id == found.action):
            if found.closes is not None and found.closes - found.time < _NEAR:
                edges += [(write, anchor) for anchor in at[found.anchor]]
            elif found.opens is not None and found.time - found.opens < _NEAR:
                edges += [(anchor, write) for anchor in at[found.anchor]]
    shifts = _shifts(rules + edges, len(actions)) or _shifts(rules, len(actions)) or []
    return [a.model_copy(update={"time": a.time + shift * _TICK}) for a, shift in zip(actions, shifts, strict=True)]


def _shifts(rules: Sequence[tuple[int, int]], count: int) -> list[int] | None:
    """The least number of ticks for each action, or None if the rules contradict each other."""
    import networkx

    graph: networkx.DiGraph[int] = networkx.DiGraph(rules)
    shifts = [0] * count
    try:
        for ticks, generation in enumerate(networkx.topological_generations(graph)):
            for index in generation:
                shifts[index] = ticks
    except networkx.NetworkXUnfeasible:
        return None
    return shifts


def lite_trace(trace: Trace, model: str, seconds: float, labels: Sequence[str] = ()) -> JsonObject:
    """Each agent's last prompt and reply, and its use of tokens."""
    endings = {event.id: event for event in trace.events if isinstance(event, CallEnded)}
    histories: dict[str, tuple[ChatMessage, ...]] = {}
    usage: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for call, messages, _ in trace.prompts():
        if (ending := endings.get(call.id)) is None or (reply := ending.reply) is None:
            continue
        histories[call.agent] = (
            *messages,
            ChatMessage(role="assistant", content=reply.content, tool_calls=reply.tool_calls),
        )
        spent = usage[call.agent]
        spent["prompt_tokens"].append(reply.usage.input_tokens)
        spent["completion_tokens"].append(reply.usage.output_tokens)
        spent["total_tokens"].append(reply.usage.input_tokens + reply.usage.output_tokens)
        spent["completion_duration"].append(round(ending.time - call.time, 3))
    verdict = trace.verdict
    return {
        "scenario_id": trace.header.scenario_id,
        "model_id": model,
        "main_agent_type": trace.header.team,
        "validation_decision": {"pass": "Valid", "undecided": None}.get(verdict.outcome, "Invalid")
        if verdict
        else None,
        "validation_rationale": verdict.reason if verdict else None,
        "run_duration": seconds,
        "per_agent_interaction_histories": {
            agent: [message.model_dump(exclude_defaults=True, exclude={"provider_data"}) for message in messages]
            for agent, messages in histories.items()
        },
        "per_agent_llm_usage_stats": {
            agent: {"total_llm_calls": len(spent["total_tokens"]), **spent} for agent, spent in usage.items()
        },
        "labels": list(labels),
    }
