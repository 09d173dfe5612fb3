"""A plan for a scenario that has no solver: the reference solution's one path, with the look-ups that it takes."""

import functools
import operator
import re
from dataclasses import replace
from typing import NamedTuple, cast

from ...environment.scenarios.graph import graph_of
from ...environment.scenarios.placeholders import placeholder
from ...environment.scenarios.scenario import Scenario, ScenarioEvent
from ...protocols.base import Json, JsonObject
from ..plans import Call, Event, Feed, Moment, Plan, Solver, Value, latest, on_the_clock
from ..plans.plan import Block, Write
from ..plans.progress import holds
from .clues import Clue, clue_for
from .places import Places, is_looked_up

AT_ONCE = 2.0
"""A delay up to this stands for "at once" in the task's words."""
_NAME = r"\b[A-Z][a-z]{2,}"


def _words(text: str) -> set[str]:
    return set(re.findall(r"[^\W_]+", text.lower()))


def oracle_path(scenario: Scenario) -> Solver:
    return lambda plan: _Path(scenario, plan).lay()


class _Past(NamedTuple):
    event: ScenarioEvent
    clue: Clue
    found: Event


class _Path:
    def __init__(self, scenario: Scenario, plan: Plan) -> None:
        self._scenario, self._plan, self._graph = scenario, plan, graph_of(scenario)
        self._setups, self._places = {setup.name: setup for setup in scenario.apps}, Places(scenario)
        self._ids = {event.id for event in scenario.events}
        self._moments: dict[str, Moment] = {}
        self._results: dict[str, Value] = {}
        self._events: list[_Past] = []
        self._messages = 0
        self._turn_began = self._asked = plan.start

    def lay(self) -> None:
        turn, is_open = self._graph.turn, False
        for event in sorted(self._graph.order, key=lambda event: (turn[event.id], event.ends_turn)):
            if event.kind == "user":
                self._moments[event.id] = self._asked = self._plan.asked(self._messages)
                self._messages += 1
                self._places.words += f" {event.args.get('content')}"
            elif event.kind == "env":
                self._happening(event)
            else:
                self._moments[event.id] = write = self._write(event)
                self._results[event.id] = write.result
            is_open = is_open if event.kind == "env" else not event.ends_turn
        if is_open:
            self._plan.tell("Done.", after=[Block(list(self._plan.root.steps)), self._asked])

    def _happening(self, event: ScenarioEvent) -> None:
        args = {name: value for name, value in event.args.items() if not placeholder(value, self._ids)}
        clue = clue_for(
            self._setups[event.app],
            event.function,
            args,
            self._places.words,
            needs_record=self._gives_a_value(event, args),
        )
        if name := self._telling_name(event):
            clue = replace(clue, sender=name, marks=name, source=replace(clue.source, match=None))
        turn = self._graph.turn
        earlier = [
            past for past in self._events if past.event.app == event.app and turn[past.event.id] == turn[event.id]
        ]
        # A flag that is set back looks as it did at first, so it counts only after the change before it.
        flips = [
            past.found for past in earlier if "item_id" in args and past.event.args.get("item_id") == args["item_id"]
        ]
        feed = clue.within(Feed(clue.source, flips[-1] if flips else self._turn_began))
        found = feed.nth(1 if flips else 1 + sum(past.clue.marks == clue.marks for past in earlier))
        self._moments[event.id], self._results[event.id] = found, clue.id_in(found.record)
        self._events.append(_Past(event, clue, found))

    def _telling_name(self, event: ScenarioEvent) -> str:
        """The name by which the user knows an email's sender, if no other email or write turns on its text."""
        sender, said = event.args.get("sender"), _words(self._places.words)
        names = _words(str(sender or "").partition("@")[0]) & set(map(str.lower, re.findall(_NAME, self._places.words)))
        if not names or event.args.get("folder_name") not in (None, "INBOX"):
            return ""
        name, writes = min(names), [other for other in self._scenario.events if other.kind == "expected"]
        for email in (other for other in self._scenario.events if name in str(other.args.get("sender")).lower()):
            text = _words(f"{email.args.get('subject', '')} {email.args.get('content', '')}") - said
            answers = [write for write in writes if email.id in write.after]
            is_used = any(text & _words(str(value)) for write in answers for value in write.args.values())
            if is_used or not answers or email.args["sender"] != sender or email.app != event.app:
                return ""
        return name

    def _gives_a_value(self, event: ScenarioEvent, args: JsonObject) -> bool:
        writes = [other for other in self._scenario.events if other.kind == "expected"]
        values = [value for name, value in args.items() if isinstance(value, str) and is_looked_up(name, value)]
        unsaid = [value for value in values if not holds(self._places.words, value)]
        return any(holds(write.args, "{{" + event.id) for write in writes) or any(
            holds(write.args, value) for write in writes if event.id in write.after for value in unsaid
        )

    def _write(self, event: ScenarioEvent) -> Write:
        args = {name: self._argument(event, name, value) for name, value in event.args.items() if value is not None}
        parents = [self._moments[parent] for parent in event.after] or [self._plan.start]
        due = latest(*parents) + event.delay if event.delay > AT_ONCE else latest(*parents)
        due = due if event.at is None else on_the_clock(event.at)
        is_timed = event.delay > 1 or event.comparator is not None or event.at is not None
        at = due if is_timed and event.comparator != "before" else None
        if event.ends_turn:
            steps = Block(list(self._plan.root.steps))
            self._turn_began = write = self._plan.tell(args.get("content", " "), at=at, after=[steps, *parents])
        else:
            write = self._plan.do(Call(event.app, event.function, args), at=at, after=parents)
        write.by = due if event.comparator == "before" else None
        return write

    def _argument(self, event: ScenarioEvent, name: str, value: Json) -> Json:
        if found := placeholder(value, self._ids):
            return functools.reduce(operator.getitem, found[1], self._results[found[0]])
        if isinstance(value, list):
            return [self._argument(event, name, item) for item in cast("list[Json]", value)]
        if isinstance(value, dict):
            return {key: self._argument(event, key, item) for key, item in cast(JsonObject, value).items()}
        if not (isinstance(value, str) and is_looked_up(name, value)) or holds(self._places.words, value):
            return value
        news = [
            past.found.record for past in self._events if past.event.id in event.after and holds(past.event.args, value)
        ]
        return self._places.sought(value, event.app, self._asked, news)
