"""One episode: a team in a simulated world, with the verifier at the gate, ending in a trace with a verdict."""

import itertools
import time
import traceback
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

import structlog

from ...environment.file_content import FileContent
from ...environment.scenarios.scenario import Scenario
from ...environment.simulation.clock import SimulationStopped, simulate
from ...environment.simulation.conditions import Conditions
from ...environment.simulation.world import Simulation
from ...models import connect, with_latency
from ...models.metering import Meter, metered_by
from ...models.pace import pace_key, usual_seconds
from ...models.spec import ModelSpec, Resolver
from ...protocols.base import JsonObject
from ...protocols.errors import ModelError, ToolError, describe_crash
from ...protocols.events import Action, Event, Fault
from ...protocols.logs import log
from ...protocols.model import Model
from ...protocols.trace import Trace, TraceHeader
from ...protocols.verdict import Verdict
from ...protocols.world import TurnGate, World
from ...teams import Team
from ...verifier import Judge
from ...verifier.offline import with_faults
from ...verifier.reference import Reference, build_reference
from ...verifier.verifier import Verifier
from ..rehearsal import Rehearsal, is_rehearsal
from .entrants import Player, describe, enter, models_of, uses_stand_in
from .oracle import OracleTeam

USUAL_SECONDS = "usual_seconds"


@dataclass(frozen=True)
class Episode:
    """All that decides how an episode goes. With modelled latency, equal episodes give equal traces."""

    scenario: Scenario
    player: Player
    conditions: Conditions = field(default_factory=Conditions)
    seed: int = 0
    team: str = ""
    run: int = 1
    settings: JsonObject = field(default_factory=dict[str, object])
    """For the trace's header."""


def play(
    scenario: Scenario,
    team: Player,
    *,
    conditions: Conditions | None = None,
    seed: int = 0,
    judge: Judge | None = None,
    timeout: float | None = None,
) -> Trace:
    """Play and judge one episode in this thread, which must have no running loop."""
    entrant, conditions = enter(team), conditions or Conditions()
    episode = Episode(scenario, entrant.player, conditions, seed, entrant.name, settings=describe(entrant.player))
    return play_episode(episode, reference_for(scenario, conditions), judge, timeout=timeout)


def reference_for(scenario: Scenario, conditions: Conditions) -> Reference:
    return build_reference(scenario, FileContent(conditions.files) if conditions.files else None)


def play_episode(
    episode: Episode,
    reference: Reference,
    judge: Judge | None = None,
    *,
    timeout: float | None = None,
    stop: Callable[[], str | None] = lambda: None,
    on_event: Callable[[Event], None] | None = None,
    intercept: Callable[[Resolver], Resolver] | None = None,
) -> Trace:
    """`stop` gives a reason once the episode should end early. Only a scenario that can't start raises."""
    if "gates" not in episode.settings:  # or it was recorded, and starts from what was known then
        episode = replace(episode, settings={**episode.settings, USUAL_SECONDS: _usual_seconds(episode.player)})
    verifier = Verifier(reference, judge=judge)
    began = time.monotonic()
    gate_answers: list[dict[str, str] | None] = []

    async def gate(turn: int, log: Sequence[Action]) -> dict[str, str] | None:
        gate_answers.append(await verifier.gate(turn, log))
        return gate_answers[-1]

    with structlog.contextvars.bound_contextvars(episode=f"{episode.team}/{episode.scenario.id}/{episode.run}"):
        log.debug("episode started", seed=episode.seed)
        stage = Stage(episode, gate, on_event, intercept=intercept)
        events = stage.perform(timeout, stop)
        actions = [event for event in events if isinstance(event, Action)]
        failed_checks = stage.simulation.failed_state_checks()
        left = None if timeout is None or judge is None else max(0.0, timeout - (time.monotonic() - began))
        verdict = None if stage.stopped else _verdict_within(left, verifier, actions, failed_checks)
        if verdict is None:  # no more time or money may go into it
            if not stage.stopped:
                events.append(stage.fault("crash", f"the judge ran past the limit of {timeout:g} s of wall time"))
            verifier = Verifier(reference)
            verdict = simulate(lambda: verifier.verdict(actions, failed_checks))
        if stage.unhandled and verdict.outcome == "fail":
            verdict = verdict.model_copy(update={"reason": f"{verdict.reason} {stage.unhandled}"})
        verdict = with_faults(verdict, events)
        log.info("episode ended", verdict=verdict.outcome, reason=verdict.reason)
    rehearsed = stage.has_rehearsed  # perhaps inside a user's own model
    stage.close()
    header = TraceHeader(
        start_time=episode.scenario.start_time,
        scenario_id=episode.scenario.id,
        team=episode.team,
        run=episode.run,
        seed=episode.seed,
        stand_in=rehearsed or uses_stand_in(episode.player),
        settings={**episode.settings, "conditions": episode.conditions.model_dump(mode="json"), "gates": gate_answers},
        reference=verifier.stored(actions, failed_checks),
    )
    return Trace(header, events, verdict)


def _usual_seconds(player: Player) -> dict[str, float]:
    specs = [model for model in models_of(player) if isinstance(model, ModelSpec)]
    return {pace_key(spec): seconds for spec in specs if (seconds := usual_seconds(spec, simulated=True)) is not None}


def _verdict_within(
    seconds: float | None, verifier: Verifier, actions: Sequence[Action], failed_checks: Sequence[str]
) -> Verdict | None:
    try:
        return simulate(lambda: verifier.verdict(actions, failed_checks), timeout=seconds)
    except SimulationStopped:
        return None


class Stage:
    """Runs an episode's team in its world.

    `resolve` replaces every named model, as a replay does. `intercept` wraps the usual resolver, as a fork does.
    """

    def __init__(
        self,
        episode: Episode,
        gate: TurnGate,
        on_event: Callable[[Event], None] | None = None,
        resolve: Resolver | None = None,
        intercept: Callable[[Resolver], Resolver] | None = None,
    ) -> None:
        self._episode = episode
        self._on_event = on_event
        self._resolve = resolve or (intercept(self._connect) if intercept else self._connect)
        self._oracle = OracleTeam(episode.scenario) if isinstance(episode.player, str) else None
        self._models: dict[ModelSpec, Model] = {}
        self.stopped = False
        self.unhandled: str | None = None
        self._is_replay = resolve is not None
        self.simulation = Simulation(
            episode.scenario, episode.conditions, episode.seed, gate, self._observe, self._connect_person
        )

    def perform(self, timeout: float | None, stop: Callable[[], str | None]) -> list[Event]:
        """The episode's events. If it broke off, the last is a `Fault` that says why."""
        start = self._episode.scenario.start_time
        try:
            simulate(lambda: self.simulation.run(self._act), start=start, timeout=timeout, stop=lambda: bool(stop()))
        except SimulationStopped as error:
            self.stopped = True
            kind, detail = "crash", stop() or str(error)
        except (Exception, SystemExit, BaseExceptionGroup) as error:
            if isinstance(cause := first_cause(error), KeyboardInterrupt):
                raise cause from None
            log.warning("episode crashed", traceback="".join(traceback.format_exception(error)))
            kind, detail = "provider" if isinstance(cause, ModelError) else "crash", describe_crash(cause)
            if isinstance(cause, ToolError) and not isinstance(self._episode.player, Team):
                # Tools fail by design, so an agent that lets one end it has failed, and the run has not.
                kind, self.unhandled = "limit", (detail := f"The agent ended on a tool error: {cause}")
        else:
            return list(self.simulation.events)
        return [*self.simulation.events, self.fault(kind, detail)]

    def close(self) -> None:
        """Let go of the world. A team's objects form cycles, which would keep it until a full collection."""
        self.simulation.close()
        vars(self).clear()

    def fault(self, kind: Literal["provider", "crash", "limit"], detail: str) -> Fault:
        last = max((event.time for event in self.simulation.events), default=self._episode.scenario.start_time)
        return Fault(time=last, agent="episode", kind=kind, detail=detail)

    async def _act(self, world: World) -> None:
        self._world, numbers = world, itertools.count(1)
        with metered_by(Meter(world.record, lambda: f"d{next(numbers)}", "agent", "agent", self._resolve)):
            await self._play(world)

    async def _play(self, world: World) -> None:
        player = self._episode.player
        if isinstance(player, Team):
            usual = self._episode.settings.get(USUAL_SECONDS, {})
            await player.start(world, resolve=self._resolve, seed=self._episode.seed, usual_seconds=usual).serve()
        elif isinstance(player, str):
            assert self._oracle
            await self._oracle.run(world, self.simulation.offered_name)
        else:
            await player(world)

    def _observe(self, event: Event) -> None:
        if self._oracle:
            self._oracle.observe(event)
        if self._on_event:
            self._on_event(event)

    def _connect(self, spec: ModelSpec) -> Model:
        if spec not in self._models:
            self._models[spec] = self._rehearsal.model(spec) if is_rehearsal(spec) else connect(spec)
        return self._models[spec]

    @property
    def has_rehearsed(self) -> bool:
        return any(map(is_rehearsal, self._models))

    def _connect_person(self, model: str | Model) -> Model:
        """A person's delay is the scenario's, so their model's own time doesn't count."""
        if not isinstance(model, str) and not self._is_replay:
            return with_latency(model, "0s")
        spec = ModelSpec(name=model if isinstance(model, str) else model.name, latency="0s")
        return self._resolve(spec) if self._is_replay else connect(spec)

    @cached_property
    def _rehearsal(self) -> Rehearsal:
        episode = self._episode
        return Rehearsal(episode.scenario, self.simulation, self._world, episode.seed, episode.conditions.notifications)


def first_cause(error: BaseException) -> BaseException:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]  # pyright: ignore[reportUnknownVariableType, reportUnknownMemberType]
    return error  # pyright: ignore[reportUnknownVariableType]
