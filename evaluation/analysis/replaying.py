"""Plays a recorded episode again from its own model replies, and says where it now goes another way."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path
from typing import cast

from pydantic import ValidationError

from ...environment.formats.sources import Source
from ...environment.scenarios.scenario import Scenario
from ...environment.simulation.conditions import Conditions
from ...models.replay import Divergence, Replay
from ...protocols.base import Json, JsonObject, to_json
from ...protocols.errors import InputError
from ...protocols.events import Action, Event, Fault
from ...protocols.trace import Trace
from ...teams import PRESETS, Team, preset
from ..episodes.entrants import Player, enter, main_models, with_named_models
from ..episodes.episode import Episode, Stage
from ..episodes.oracle import ORACLE
from ..results.store import inside
from ..results.stored_scenarios import read_scenario
from ..sweeps.plan import find_scenarios

_SAME_MOMENT = 1.0  # under measured latency, the recorded clock also ran while onbeat itself worked
_TIMEOUT = 600.0


@dataclass(frozen=True)
class Replayed:
    trace: Trace
    """The episode as it went this time. It carries the recorded verdict, unless it diverged."""
    divergence: str | None
    """Where it first differed from the recording."""


def replay(path: str | os.PathLike[str], team: Player | None = None, scenario: Source | None = None) -> Replayed:
    """Play a trace file's episode with no model or judge. By default, with the team and scenario that it records."""
    recorded = Trace.load(path)
    header, settings = recorded.header, recorded.header.settings
    try:
        conditions, gates = Conditions.model_validate(settings["conditions"]), iter(list(settings["gates"]))
    except (KeyError, TypeError, ValidationError):
        raise InputError(f"{path}: only an episode of `onbeat run` or `onbeat compare` can be replayed.") from None
    if team is None:
        player = _recorded_team(path, settings)
    elif isinstance(team, str) and team in PRESETS:
        player = _reshaped(path, _recorded_team(path, settings), team)
    else:
        player = enter(team).player
    player = with_named_models(player) if isinstance(player, Team) else player
    played = _recorded_scenario(Path(path), settings) if scenario is None else _find(scenario, header.scenario_id)

    async def gate(turn: int, log: Sequence[Action]) -> dict[str, str] | None:
        return next(gates, None)

    models = Replay(recorded)
    stage = Stage(Episode(played, player, conditions, header.seed), gate, resolve=models.resolve)
    events = stage.perform(_TIMEOUT, lambda: models.divergence and "it diverged")
    divergence = str(models.divergence) if models.divergence else _first_difference(recorded, events)
    if divergence is None and isinstance(player, Team):
        try:
            models.assert_done()
        except Divergence as error:
            divergence = str(error)
    return Replayed(Trace(header, events, None if divergence else recorded.verdict), divergence)


def _recorded_team(path: object, settings: JsonObject) -> Player:
    if settings.get("fingerprint") == ORACLE:
        return ORACLE
    if not isinstance(team := settings.get("team"), dict) or _names_code(team):
        raise InputError(f"{path}: part of its team is Python code, which a trace never runs. Name it with --team.")
    return Team.from_dict(cast(JsonObject, team))


def _reshaped(path: object, recorded: Player, shape: str) -> Team:
    """A preset on the recorded team's models."""
    if not isinstance(recorded, Team):
        raise InputError(f"{path}: it records no models for a {shape} team to use.")
    planner, executor, fast = main_models(recorded)
    return preset(shape, planner, executor_model=None if executor == planner else executor, fast_model=fast)


def _names_code(value: Json) -> bool:
    if isinstance(value, dict):
        table = cast(JsonObject, value)
        return "handle" in table or ":" in str(table.get("router")) or any(map(_names_code, table.values()))
    return isinstance(value, list) and any(map(_names_code, cast(list[Json], value)))


def _recorded_scenario(path: Path, settings: JsonObject) -> Scenario:
    if isinstance(name := settings.get("scenario_file"), str):
        for folder in path.resolve().parents[:3]:
            if (copy := inside(folder, name)).is_file():
                return read_scenario(copy)
    raise InputError(f"{path}: its scenario is not beside it in a results folder. Name it with --scenario.")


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
        if not (then and now and essence(then) == essence(now) and abs(then.time - now.time) <= _SAME_MOMENT):
            crash = f". It crashed: {faults[0].detail}" if faults and not now else ""
            return f"action {number} was {show(then)}, and is now {show(now)}{crash}"
    return None
