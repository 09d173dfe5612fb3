"""Plays a recorded episode again from its own model replies, and says where it now goes another way."""

import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import zip_longest
from pathlib import Path
from typing import TypeVar, cast

from pydantic import ValidationError

from ...environment.formats.sources import Source
from ...environment.scenarios.scenario import Scenario
from ...environment.simulation.conditions import Conditions
from ...models.latency import Latency, parse_latency
from ...models.replay import Divergence, Replay
from ...models.spec import ModelSpec
from ...protocols.base import JsonObject, to_json
from ...protocols.errors import InputError
from ...protocols.events import Action, Event, Fault
from ...protocols.model import Model
from ...protocols.trace import Trace
from ...teams import PRESETS, Team, preset
from ...teams.spec.files import names_code
from ..episodes.entrants import Player, enter, main_models, with_named_models
from ..episodes.episode import Episode, Stage
from ..episodes.oracle import ORACLE
from ..results.metrics import calls_of
from ..results.store import inside
from ..results.stored_scenarios import is_same_scenario, pack_scenario, read_scenario
from ..sweeps.plan import find_scenarios

SAME_MOMENT = 1.0  # under measured latency, the recorded clock also ran while onbeat itself worked
_TIMEOUT = 600.0
_T = TypeVar("_T")


@dataclass(frozen=True)
class Replayed:
    trace: Trace
    """The episode as it went this time. It carries the recorded verdict, unless it diverged."""
    divergence: str | None
    """Where it first differed from the recording."""


@dataclass(frozen=True)
class Recording:
    """A trace, with all that is needed to play its episode again."""

    trace: Trace
    episode: Episode
    """Its team names every model, so that one resolver stands in for them all."""
    models: dict[str, ModelSpec | Model]
    """The team's models by role, as they were given."""

    @classmethod
    def load(cls, path: str | os.PathLike[str], team: Player | None, scenario: Source | None) -> "Recording":
        trace = Trace.load(path)
        header, settings = trace.header, trace.header.settings
        if "fork" in settings:
            raise InputError(
                f"{path}: this is a fork, whose team changed on the way. Give the trace that it came from."
            )
        try:
            conditions, _ = Conditions.model_validate(settings["conditions"]), list(settings["gates"])
        except (KeyError, TypeError, ValidationError):
            raise InputError(f"{path}: only an episode of `onbeat run` or `onbeat compare` can be replayed.") from None
        if team is None:
            player = _recorded_team(path, settings)
        elif isinstance(team, str) and team in PRESETS:
            player = _reshaped(path, _recorded_team(path, settings), team)
        else:
            player = enter(team).player
        models = player.models() if isinstance(player, Team) else {}
        player = with_named_models(player) if isinstance(player, Team) else player
        played = _recorded_scenario(Path(path), settings) if scenario is None else _find(scenario, header.scenario_id)
        return cls(trace, Episode(played, player, conditions, header.seed, header.team, header.run, settings), models)


def on_own_thread(play: Callable[[Callable[[], str | None]], _T], stop: Callable[[], str | None]) -> _T:
    """`play(stop)`, away from any loop that the caller runs, as a notebook does. Ctrl-C stops it too."""
    is_over = threading.Event()
    with ThreadPoolExecutor(1) as pool:
        try:
            return pool.submit(play, lambda: "it was interrupted" if is_over.is_set() else stop()).result()
        finally:
            is_over.set()


def replay(path: str | os.PathLike[str], team: Player | None = None, scenario: Source | None = None) -> Replayed:
    """Play a trace file's episode with no model or judge. By default, with the team and scenario that it records."""
    recording = Recording.load(path, team, scenario)
    recorded = recording.trace
    gates = iter(recorded.header.settings["gates"])

    async def gate(turn: int, log: Sequence[Action]) -> dict[str, str] | None:
        return next(gates, None)

    models = Replay(recorded)
    stage = Stage(recording.episode, gate, resolve=models.resolve)
    events = on_own_thread(lambda stop: stage.perform(_TIMEOUT, stop), lambda: models.divergence and "it diverged")
    divergence = str(models.divergence) if models.divergence else _first_difference(recorded, events)
    if divergence is None and isinstance(recording.episode.player, Team):
        try:
            models.assert_done()
        except Divergence as error:
            divergence = str(error)
    divergence = divergence or (None if team is None else _changed_latency(recording))
    return Replayed(Trace(recorded.header, events, None if divergence else recorded.verdict), divergence)


def _changed_latency(recording: Recording) -> str | None:
    """A replayed call takes as long as it took, so a team with another latency would seem to act alike."""
    settings, calls = recording.trace.header.settings, calls_of(recording.trace)
    team = settings.get("team")
    before = Team.from_dict(team).models() if team and not names_code(team) else {}
    for role, model in recording.models.items():
        replies = [(call, reply) for call in calls if call.started.model == model.name and (reply := call.ended.reply)]
        if not replies:
            continue
        mode = getattr(model, "latency", None)
        latency = mode if isinstance(mode, Latency) else parse_latency(mode)
        if isinstance(model, ModelSpec) and isinstance(then := before.get(role), ModelSpec):
            if parse_latency(then.latency) == latency:
                continue
            change = f"was {then.latency or 'measured'} and is now {model.latency or 'measured'}"
        else:  # the trace has no setting to compare with, so its calls must show the latency
            if latency is None or "sigma=" in model.name:
                continue
            if any(abs(call.seconds - latency.of(reply.usage.output_tokens)) < 0.01 for call, reply in replies):
                continue
            call, reply = replies[0]
            change = f"was {call.seconds:.1f} s in call {call.started.id}, and is now "
            change += f"{latency.of(reply.usage.output_tokens):.1f} s"
        return f"the latency of {role} ({model.name}) {change}. To see what that changes, use onbeat fork"
    return None


def _recorded_team(path: object, settings: JsonObject) -> Player:
    if settings.get("fingerprint") == ORACLE:
        return ORACLE
    if not isinstance(team := settings.get("team"), dict) or names_code(cast(JsonObject, team)):
        raise InputError(f"{path}: part of its team is Python code, which a trace never runs. Name it with --team.")
    return Team.from_dict(cast(JsonObject, team))


def _reshaped(path: object, recorded: Player, shape: str) -> Team:
    """A preset on the recorded team's models."""
    if not isinstance(recorded, Team):
        raise InputError(f"{path}: it records no models for a {shape} team to use.")
    planner, executor, fast = main_models(recorded)
    return preset(shape, planner, executor_model=None if executor == planner else executor, fast_model=fast)


def _recorded_scenario(path: Path, settings: JsonObject) -> Scenario:
    if isinstance(name := settings.get("scenario_file"), str):
        for folder in path.resolve().parents[:3]:
            if (copy := inside(folder, name)).is_file():
                return _as_built_in(read_scenario(copy), copy)
    raise InputError(f"{path}: its scenario is not beside it in a results folder. Name it with --scenario.")


def _as_built_in(stored: Scenario, copy: Path) -> Scenario:
    """A copy doesn't say that it is of the built-in suite, and a rehearsal model plays those scenarios differently."""
    with suppress(InputError):
        if stored.family and is_same_scenario(copy, pack_scenario(_find(f"builtin:{stored.id}", stored.id))[0]):
            return replace(stored, source=f"builtin:{stored.id}")
    return stored


def _find(source: Source, scenario_id: str) -> Scenario:
    refs = list(find_scenarios(source))
    ref = refs[0] if len(refs) == 1 else next((ref for ref in refs if ref.id == scenario_id), None)
    if ref is None:
        raise InputError(f"{source}: it has no scenario {scenario_id}.")
    return ref.load()


def _first_difference(recorded: Trace, events: Sequence[Event]) -> str | None:
    def show(action: Action | None) -> str:
        if action is None:
            return "nothing more"
        call = f"{action.app}__{action.function} {to_json(action.args):.200}"
        return f"{call}{' (failed)' * (action.error is not None)} at {action.time - recorded.header.start_time:.1f} s"

    def essence(action: Action) -> tuple[object, ...]:
        args = to_json(action.args).encode(errors="replace")  # as a trace file stores them
        return action.source, action.app, action.function, args, action.error is None

    actions = [event for event in events if isinstance(event, Action)]
    faults = [event for event in events if isinstance(event, Fault) and event.kind == "crash"]
    for number, (then, now) in enumerate(zip_longest(recorded.actions, actions), start=1):
        if not (then and now and essence(then) == essence(now) and abs(then.time - now.time) <= SAME_MOMENT):
            crash = f". It crashed: {faults[0].detail}" if faults and not now else ""
            return f"action {number} was {show(then)}, and is now {show(now)}{crash}"
    return None
