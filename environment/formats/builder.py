"""Writes a scenario step by step, like a script."""

import inspect
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime, tzinfo
from typing import Any, Literal, TypeAlias, TypeVar

from ...protocols.base import Json, JsonObject, to_json
from ...protocols.durations import parse_duration
from ...protocols.errors import InputError, ToolError
from ...protocols.model import Model
from ..app import Operation, operations
from ..apps import app_class
from ..phone import suggest
from ..scenarios.graph import graph_of
from ..scenarios.placeholders import placeholder
from ..scenarios.scenario import USER_APP, AppSetup, Forbidden, Person, Scenario, ScenarioEvent, StateCheck
from ..validation import validate
from ..values import to_plain
from ..zones import find_timezone
from .checks import ReadCheck, argument_check, example_for
from .friendly_state import app_setup
from .gaia2_schema import LAST_MOMENT

Duration: TypeAlias = float | str
After: TypeAlias = str | Sequence[str] | None
Holds = TypeVar("Holds", bound=Callable[[Mapping[str, Any]], bool])


class _Step(str):
    """A step's id. As an argument of a later step, it stands for this one's result."""


class ScenarioBuilder:
    """Each step returns its id, to give to a later step as `after`, or as an argument in place of its result.

    Tools are named `App.function`. `at` counts from the start, and `delay` from the last of `after`.
    """

    def __init__(
        self,
        id: str,
        *,
        start: datetime | str | float = "2024-10-15 07:00:00",
        duration: Duration = 1800,
        tags: Sequence[str] = (),
        family: str = "",
        seed: int = 0,
        timezone: str | None = None,
    ) -> None:
        self._zone = find_timezone(timezone) if timezone else None
        began = _moment(start, self._zone or UTC)
        self._base = Scenario(id, (), (), began, parse_duration(duration), seed, tuple(tags), family, timezone=timezone)
        self._apps: dict[str, AppSetup] = {}
        self._events: list[ScenarioEvent] = []
        self._background: list[ScenarioEvent] = []
        self._forbidden: list[Forbidden] = []
        self._final: list[StateCheck] = []
        self._people: dict[str, Person] = {}
        self._last_reply: tuple[str, ...] = ()
        self._last_trigger: ScenarioEvent | None = None
        self._loose_ends: dict[str, None] = {}  # this turn's steps that no other follows

    def app(
        self,
        name: str,
        kind: type | str | Sequence[Callable[..., Any]] | None = None,
        state: Mapping[str, Any] | None = None,
    ) -> None:
        """Add an app: your own class, built as `kind(**state)`, a list of functions, or a built-in app's name."""
        if name in self._apps:
            raise InputError(f"the app '{name}' is already there. Add each app once, before the steps that use it.")
        self._apps[name] = app_setup(name, kind or name, dict(state or {}), self._base.start_time)

    def person(
        self,
        name: str,
        knows: Mapping[str, str],
        *,
        addresses: str | Sequence[str] = (),
        delay: Duration = 10,
        questions: int = 3,
        model: str | Model | None = None,
    ) -> None:
        """Add someone who answers when asked: `"user"`, or a colleague with their email addresses and chat ids.

        `knows` maps the words of a question to its answer, as in `{"room, where": "We meet in room 4."}`.
        """
        known = (addresses,) if isinstance(addresses, str) else tuple(addresses)
        person = Person(name.strip(), dict(knows), known, parse_duration(delay), questions, model)
        if not person.name or person.name in self._people:
            raise InputError(f"'{name:.80}' is empty or already there. Give each person a name of their own.")
        if person.is_user == bool(known):
            raise InputError("give a colleague's email addresses or chat ids as `addresses`, and none for the user.")
        if taken := {each for other in self._people.values() for each in other.addresses}.intersection(known):
            raise InputError(f"the address {min(taken)} is someone else's. Give each person their own.")
        if questions < 1:
            raise InputError("`questions` is how many they answer. Make it 1 or more.")
        self._people[person.name] = person

    def user(
        self,
        text: str,
        *,
        id: str | None = None,
        at: Duration | None = None,
        after: After = None,
        delay: Duration | None = None,
    ) -> str:
        """A message from the user. By default it comes at the start, or right after the latest reply."""
        event = self._step("user", f"{USER_APP}.send_message_to_agent", {"content": text}, id)
        return self._add(self._placed(event, at, after, delay, self._last_reply))

    def event(
        self,
        tool: str,
        args: Mapping[str, Any] | None = None,
        *,
        id: str | None = None,
        at: Duration | None = None,
        after: After = None,
        delay: Duration | None = None,
        background: bool = False,
    ) -> str:
        """A change in the world, by default after the step before it. No verdict waits for a `background` one."""
        event = self._step("env", tool, args, id)
        if not background:
            return self._add(self._placed(event, at, after, delay, tuple(each.id for each in self._events[-1:])))
        event = self._placed(event, at, after, delay, ())
        if at is not None:
            event = replace(event, after=(), delay=parse_duration(at), at=None)
        self._background.append(event)
        return _Step(event.id)

    def expect(
        self,
        tool: str,
        args: Mapping[str, Any] | None = None,
        *,
        id: str | None = None,
        at: Duration | None = None,
        after: After = None,
        delay: Duration | None = None,
        within: Duration | None = None,
        early: Duration | None = None,
        checks: Mapping[str, Any] | None = None,
    ) -> str:
        """A write that the agent must make, by default after the latest user message or event.

        It may be `within` late and `early` early. With `at` or `delay` and neither of those, Gaia2's window holds.
        """
        specs = {name: argument_check(name, spec) for name, spec in (checks or {}).items()}
        operation = self._operation(tool)[1]
        if not (operation.for_agent and operation.writes):
            raise InputError(f"{tool} is not a write that agents can make. Expect a method marked @write.")
        given = dict(args or {})
        for name, spec in specs.items():
            _require_argument(operation, name)
            if name not in given and (spec != {"any": True} or operation.signature[name].required):
                given[name] = example_for(name, spec)
        event = replace(self._step("expected", tool, given, id), checks=specs)
        trigger = (self._last_trigger.id,) if self._last_trigger else ()
        event = self._placed(event, at, after, delay, tuple(self._loose_ends) if event.ends_turn else trigger)
        return self._add(_with_window(event, at is not None or delay is not None, within, early))

    def reply(
        self,
        text: str | None = None,
        *,
        id: str | None = None,
        at: Duration | None = None,
        after: After = None,
        delay: Duration | None = None,
        within: Duration | None = None,
        early: Duration | None = None,
        check: Any = None,
    ) -> str:
        """The agent's message to the user, which ends the turn. With no text and no check, any message will do."""
        if text is None and check is None:
            text, check = "Done.", "any"
        return self.expect(
            f"{USER_APP}.send_message_to_user",
            {} if text is None else {"content": text},
            id=id,
            at=at,
            after=after,
            delay=delay,
            within=within,
            early=early,
            checks=None if check is None else {"content": check},
        )

    def forbid(self, tool: str, args: Mapping[str, Any] | None = None) -> None:
        """Fail the episode on any successful call of the tool whose arguments include these."""
        app, operation = self._operation(tool)
        given = _arguments(operation, args)
        for name, value in given.items() if self._zone else ():  # spelt as a call's arguments are
            if not operation.signature[name].problem(value):
                given[name] = operation.signature[name].canonical(value, self._zone)
        self._forbidden.append(Forbidden(app, operation.name, given))

    def final(self, holds: Holds, description: str | None = None) -> Holds:
        """Add a check on the final state: a function of the apps by name. Works as a decorator."""
        words = (inspect.getdoc(holds) or "").partition("\n")[0] or getattr(holds, "__name__", "").replace("_", " ")
        self._final.append(StateCheck(description or words or f"check {len(self._final) + 1}", holds))
        return holds

    def final_read(
        self,
        tool: str,
        args: Mapping[str, Any] | None = None,
        *,
        path: str = "",
        description: str | None = None,
        **wanted: Json,
    ) -> None:
        """Check the final state through a read tool: its result, at `path`, by equals, count, contains or lacks."""
        app, operation = self._operation(tool)
        if operation.writes:
            raise InputError(f"{tool} is not a read. Name a method marked @read.")
        if not wanted or not wanted.keys() <= {"equals", "count", "contains", "lacks"}:
            raise InputError("say what the result must be, with equals, count, contains or lacks.")
        try:
            bound = operation.bind(_arguments(operation, args), self._zone)
        except ToolError as error:
            raise InputError(str(error)) from None
        check = ReadCheck(app, operation.name, bound, wanted, tuple(filter(None, path.split("."))))
        words = ", ".join(f"{test} {to_json(value)}" for test, value in wanted.items())
        self.final(check, description or f"{tool} {path}".strip() + f": {words}")

    def build(self, source: str = "") -> Scenario:
        """The validated scenario. `source` names its file in errors."""
        scenario = replace(
            self._base,
            apps=tuple(self._apps.values()),
            events=tuple(self._events),
            background=tuple(self._background),
            forbidden=tuple(self._forbidden),
            final=tuple(self._final),
            people=tuple(self._people.values()),
            source=source,
        )
        _check_script(validate(scenario))
        return scenario

    def _operation(self, tool: str) -> tuple[str, Operation]:
        app, _, function = tool.replace("__", ".", 1).partition(".") if "." not in tool else tool.partition(".")
        if not function:
            raise InputError(f"'{tool:.80}' names no tool. Write it as App.function.")
        if app not in self._apps:
            try:
                self.app(app)
            except InputError:
                known = [*self._apps, "Emails", "Calendar", "Contacts", "Messages", "Chats", "Shopping", "Files"]
                raise InputError(f"unknown app '{app:.80}'. {suggest(app, dict.fromkeys(known))}") from None
        functions = operations(app_class(self._apps[app].kind))
        if function not in functions:
            raise InputError(f"unknown tool '{function:.80}' of {app}. {suggest(function, functions)}")
        return app, functions[function]

    def _step(
        self, kind: Literal["user", "env", "expected"], tool: str, args: Mapping[str, Any] | None, key: str | None
    ) -> ScenarioEvent:
        app, operation = self._operation(tool)
        name = "user" if kind == "user" else "reply" if operation.name == "send_message_to_user" else operation.name
        key = key or f"{len(self._events) + len(self._background) + 1:02}-{name}"
        return ScenarioEvent(key, kind, app, operation.name, _arguments(operation, args))

    def _placed(
        self, event: ScenarioEvent, at: Duration | None, after: After, delay: Duration | None, usual: tuple[str, ...]
    ) -> ScenarioEvent:
        parents = usual if after is None else tuple(map(str, [after] if isinstance(after, str) else after))
        if at is None:
            return replace(event, after=parents, delay=0.0 if delay is None else parse_duration(delay))
        if delay is not None or (after is not None and event.kind != "expected"):
            raise InputError("`at` counts from the start. To count from another step, give `after` and `delay`.")
        if event.kind != "expected":
            parents = self._last_reply
        first = self._events[0] if self._events else None
        if not parents or (first and parents == (first.id,) and not first.after and not first.delay):
            return replace(event, after=parents, delay=parse_duration(at))
        return replace(event, after=parents, at=self._base.start_time + parse_duration(at))

    def _add(self, event: ScenarioEvent) -> str:
        self._events.append(event)
        for parent in event.after:
            self._loose_ends.pop(parent, None)
        self._loose_ends[event.id] = None
        if event.ends_turn:
            self._last_reply, self._loose_ends = (event.id,), {event.id: None}
        self._last_trigger = event if event.kind != "expected" or event.ends_turn else self._last_trigger
        return _Step(event.id)


def _with_window(event: ScenarioEvent, timed: bool, within: Duration | None, early: Duration | None) -> ScenarioEvent:
    if early is not None and not timed:
        raise InputError("`early` needs a moment to be early for. Give `at` or `delay` too.")
    if within is not None:
        event = replace(event, comparator="before", early=0.0, late=parse_duration(within))
    if early is not None:
        event = replace(event, early=parse_duration(early))
    return replace(event, comparator="equal") if timed else event


def _require_argument(operation: Operation, name: str) -> None:
    if name not in operation.signature:
        raise InputError(f"{operation.name} has no argument '{name:.80}'. {suggest(name, operation.signature)}")


def _arguments(operation: Operation, args: Mapping[str, Any] | None) -> JsonObject:
    def prepared(name: str, value: Json) -> Json:
        _require_argument(operation, name)
        if isinstance(value, _Step):
            return f"{{{{{value}}}}}"
        problem = operation.signature[name].problem
        # An unquoted 42 in YAML, where text is wanted.
        return str(value) if type(value) is int and problem(value) and not problem(str(value)) else to_plain(value)

    return {name: prepared(name, value) for name, value in (args or {}).items()}


def _check_script(scenario: Scenario) -> None:
    graph = graph_of(scenario)
    ids = dict.fromkeys(event.id for event in (*graph.order, *scenario.background))
    if all(event.kind != "user" for event in graph.order):
        raise scenario.error("no message from the user gives the agent a task. Add one.")
    for event in (*graph.order, *scenario.background):
        for value in event.args.values():
            if isinstance(value, str) and re.fullmatch(r"\{\{[\w.-]+\}\}", value) and not placeholder(value, ids):
                raise scenario.error(f"{value} names no step. {suggest(value[2:-2], ids)}", event)
    endings = {graph.turn[event.id]: event.id for event in graph.order if event.ends_turn}
    for event in graph.order:
        if (ending := endings.get(graph.turn[event.id])) and graph.due[event.id] > graph.due[ending]:
            raise scenario.error(
                f"unreachable, because it comes after '{ending}' has ended its turn. "
                "Name it in that reply's `after`, put it after the reply, or make it a background event.",
                event,
            )


def _moment(value: datetime | str | float, zone: tzinfo) -> float:
    seconds: float | None = None
    with suppress(ValueError, OverflowError):
        if isinstance(value, str):
            zone = UTC if value.strip().upper().endswith("UTC") else zone
            value = datetime.fromisoformat(value.strip().upper().removesuffix("UTC").strip().replace("/", "-"))
        seconds = (
            value.replace(tzinfo=value.tzinfo or zone).timestamp() if isinstance(value, datetime) else float(value)
        )
    if seconds is None or not 0 <= seconds <= LAST_MOMENT:
        raise InputError(f'start: {value!r:.60} is no moment from 1970 on. Write it like "2024-10-15 09:00:00".')
    return seconds
