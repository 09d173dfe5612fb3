"""Everything that judging needs to know about a scenario, small enough to store with each trace."""

import os
from collections import deque
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any, Literal, cast

from pydantic import Field, ValidationError

from ..environment.apps import app_class
from ..environment.file_content import FileContent
from ..environment.parsing import parse_json
from ..environment.scenarios.graph import graph_of
from ..environment.scenarios.placeholders import placeholder
from ..environment.scenarios.scenario import USER_APP, AppSetup, Scenario, ScenarioEvent
from ..environment.simulation.reference import reference_run
from ..protocols.base import Json, JsonObject, Record
from ..protocols.errors import InputError
from ..protocols.events import Action
from ..protocols.files import explain
from .checks import Check, parse_check
from .rules import RULES, Rule, equal

REFERENCE_VERSION = 1
UNTIMED_UP_TO = 1.0


class Step(Record):
    """A scenario event as it went in the reference run."""

    id: str
    kind: Literal["user", "env", "expected"]
    turn: int
    app: str
    function: str
    args: JsonObject = Field(default_factory=dict)
    links: dict[str, str] = Field(default_factory=dict)
    """The arguments that were placeholders, as the scenario has them."""
    after: tuple[str, ...] = ()
    due: float
    delay: float = 0.0
    at: float | None = None
    comparator: Literal["equal", "before", "after"] | None = None
    early: float = 10.0
    late: float = 25.0
    checks: dict[str, Check] = Field(default_factory=dict)

    @property
    def timed(self) -> bool:
        return self.delay > UNTIMED_UP_TO or self.comparator is not None or self.at is not None


class ForbiddenCall(Record):
    app: str
    function: str
    args: JsonObject = Field(default_factory=dict)


class Reference(Record):
    version: int = REFERENCE_VERSION
    start_time: float
    turns: int
    steps: tuple[Step, ...]
    """In the order in which they are matched."""
    kinds: dict[str, str]
    """The family of each built-in app, by name."""
    user: dict[str, str] = Field(default_factory=dict)
    """The user's `name` and `address`, if the phone has them."""
    forbidden: tuple[ForbiddenCall, ...] = ()
    state_checks: int = 0
    functions: dict[tuple[str, str], Callable[[Json], object]] = Field(default={}, exclude=True)
    """Checks written in Python, by event and argument. A trace stores their answers instead."""

    # The rest is known once an episode is over.
    failed_checks: tuple[str, ...] = ()
    answers: dict[str, bool] = Field(default_factory=dict)
    stopped_after: int | None = None
    """The turn whose gate ended the episode."""

    @cached_property
    def by_id(self) -> dict[str, Step]:
        return {step.id: step for step in self.steps}

    def tool(self, call: Step | Action) -> tuple[str, str]:
        """What calls are counted and matched by. As in Gaia2, two apps of one family look alike."""
        kind = self.kinds.get(call.app)
        if kind is None:
            return f"app {call.app}", call.function
        return kind, "mkdir" if (kind, call.function) == ("files", "makedirs") else call.function

    def rule(self, step: Step) -> Rule:
        known = RULES.get(self.kinds.get(step.app, ""), {}).get(step.function)
        return known or Rule(dict.fromkeys(step.args, equal))

    @cached_property
    def judged_by_outcome(self) -> bool:
        """The scenario says what must hold or must not happen, but not which writes lead there."""
        expected = [step for step in self.steps if step.kind == "expected"]
        if self.state_checks:
            return all(map(ends_turn, expected))
        return bool(self.forbidden) and not expected

    @classmethod
    def from_stored(cls, data: JsonObject, source: object) -> "Reference":
        if isinstance(version := data.get("version"), int) and version > REFERENCE_VERSION:
            raise InputError(f"{source}: reference version {version} is newer than this onbeat reads. Upgrade onbeat.")
        try:
            reference = cls.model_validate(data)
        except ValidationError as error:
            raise InputError(f"{source}, line 1: reference.{explain(error)}. Run the episode again.") from None
        seen: set[str] = set()
        for step in reference.steps:
            if not seen.issuperset(step.after) or not 0 <= step.turn < reference.turns <= len(reference.steps):
                raise InputError(f"{source}, line 1: reference event {step.id} is damaged. Run the episode again.")
            seen.add(step.id)
        return reference


def ends_turn(call: Step | Action) -> bool:
    return (call.app, call.function) == (USER_APP, "send_message_to_user")


def build_reference(scenario: Scenario, files: FileContent | str | os.PathLike[str] | None = None) -> Reference:
    """Run the scenario's own solution on fresh state, and keep what judging needs."""
    graph = graph_of(scenario)
    done = {action.id: action for action in reference_run(scenario, files)}
    kinds = {USER_APP: "interface"} | {app.name: kind for app in scenario.apps if (kind := _family(app))}
    steps: dict[str, Step] = {}
    for event in graph.order:
        if not done[event.id].writes:  # a read in the solution is as free as the agent's own
            continue
        args = done[event.id].args
        checks = _checks(scenario, event, args)
        if event.function not in RULES.get(kinds.get(event.app, ""), {}):
            # With no rule to go by, what the author left out is taken not to matter.
            args = {name: value for name, value in args.items() if name in event.args or name in checks}
        steps[event.id] = _step(scenario, event, args, checks, steps)
    return Reference(
        start_time=scenario.start_time,
        turns=graph.turns,
        steps=_matching_order(steps),
        kinds=kinds,
        user=_user(next((app.state for app in scenario.apps if kinds.get(app.name) == "contacts"), b"{}")),
        forbidden=tuple(ForbiddenCall(app=f.app, function=f.function, args=f.args) for f in scenario.forbidden),
        state_checks=len(scenario.final),
        functions={
            (event.id, name): spec for event in scenario.events for name, spec in event.checks.items() if callable(spec)
        },
    )


def _checks(scenario: Scenario, event: ScenarioEvent, args: JsonObject) -> dict[str, Check]:
    checks: dict[str, Check] = {}
    for name, spec in event.checks.items():
        if name not in args:
            raise scenario.error(f"check on '{name}': no such argument. There are: {', '.join(args)}.", event)
        try:
            checks[name] = parse_check(spec)
        except InputError as error:
            raise scenario.error(f"check on '{name}': {error}", event) from None
    return checks


def _step(
    scenario: Scenario, event: ScenarioEvent, args: JsonObject, checks: dict[str, Check], earlier: Mapping[str, Step]
) -> Step:
    graph = graph_of(scenario)
    after, delay = tuple(parent for parent in graph.parents[event.id] if parent in earlier), event.delay
    if len(after) < len(graph.parents[event.id]):  # Gaia2 measures from the parents that it keeps, or from the start
        delay = graph.due[event.id] - max((graph.due[parent] for parent in after), default=0.0)
    links = {name: value for name, value in event.args.items() if placeholder(value, graph.events)}
    if event.kind != "expected":  # these match by id alone; the judge is shown only what the user said
        args, links = {"content": args.get("content")} if event.function == "send_message_to_agent" else {}, {}
    return Step(
        id=event.id,
        kind=event.kind,
        turn=graph.turn[event.id],
        app=event.app,
        function=event.function,
        args=args,
        links=links,
        after=after,
        due=scenario.start_time + graph.due[event.id],
        delay=delay,
        at=event.at,
        comparator=event.comparator,
        early=event.early,
        late=event.late,
        checks=checks,
    )


def _matching_order(steps: Mapping[str, Step]) -> tuple[Step, ...]:
    """Turn by turn, breadth first, siblings by due time. Matching is greedy, so this order can decide a verdict."""
    by_time = sorted(steps.values(), key=lambda step: (step.due, step.id))
    children: dict[str, list[Step]] = {name: [] for name in steps}
    waiting = dict.fromkeys(steps, 0)
    for step in by_time:
        for parent in step.after:
            if steps[parent].turn == step.turn:
                children[parent].append(step)
                waiting[step.id] += 1
    ready = deque(step for step in by_time if not waiting[step.id])
    order: list[Step] = []
    while ready:
        order.append(ready.popleft())
        for child in children[order[-1].id]:
            waiting[child.id] -= 1
            if not waiting[child.id]:
                ready.append(child)
    return tuple(sorted(order, key=lambda step: step.turn))


def _family(app: AppSetup) -> str | None:
    """None for a custom app, whatever it calls itself, unless it extends a built-in one."""
    for base in app_class(app.kind).__mro__:
        if base.__module__.startswith(app_class.__module__):
            return getattr(base, "kind", None)
    return None


def _user(contacts: bytes) -> dict[str, str]:
    state: Any = parse_json(contacts, "Contacts") or {}
    cards: Any = state.get("contacts") or {}
    for card in cast(list[JsonObject], cards if isinstance(cards, list) else list(cards.values())):
        if card.get("is_user"):
            return {"name": f"{card.get('first_name')} {card.get('last_name')}", "address": card.get("address") or ""}
    return {}
