"""A scenario's events as a validated graph, with the turn and the due time of each."""

import importlib
import math
import weakref
from collections.abc import Iterable
from typing import Any

from ...protocols.durations import MAX_SECONDS
from .scenario import Scenario, ScenarioEvent

MAX_EVENTS = 10_000


def graph_library() -> Any:
    """networkx, which takes a while to import."""
    return importlib.import_module("networkx")


class EventGraph:
    """Keys are event ids. `due` is in seconds after the start, for an agent that is exactly on time."""

    def __init__(self, scenario: Scenario) -> None:
        networkx = graph_library()
        self.events = _index(scenario)
        graph = networkx.DiGraph()
        graph.add_nodes_from(self.events)
        graph.add_edges_from((parent, event.id) for event in scenario.events for parent in event.after)
        try:
            parents_first: list[str] = list(networkx.topological_sort(graph))
        except networkx.NetworkXUnfeasible:
            raise _cycle_error(scenario, self.events, graph) from None
        self.parents: dict[str, tuple[str, ...]] = {key: tuple(graph.pred[key]) for key in self.events}
        self.children: dict[str, tuple[str, ...]] = {key: tuple(graph.succ[key]) for key in self.events}
        self.turn: dict[str, int] = {}
        self.due: dict[str, float] = {}
        for key in parents_first:
            self._place(self.events[key], scenario.start_time)
        self.turns = max(self.turn.values()) + 1
        ranked: Iterable[str] = networkx.lexicographical_topological_sort(graph, key=self._rank)
        self.order: tuple[ScenarioEvent, ...] = tuple(self.events[key] for key in ranked)
        """Parents first, then by due time and id. A message to the user comes last among its turn's ties."""
        self._check_turns(scenario)

    def _place(self, event: ScenarioEvent, start_time: float) -> None:
        parents = self.parents[event.id]
        self.turn[event.id] = max((self.turn[key] + self.events[key].ends_turn for key in parents), default=0)
        ready = max((self.due[key] for key in parents), default=0.0)
        self.due[event.id] = round(ready + event.delay if event.at is None else max(ready, event.at - start_time), 6)

    def _rank(self, key: str) -> tuple[float, int, bool, str]:
        return self.due[key], self.turn[key], self.events[key].ends_turn, key

    def _check_turns(self, scenario: Scenario) -> None:
        endings: dict[int, str] = {}
        for event in self.order:
            if event.ends_turn and (other := endings.setdefault(self.turn[event.id], event.id)) != event.id:
                raise scenario.error(
                    f"unreachable, because '{other}' already ends this turn. "
                    "Put a user message or an event between two messages to the user.",
                    event,
                )
            parents = [self.events[key] for key in self.parents[event.id]]
            if event.kind == "expected" and not parents:
                raise scenario.error(
                    "unreachable, because nothing leads to this write. Put it after a user message or an event.", event
                )
            if event.kind == "expected" and any(parent.ends_turn for parent in parents):
                raise scenario.error(
                    "unreachable, because it directly follows a message to the user, which ends the turn. "
                    "Put a user message or an event between them.",
                    event,
                )


def _index(scenario: Scenario) -> dict[str, ScenarioEvent]:
    if not scenario.events:
        raise scenario.error("it has no events. Add at least the user's task.")
    if (count := len(scenario.events) + len(scenario.background)) > MAX_EVENTS:
        raise scenario.error(f"{count:,} events are more than the limit of {MAX_EVENTS:,}. Split the scenario.")
    taken: set[str] = set()
    for group in scenario.events, scenario.background:
        ids = taken | {event.id for event in group}
        for event in group:
            if event.id in taken:
                raise scenario.error("two events have this id. Rename one.", event)
            taken.add(event.id)
            if not 0 <= event.delay <= MAX_SECONDS or (event.at is not None and not 0 <= event.at < math.inf):
                raise scenario.error("its time must lie between 0 and ten years.", event)
            if (missing := next((key for key in event.after if key not in ids), None)) is not None:
                if any(each.id == missing for each in scenario.background):
                    raise scenario.error(
                        f"it follows the background event '{missing}'. Make both the same kind.", event
                    )
                raise scenario.error(f"its parent '{missing}' is missing. Name the id of another event.", event)
    return {event.id: event for event in scenario.events}


def _cycle_error(scenario: Scenario, events: dict[str, ScenarioEvent], graph: Any) -> Exception:
    networkx = graph_library()
    # Searching one strongly connected part keeps this linear.
    parts: Iterable[set[str]] = networkx.strongly_connected_components(graph)
    start = min(min(part) for part in parts if len(part) > 1 or graph.has_edge(min(part), min(part)))
    cycle: list[str] = [edge[0] for edge in networkx.find_cycle(graph, start)]
    shown = " -> ".join(cycle[:8] + ["..."] * (len(cycle) > 8) + cycle[:1])
    return scenario.error(f"it is part of a cycle: {shown}. Remove one of these links.", events[cycle[0]])


_graphs: dict[int, EventGraph] = {}


def graph_of(scenario: Scenario) -> EventGraph:
    """The scenario's graph, built once and kept for as long as the scenario lives."""
    if (graph := _graphs.get(id(scenario))) is None:
        graph = _graphs[id(scenario)] = EventGraph(scenario)
        weakref.finalize(scenario, _graphs.pop, id(scenario), None)
    return graph
