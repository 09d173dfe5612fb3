"""The reference run: the whole graph on fresh state, with every expected write made exactly on time."""

import os
from collections.abc import Iterable

from ...protocols.base import Json
from ...protocols.errors import ToolError
from ...protocols.events import Action
from ..file_content import FileContent
from ..parsing import gc_paused
from ..phone import AppCrash, Phone
from ..scenarios.placeholders import placeholder, resolve
from ..scenarios.scenario import Scenario, ScenarioEvent, StateCheck
from ..validation import check_structure


@gc_paused()
def reference_run(scenario: Scenario, files: FileContent | str | os.PathLike[str] | None = None) -> list[Action]:
    """Every event's action, in the graph's order. Raises `InputError` if the oracle itself would not pass.

    `files` is the content of the Files app, or its folder.
    """
    graph = check_structure(scenario)
    now = scenario.start_time
    phone = Phone(scenario, lambda: now, files if isinstance(files, FileContent) else FileContent(files))
    results: dict[str, Json] = {}
    log: list[Action] = []
    for event in graph.order:
        now = round(scenario.start_time + graph.due[event.id], 6)
        for value in event.args.values():
            if (found := placeholder(value, graph.events)) and found[0] not in results:
                raise scenario.error(f"it uses {value} before that event has happened. Put it after it.", event)
        log.append(_perform(scenario, phone, event, results, now))
        results[event.id] = log[-1].result
    _check_ending(scenario, phone, log)
    phone.close()
    return log


def _perform(scenario: Scenario, phone: Phone, event: ScenarioEvent, results: dict[str, Json], now: float) -> Action:
    operation = phone.operations(event.app)[event.function]
    try:
        args = operation.bind(resolve(event.args, results), phone.zone)
        result = phone.invoke(event.app, operation, args)
    except (ToolError, AppCrash) as error:
        raise scenario.error(f"the oracle fails at {event.app}.{event.function}: {error}", event) from error
    return Action(
        time=now,
        id=event.id,
        source="agent" if event.kind == "expected" else event.kind,
        app=event.app,
        function=event.function,
        args=args,
        writes=operation.writes or event.kind != "expected",
        result=result,
    )


def _check_ending(scenario: Scenario, phone: Phone, log: list[Action]) -> None:
    for rule in scenario.forbidden:
        for action in log:
            same_tool = action.source == "agent" and (action.app, action.function) == (rule.app, rule.function)
            if same_tool and all(action.args.get(name) == value for name, value in rule.args.items()):
                raise scenario.error(f"the write '{action.id}' is both expected and forbidden. Remove one of the two.")
    if has_solution(scenario) and (failed := failed_checks(scenario.final, phone)):
        raise scenario.error(f"the oracle fails a check on the final state: {failed[0]}")


def has_solution(scenario: Scenario) -> bool:
    """False for a scenario that leaves the way open, and is judged only by the state in which it ends."""
    return not scenario.final or any(event.kind == "expected" and not event.ends_turn for event in scenario.events)


def failed_checks(checks: Iterable[StateCheck], phone: Phone) -> list[str]:
    """The description of each check that doesn't hold. One that raises doesn't hold."""
    failed: list[str] = []
    for check in checks:
        try:
            if not check.holds(phone):
                failed.append(check.description)
        except Exception as error:
            failed.append(f"{check.description} ({type(error).__name__}: {error})")
    return failed
