"""What a perfect reader of the task knows: the writes, their delays, and what each waits on.

It holds no event's time and no id that the run will create.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from ...environment.app import operations
from ...environment.apps import app_class
from ...environment.scenarios.graph import graph_of
from ...environment.scenarios.placeholders import placeholder
from ...environment.scenarios.scenario import AppSetup, Scenario, ScenarioEvent
from ...environment.simulation.notifications import Level, headline
from ...protocols.base import Json, JsonObject
from ...protocols.world import SEND_TO_USER
from .clues import Clue, clue_for, look_up
from .view import records

_LETTERS = {"user": "u", "env": "e", "expected": "x"}


@dataclass(frozen=True)
class Read:
    app: str
    tool: str
    args: JsonObject


@dataclass(eq=False)
class Happening:
    """An event in the world that some write waits on, or one that looks like it."""

    label: str
    turn: int
    app: str
    headline: str
    detail: JsonObject
    """What its notification says; None for an id that the run has yet to create."""
    notifies: bool
    clue: Clue | None
    probe: Read | None
    _searched: dict[int, tuple[Json, list[tuple[Json, float | None]]]] = field(default_factory=dict[int, Any])

    def sightings(self, data: Json) -> list[tuple[Json, float | None]]:
        """The records in a result that are this event: each one's id, and its time if it has one."""
        if id(data) not in self._searched:  # the same results come again in every later prompt
            found = [(self.clue and self.clue.shows(record), record.get("timestamp")) for record in records(data)]
            dated = [(value, float(time) if isinstance(time, int | float) else None) for value, time in found if value]
            self._searched[id(data)] = data, dated
        return self._searched[id(data)][1]

    def is_announced_by(self, notice: JsonObject) -> bool:
        is_its_kind = notice.get("app") == self.app and notice.get("text", "").partition(" (")[0] == self.headline
        data = notice.get("data", {})
        return (
            is_its_kind
            and data.keys() == self.detail.keys()
            and all(value in (None, data[name]) for name, value in self.detail.items())
        )


@dataclass(eq=False)
class Write:
    label: str
    turn: int
    app: str
    tool: str
    args: JsonObject
    """Placeholders name labels."""
    parents: list[str]
    """Its delay counts from the latest of these."""
    uses: list[str]
    """The labels whose results are among its arguments."""
    delay: float
    at: float | None
    early: float | None
    late: float | None
    """The window around its due time; None where it has no bound."""
    follows: list[str] = field(default_factory=list[str])
    """Writes that only have to come first."""

    @property
    def needs(self) -> list[str]:
        return [*self.parents, *self.uses, *self.follows]

    @property
    def ends_turn(self) -> bool:
        return self.tool == SEND_TO_USER

    @property
    def wait(self) -> float:
        """How long after its parents it must be held back."""
        return 0.0 if self.early is None else self.delay


class Script:
    def __init__(self, scenario: Scenario, offered_name: Callable[[str, str], str], level: Level) -> None:
        graph = graph_of(scenario)
        self._offered_name, self._level = offered_name, level
        self._setups = {setup.name: setup for setup in scenario.apps}
        self._labels: dict[str, str] = {}
        by_kind: dict[str, list[ScenarioEvent]] = {"user": [], "env": [], "expected": []}
        for event in graph.order:
            by_kind[event.kind].append(event)
            self._labels[event.id] = f"{_LETTERS[event.kind]}{len(by_kind[event.kind])}"
        self.turns = graph.turns
        self.user_messages = [self._labels[event.id] for event in by_kind["user"]]
        writes = [self._write(event, graph.turn[event.id]) for event in by_kind["expected"]]
        self.writes = {write.label: write for write in sorted(writes, key=lambda write: (write.turn, write.ends_turn))}
        self.endings = {write.turn: write for write in writes if write.ends_turn}
        for write in writes:
            if not write.ends_turn and write.turn in self.endings:
                self.endings[write.turn].follows.append(write.label)
        used = {label for write in writes for label in write.uses}
        happenings = [self._happening(event, graph.turn[event.id], used) for event in by_kind["env"]]
        self.happenings = {happening.label: happening for happening in happenings}
        apps = dict.fromkeys(write.app for write in writes if not write.ends_turn)
        self.look_ups = {
            app: read for app in apps if (read := self._read(self._setups[app], look_up(self._setups[app])))
        }

    def _write(self, event: ScenarioEvent, turn: int) -> Write:
        args: dict[str, Any] = {name: value for name, value in event.args.items() if value is not None}
        uses: list[str] = []
        for name, value in args.items():
            if found := placeholder(value, self._labels):
                uses.append(self._labels[found[0]])
                args[name] = "{{" + ".".join([uses[-1], *found[1]]) + "}}"
        is_timed = event.delay > 1 or event.comparator is not None or event.at is not None
        return Write(
            label=self._labels[event.id],
            turn=turn,
            app=event.app,
            tool=SEND_TO_USER if event.ends_turn else self._offered_name(event.app, event.function),
            args=args,
            parents=[self._labels[parent] for parent in event.after],
            uses=uses,
            delay=event.delay,
            at=event.at,
            early=event.early if is_timed and event.comparator != "before" else None,
            late=event.late if is_timed and event.comparator != "after" else None,
        )

    def _happening(self, event: ScenarioEvent, turn: int, used: set[str]) -> Happening:
        setup, label = self._setups[event.app], self._labels[event.id]
        operation = operations(app_class(setup.kind))[event.function]
        notifies = self._level != "low" and operation.notify in ("medium", self._level)
        args = {name: value for name, value in event.args.items() if not placeholder(value, self._labels)}
        clue = clue_for(setup, event.function, args, needs_more=not notifies or label in used)
        detail = {name: args.get(name) for name in operation.signature if name == operation.detail}
        return Happening(
            label, turn, event.app, headline(event.function), detail, notifies, clue, self._read(setup, clue)
        )

    def _read(self, setup: AppSetup, clue: Clue | None) -> Read | None:
        return clue and Read(setup.name, self._offered_name(setup.name, clue.function), clue.args)
