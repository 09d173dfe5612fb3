"""Which of the world's events are due when, in a run with a real agent."""

import heapq
import itertools
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence

from ...protocols.base import Json
from ...protocols.events import Action
from ..scenarios.graph import EventGraph
from ..scenarios.placeholders import placeholder, resolve
from ..scenarios.scenario import ScenarioEvent

_MOST_CANDIDATES = 50


class Timeline:
    """An event is due its delay after the last of its parents has happened."""

    def __init__(self, graph: EventGraph, background: Sequence[ScenarioEvent], start: float, shift: float) -> None:
        """`shift` is how far the run's clock is ahead of the scenario's own dates."""
        self.results: dict[str, Json] = {}
        self._graph = graph
        self._shift = shift
        self._heap: list[tuple[float, str]] = []
        self._events = {event.id: event for event in (*graph.order, *background) if event.kind != "expected"}
        self._parents_left = {key: len(set(event.after)) for key, event in self._events.items()}
        self._children: defaultdict[str, list[ScenarioEvent]] = defaultdict(list)
        for event in self._events.values():
            for parent in set(event.after):
                self._children[parent].append(event)
            if not event.after:
                self._schedule(event, start)
        self._endings = {graph.turn[event.id]: event.id for event in graph.order if event.ends_turn}
        self._awaited = self._awaited_writes()
        self._guesses: dict[str, int] = {}  # in how many arguments the best write so far differs

    @property
    def next_due(self) -> float:
        return self._heap[0][0] if self._heap else math.inf

    def pop(self) -> tuple[float, ScenarioEvent]:
        due, key = heapq.heappop(self._heap)
        return due, self._events[key]

    def add(self, event: ScenarioEvent, now: float) -> None:
        """An event that the script doesn't hold, due its delay from now."""
        self._events[event.id] = event
        self._schedule(event, now)

    def happened(self, key: str, time: float) -> None:
        for child in self._children.pop(key, ()):
            self._parents_left[child.id] -= 1
            if not self._parents_left[child.id]:
                self._schedule(child, time)

    def agent_wrote(self, action: Action, turn: int) -> None:
        """Take the write for the expected one that it most resembles, until a gate knows better."""
        candidates = self._awaited.get((turn, action.app, action.function))
        if not candidates:
            return

        def differences(key: str) -> int:
            wanted = resolve(candidates[key].args, self.results)
            return sum(action.args.get(name) != value for name, value in wanted.items())

        scores: dict[str, int] = {}
        for key in itertools.islice(candidates, _MOST_CANDIDATES):
            scores[key] = differences(key)
            if not scores[key]:
                break
        better = [key for key, score in scores.items() if score < self._guesses.get(key, math.inf)]
        if not better:
            return
        key = min(better, key=lambda key: (scores[key], key in self._guesses))
        self._guesses[key], self.results[key], event = scores[key], action.result, candidates.pop(key)
        if scores[key]:
            candidates[key] = event  # a later write may fit better
        self.happened(key, action.time)

    def turn_ended(self, turn: int, time: float, matches: Mapping[str, Action]) -> None:
        self.results.update({key: action.result for key, action in matches.items()})
        self.happened(self._endings[turn], time)

    def _schedule(self, event: ScenarioEvent, ready: float) -> None:
        due = ready + event.delay if event.at is None else max(ready, event.at + self._shift)
        heapq.heappush(self._heap, (round(due, 6), event.id))

    def _awaited_writes(self) -> dict[tuple[int, str, str], dict[str, ScenarioEvent]]:
        """The expected writes, by turn and tool, wherever the world waits for one of them or needs its result."""
        needed = set(self._children)
        for event in self._events.values():
            needed.update(
                found[0] for value in event.args.values() if (found := placeholder(value, self._graph.events))
            )
        groups: defaultdict[tuple[int, str, str], dict[str, ScenarioEvent]] = defaultdict(dict)
        for event in self._graph.order:
            if event.kind == "expected" and not event.ends_turn:
                groups[self._graph.turn[event.id], event.app, event.function][event.id] = event
        return {key: group for key, group in groups.items() if not needed.isdisjoint(group)}
