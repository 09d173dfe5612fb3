"""The oracle team: it replays a scenario's reference solution through the `World`, to check the scenario."""

import math
from collections.abc import Callable

import anyio

from ...environment.scenarios.graph import graph_of
from ...environment.scenarios.placeholders import resolve
from ...environment.scenarios.scenario import USER_APP, Scenario, ScenarioEvent
from ...protocols.base import Json, JsonObject
from ...protocols.errors import ToolError
from ...protocols.events import Action, Event
from ...protocols.world import World

ORACLE = "oracle"
_ATTEMPTS = 200  # noise fails a call at random; even at a rate of 0.9, this many in a row is out of reach


class OracleTeam:
    """Makes each expected write when it is due. It must `observe` the episode, since some events notify nobody."""

    def __init__(self, scenario: Scenario) -> None:
        self._scenario = scenario
        self._graph = graph_of(scenario)
        self._times: dict[str, float] = {}
        self._results: dict[str, Json] = {}
        self._news: anyio.Event | None = None

    def observe(self, event: Event) -> None:
        if isinstance(event, Action) and event.source in ("user", "env"):
            self._times[event.id], self._results[event.id] = event.time, event.result
            if self._news:
                self._news.set()

    async def run(self, world: World, offered_name: Callable[[str, str], str]) -> None:
        for turn in range(self._graph.turns):
            events = [event for event in self._graph.order if self._graph.turn[event.id] == turn]
            await self._play(world, offered_name, [event for event in events if not event.ends_turn])
            # The message may be a sibling of the turn's other events, but whatever follows it is outside the turn.
            if messages := [event for event in events if event.ends_turn]:
                await self._play(world, offered_name, messages)
            else:
                await _call(world, offered_name(USER_APP, "send_message_to_user"), {"content": "Done."})

    async def _play(self, world: World, offered_name: Callable[[str, str], str], events: list[ScenarioEvent]) -> None:
        while events := [event for event in events if event.id not in self._times]:
            event = min(events, key=self._due)
            if (wait := self._due(event) - world.clock.now()) > 1e-6:
                self._news = anyio.Event()
                with anyio.move_on_after(wait):
                    await self._news.wait()
                continue
            began = world.clock.now()
            args = resolve(event.args, self._results)
            self._results[event.id] = await _call(world, offered_name(event.app, event.function), args)
            self._times[event.id] = began

    def _due(self, event: ScenarioEvent) -> float:
        """When the oracle should make this call: never, if it is the world's to make or a parent is still to come."""
        if event.kind != "expected" or any(parent not in self._times for parent in event.after):
            return math.inf
        if event.at is not None:
            return event.at
        return max((self._times[parent] for parent in event.after), default=self._scenario.start_time) + event.delay


async def _call(world: World, tool: str, args: JsonObject) -> Json:
    """The call's result. If it can't be made, the verdict names the write that is missing."""
    for _ in range(_ATTEMPTS):
        try:
            return await world.call(tool, args, agent=ORACLE)
        except ToolError as error:
            if error.kind != "failed":
                break
    return None
