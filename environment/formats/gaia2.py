"""Reads and writes Gaia2's `are_simulation_v1` scenarios and traces."""

import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Literal, TypeVar, cast

from pydantic import BaseModel, ValidationError

from ...protocols.base import Json, JsonObject
from ...protocols.errors import InputError
from ...protocols.events import Action
from ...protocols.files import explain, read_text
from ..parsing import MAX_JSON_BYTES, parse_json, parse_outline, state_bytes
from ..scenarios.graph import MAX_EVENTS, EventGraph, graph_of
from ..scenarios.scenario import CAPABILITIES, USER_APP, AppSetup, NoiseMaterial, Scenario, ScenarioEvent
from .gaia2_schema import VERSION, AppEntry, Augmentation, Entry, File, Log, decode_argument, encode_arguments

M = TypeVar("M", bound=BaseModel)

NOISE_MARK = "env_expansion"
DURATION = 1800.0
TIME_DURATION = 420.0

_KINDS: dict[str, Literal["user", "env", "expected"]] = {"USER": "user", "ENV": "env", "AGENT": "expected"}
_SOURCES: dict[str, Literal["user", "env", "agent"]] = {"USER": "user", "ENV": "env", "AGENT": "agent"}
_COMPARATORS: dict[str | None, Literal["equal", "before", "after"]] = {
    "EQUAL": "equal",
    "LESS_THAN": "before",
    "GREATER_THAN": "after",
}
_TYPES = {"user": "USER", "env": "ENV", "noise": "ENV", "expected": "AGENT", "agent": "AGENT"}
_TAGS = {tag: tag.title() for tag in (*CAPABILITIES, "universe")}


def from_gaia2(data: Json, source: str = "scenario") -> Scenario:
    """The scenario in a parsed Gaia2 file. `source` names the file in errors."""
    _check_outline(data, source)
    file = _validate(File, data, source)
    definition = file.metadata.definition
    tags = tuple(_TAGS.get(tag.strip().lower(), tag) for tag in definition.tags or ())
    entries = [entry for entry in file.events or () if NOISE_MARK not in entry.event_id]
    scenario = Scenario(
        id=definition.scenario_id,
        apps=_setups(file.apps),
        events=tuple(_event(entry, source) for entry in entries),
        start_time=definition.start_time or 0.0,
        duration=TIME_DURATION if "Time" in tags else DURATION,
        seed=definition.seed or 0,
        tags=tags,
        noise=_material(file.augmentation or Augmentation()),
        source=source,
    )
    if gates := [entry.event_id for entry in entries if entry.event_type == "CONDITION"]:
        scenario = _without_gates(scenario, gates)
    graph_of(scenario)
    if not any(event.kind == "expected" for event in scenario.events):
        raise scenario.error("it has no oracle (AGENT) events, so no run of it can be judged. Use a file with them.")
    return scenario


def read_gaia2_trace(path: str | os.PathLike[str]) -> tuple[Scenario, list[Action]]:
    """The scenario in an ARE trace, and its log in time order."""
    source = os.fspath(path)
    data = parse_outline(read_text(path, MAX_JSON_BYTES), source)
    return from_gaia2(data, source), actions_from_gaia2(data, source)


def actions_from_gaia2(data: Json, source: str = "trace") -> list[Action]:
    """A parsed trace's `completed_events`, in time order."""
    entries = _validate(Log, data, source).completed_events
    actions = [_action(entry, source) for entry in entries if entry.event_type in _SOURCES]
    return sorted(actions, key=lambda action: action.time)


def _check_outline(data: Json, source: str) -> None:
    if not isinstance(data, dict):
        raise InputError(f"{source}: this is no Gaia2 scenario, which is an object with metadata, apps and events.")
    file = cast(JsonObject, data)
    if (version := file.get("version")) != VERSION:
        newer = isinstance(version, str) and re.fullmatch(r"are_simulation_v\d+", version)
        advice = "Upgrade onbeat." if newer else "Give a Gaia2 scenario."
        problem = f"{version!r:.60} is not '{VERSION}', which this onbeat reads"
        raise InputError(f"{source}, version: {problem}. {advice}")
    if isinstance(events := file.get("events"), list) and (count := len(cast(list[Json], events))) > MAX_EVENTS:
        raise InputError(f"{source}, events: {count:,} events are more than the limit of {MAX_EVENTS:,}.")


def _validate(model: type[M], data: Json, source: str) -> M:
    try:
        return model.model_validate(data)
    except ValidationError as error:
        raise InputError(f"{source}: {explain(error)}") from None


def _setups(apps: Iterable[AppEntry] | None) -> tuple[AppSetup, ...]:
    return tuple(
        AppSetup(app.name, app.class_name or app.name, state_bytes({} if app.app_state is None else app.app_state))
        for app in apps or ()
        if app.name != "SandboxLocalFileSystem"  # the benchmark leaves out an app of this name
    )


def _material(augmentation: Augmentation) -> NoiseMaterial:
    return NoiseMaterial(
        {tool: name for tool, name in (augmentation.tool_names_mapping or {}).items() if name},
        {tool: text for tool, text in (augmentation.tool_descriptions_mapping or {}).items() if text},
        _setups(augmentation.apps),
    )


def _call(entry: Entry, source: str) -> tuple[str, str, JsonObject]:
    place, action = f"{source}, event '{entry.event_id}'", entry.action
    if action is None or not action.app or not action.function:
        raise InputError(f"{place}: its action must name an app and a function.")
    try:
        return action.app, action.function, {each.name: decode_argument(each) for each in action.args or ()}
    except ValueError as error:
        raise InputError(f"{place}: {error}") from None


def _event(entry: Entry, source: str) -> ScenarioEvent:
    if entry.event_type == "CONDITION":
        return ScenarioEvent(entry.event_id, "env", "", "")
    if entry.event_type not in _KINDS:
        raise InputError(f"{source}, event '{entry.event_id}': {entry.event_type} events can't be run. Remove it.")
    return ScenarioEvent(
        entry.event_id,
        _KINDS[entry.event_type],
        *_call(entry, source),
        after=tuple(entry.dependencies or ()),
        delay=entry.event_relative_time or 0.0,
        at=entry.event_time if entry.event_relative_time is None else None,
        comparator=_COMPARATORS.get(entry.event_time_comparator),
    )


def _without_gates(scenario: Scenario, gates: Sequence[str]) -> Scenario:
    """Undo what ARE does to a scenario that it runs: hang each gate's children on the message that it waits for."""
    graph = EventGraph(replace(scenario, events=tuple(replace(each, kind="env") for each in scenario.events)))
    turns = {gate: _gate_number(gate, position) for position, gate in enumerate(gates, start=1)}
    for event in graph.order:
        turns.setdefault(event.id, max((turns[key] for key in event.after), default=0))
    endings = {turns[event.id]: event.id for event in scenario.events if event.ends_turn}
    messages: dict[str, str] = {}
    for gate in gates:
        if turns[gate] - 1 not in endings:
            raise scenario.error(
                "no oracle message to the user comes before this gate, so the turn can't be judged. "
                "Use a file with oracle (AGENT) events.",
                graph.events[gate],
            )
        messages[gate] = endings[turns[gate] - 1]
    kept = (event for event in scenario.events if event.id not in messages)
    return replace(
        scenario, events=tuple(replace(each, after=tuple(messages.get(k, k) for k in each.after)) for each in kept)
    )


def _gate_number(gate: str, position: int) -> int:
    return int(found[1]) if (found := re.search(r"turn_(\d{1,5})$", gate)) else position


def _action(entry: Entry, source: str) -> Action:
    app, function, args = _call(entry, source)
    if entry.event_time is None:
        raise InputError(f"{source}, completed event '{entry.event_id}': it needs an event_time.")
    assert entry.action
    origin, outcome = _SOURCES[entry.event_type], entry.metadata
    return Action(
        time=entry.event_time,
        id=entry.event_id,
        source="noise" if origin != "agent" and NOISE_MARK in entry.event_id else origin,
        app=app,
        function=function,
        args=args,
        writes=origin != "agent" or entry.action.operation_type == "WRITE",
        result=outcome.return_value if outcome else None,
        error=None if outcome is None or outcome.exception is None else str(outcome.exception),
    )


def to_gaia2(scenario: Scenario, actions: Sequence[Action] | None = None) -> JsonObject:
    """The scenario as a Gaia2 file; with `actions`, as a trace that ARE's judge accepts.

    The format has no place for checks, forbidden writes, background events or windows other than Gaia2's.
    """
    if custom := [app.name for app in scenario.apps if not isinstance(app.kind, str)]:
        raise scenario.error(f"Gaia2's format can't hold custom apps ({', '.join(custom)}).")
    if scenario.timezone:
        raise scenario.error("Gaia2's format has no time zone but UTC.")
    apps = list(scenario.apps)
    if all(app.name != USER_APP for app in apps):
        apps.insert(0, AppSetup(USER_APP, USER_APP, b'{"messages":[]}'))
    definition = {
        "scenario_id": scenario.id,
        "seed": scenario.seed,
        "start_time": scenario.start_time,
        "duration": scenario.duration,
        "hints": [],
        # One tag that ARE doesn't know would make it drop them all.
        "tags": [_TAGS[tag.lower()] for tag in scenario.tags if tag.lower() in _TAGS],
    }
    data: JsonObject = {
        "metadata": {"definition": definition},
        "apps": _dump_apps(apps),
        "events": [_dump_event(event) for event in scenario.events],
        "version": VERSION,
    }
    if scenario.noise != NoiseMaterial():
        data["augmentation"] = {
            "apps": _dump_apps(scenario.noise.apps),
            "tool_names_mapping": dict(scenario.noise.tool_names),
            "tool_descriptions_mapping": dict(scenario.noise.tool_descriptions),
        }
    if actions is not None:
        data["completed_events"] = [_dump_action(action) for action in actions]
    return data


def _dump_apps(apps: Iterable[AppSetup]) -> list[JsonObject]:
    return [{"name": app.name, "class_name": app.kind, "app_state": parse_json(app.state, app.name)} for app in apps]


def _dump_event(event: ScenarioEvent) -> JsonObject:
    comparator = next((name for name, ours in _COMPARATORS.items() if ours == event.comparator), None)
    return {
        "class_name": "OracleEvent" if event.kind == "expected" else "Event",
        "event_type": _TYPES[event.kind],
        "event_id": event.id,
        "dependencies": list(event.after),
        "event_time": event.at,
        "event_relative_time": event.delay if event.at is None else None,
        **({"event_time_comparator": comparator} if comparator else {}),
        "action": {
            "action_id": "",
            "app": event.app,
            "function": event.function,
            "operation_type": None,
            # Empty text is left to the function's default: as None it would fail ARE's type check.
            "args": encode_arguments({name: value for name, value in event.args.items() if value != ""}),
        },
    }


def _dump_action(action: Action) -> JsonObject:
    is_unmarked_noise = action.source == "noise" and NOISE_MARK not in action.id
    return {
        "class_name": "CompletedEvent",
        "event_type": _TYPES[action.source],
        "event_id": f"{NOISE_MARK}_{action.id}" if is_unmarked_noise else action.id,
        "dependencies": [],
        "event_time": action.time,
        "event_relative_time": None,
        "action": {
            "action_id": action.id,
            "app": action.app,
            "function": action.function,
            "operation_type": "WRITE" if action.writes else "READ",
            "args": encode_arguments(action.args),
        },
        "metadata": {
            "return_value": str(action.result) if action.result else None,
            "return_value_type": type(action.result).__name__ if action.result else None,
            "exception": action.error,
            "exception_stack_trace": None,
        },
    }
