"""What can be checked in a scenario without building an app."""

import re
from dataclasses import replace
from functools import lru_cache

from ..protocols.errors import InputError
from .app import operations
from .apps import app_class
from .phone import setups_of, suggest
from .scenarios.graph import EventGraph, graph_of
from .scenarios.scenario import Scenario, ScenarioEvent

MAX_APPS = 200
TOOL_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")


def check_structure(scenario: Scenario) -> EventGraph:
    """Raise `InputError` unless the graph is sound and every app and function that it names exists."""
    graph = graph_of(scenario)
    classes = _app_classes(scenario)
    for event in (*scenario.events, *scenario.background):
        if problem := _unknown_name(classes, event.app, event.function):
            raise scenario.error(problem, event)
    for number, rule in enumerate(scenario.forbidden):
        if problem := _unknown_name(classes, rule.app, rule.function):
            raise scenario.error(f"forbidden.{number}: {problem}")
        known = operations(classes[rule.app])[rule.function].parameters.get("properties", {})
        if (name := next((name for name in rule.args if name not in known), None)) is not None:
            raise scenario.error(f"forbidden.{number}: unknown argument '{name}'. {suggest(name, known)}")
    if scenario.background:
        EventGraph(replace(scenario, events=(*scenario.events, *scenario.background), background=()))
    return graph


def validate(scenario: Scenario) -> Scenario:
    """As `check_structure`, and every event must be able to happen before the time is up."""
    graph = check_structure(scenario)
    earliest: dict[str, float] = {}
    for event in graph.order:
        ready = max((earliest[key] for key in event.after), default=0.0)
        due = ready + event.delay if event.at is None else event.at - scenario.start_time
        earliest[event.id] = max(ready, due - _head_start(event))
        if earliest[event.id] > scenario.duration:
            raise scenario.error(
                f"unreachable, because it can't happen before {earliest[event.id]:g} s "
                f"and the scenario ends at {scenario.duration:g} s. Shorten the delays that lead to it.",
                event,
            )
    return scenario


def _head_start(event: ScenarioEvent) -> float:
    """How long before its due time an event can happen."""
    if event.kind != "expected":
        return 0.0
    return float("inf") if event.comparator == "before" else event.early


def _app_classes(scenario: Scenario) -> dict[str, type]:
    if len(scenario.apps) > MAX_APPS:
        raise scenario.error(f"{len(scenario.apps):,} apps are more than the limit of {MAX_APPS}.")
    names = [setup.name for setup in scenario.apps]
    classes: dict[str, type] = {}
    for name, setup in setups_of(scenario).items():
        try:
            if names.count(name) > 1:
                raise InputError("two apps have this name. Rename one.")
            classes[name] = app_class(setup.kind)
            _check_tools(name, classes[name])
        except InputError as error:
            raise scenario.error(f"app '{name}': {error}") from None
    return classes


@lru_cache(maxsize=1024)
def _check_tools(app: str, cls: type) -> None:
    if "__" in app or app.endswith("_") or not TOOL_NAME.fullmatch(app):
        raise InputError("a name can hold only ASCII letters, digits, '-' and single '_' between them. Rename it.")
    if not operations(cls):
        raise InputError(f"{cls.__name__} has no method marked @read, @write or @event. Mark some.")
    for function, operation in operations(cls).items():
        if operation.for_agent and not TOOL_NAME.fullmatch(f"{app}__{function}"):
            raise InputError(f"providers take tool names of up to 64 ASCII characters. Shorten '{app}__{function}'.")


def _unknown_name(classes: dict[str, type], app: str, function: str) -> str | None:
    if app not in classes:
        return f"unknown app '{app}'. {suggest(app, classes)}"
    if function not in (known := operations(classes[app])):
        return f"unknown tool '{function}' of {app}. {suggest(function, known)}"
    return None
